"""Rain: a steady intensity, or gauges' records by nearest neighbour (Thiessen polygons).

A gap is unknown, never dry. `Rain.covers` tells where the gaps are, and work that must go on
through one says with `Rainfall.filled` what it takes there.
"""

import copy
import math
import weakref
from datetime import datetime
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from geoengine.conditions.gauges import Gauges, read_gauges
from geoengine.conditions.slots import SLOT_S
from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints, read_only
from geoengine.tables.moment import zone

if TYPE_CHECKING:
    import pandas as pd

RainLike: TypeAlias = "Rain | float | pd.DataFrame | None"

_HEAVIEST_MM_H = 500.0
_WINDOWS_KEPT = 8


class RoadMap(Protocol):
    """What gauges are laid over: a network, or what a model keeps of one."""

    @property
    def timezone(self) -> str:
        """The zone of times that name none."""

    @property
    def fingerprint(self) -> str:
        """Equal for maps with the same links."""

    @property
    def graph(self) -> Any:
        """Anything with ``nodes.lon``, ``nodes.lat`` and ``links.tail``."""


class Rainfall(NamedTuple):
    """Rain in each of a run of slots."""

    mm_h: Floats  # (slots, gauges); NaN is unknown
    gauge: Ints  # by link: its column. May be empty where there is one column.

    def filled(self, mm_h: float) -> "Rainfall":
        """Return this rain with an intensity in its gaps."""
        return self._replace(mm_h=np.where(np.isnan(self.mm_h), mm_h, self.mm_h))


class Rain:
    """A steady intensity, or a rain table that has been checked and indexed. Immutable.

    Whatever takes ``rain=`` takes one. Each link has its nearest gauge, or the next nearest while
    that one has a gap. Gauges without coordinates are averaged.

    Parameters
    ----------
    rain
        A number of mm/h, or a table such as `read_rain` gives.
    timezone
        The zone of a table's times that have none.

    Attributes
    ----------
    steady_mm_h
        The intensity, or None for a table.
    notes
        One line for each kind of value in the table that was not used.
    """

    def __init__(
        self, rain: "float | pd.DataFrame" = 0.0, timezone: str | None = None, *, name: str = "rain"
    ) -> None:
        self.steady_mm_h: float | None = None
        self.timezone, self._gauges = timezone or "UTC", Gauges((), None, ())
        if isinstance(rain, Real) and 0 <= float(rain) <= _HEAVIEST_MM_H:
            self.steady_mm_h = float(rain)
        elif hasattr(rain, "columns"):
            self._gauges = read_gauges(rain, timezone, name)
        else:
            raise InputError(
                f"{name}: expected a rain table or 0 to {_HEAVIEST_MM_H:g} mm/h, not {rain!r:.60}"
            )
        self.notes = self._gauges.notes
        self._gauge: Ints = np.zeros(0, np.int32)  # by link
        self._fingerprint, self._laid = "", dict[str, Self]()
        self._windows: dict[tuple[int, int], Floats] = {}

    @classmethod
    def of(cls, rain: RainLike, roads: RoadMap, *, name: str = "rain") -> "Rain":
        """Return any form of rain laid over some roads. None is dry.

        A frame is read once, and again only when it has changed.
        """
        if hasattr(rain, "iloc") and hasattr(rain, "columns"):
            rain = _of_frame(cls, rain, roads.timezone, name)
        elif not isinstance(rain, Rain):
            rain = cls(0.0 if rain is None else rain, roads.timezone, name=name)
        if rain.steady_mm_h is not None or rain._fingerprint == roads.fingerprint:
            return rain
        if roads.fingerprint not in rain._laid:
            laid, nodes = copy.copy(rain), roads.graph.nodes
            laid._fingerprint, laid._laid, laid.timezone = roads.fingerprint, {}, roads.timezone
            if rain._gauges.position is not None:
                laid._gauge = rain.gauges_at(nodes.lon, nodes.lat)[roads.graph.links.tail]
            rain._laid[roads.fingerprint] = laid
        return rain._laid[roads.fingerprint]

    def gauges_at(self, lon: Floats, lat: Floats) -> Ints:
        """Return the column of `rainfall` that holds at each position."""
        if self._gauges.position is None:
            return np.zeros(len(lon), np.int32)
        gauges = _on_sphere(*self._gauges.position.T)
        blocks = np.array_split(_on_sphere(lon, lat), len(lon) // 10_000 + 1)
        return np.concatenate([(block @ gauges.T).argmax(1) for block in blocks]).astype(np.int32)

    def rainfall(self, starts_s: Ints) -> Rainfall:
        """Return the mean intensity in each of a run of slots; NaN where no gauge knows it."""
        if self.steady_mm_h is not None:
            return Rainfall(np.full((len(starts_s), 1), self.steady_mm_h), self._gauge)
        window = int(starts_s[0]), len(starts_s)
        if (mm_h := self._windows.get(window)) is None:
            if len(self._windows) >= _WINDOWS_KEPT:
                self._windows.clear()
            mm_h = self._windows[window] = read_only(self._intensities(starts_s))
        return Rainfall(mm_h, self._gauge)

    def _intensities(self, starts_s: Ints) -> Floats:
        records, position, _ = self._gauges
        edges_s = np.append(starts_s, starts_s[-1] + SLOT_S)
        fallen = np.diff([np.interp(edges_s, r.time_s, r.fallen) for r in records]).T
        known_s = np.diff([np.interp(edges_s, r.time_s, r.known_s) for r in records]).T
        if position is None:
            fallen, known_s = fallen.sum(1, keepdims=True), known_s.sum(1, keepdims=True)
        measured = np.maximum(fallen, 0) / np.where(known_s > 1e-3, known_s, np.nan)
        mm_h, is_gap = measured.copy(), np.isnan(measured)
        slot, gauge = np.nonzero(is_gap & ~is_gap.all(1, keepdims=True))
        for others in self._neighbours.T if len(slot) else ():
            mm_h[slot, gauge] = found = measured[slot, others[gauge]]
            slot, gauge = slot[np.isnan(found)], gauge[np.isnan(found)]
        return mm_h

    @cached_property
    def _neighbours(self) -> Ints:
        """By gauge: all gauges, the nearest first."""
        gauges = _on_sphere(*np.asarray(self._gauges.position).T)
        return np.argsort(-gauges @ gauges.T, kind="stable")

    @cached_property
    def span_s(self) -> tuple[float, float]:
        """The first and the last moment that is known, in seconds since 1970."""
        if self.steady_mm_h is not None:
            return -math.inf, math.inf
        ends_s = [record.time_s[[0, -1]] for record in self._gauges.records]
        return float(np.min(ends_s)), float(np.max(ends_s))

    @cached_property
    def _gaps_s(self) -> tuple[Floats, Floats]:
        """The starts and the ends of the runs of whole slots that no gauge knows, then infinity."""
        periods = np.concatenate([r.time_s for r in self._gauges.records]).reshape(-1, 2) / SLOT_S
        starts, ends = np.sort(np.floor(periods[:, 0])), np.sort(np.ceil(periods[:, 1]))
        is_gap = starts[1:] > ends[:-1]
        return np.append(ends[:-1][is_gap], np.inf) * SLOT_S, starts[1:][is_gap] * SLOT_S

    def covers(self, first_s: Floats, last_s: Floats) -> Bools:
        """Return whether the rain is known throughout each period. True where a time is NaN."""
        if self.steady_mm_h is not None:
            return np.ones(np.broadcast(first_s, last_s).shape, bool)
        (start_s, end_s), (gap_start_s, gap_end_s) = self.span_s, self._gaps_s
        next_gap_s = gap_start_s[gap_end_s.searchsorted(first_s, "right")]
        return np.logical_not((first_s < start_s) | (last_s > end_s) | (next_gap_s < last_s))

    def why_uncovered(self, first_s: float, last_s: float) -> str:
        """Return the reason why `covers` is false for a period."""
        start_s, end_s = self.span_s
        period = f"{self._local(first_s)} to {self._local(last_s)}"
        if first_s < start_s or last_s > end_s:
            return f"the {self} does not cover {period}"
        return f"the rain table has a gap within {period}, and a gap is unknown, not dry"

    def __str__(self) -> str:
        if self.steady_mm_h is None:
            return "rain table from {} to {}".format(*map(self._local, self.span_s))
        return f"{self.steady_mm_h:g} mm/h" if self.steady_mm_h else "dry"

    def __repr__(self) -> str:
        return f"<Rain: {self}>"

    def _local(self, time_s: float) -> str:
        return f"{datetime.fromtimestamp(time_s, zone(self.timezone)):%Y-%m-%d %H:%M}"


def rain_at(rainfall: Rainfall, starts_s: Ints, links: Ints, time_s: Floats) -> Floats:
    """Return the mm/h on each link at each moment, from `Rain.rainfall` over `starts_s`."""
    slot = np.minimum((time_s - starts_s[0]) // SLOT_S, len(starts_s) - 1).astype(np.int64)
    return rainfall.mm_h[slot, rainfall.gauge[links] if len(rainfall.gauge) else 0]


_FRAMES: dict[int, tuple[Any, Any, Rain]] = {}  # by the id of a frame, for as long as it lives


def _of_frame(kind: type[Rain], frame: Any, timezone: str, name: str) -> Rain:
    """Return a frame's rain, from the last call if the frame still has the same columns in memory.

    While the columns are held here, pandas' copy-on-write moves any that the caller changes.
    """
    columns = [column for _, column in frame.items()]
    state = kind, timezone, frame.attrs.get("period_s"), [_address(each) for each in columns]
    if (kept := _FRAMES.get(id(frame))) is None:
        weakref.finalize(frame, _FRAMES.pop, id(frame), None)
    if kept is None or kept[0] != state:
        kept = _FRAMES[id(frame)] = state, columns, kind(frame, timezone, name=name)
    return kept[2]


def _address(column: "pd.Series") -> tuple[Any, ...]:
    values = column.array
    if hasattr(values, "asi8") or isinstance(column.dtype, np.dtype):
        memory = np.asarray(getattr(values, "asi8", values)).__array_interface__
        return column.name, column.dtype, memory["data"][0], memory["shape"], memory["strides"]
    return column.name, id(values)


def _on_sphere(lon: Floats, lat: Floats) -> Floats:
    lon, lat = np.radians(lon), np.radians(lat)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
