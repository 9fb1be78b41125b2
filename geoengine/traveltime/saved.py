"""A model's file: plain arrays and a JSON header, checked as they are read."""

from dataclasses import asdict

import numpy as np

from geoengine.conditions.calendar import Calendar, iso_dates
from geoengine.conditions.slots import SLOT_S, WEEK_SLOTS
from geoengine.jit import Floats, Ints, read_only
from geoengine.network.arrays import NONE, Links, Nodes
from geoengine.routing.costs import Costs
from geoengine.storage import FileFormat, PathLike, Saved, flatten
from geoengine.traveltime.eta import Estimator
from geoengine.traveltime.features import LIVE_FEATURES, History
from geoengine.traveltime.lstm import Correction, LstmWeights, Scaling, scaled
from geoengine.traveltime.report import Report, trips_by_hour
from geoengine.traveltime.roads import LinkPairs, RoadTables
from geoengine.traveltime.subpaths import HOUR, SuffixArray
from geoengine.traveltime.trip_correction import TripCorrection
from geoengine.traveltime.trip_model import TripModel

_TRIP_COSTS = ("trip_costs", "expected_costs")
_FORMAT_1_LIVE = 9  # static features


def _from_format_1(saved: Saved) -> Saved:
    """Format 1 lists its holidays, knows only given paths, and has an LSTM that is not monotone.

    Its live features are fixed at their usual values, so plans stay as they were and live traffic
    acts through the link factors alone.
    """
    meta, arrays = saved.renamed({"facts": "static"})
    arrays = {
        name: array.copy() if name.startswith("weights.") else array
        for name, array in arrays.items()
    }
    window, static = (
        scaled(np.zeros(1, np.float32), arrays[f"scaling.{each}"]) for each in Scaling._fields
    )
    for name, bias, live, usual in (
        ("input_gates", "gate_bias", slice(1, None), window),
        ("static_dense", "dense_bias", slice(_FORMAT_1_LIVE), static),
        ("static_out", "out_bias", slice(_FORMAT_1_LIVE), static),
    ):
        arrays[f"weights.{bias}"] += usual[live] @ arrays[f"weights.{name}"][live]
        arrays[f"weights.{name}"][live] = 0
    kept = slice(_FORMAT_1_LIVE - LIVE_FEATURES, None)
    arrays |= {name: arrays[name][kept] for name in ("weights.static_dense", "weights.static_out")}
    arrays["scaling.static"] = arrays["scaling.static"][:, kept]
    arrays["weights.cell_offset"] = arrays["weights.damping"] = np.zeros(1, np.float32)
    arrays["novelty"] = read_only(np.zeros(len(arrays["nodes.lon"]), np.float32))

    text = arrays["trips.text"]
    hour = arrays["past"][(text != NONE) & (np.roll(text, 1) == NONE), HOUR]
    hours = trips_by_hour((hour * (3600 / SLOT_S)).astype(np.int64) % WEEK_SLOTS)
    report = meta["report"] | {"hours": hours, "timezone": meta["timezone"]}
    calendar = {"holidays": iso_dates(arrays["costs.holidays"])}
    return Saved(meta | {"calendar": calendar, "report": report}, arrays)


FORMAT = FileFormat("travel-time model", version=2, upgrades={1: _from_format_1})


def save_model(path: PathLike, estimator: Estimator, report: Report) -> None:
    """Write a model to one file, atomically."""
    roads, history, correction, rule, unknown_mm_h, trips = estimator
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
    arrays.update(novelty=history.novelty, calibration=correction.calibration)
    if trips is not None:
        arrays |= flatten(trip_correction=trips.correction) | {"trip_weights": trips.costs.weights}
        for name, costs in zip(_TRIP_COSTS, trips[:2], strict=True):
            arrays |= {f"{name}.link_s": costs.link_s, f"{name}.turn_s": costs.turn_s}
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
    history = History(
        costs, trips, arrays["past"], arrays["passes"], arrays["ends"], arrays["novelty"]
    )
    _check(roads, history)
    trip_model = None
    if "trip_correction.key" in arrays:
        route, expected = (
            costs._replace(
                link_s=arrays[f"{name}.link_s"],
                turn_s=arrays[f"{name}.turn_s"],
                weights=arrays["trip_weights"],
            )
            for name in _TRIP_COSTS
        )
        trip_model = TripModel(route, expected, bundle("trip_correction", TripCorrection))
        _check_trips(costs, trip_model)
    weights, scaling = bundle("weights", LstmWeights), bundle("scaling", Scaling)
    correction = Correction(weights, scaling, arrays["calibration"])
    estimator = Estimator(
        roads, history, correction, meta["rule"], meta["unknown_mm_h"], trip_model
    )
    return estimator, Report(**meta["report"])


def _check(roads: RoadTables, history: History) -> None:
    """Raise ValueError unless every index that a kernel follows stays in its array."""
    costs, (text, order, first), past, passes, ends, novelty = history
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
        and novelty.shape == roads.nodes.lon.shape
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


def _check_trips(true: Costs, trips: TripModel) -> None:
    key, *others = trips.correction
    shapes = [each.shape for each in others]
    if shapes != [(len(key), 3), (2, 3), (1,), (3,)] or len(key).bit_count() != 1 or key.all():
        raise ValueError("its trips' correction is not a hash table")
    for costs in trips[:2]:
        for own, like in zip(costs[:3], true[:3], strict=True):
            if own.shape != like.shape or not (own >= 0).all():
                raise ValueError("its trip costs do not fit its links")
