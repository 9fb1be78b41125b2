"""Users' tables in and out.

A reader takes four steps: `files.open_table` opens any file as raw rows, `columns.find_columns`
says which column plays which role, and `numbers`, `dates` and `positions` parse those columns.
"""
