"""Results to CSV, Excel, Parquet and GIS files: atomically, and with no text run as a formula."""

import gzip
import io
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from geoengine.errors import InputError, StorageError
from geoengine.storage import PathLike, atomic_path
from geoengine.tables.frames import from_pandas

_TEXT = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
_GIS_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".fgb": "FlatGeobuf"}
_STREAMED = (*_TEXT, ".parquet")
_FORMATS = (*_STREAMED, ".geoparquet", ".xlsx", *_GIS_DRIVERS)
_WKT = "_WKT_EPSG_4326"  # from this name GDAL takes both the geometry and its CRS
_EXCEL_ROWS = 1_048_575
_STYLE_TABLE = """
    CREATE TABLE IF NOT EXISTS layer_styles (
        id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT, f_table_schema TEXT,
        f_table_name TEXT, f_geometry_column TEXT, styleName TEXT, styleQML TEXT, styleSLD TEXT,
        useAsDefault BOOLEAN, description TEXT, owner TEXT, ui TEXT, update_time DATETIME
    );
    INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier, srs_id)
    VALUES ('layer_styles', 'attributes', 'layer_styles', 0);
"""
_FORMULA = r"^(\s*[=+@-]|[\t\r])"
_NUMBER = r"^[-+]?[0-9]+(\.[0-9]+)?$"


def table_format(path: PathLike, formats: tuple[str, ...] = _FORMATS) -> str:
    """Return the suffix that says how to write `path`. Call it before long work, to fail early."""
    for suffix in formats:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise InputError(f"{path}: the name must end in one of {', '.join(formats)}")


def write_table(frame: Any, path: PathLike, *, style: str | None = None) -> None:
    """Write a pandas, GeoPandas or polars frame, without its index, as its suffix says.

    In CSV and Excel files geometry is WKT in WGS84, lists are JSON, and times are ISO with their
    offset. In CSV, text that a spreadsheet would run gets a leading apostrophe. A GeoPackage
    keeps `style`, which is QML, as the layer's default in QGIS.
    """
    suffix = table_format(path)
    is_geo = bool(getattr(frame, "active_geometry_name", None))
    if suffix in _STREAMED and not (is_geo and suffix == ".parquet"):
        with table_writer(path) as write:
            write(frame)
        return
    if not is_geo and suffix != ".xlsx":
        raise InputError(f"{path}: this table has no geometry; write it as .csv, .xlsx or .parquet")
    if suffix == ".xlsx" and len(frame) > _EXCEL_ROWS:
        raise InputError(f"{path}: {len(frame):,} rows do not fit a sheet; write .csv or .parquet")
    with atomic_path(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(_as_text(_as_polars(frame)), draft)
        elif suffix in _GIS_DRIVERS:
            _write_layer(frame, draft, Path(path), _GIS_DRIVERS[suffix], style)
        else:
            frame.to_parquet(draft, index=False)


@contextmanager
def table_writer(path: PathLike) -> Iterator[Callable[[Any], None]]:
    """Yield a function that appends a frame to a table, which appears only once it is whole.

    CSV and Parquet are streamed. The other formats are held in memory until the end.
    """
    suffix = table_format(path)
    if suffix not in _STREAMED:
        import pandas as pd

        held: list[Any] = []
        yield lambda chunk: held.append(
            chunk.to_pandas() if isinstance(chunk, pl.DataFrame) else chunk
        )
        write_table(pd.concat(held) if held else pd.DataFrame(), path)
        return

    with atomic_path(path) as draft, ExitStack() as stack:
        opener = partial(gzip.open, compresslevel=3) if suffix.endswith(".gz") else open
        file: Any = stack.enter_context(opener(draft, "wb"))
        parquet: Any = None
        started = False

        def write(chunk: Any) -> None:
            nonlocal parquet, started
            rows = _as_polars(chunk)
            if suffix in _TEXT:
                text = _defused(_as_text(rows)).write_csv(
                    separator=_TEXT[suffix], include_header=not started
                )
                file.write(text.encode())
            else:
                import pyarrow.parquet as pq

                batch = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
                parquet = parquet or stack.enter_context(pq.ParquetWriter(file, batch.schema))
                parquet.write_table(batch.cast(parquet.schema))
            started = True

        yield write
        if not started:
            write(pl.DataFrame())


def _as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    if getattr(frame, "active_geometry_name", None):
        frame = (frame.to_crs(4326) if frame.crs else frame).to_wkt(rounding_precision=7)
        frame = frame.rename(columns={"geometry": _WKT})
    return from_pandas(frame)


def _as_text(rows: pl.DataFrame) -> pl.DataFrame:
    """Spell out what CSV and Excel have no type for."""
    spelt = []
    for name, kind in rows.schema.items():
        values = rows[name]
        if isinstance(kind, pl.Datetime):
            spelt.append(
                values.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{'%:z' if kind.time_zone else ''}")
            )
        elif kind == pl.Duration:
            spelt.append(values.dt.total_microseconds() / 1e6)
        elif kind.is_nested():
            lists = [None if v is None else json.dumps(v, default=str) for v in values.to_list()]
            spelt.append(pl.Series(name, lists, pl.String))
        elif kind in (pl.Categorical, pl.Enum):
            spelt.append(values.cast(pl.String))
        elif kind.is_float():
            spelt.append(values.fill_nan(None))
    return rows.with_columns(spelt)


def _defused(rows: pl.DataFrame) -> pl.DataFrame:
    def defuse(text: pl.Series) -> pl.Series:
        runs = text.str.contains(_FORMULA)
        if not runs.any():
            return text
        return ("'" + text).zip_with(runs & ~text.str.contains(_NUMBER), text).alias(text.name)

    rows = rows.with_columns(defuse(column) for column in rows if column.dtype == pl.String)
    return rows.rename(
        dict(zip(rows.columns, defuse(pl.Series(rows.columns, dtype=pl.String)), strict=True))
    )


def _write_workbook(rows: pl.DataFrame, draft: Path) -> None:
    import xlsxwriter

    # A cell keeps 15 digits of a number, so longer ids go in as text.
    long_ids = [
        c.cast(pl.String) for c in rows if c.dtype.is_integer() and (c.abs() >= 10**15).any()
    ]
    settings = {
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd",
        "in_memory": True,  # so that a full disk fails in one place, below
    }
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, settings) as book:
        sheet = book.add_worksheet()
        # Left to itself, the library runs any text in braces as an array formula.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(1, 0)
        for at, row in enumerate([rows.columns, *rows.with_columns(long_ids).iter_rows()]):
            if sheet.write_row(at, 0, row):
                raise InputError(f"row {at + 1} is too long for a sheet; write .csv or .parquet")
    draft.write_bytes(packed.getvalue())


def _write_layer(frame: Any, draft: Path, path: Path, driver: str, style: str | None) -> None:
    if driver == "GeoJSON" and frame.crs:
        frame = frame.to_crs(4326)
    if driver == "GPKG":  # its standard allows no other zone
        zoned = frame.select_dtypes("datetimetz")
        frame = frame.assign(**{name: zoned[name].dt.tz_convert("UTC") for name in zoned})
    plain = frame.drop(columns=frame.active_geometry_name)
    lists = _as_polars(plain).select(pl.selectors.nested())
    frame = frame.assign(**{column.name: column.to_numpy() for column in _as_text(lists)})
    try:
        if driver == "GPKG" and _has_other_layers(path):
            with closing(sqlite3.connect(path)) as old, closing(sqlite3.connect(draft)) as new:
                old.backup(new)  # unlike a copy of the file, this has what an open QGIS has saved
            frame.to_file(draft, driver=driver, layer=path.stem, index=False)
        else:  # through memory, since GDAL does not report a disk that fills as it closes a file
            frame.to_file(held := io.BytesIO(), driver=driver, layer=path.stem, index=False)
            draft.write_bytes(held.getvalue())
        if driver == "GPKG" and style is not None:
            _store_style(draft, path.stem, style)
    except (RuntimeError, sqlite3.Error) as error:
        raise StorageError(f"{path}: cannot be written: {error}") from error


def _store_style(path: Path, layer: str, style: str) -> None:
    """Put a style in the table where QGIS looks. A default that the user saved there stays so."""
    with closing(sqlite3.connect(path)) as package, package:
        package.executescript(_STYLE_TABLE)
        own = "f_table_name = :layer AND styleName = 'geoengine'"
        values = {"layer": layer, "style": style}
        package.execute(f"DELETE FROM layer_styles WHERE {own}", values)
        package.execute(
            "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, "
            "f_geometry_column, styleName, styleQML, useAsDefault) "
            "SELECT '', '', :layer, column_name, 'geoengine', :style, NOT EXISTS "
            "(SELECT 1 FROM layer_styles WHERE f_table_name = :layer AND useAsDefault) "
            "FROM gpkg_geometry_columns WHERE table_name = :layer",
            values,
        )


def _has_other_layers(path: Path) -> bool:
    import pyogrio

    with suppress(RuntimeError):  # no such file, or no GeoPackage
        return any(name != path.stem for name, _ in pyogrio.list_layers(path))
    return False
