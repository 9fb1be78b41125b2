"""Estimates for given paths: the link model's time, corrected by the LSTM, with a range."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from geoengine.conditions.rain import Rain, rain_at
from geoengine.conditions.slots import slot_starts
from geoengine.jit import Bools, Floats, Ints
from geoengine.routing.costs import Costs, Live, time_dependent_costs
from geoengine.traveltime import lstm
from geoengine.traveltime.features import Features, History, subpath_features
from geoengine.traveltime.paths import Paths, drive, find_turns, first_rows, running
from geoengine.traveltime.recent import Log, Recent
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.spread import quantile_s, widened
from geoengine.traveltime.trip_model import TripModel

# From a departure, an observed share and mm/h to the rain's note, and all the notes.
Notes = Callable[[float, float, float], tuple[str, tuple[str, ...]]]

_CHUNK_PARTS = 2048  # the network's arrays then stay in the processor's cache


class SubPath(NamedTuple):
    """A stretch of a route that past trips drove in one go: ``route.links[start:stop]``."""

    start: int
    stop: int
    links: tuple[int, ...]
    past_trips: int
    enter_s: float  # from departure
    duration_s: float  # a route's sub-paths add up to its p50_s


@dataclass(frozen=True)
class Eta:
    """How long one route will take: 80% of trips fall between `p10_s` and `p90_s`.

    Attributes
    ----------
    observed_share
        The share of the route's length that training trips drove.
    rain_mm_h
        The mean rain assumed; NaN where the rain table has a gap.
    rain_note
        Says so where the effect of this rain rests on published figures, and is else empty.
    notes
        All that the estimate assumes of roads, days, hours and rain that training did not see.
    """

    p10_s: float
    p50_s: float
    p90_s: float
    observed_share: float
    rain_mm_h: float
    rain_note: str
    notes: tuple[str, ...]
    find_subpaths: Callable[[], tuple[SubPath, ...]] = field(repr=False, compare=False)

    @cached_property
    def subpaths(self) -> tuple[SubPath, ...]:
        """The stretches of the route that past trips drove in one go. They add up to `p50_s`."""
        return self.find_subpaths()

    def quantile_s(self, probability: float) -> float:
        """Return the time that is enough with the given probability."""
        return float(quantile_s(self.p10_s, self.p50_s, self.p90_s, probability))


class Estimates(NamedTuple):
    """The numbers of `Etas`: by path, then by sub-path."""

    p10_s: Floats
    p50_s: Floats
    p90_s: Floats
    duration_s: Floats
    observed_share: Floats
    rain_mm_h: Floats
    part_count: Ints
    part_size: Ints  # by sub-path, from here on
    past_trips: Ints
    part_s: Floats


class Etas:
    """The estimates of many paths, as arrays named like the fields of `Eta`. Index it for one.

    `duration_s` is the sum of link and turn costs, before the LSTM's correction.
    """

    def __init__(self, paths: Paths, found: Estimates, notes: Notes) -> None:
        self.p10_s, self.p50_s, self.p90_s, self.duration_s = found[:4]
        self.observed_share, self.rain_mm_h = found.observed_share, found.rain_mm_h
        self._paths, self._found, self._notes = paths, found, notes
        self._first_part = first_rows(found.part_count)

    def quantile_s(self, probability: float) -> Floats:
        """Return the times that are enough with the given probability."""
        return quantile_s(self.p10_s, self.p50_s, self.p90_s, probability)

    def __len__(self) -> int:
        return len(self.p50_s)

    def __getitem__(self, path: int) -> Eta:
        path = range(len(self))[path]
        p10_s, p50_s, p90_s, _, observed, mm_h = (float(each[path]) for each in self._found[:6])
        notes = self._notes(float(self._paths.depart_s[path]), observed, mm_h)
        return Eta(p10_s, p50_s, p90_s, observed, mm_h, *notes, partial(self._subpaths, path))

    def _subpaths(self, path: int) -> tuple[SubPath, ...]:
        parts = slice(*self._first_part[path : path + 2])
        links = self._paths.links[slice(*self._paths.first[path : path + 2])].tolist()
        subpaths, start, enter_s = [], 0, 0.0
        for size, trips, part_s in zip(
            *(each[parts].tolist() for each in self._found[-3:]), strict=True
        ):
            stop = start + size
            subpaths.append(SubPath(start, stop, tuple(links[start:stop]), trips, enter_s, part_s))
            start, enter_s = stop, enter_s + part_s
        return tuple(subpaths)


class Estimator(NamedTuple):
    """Everything that an estimate needs of a model."""

    roads: RoadTables
    history: History
    correction: lstm.Correction
    rule: str
    unknown_mm_h: float  # what a gap in the rain table is driven as
    trips: TripModel | None  # None where no trips from A to B were learned from

    def estimate(
        self,
        paths: Paths,
        rain: Rain,
        known: Recent | Log | None,
        costs: Costs,
        factors: Live | None,
    ) -> Estimates:
        """Estimate paths, none of them empty. With a `Log`, each knows it up to its departure."""
        roads, own = self.roads, self.history.costs
        starts_s = slot_starts(paths.depart_s.min(), paths.depart_s.max())
        turns, first = find_turns(roads, paths), paths.first[:-1]
        timed = time_dependent_costs(own, roads.timezone, starts_s)
        usual_s = drive(roads, paths, turns, own, timed)
        log, now_s = known, paths.depart_s
        if isinstance(known, Recent):
            log, now_s = known.log, np.full(len(now_s), known.factors.now_s)
        assert not isinstance(log, Recent)
        parts, inputs, factor = subpath_features(
            roads, self.history, paths, usual_s, timed, rule=self.rule, log=log, now_s=now_s
        )

        rainfall = rain.rainfall(starts_s)

        def driven_s(live: Live | None) -> Floats:
            if rain.steady_mm_h == 0 and costs is own and live is None:
                return usual_s
            filled = rainfall.filled(self.unknown_mm_h)
            timed = time_dependent_costs(costs, roads.timezone, starts_s, rain=filled, live=live)
            return drive(roads, paths, turns, costs, timed)

        row_s = driven_s(factors)
        duration_s = planned_s = np.add.reduceat(row_s, first)
        if log is not None and factors is not None:
            planned_s = np.add.reduceat(driven_s(None), first)

        def mean(by_row: Floats | Bools, weight: Floats) -> Floats:
            weight = weight + 1e-9
            return np.add.reduceat(by_row * weight, first) / np.add.reduceat(weight, first)

        if isinstance(known, Log):
            duration_s, row_s = duration_s * mean(factor, usual_s), row_s * factor
        if rain.steady_mm_h is None:
            time_s = paths.depart_s[paths.owner] + running(paths.first, usual_s) - usual_s / 2
            mm_h = mean(rain_at(rainfall, starts_s, paths.links, time_s), usual_s)
        else:
            mm_h = np.full(len(first), rain.steady_mm_h)

        # The correction does not depend on this trip's rain, so more rain is never faster.
        head = self._head(inputs, parts.first[:-1])
        plan = head if log is None else self._head(inputs.in_usual_traffic(), parts.first[:-1])
        shift, below, above = self.correction.calibration
        novelty = mean(self.history.novelty[roads.links.head[paths.links]], usual_s)
        with np.errstate(invalid="ignore"):
            live_change = np.nan_to_num(np.log(duration_s / planned_s))
        damped = lstm.damped(self.correction.weights, live_change)
        p50_s = duration_s * np.exp(head.median + damped + shift)
        part_s = np.add.reduceat(row_s, parts.first_row[:-1]) * np.exp(head.part)
        with np.errstate(invalid="ignore"):  # an empty drive takes 0 s, and a closed link for ever
            scale = np.nan_to_num(p50_s / np.add.reduceat(part_s, parts.first[:-1]), nan=1.0)
        row_m = roads.links.length_m[paths.links] * paths.share
        return Estimates(
            p10_s=p50_s * np.exp(-widened(below * plan.below, novelty)),
            p50_s=p50_s,
            p90_s=p50_s * np.exp(widened(above * plan.above, novelty)),
            duration_s=duration_s,
            observed_share=mean(self.history.passes[paths.links] > 0, row_m),
            rain_mm_h=mm_h,
            part_count=np.diff(parts.first),
            part_size=np.diff(parts.first_row),
            past_trips=parts.high - parts.low,
            part_s=part_s * np.repeat(scale, np.diff(parts.first)),
        )

    def _head(self, inputs: Features, first_part: Ints) -> lstm.HeadOutput:
        weights, scaling, _ = self.correction
        outputs = []
        for start in range(0, len(inputs.expected_s), _CHUNK_PARTS):
            window = lstm.scaled(inputs.window[start : start + _CHUNK_PARTS], scaling.window)
            static = lstm.scaled(inputs.static[start : start + _CHUNK_PARTS], scaling.static)
            outputs.append(lstm.forward(np, weights, window, static))
        every = np.concatenate(outputs, dtype=np.float64)
        return lstm.output_head(
            np, every, inputs.expected_s, lambda values: np.add.reduceat(values, first_part)
        )
