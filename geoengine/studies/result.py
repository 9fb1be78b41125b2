"""What every study returns: a GeoDataFrame that knows how to draw and save itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import geopandas as gpd
import pandas as pd

from geoengine.explorable import Explorable
from geoengine.network.network import Network
from geoengine.storage import PathLike

_OF_LINK = ["link_id", "name", "road_class", "length_m", "u", "v", "osm_way_id"]


@dataclass(frozen=True)
class About:
    """What a study measured, and which of its columns a map shows.

    Attributes
    ----------
    totals, left_out
        Figures for the whole study by what they are, and counts of unused input by cause.
    colour, width, steps
        The columns that give the colour and the width, and those that tell a feature's rows apart.
    zones
        The polygons to draw beneath, by id.
    rows
        How many the study had, before any selection.
    """

    title: str
    subtitle: str
    network: Network = field(repr=False)
    colour: Sequence[str]
    width: str | None = None
    steps: Sequence[str] = ()
    notes: Sequence[str] = ()
    totals: Mapping[str, float] = field(default_factory=dict)
    left_out: Mapping[str, float] = field(default_factory=dict)
    zones: "gpd.GeoSeries | None" = field(default=None, repr=False)
    rows: int = 0


class Study(Explorable, gpd.GeoDataFrame):  # type: ignore[misc]
    """A GeoDataFrame in WGS84 whose `explore` draws a geoengine map, also after a selection.

    Attributes
    ----------
    about
        The study's `About`. A table that has lost it is drawn as any other.
    """

    _metadata: ClassVar[list[str]] = [*gpd.GeoDataFrame._metadata, "about"]
    about: About | None = None

    def save(self, path: PathLike) -> None:
        """Write a .gpkg, .parquet, .geojson, .csv or .xlsx file. A failure leaves the old file."""
        from geoengine.tables.write import write_table

        write_table(self, path)


def new_study(table: pd.DataFrame, geometry: Any, about: About) -> Study:
    """Return a table with a WGS84 geometry for each row."""
    study = Study(table.reset_index(drop=True), geometry=geometry, crs=4326)
    study.about = replace(about, rows=len(study))
    return study


def link_study(table: pd.DataFrame, about: About) -> Study:
    """Return a table with ``link_id``, given each link's name, ids and line."""
    links = about.network.links.iloc[table["link_id"]].reset_index(drop=True)
    own = table.drop(columns="link_id").reset_index(drop=True)
    columns = pd.concat([links[_OF_LINK[:2]], own, links[_OF_LINK[2:]]], axis=1)
    return new_study(columns, links.geometry.array, about)
