import numpy as np
import pandas as pd
import pytest

import geoengine as ge

TIMES = pd.date_range("2024-09-13", periods=48, freq="h")
LONG = pd.DataFrame(
    {"detector_id": np.repeat(["007", "012"], 48), "time": [*TIMES] * 2, "flow": np.arange(96.0)}
)


def read(tmp_path, text, **options):
    (tmp_path / "file.csv").write_text(text, encoding="utf-8")
    return ge.read_detectors(tmp_path / "file.csv", **options)


def assert_is_long(readings):
    ordered = readings.sort_values(["detector_id", "time"], ignore_index=True)
    pd.testing.assert_frame_equal(ordered, LONG, check_dtype=False)


def by_day(labels):
    cells = pd.DataFrame(LONG["flow"].to_numpy().reshape(4, 24), columns=labels)
    keys = {"Detector": ["007", "007", "012", "012"], "Date": ["13/09/2024", "14/09/2024"] * 2}
    return pd.concat([pd.DataFrame(keys), cells], axis=1).to_csv(index=False)


def test_long_with_other_names_and_separators(tmp_path):
    text = LONG.set_axis(["Sensor ID", "Timestamp", "Volume"], axis=1).to_csv(
        sep=";", decimal=",", index=False
    )
    assert_is_long(read(tmp_path, "Counts for September\n\n" + text).readings)


def test_wide_needs_its_quantity(tmp_path):
    wide = LONG.pivot(index="time", columns="detector_id", values="flow")
    assert_is_long(read(tmp_path, wide.to_csv(), quantity="flow").readings)
    assert_is_long(read(tmp_path, wide.rename_axis(None).to_csv(), quantity="flow").readings)
    with pytest.raises(ge.InputError, match="quantity option"):
        read(tmp_path, wide.to_csv())


def test_wide_with_no_times(tmp_path):
    text = LONG.pivot(index="time", columns="detector_id", values="flow").to_csv(index=False)
    assert_is_long(read(tmp_path, text, quantity="flow", start="2024-09-13", period="1h").readings)
    with pytest.raises(ge.InputError, match="start and period"):
        read(tmp_path, text, quantity="flow")


@pytest.mark.parametrize(
    "labels",
    [
        [f"V{hour:02}" for hour in range(24)],
        [f"H{hour}" for hour in range(1, 25)],
        [f"{hour}:00" for hour in range(24)],
        [f"{hour:02}:00" for hour in range(1, 25)],
        [f"{hour:02}:00-{hour + 1:02}:00" for hour in range(24)],
    ],
)
def test_a_row_per_day(tmp_path, labels):
    assert_is_long(read(tmp_path, by_day(labels), quantity="flow").readings)


def test_ids_of_several_columns_and_sites_in_the_same_file(tmp_path):
    text = (
        "site,arm,direction,latitude,longitude,time,count\n"
        "4,1,NB,60.1,24.9,2024-09-13 08:00,5\n4,2,West,0,0,2024-09-13 08:00,\n"
    )
    sites, readings = read(tmp_path, text, id_columns=["site", "arm"])
    assert sites["detector_id"].tolist() == readings["detector_id"].tolist() == ["4-1", "4-2"]
    assert sites["bearing_deg"].tolist() == [0, 270]
    np.testing.assert_equal([[*sites["lon"]], [*readings["flow"]]], [[24.9, np.nan], [5, np.nan]])


def test_units(tmp_path):
    text = (
        "time,Flow (veh/h),Speed (mph),Occupancy (%)\n"
        "2024-09-13 08:00,600,50,0.5\n2024-09-13 08:15,0,,0\n"
    )
    first = read(tmp_path, text).readings.iloc[0]
    assert [*first[2:]] == pytest.approx([150, 80.4672, 0.005])


@pytest.mark.parametrize("scale", [1, 100])
def test_occupancy_is_a_share_or_a_percentage(tmp_path, scale):
    readings = LONG.assign(occupancy=scale * LONG["flow"] / 200)
    for found in (
        read(tmp_path, readings.to_csv()).readings,
        ge.Detectors(None, readings).readings,
    ):
        np.testing.assert_allclose(found["occupancy"], LONG["flow"] / 200)


def test_state_labels(tmp_path):
    text = "date,flow,state\n2024-09-13,1,Saturé\n2024-09-14,1,Inconnu\n2024-09-15,1,2\n"
    with pytest.raises(ge.InputError, match=r"row 4.*states option"):
        read(tmp_path, text)
    states = read(tmp_path, text, states={"2": "slow"}).readings["state"]
    assert states.fillna("").tolist() == ["congested", "", "slow"]


def test_sites_join_by_a_shared_name():
    sites = pd.DataFrame({"street": ["High", "Low"], "lon": [24.0, 25.0], "lat": 60.0})
    found = ge.read_detectors(LONG.assign(street=np.repeat(["Low", "High"], 48)), sites=sites).sites
    assert found.set_index("detector_id")["lon"].to_dict() == {"007": 25, "012": 24}


def test_a_word_among_the_counts_names_its_row(tmp_path):
    with pytest.raises(ge.InputError, match="row 3, column 'flow': 'ten'"):
        read(tmp_path, "time,flow\n2024-09-13 08:00,1\n2024-09-13 09:00,ten\n2024-09-13 10:00,3\n")


def test_a_thousands_point_is_not_guessed(tmp_path):
    text = "time;flow\n2024-09-13 08:00;987\n2024-09-13 09:00;1.036\n"
    with pytest.raises(ge.InputError, match="decimal option"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=",").readings["flow"].tolist() == [987, 1036]


def test_numbered_detectors_are_not_slots_and_a_total_is_no_detector(tmp_path):
    wide = pd.DataFrame(1, TIMES.rename("date"), range(24)).assign(Total=24)
    assert len(read(tmp_path, wide.to_csv(), quantity="flow").sites) == 24


def test_real_exports_open(shared):
    folder = shared / "detectors"
    paris = ge.Detectors(None, folder / "paris_convention.csv")
    assert (paris.clock.period_s, paris.clock.timezone) == (3600, "Europe/Paris")
    assert paris.readings["occupancy"].max() == pytest.approx(0.2446, abs=1e-4)
    tables = ge.read_detectors(
        folder / "melbourne_scats.csv", id_columns=["SCATS Number", "VR Internal Loc"]
    )
    melbourne = ge.Detectors(*tables)
    assert (len(melbourne.ids), melbourne.sites["lon"].isna().sum()) == (140, 1)
    skipped = melbourne.between("2006-10-29 01:45", "2006-10-29 02:45").readings
    assert not (skipped["flow"] == 0).any()
