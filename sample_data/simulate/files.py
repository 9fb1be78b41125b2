"""Write the tables small, in forms that any CSV or Parquet reader opens."""

import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

_METADATA = {
    "simulated": "true",
    "source": "Simulated with SUMO by sample_data/simulate. No real vehicle or detector.",
    "map_credit": "© OpenStreetMap contributors, ODbL 1.0",
}
_ROWS_PER_GROUP = 500_000
_PAGE_BYTES = 4_000_000


def write_tables(tables: dict[str, pd.DataFrame], folder: Path) -> None:
    """Write each table under its file name."""
    for name, table in tables.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".csv":
            table.to_csv(path, index=False)
        else:
            _write_parquet(pa.Table.from_pandas(table, preserve_index=False), path)
        print(f"{name}: {len(table):,} rows, {path.stat().st_size / 1e6:.2f} MB")


def _write_parquet(table: pa.Table, path: Path) -> None:
    encodings = {name: _smallest_encoding(table.select([name])) for name in table.column_names}
    _write(table.replace_schema_metadata(_METADATA), path, encodings)


def _smallest_encoding(column: pa.Table) -> str:
    """Try the encodings that suit a column's type on its first rows."""
    (field,) = column.schema
    is_whole = pa.types.is_integer(field.type) or pa.types.is_timestamp(field.type)
    choices = ["DICTIONARY", "PLAIN", *["DELTA_BINARY_PACKED"] * is_whole]

    def size(encoding: str) -> int:
        buffer = io.BytesIO()
        _write(column.slice(0, 100_000), buffer, {field.name: encoding})
        return buffer.getbuffer().nbytes

    return min(choices, key=size)


def _write(table: pa.Table, to: Path | io.BytesIO, encodings: dict[str, str]) -> None:
    pq.write_table(
        table,
        to,
        compression="zstd",
        compression_level=19,
        row_group_size=_ROWS_PER_GROUP,
        data_page_size=_PAGE_BYTES,
        max_rows_per_page=_ROWS_PER_GROUP,
        use_dictionary=[name for name, how in encodings.items() if how == "DICTIONARY"],
        column_encoding={name: how for name, how in encodings.items() if how != "DICTIONARY"},
    )
