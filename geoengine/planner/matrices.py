"""Results with many trips: matrices, and lists of pairs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geoengine.conditions.rain import Rain
from geoengine.explorable import Explorable
from geoengine.jit import Bools, Floats, Ints
from geoengine.planner.context import PlannerContext
from geoengine.planner.route import NO_ROUTE
from geoengine.planner.snapped import Snapped
from geoengine.routing.weights import NEVER, weight_metres, weight_seconds

if TYPE_CHECKING:
    from datetime import datetime

    import pandas as pd


class EtaRange(NamedTuple):
    """The model's estimates, each shaped like `durations_s`."""

    p10_s: Floats
    p50_s: Floats
    p90_s: Floats


class Cells(NamedTuple):
    """What was found for each trip."""

    weights: Ints
    estimates: Floats | None  # (4, *shape): p10, p50, p90, and the quantile asked for
    waits_s: Floats | None  # None where no road is ever closed by the clock
    no_rain: Bools | None = None  # where a rain table does not cover the trip


class _Trips(Explorable):
    """Trips whose origins, destinations and departures are chosen by indexes that broadcast."""

    def __init__(
        self, context: PlannerContext, rain: Rain, places: list[tuple[Snapped, Snapped]],
        index: tuple[Ints, Ints], depart_s: Floats | None, cells: Cells, quantile: float | None,
    ) -> None:  # fmt: skip
        self.network, self.model = context.network, context.model
        self.origins, self.destinations = places[0]
        self._places = places  # for each departure of a matrix, as roads open and close
        self.rain, self.rain_mm_h, self.quantile = str(rain), rain.steady_mm_h, quantile
        self._context, self._index, self._depart_s, self._cells = context, index, depart_s, cells

    @cached_property
    def durations_s(self) -> Floats:
        """Each trip's `Route.duration_s`, or NaN."""
        return weight_seconds(self._cells.weights)

    @cached_property
    def distances_m(self) -> Floats:
        """Each trip's `Route.distance_m`, or NaN."""
        return weight_metres(self._cells.weights)

    @property
    def waits_s(self) -> Floats:
        """Each trip's `Route.wait_s`, or NaN."""
        waits_s = 0 if self._cells.waits_s is None else self._cells.waits_s
        return np.minimum(self.durations_s, waits_s)

    @property
    def eta(self) -> EtaRange | None:
        """Each trip's `Route.eta`, if `eta` or `quantile` was asked for."""
        return None if self._cells.estimates is None else EtaRange(*self._cells.estimates[:3])

    @property
    def quantile_s(self) -> Floats | None:
        """The time that each trip stays within with the probability `quantile`."""
        estimates = self._cells.estimates
        return None if estimates is None or self.quantile is None else estimates[3]

    @property
    def reasons(self) -> np.ndarray:
        """Why each NaN is NaN, and None elsewhere."""
        codes, texts = self._coded_reasons()
        return np.array([*texts, None], object)[codes]

    def _coded_reasons(self) -> tuple[Ints, list[str]]:
        """Return each trip's index into a list of reasons, or -1."""
        texts = {NO_ROUTE: 0, f"the {self.rain} does not cover the whole trip": 1}
        codes = np.where(self._cells.weights >= NEVER, np.int32(0), np.int32(-1))
        if self._cells.no_rain is not None:
            codes[self._cells.no_rain] = 1
        if self._depart_s is not None and np.isnan(self._depart_s).any():
            codes = np.where(np.isnan(self._depart_s), texts.setdefault("no departure", 2), codes)
        for end, name in ((1, "destination"), (0, "origin")):
            if any(places[end].located.is_off.any() for places in self._places):

                def said(places: Snapped, name: str = name) -> Ints:
                    return _coded([why and f"{name} {why}" for why in places.reasons], texts)

                code = self._by_trip(end, said)
                codes = np.where(code >= 0, code, codes)
        return codes, list(texts)

    def _by_trip(self, end: int, values: Callable[[Snapped], np.ndarray]) -> np.ndarray:
        """Return a value of the origins (0) or the destinations (1), shaped to broadcast."""
        layers = [values(places[end])[self._index[end]] for places in self._places]
        return layers[0] if len(layers) == 1 else np.stack([*map(np.atleast_2d, layers)])

    def to_frame(self) -> pd.DataFrame:
        """Return one row per trip, with the caller's ids, and a reason wherever there is a NaN."""
        import pandas as pd

        from geoengine.planner.frames import local_times

        def flat(values: Any) -> Any:
            return np.broadcast_to(values, self._cells.weights.shape).ravel()

        origin, destination = map(flat, self._index)
        columns = {
            "origin_id": pd.Series(self.origins.ids).array.take(origin),
            "destination_id": pd.Series(self.destinations.ids).array.take(destination),
        }
        if self._depart_s is not None:
            columns["depart"] = local_times(flat(self._depart_s), self.network)
        if self.eta is not None:
            columns |= {name: flat(values) for name, values in self.eta._asdict().items()}
        if self.quantile is not None:
            columns["quantile_s"] = flat(self.quantile_s)
        codes, texts = self._coded_reasons()
        columns |= {
            "duration_s": flat(self.durations_s),
            "distance_m": flat(self.distances_m),
            "origin_snap_m": flat(self._by_trip(0, lambda places: places.distances_m)),
            "destination_snap_m": flat(self._by_trip(1, lambda places: places.distances_m)),
            "rain": pd.Categorical.from_codes(np.zeros(len(origin), np.int8), [self.rain]),
            "reason": pd.Categorical.from_codes(flat(codes), texts),
        }
        if self.eta is not None and self._context.model is not None and self._depart_s is not None:
            notes = pd.Categorical(self._context.model.unseen_notes(self._depart_s.ravel()))
            codes = flat(notes.codes.reshape(self._depart_s.shape))
            columns["note"] = pd.Categorical.from_codes(codes, notes.categories.astype("str"))
        if self._cells.waits_s is not None:
            columns["wait_s"] = flat(self.waits_s)
        if self._cells.waits_s is not None or self._context.open_roads.has_closures:
            for end, name in enumerate(("origin_note", "destination_note")):
                known: dict[str, int] = {}
                codes = self._by_trip(end, lambda places: _coded(places.notes, known))  # noqa: B023
                columns[name] = pd.Categorical.from_codes(flat(codes), pd.array(list(known), "str"))
        return pd.DataFrame(columns)

    def __repr__(self) -> str:
        shape = " x ".join(f"{size:,}" for size in self._cells.weights.shape)
        missing = np.count_nonzero(self._cells.weights >= NEVER)
        return f"<{type(self).__name__}: {shape} trips, {missing:,} with no route, {self.rain}>"


def _coded(texts: list[str | None], known: dict[str, int]) -> Ints:
    """Return each text's index among those known, which it joins, or -1 for None."""
    return np.array(
        [known.setdefault(text, len(known)) if text else -1 for text in texts], np.int32
    )


class Matrix(_Trips):
    """Trips from every origin to every destination.

    Its arrays have a row per origin and a column per destination. For a list of departures they
    have a first axis more.

    Attributes
    ----------
    origins, destinations
        The places as `Snapped`, with their ids.
    rain, rain_mm_h
        The rain assumed, as in `Route`.
    """

    @property
    def departures(self) -> list[datetime]:
        """The departures in local time; empty for all-week typical costs."""
        times_s = () if self._depart_s is None else self._depart_s.ravel().tolist()
        return [self._context.moment(time_s) for time_s in times_s]


class Pairs(_Trips):
    """Trips from each origin to its own destination. It is like `Matrix`, with one axis."""

    carried: pd.DataFrame | None = None  # the ids and other columns of one table of pairs

    def to_frame(self) -> pd.DataFrame:
        """Return one row per pair, in the order given, with a table's other columns last."""
        frame = super().to_frame()
        if self.carried is None:
            return frame
        frame = frame.drop(columns=["origin_id", "destination_id"])
        others = self.carried.drop(columns="id")
        others = others.rename(columns={name: f"input_{name}" for name in frame})
        return self.carried[["id"]].join([frame, others])
