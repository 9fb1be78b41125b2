"""One table of pairs, taken apart: its places, its times, and the caller's other columns."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geoengine.errors import InputError, NoRouteError, OffNetworkError
from geoengine.jit import Floats

if TYPE_CHECKING:
    import pandas as pd

_ENDS = ["origin_lon", "origin_lat", "destination_lon", "destination_lat"]


class PairTable(NamedTuple):
    """A table's parts. `carried` has the id, and all that is no place or departure."""

    origins: Floats
    destinations: Floats
    depart: Any
    carried: "pd.DataFrame"
    arrive: "pd.Series | None"


def split_pairs(table: Any, depart: Any) -> PairTable:
    """Take a table apart. A `depart` for all outranks a column such as pickup_datetime."""
    from geoengine.tables.pairs import read_pairs

    if not hasattr(table, "columns"):
        raise InputError(f"pairs: give destinations, or one table with {', '.join(_ENDS)}")
    taken = getattr(table, "attrs", {}).get("report", {}).get("columns", {})
    if "origin_lon" not in taken or not {"id", *_ENDS} <= set(table.columns):  # not read already
        table = read_pairs(table)
    named = table.attrs["report"]["columns"]
    if depart is not None and "depart" in table:
        if named.get("depart", "depart").lower().startswith("depart"):
            raise InputError("depart: is given both as an option and as a column")
        table = table.rename(columns={"depart": named["depart"]})
    depart = table.get("depart", depart)
    lonlat = table[_ENDS].to_numpy(np.float64, na_value=np.nan)
    carried = table.drop(columns=[*_ENDS, "depart"], errors="ignore").reset_index(drop=True)
    arrive = table.get("arrive") if depart is None else None
    return PairTable(lonlat[:, :2], lonlat[:, 2:], depart, carried, arrive)


def latest_departures(table: PairTable, timezone: str, route: Callable[..., Any]) -> Any:
    """Return when each pair must leave to arrive on time, as `route` finds it.

    A pair with no route keeps its arrival, and gets its reason with the other pairs.
    """
    import pandas as pd

    from geoengine.tables.times import from_utc_ns, to_utc_ns

    times = list(from_utc_ns(to_utc_ns(table.arrive, timezone, name="arrive"), timezone))
    is_known = np.isfinite(table.origins + table.destinations).all(axis=1) & pd.notna(times)
    for row in np.flatnonzero(is_known):
        with suppress(NoRouteError, OffNetworkError):
            ends = tuple(table.origins[row]), tuple(table.destinations[row])
            times[row] = route(*ends, arrive=times[row]).depart
    return pd.to_datetime(pd.Series(times), utc=True)
