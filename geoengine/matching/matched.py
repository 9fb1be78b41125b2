"""The result of matching."""

import shutil
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol

import pandas as pd

from geoengine.errors import InputError
from geoengine.explorable import Explorable
from geoengine.matching.summary import Summary
from geoengine.network.network import Network
from geoengine.network.rules.vehicles import Vehicle
from geoengine.storage import PathLike

if TYPE_CHECKING:
    import geopandas as gpd
    import polars as pl


class Tables(Protocol):
    """Where a result's tables come from: fresh arrays, or a folder."""

    def points(self) -> pd.DataFrame:
        """Return `Matched.points`."""

    def links(self) -> pd.DataFrame:
        """Return `Matched.links`."""

    def paths(self) -> "gpd.GeoDataFrame":
        """Return `Matched.paths`."""

    def summary(self) -> Summary:
        """Return `Matched.summary`."""

    def options(self) -> dict[str, Any]:
        """Return the options of `match` that were used."""


class Matched(Explorable):
    """Traces matched to a network, as three tables that are built when first read.

    ``path_id`` joins the tables. ``trip_id`` is the caller's where the traces have one, so a trip
    that was split repeats it; otherwise it equals ``path_id``.
    """

    def __init__(self, network: Network, tables: Tables) -> None:
        self.network, self._tables = network, tables

    @cached_property
    def points(self) -> pd.DataFrame:
        """Every input row, with its link, snapped position, confidence and ``match_status``."""
        return self._tables.points()

    @cached_property
    def links(self) -> pd.DataFrame:
        """Each pass along a link in driving order, with its observed entry and exit times."""
        return self._tables.links()

    @cached_property
    def paths(self) -> "gpd.GeoDataFrame":
        """Each connected path, cut at its first and last fix, and why it starts where it does."""
        return self._tables.paths()

    @cached_property
    def summary(self) -> Summary:
        """How many fixes, and what share of the distance, were used."""
        return self._tables.summary()

    def scan(self, table: Literal["points", "links", "paths"]) -> "pl.LazyFrame":
        """Return a table for polars, without geometry. A saved one is not read into memory."""
        from geoengine.matching.folder import FolderTables
        from geoengine.tables.files import from_pandas

        if table not in ("points", "links", "paths"):
            raise InputError(f"table: expected points, links or paths, not {table!r}")
        lines = ["geometry"] * (table == "paths")
        if isinstance(self._tables, FolderTables):
            return self._tables.scan(table).drop(lines)
        return from_pandas(getattr(self, table).drop(columns=lines)).lazy()

    def save(self, folder: PathLike) -> None:
        """Write the tables to a folder as Parquet, replacing only an earlier match."""
        from geoengine.matching.folder import drafted, finish, write_part

        with drafted(folder) as draft:
            shutil.rmtree(draft / "result", ignore_errors=True)
            write_part([self.points, self.links, self.paths], draft / "result", None)
            finish(draft / "result", self.network, self.summary, self._tables.options())

    def carry(
        self,
        network: Network,
        *,
        vehicle: Vehicle | str | None = None,
        max_gap_s: float | None = None,
        parked_s: float | None = None,
    ) -> "Matched":
        """Return the same fixes matched on a new build of the map. The traces are not needed.

        An option that is not given is as it was. A folder of format 1 records none.
        """
        from geoengine.matching.carry import carried_settings, match_again, require_paths

        settings = carried_settings(network, self._tables.options(), vehicle, max_gap_s, parked_s)
        carried = Matched(network, match_again(network, self.points, settings))
        require_paths(carried.summary)
        return carried

    @classmethod
    def load(cls, folder: PathLike, network: Network) -> "Matched":
        """Open a saved result, which must have been matched on this network."""
        from geoengine.matching.folder import FolderTables

        return cls(network, FolderTables(folder, network))

    def __repr__(self) -> str:
        return f"<Matched: {str(self.summary).splitlines()[0]}>"
