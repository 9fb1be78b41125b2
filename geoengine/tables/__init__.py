"""Users' tables in and out.

`files.open_table` opens any file as a `Table`, which knows the column that plays each role.
`numbers`, `dates` and `positions` parse those columns, and `frames.to_frame` returns them with the
user's other columns and a `ReadReport` of it all.
"""
