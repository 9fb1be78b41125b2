import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import geoengine as ge

GRADES_FROM_MM_H = [0.1, 2, 5, 10, 20, 50]


def test_the_data_takes_15_mb_at_most(folder):
    files = [*folder.rglob("*"), *(folder.parent / "networks").rglob("*")]
    assert sum(path.stat().st_size for path in files if "__pycache__" not in path.parts) <= 15e6


def test_every_parquet_file_says_that_it_is_simulated(folder):
    marks = {pq.read_schema(path).metadata[b"simulated"] for path in folder.rglob("*.parquet")}
    assert marks == {b"true"}


def test_rain_covers_every_hour_of_the_five_weeks(folder):
    rain = ge.read_rain(folder / "rain.csv")
    ends = pd.date_range("2024-07-29 01:00", "2024-09-02", freq="h", tz="Europe/Helsinki")
    assert rain["time"].tolist() == ends.tolist()
    assert (rain["rain_mm"] > 0).mean() == pytest.approx(0.15, abs=0.01)


@pytest.mark.parametrize(
    ("first", "last"), [("08-23", "08-26"), ("08-31", "08-31"), ("09-01", "09-01")]
)
def test_every_rain_grade_falls_early_and_late_in_the_gps_days(table, first, last):
    rain_mm = table("rain.csv").set_index("time")["rain_mm"][f"2024-{first}" : f"2024-{last}"]
    assert set(np.digitize(rain_mm, GRADES_FROM_MM_H)) == set(range(7))
