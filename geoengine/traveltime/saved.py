"""A model's file: plain arrays and a JSON header, checked as they are read."""

from dataclasses import asdict

import numpy as np

from geoengine.conditions.calendar import Calendar, iso_dates
from geoengine.conditions.slots import WEEK_SLOTS
from geoengine.jit import Floats, Ints
from geoengine.network.arrays import NONE, Links, Nodes
from geoengine.routing.costs import Costs
from geoengine.storage import FileFormat, PathLike, Saved, flatten
from geoengine.traveltime.eta import Estimator
from geoengine.traveltime.features import History
from geoengine.traveltime.lstm import Correction, LstmWeights, Scaling
from geoengine.traveltime.report import Report
from geoengine.traveltime.roads import LinkPairs, RoadTables
from geoengine.traveltime.subpaths import SuffixArray


def _from_format_1(saved: Saved) -> Saved:
    """Format 1 lists its holidays, and its weekend is Saturday and Sunday."""
    calendar = {"holidays": iso_dates(saved.arrays["costs.holidays"])}
    return saved._replace(meta=saved.meta | {"calendar": calendar})


FORMAT = FileFormat("travel-time model", version=2, upgrades={1: _from_format_1})


def save_model(path: PathLike, estimator: Estimator, report: Report) -> None:
    """Write a model to one file, atomically."""
    roads, history, correction, rule, unknown_mm_h = estimator
    arrays = flatten(
        nodes=roads.nodes,
        links=roads.links,
        pairs=roads.pairs,
        costs=history.costs,
        trips=history.trips,
        weights=correction.weights,
        scaling=correction.scaling,
    )
    del arrays["costs.calendar"]
    arrays.update(past=history.past, passes=history.passes, ends=history.ends)
    arrays.update(calibration=correction.calibration)
    meta = {
        "calendar": history.costs.calendar.to_dict(),
        "timezone": roads.timezone,
        "fingerprint": roads.fingerprint,
        "rule": rule,
        "unknown_mm_h": unknown_mm_h,
        "report": asdict(report),
    }
    FORMAT.save(path, Saved(meta, arrays))


def load_model(path: PathLike) -> tuple[Estimator, Report]:
    """Read a model. A damaged or newer file raises `StorageError`."""
    return FORMAT.load(path, _unpack)


def _unpack(saved: Saved) -> tuple[Estimator, Report]:
    meta, arrays, bundle = saved.meta, saved.arrays, saved.bundle
    tables = bundle("nodes", Nodes), bundle("links", Links), bundle("pairs", LinkPairs)
    roads = RoadTables(*tables, meta["timezone"], meta["fingerprint"])
    calendar = Calendar(**meta["calendar"])
    costs = Costs._make([*(arrays[f"costs.{name}"] for name in Costs._fields[:-1]), calendar])
    trips = bundle("trips", SuffixArray)
    history = History(costs, trips, arrays["past"], arrays["passes"], arrays["ends"])
    _check(roads, history)
    weights, scaling = bundle("weights", LstmWeights), bundle("scaling", Scaling)
    correction = Correction(weights, scaling, arrays["calibration"])
    estimator = Estimator(roads, history, correction, meta["rule"], meta["unknown_mm_h"])
    return estimator, Report(**meta["report"])


def _check(roads: RoadTables, history: History) -> None:
    """Raise ValueError unless every index that a kernel follows stays in its array."""
    costs, (text, order, first), past, passes, ends = history
    count, curves = len(roads), costs.curves.shape[1]

    def within(values: Ints | Floats, low: float, high: float) -> bool:
        return not values.size or bool(low <= values.min() and values.max() < high)

    sound = {
        "costs": len(costs.link_s) == len(costs.rain_weight) == len(passes) == count
        and len(costs.turn_s) == len(roads.pairs.of_turn)
        and costs.weights.shape == (count, curves)
        and len(costs.curves) == WEEK_SLOTS
        and all(within(each, 0, np.inf) for each in costs[:-1]),
        "past trips": past.shape == (len(text), 4)
        and ends.shape == (count, 2)
        and within(text, NONE, count)
        and (text[-1:] == NONE).all()
        and within(order, 0, len(text) - 1)
        and len(first) == count + 1
        and within(first, 0, len(order) + 1)
        and within(np.diff(first), 0, np.inf),
    }
    for name, is_sound in sound.items():
        if not is_sound:
            raise ValueError(f"its {name} do not fit its links")
