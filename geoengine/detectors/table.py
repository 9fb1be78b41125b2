"""The public table of detectors, which every detector model reads."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from geoengine.conditions.calendar import Calendar, calendar_at
from geoengine.detectors.attach import ATTACHED, attach
from geoengine.detectors.flags import FLAGS, MISSING, flag_faults
from geoengine.detectors.panel import Panel, lay_out
from geoengine.detectors.series import DetectorSeries, TrainingOptions
from geoengine.errors import InputError
from geoengine.explorable import Explorable
from geoengine.network.network import Network
from geoengine.tables.detectors import read_detectors, read_sites
from geoengine.tables.moment import zone
from geoengine.tables.readings import QUANTITIES, STATES, share_scale, to_period_s

if TYPE_CHECKING:
    from geoengine.tables.files import Source

_STANDARD = {"detector_id", "time", *QUANTITIES}


class Detectors(DetectorSeries, Explorable):
    """Sites and their readings, on an even clock, with faults flagged. Immutable.

    Parameters
    ----------
    sites
        detector_id, lon, lat, and optionally bearing_deg, link_id and kind. Positions may be
        blank, and the table may be None.
    readings
        detector_id, time (the start of each period), and any of flow, speed_kph, occupancy and
        state. Either table may be anything that `read_detectors` reads with no options.
    network
        Roads to attach the sites to, each within `radius_m`.
    timezone
        The local time, by default the network's. With neither, times with no zone keep none.
    period
        Such as "5min". By default, the commonest step between readings.
    calendar
        The weekend and holidays: by default the network's, or else those of the sites' country.

    Attributes
    ----------
    quantities
        Which of flow, speed_kph and occupancy there are.
    has_percent
        Whether occupancy was given in percent. It is held as a share.
    panel
        The valid readings as arrays, with a column for each row of `sites`.
    """

    def __init__(
        self,
        sites: Source | None,
        readings: Source,
        *,
        network: Network | None = None,
        timezone: str | None = None,
        period: Any = None,
        radius_m: float = 50.0,
        calendar: Calendar | None = None,
    ) -> None:
        if network is not None and not isinstance(network, Network):
            raise InputError(f"network: expected a Network, not {network!r:.60}")
        if calendar is not None and not isinstance(calendar, Calendar):
            raise InputError(f"calendar: expected a Calendar, not {calendar!r:.60}")
        if not 0 < radius_m < math.inf:
            raise InputError(f"radius_m: must be positive, not {radius_m}")
        own_sites, frame = _standard(readings)
        column, self.ids = pd.factorize(frame["detector_id"], sort=True)
        listed = own_sites if sites is None else read_sites(sites)
        places = _in_order(listed, self.ids)
        known = self.ids.astype(str)
        self._idle = 0 if listed is None else (~listed["detector_id"].astype(str).isin(known)).sum()
        stated = timezone or (network.timezone if network else None)
        local_zone = zone(stated).key if stated else _zone_of(frame["time"], places)
        is_zoned = stated or frame["time"].dt.tz or _repeats_an_hour(frame, local_zone)
        clock_zone = (local_zone or "UTC") if is_zoned else None
        period_s = None if period is None else to_period_s(period)

        self.has_percent = frame.attrs.get("occupancy_scale", 1) < 1
        self.network, self.radius_m = network, float(radius_m)
        panel = flag_faults(lay_out(frame, column, self.ids, clock_zone, period_s), local_zone)
        calendar = calendar or (network.calendar if network else _calendar_of(places, local_zone))
        self.panel = panel._replace(clock=replace(panel.clock, calendar=calendar))
        self.quantities = tuple(self.panel.values)
        attached = attach(places, network, self.radius_m)
        self._sites = places.drop(columns=attached.columns, errors="ignore").join(attached)

    @property
    def readings(self) -> pd.DataFrame:
        """A row per detector and time, with NaN for what is missing or faulty, and its flag.

        After `repair` the gaps are filled: ``repaired`` marks those rows, and a column such as
        ``flow_repaired`` each value.
        """
        panel, filled = self.panel, self._filled
        frame = self.long(**(filled or panel.values))
        if panel.states is not None:
            frame["state"] = pd.Categorical.from_codes(self._down(panel.states), STATES)
        frame["flag"] = pd.Categorical.from_codes(self._down(panel.flags), FLAGS)
        if filled:
            marks = {
                f"{name}_repaired": self._down(np.isnan(panel.values[name]) & ~np.isnan(values))
                for name, values in filled.items()
            }
            frame = frame.assign(repaired=np.any(list(marks.values()), axis=0), **marks)
        return frame

    def repair(
        self, *, form: str = "full", past_only: bool = False, **options: Unpack[TrainingOptions]
    ) -> Detectors:
        """Return these detectors with their gaps filled. The options are `Repairer.fit`'s.

        This repairs an archive, from readings on both sides of each gap. Forecasts and routes
        therefore never read the filled values.
        """
        from geoengine.detectors.repair import Repairer

        if past_only:
            raise InputError(
                "past_only: a model trained on this table has seen its future; "
                "use Repairer.fit(earlier, past_only=True).repair(later)"
            )
        return Repairer.fit(self, form=form, **options).repair(self)

    def between(self, start: Any = None, end: Any = None) -> Detectors:
        """Return the periods that begin at or after `start`, and are over by `end`."""
        clock = self.clock
        first = 0 if start is None else max(math.ceil(clock.rows_before(start, "start")), 0)
        stop = clock.count if end is None else math.floor(clock.rows_before(end, "end"))
        if min(stop, clock.count) <= first:
            raise InputError(
                f"no readings from {start or 'the start'} to {end or 'the end'}: {self}"
            )
        return self.part(first, min(stop, clock.count))

    def resample(self, period: Any) -> Detectors:
        """Return longer periods: flows summed, speeds weighed by flow. One gap blanks the sum."""
        clock, period_s = self.clock, to_period_s(period)
        size, rest = divmod(period_s, clock.period_s)
        if rest or not size:
            raise InputError(f"period: must be a multiple of the readings' {clock.period_s} s")
        lead = int(clock.slot[0]) % size
        pad = (lead, -(lead + clock.count) % size)

        def grouped(array: Any, blank: Any) -> Any:
            padded = np.pad(array, [pad, (0, 0)][: array.ndim], constant_values=blank)
            return padded.reshape(-1, size, *array.shape[1:])

        parts = {name: grouped(values, np.nan) for name, values in self.panel.values.items()}
        values = {n: each.sum(1) if n == "flow" else each.mean(1) for n, each in parts.items()}
        if "flow" in parts and "speed_kph" in parts:
            driven = np.where(parts["flow"] == 0, 0, parts["flow"] * parts["speed_kph"]).sum(1)
            weighted = driven / np.where(values["flow"] > 0, values["flow"], np.nan)
            values["speed_kph"] = np.where(np.isnan(weighted), values["speed_kph"], weighted)
        flags, states = grouped(self.panel.flags, MISSING).max(1), self.panel.states
        if states is not None:
            states = np.sort(grouped(states, -1), axis=1)[:, size // 2]
        longer = replace(clock.part(-lead, len(flags) - lead), period_s=period_s)
        in_service = grouped(self.panel.in_service, False).any(1)
        return self.with_panel(Panel(longer, values, flags, states, in_service))

    def moran_i(self, quantity: str | None = None, *, neighbours: int = 4) -> float:
        """Return Moran's I: how alike nearby detectors read at one time, averaged over time.

        1 is alike, and about 0 unrelated. NaN with fewer than three placed detectors.
        """
        from geoengine.detectors.space import moran_i

        return moran_i(self.panel.values[self.quantity(quantity)], self._sites, neighbours)

    def summary(self) -> str:
        """Say what the table holds, what was flagged, and which sites are not on a road."""
        counts = np.bincount(self._down(self.panel.flags), minlength=len(FLAGS))
        found = [f"{n:,} {flag or 'valid'}" for flag, n in zip(FLAGS, counts, strict=True) if n]
        lines = [str(self), "Readings: " + ", ".join(found), f"Calendar: {self.clock.calendar}"]
        lines += [f"Sites with no readings, left out: {self._idle:,}"] * bool(self._idle)
        if self.network is not None:
            off = self._sites[self._sites["attach_status"] != ATTACHED]
            lines.append(f"Attached to a road: {len(self.ids) - len(off):,} of {len(self.ids):,}")
            lines += [f"  {row.detector_id}: {row.attach_status}" for row in off[:10].itertuples()]
            lines += [f"  and {len(off) - 10:,} more"] * (len(off) > 10)
        return "\n".join(lines)

    def __str__(self) -> str:
        first, last = (f"{time:%Y-%m-%d %H:%M}" for time in self.clock.times[[0, -1]])
        return (
            f"{len(self.ids):,} detector{'s' * (len(self.ids) != 1)} with "
            f"{', '.join(self.quantities)} every {self.clock.period_s / 60:g} min, "
            f"{first} to {last}"
        )

    def __repr__(self) -> str:
        return f"<Detectors: {self}>"


def _standard(readings: Any) -> tuple[pd.DataFrame | None, pd.DataFrame]:
    """Return any sites that the readings name, and the readings, uncopied if standard."""
    is_standard = (
        isinstance(readings, pd.DataFrame)
        and len(readings) > 0
        and {"detector_id", "time"} < set(readings) <= _STANDARD
        and readings["time"].dtype.kind == "M"
        and all(readings[name].dtype.kind in "fiu" for name in QUANTITIES if name in readings)
        and not readings["detector_id"].hasnans
        and not readings["time"].hasnans
    )
    if not is_standard:
        return read_detectors(readings)
    if "occupancy" in readings:
        scale = share_scale(readings["occupancy"])
        readings = readings.assign(occupancy=readings["occupancy"] * scale)
        readings.attrs["occupancy_scale"] = scale * readings.attrs.get("occupancy_scale", 1)
    return None, readings


def _in_order(sites: pd.DataFrame | None, ids: pd.Index) -> pd.DataFrame:
    """Return a site for each id. Ids match as text, since a file and a frame may differ in type."""
    if sites is None:
        sites = pd.DataFrame({"detector_id": ids, "lon": np.nan, "lat": np.nan})
    by_id = sites.set_index(sites["detector_id"].astype(str))
    if len(sites) and not by_id.index.isin(ids.astype(str)).any():
        raise InputError(
            f"sites: none of its ids, such as {by_id.index[0]!r}, is in the readings, which have "
            f"{str(ids[0])!r}; name the column that they share with the columns option"
        )
    ordered = by_id.reindex(ids.astype(str)).reset_index(drop=True).assign(detector_id=ids)
    return ordered if "bearing_deg" in ordered else ordered.assign(bearing_deg=np.nan)


def _zone_of(times: pd.Series, sites: pd.DataFrame) -> str | None:
    """Return the zone that the times name, or else the one in which the sites stand."""
    named = getattr(times.dt.tz, "key", None)
    if named not in (None, "UTC"):
        return named
    if not (place := _middle_site(sites)):
        offset = times.dt.tz.utcoffset(None) if times.dt.tz else None
        return f"Etc/GMT{-round(offset.total_seconds() / 3600):+d}" if offset else named
    import tzfpy

    return tzfpy.get_tz(*place) or named


def _calendar_of(sites: pd.DataFrame, local_zone: str | None) -> Calendar:
    place = _middle_site(sites)
    return calendar_at(*place, local_zone or "UTC") if place else Calendar()


def _middle_site(sites: pd.DataFrame) -> tuple[float, float] | None:
    """Return the position of the site nearest to the median, which is never a stray one."""
    placed = sites[["lon", "lat"]].dropna().to_numpy(np.float64)
    if not len(placed):
        return None
    lon, lat = placed[np.abs(placed - np.median(placed, axis=0)).sum(1).argmin()].tolist()
    return (lon + 180) % 360 - 180, lat


def _repeats_an_hour(frame: pd.DataFrame, local_zone: str | None) -> bool:
    """Say whether times with no zone list an hour twice as the clocks go back, and so need one."""
    if local_zone is None:
        return False
    distinct = pd.DatetimeIndex(frame["time"].unique())
    local = distinct.tz_localize(local_zone, ambiguous="NaT", nonexistent="shift_forward")
    doubtful = frame[frame["time"].isin(distinct[local.isna()])] if local.hasnans else frame[:0]
    return bool(doubtful.duplicated(["detector_id", "time"]).any())
