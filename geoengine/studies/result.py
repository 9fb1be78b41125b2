"""What every study returns: a GeoDataFrame that knows how to draw and save itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import geopandas as gpd
import pandas as pd

from geoengine.explorable import Explorable
from geoengine.jit import Floats
from geoengine.network.network import Network
from geoengine.storage import PathLike


@dataclass(frozen=True)
class About:
    """What a study measured, and which of its columns a map shows.

    Attributes
    ----------
    totals, left_out
        Figures for the whole study by what they are, and counts of unused input by cause.
    colour, width, steps
        The columns that give the colour and the width, and those that tell a feature's rows apart.
    caveats
        For columns of yes or no, what a map says of a row that has no.
    zones, closed
        The polygons to draw beneath, by id, and the links to mark as closed.
    rows, whole
        The number of rows and the `colour` columns, before any selection.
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
    caveats: Mapping[str, str] = field(default_factory=dict)
    closed: Sequence[int] = field(default=(), repr=False)
    rows: int = 0
    whole: Mapping[str, Floats] = field(default_factory=dict, repr=False)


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
        """Write a .gpkg, .parquet, .geojson, .csv or .xlsx file. A failure leaves the old file.

        A GeoPackage opens in QGIS in the colours of the study's map.
        """
        from geoengine.tables.write import table_format, write_table

        style = None
        if table_format(path) == ".gpkg":
            from geoengine.maps.qgis import qgis_style

            style = qgis_style(self)
        write_table(self, path, style=style)


_Study = TypeVar("_Study", bound=Study)


def new_study(
    table: pd.DataFrame,
    geometry: Any,
    about: About,
    kind: type[_Study] = Study,
) -> _Study:
    """Return a table with a WGS84 geometry for each row."""
    study = kind(table.reset_index(drop=True), geometry=geometry, crs=4326)
    whole = {name: study[name].to_numpy(copy=True) for name in about.colour if name in study}
    study.about = replace(about, rows=len(study), whole=whole)
    return study
