"""One table of pairs, taken apart: its places, its times, and the caller's other columns."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geoengine.errors import InputError, NoRouteError, OffNetworkError
from geoengine.network.network import Network
from geoengine.planner.places import find_names

if TYPE_CHECKING:
    import pandas as pd

_ENDS = ["origin_lon", "origin_lat", "destination_lon", "destination_lat"]


class PairTable(NamedTuple):
    """A table's parts. `carried` has the id, and all that is no place or departure."""

    origins: "pd.DataFrame"  # lon, lat and any address
    destinations: "pd.DataFrame"
    depart: Any
    carried: "pd.DataFrame"
    arrive: "pd.Series | None"


def split_pairs(table: Any, depart: Any, network: Network) -> PairTable:
    """Take a table apart. A `depart` for all outranks a column such as pickup_datetime."""
    from geoengine.tables.pairs import read_pairs

    if not hasattr(table, "columns"):
        raise InputError(f"pairs: give destinations, or one table with {', '.join(_ENDS)}")
    taken = getattr(table, "attrs", {}).get("report", {}).get("columns", {})
    is_read = not {"origin_lon", "origin_address"}.isdisjoint(taken)
    if not is_read or not {"id", *_ENDS} <= set(table.columns):
        table = read_pairs(table)
    named = table.attrs["report"]["columns"]
    if depart is not None and "depart" in table:
        if named.get("depart", "depart").lower().startswith("depart"):
            raise InputError("depart: is given both as an option and as a column")
        table = table.rename(columns={"depart": named["depart"]})
    depart = table.get("depart", depart)
    ends = [_places(table, end, network) for end in ("origin", "destination")]
    carried = table.drop(columns=[*_ENDS, "depart"], errors="ignore").reset_index(drop=True)
    arrive = table.get("arrive") if depart is None else None
    return PairTable(ends[0], ends[1], depart, carried, arrive)


def _places(table: "pd.DataFrame", end: str, network: Network) -> "pd.DataFrame":
    names = {f"{end}_{name}": name for name in ("lon", "lat", "address")}
    places = table[[name for name in names if name in table]].rename(columns=names)
    places = places.astype({"lon": float, "lat": float}).assign(id=np.arange(len(table)))
    return find_names(places, f"{end}s", network)[0]


def latest_departures(table: PairTable, timezone: str, route: Callable[..., Any]) -> Any:
    """Return when each pair must leave to arrive on time, as `route` finds it.

    A pair with no route keeps its arrival, and gets its reason with the other pairs.
    """
    import pandas as pd

    from geoengine.tables.times import from_utc_ns, to_utc_ns

    times = list(from_utc_ns(to_utc_ns(table.arrive, timezone, name="arrive"), timezone))
    origins, destinations = (each[["lon", "lat"]].to_numpy() for each in table[:2])
    is_known = np.isfinite(origins + destinations).all(axis=1) & pd.notna(times)
    for row in np.flatnonzero(is_known):
        with suppress(NoRouteError, OffNetworkError):
            ends = tuple(origins[row]), tuple(destinations[row])
            times[row] = route(*ends, arrive=times[row]).depart
    return pd.to_datetime(pd.Series(times), utc=True)
