"""Markdown tables of scores."""

import pandas as pd

from benchmarks.traveltime.tables import show

_STYLES = {
    **dict.fromkeys(("mape", "accuracy", "cover", "share", "change"), ".1%"),
    **dict.fromkeys(("mae", "rmse"), ".2f"),
    "macro_f1": ".3f",
    "count": ",",
    "ahead_min": "g",
}


def show_frame(title: str, table: pd.DataFrame) -> None:
    """Print a titled table, with each known column in its usual style."""

    def cell(name: str, value: object) -> str:
        if pd.isna(value):
            return ""
        return format(value, _STYLES.get(name, ".2f" if isinstance(value, float) else ""))

    print(f"{title}\n")
    rows = table.astype(object).to_dict("records")
    show(map(str, table.columns), ([cell(*each) for each in row.items()] for row in rows))
