"""Any other table, such as pairs of places or speeds by link."""

from collections.abc import Sequence
from typing import Unpack

import pandas as pd

from geoengine.tables.columns import Role, find_columns
from geoengine.tables.dates import TimeReader
from geoengine.tables.files import Source, open_table
from geoengine.tables.numbers import parse_ids, parse_numbers
from geoengine.tables.options import ReadOptions
from geoengine.tables.result import to_frame, with_zone


def read_table(
    source: Source,
    *,
    ids: Sequence[str | Role] = (),
    numbers: Sequence[str | Role] = (),
    times: Sequence[str | Role] = (),
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Read a table, parsing and giving their standard names to whichever named columns it has.

    A name is found in any letter case. A `Role` also has other names, and units.
    """
    groups = [[Role(r) if isinstance(r, str) else r for r in g] for g in (ids, numbers, times)]
    roles = [role for group in groups for role in group]
    table = open_table(source, roles, options)
    if options.get("crs") is not None:
        table.fail("the crs option does not apply; give longitudes and latitudes")
    found = find_columns(table.columns, roles, options, table=table.name)
    rows, parsed = table.read(), []
    for role in roles:
        if role.name not in found:
            continue
        name, scale = found[role.name]
        if role in groups[0]:
            values = parse_ids(rows[name])
        elif role in groups[1]:
            is_degrees = role.name.endswith(("lon", "lat"))
            values = parse_numbers(table, rows, name, small=is_degrees) * (scale or 1)
        else:
            values = TimeReader(table, [name], rows).parse(rows)
        parsed.append(values.alias(role.name))
    frame = to_frame(table, rows, parsed, [column.name for column in found.values()])
    return frame.assign(
        **{r.name: with_zone(table, frame[r.name]) for r in groups[2] if r.name in found}
    )
