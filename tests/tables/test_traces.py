import gzip
import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal

import geoengine as ge
from geoengine.tables.files import open_table
from geoengine.tables.traces import as_traces, scan_traces

HEADER = "vehicle_id,time,lon,lat\n"
ROWS = (
    "007,2024-09-13 08:00:00,24.938,60.166\n"
    "007,2024-09-13 08:00:12,24.939,60.167\n"
    "012,2024-09-14 18:30:00,24.948,60.176\n"
)
CLEAN = HEADER + ROWS
EXPECTED = pd.DataFrame(
    {
        "vehicle_id": ["007", "007", "012"],
        "time": pd.to_datetime(
            ["2024-09-13 08:00:00", "2024-09-13 08:00:12", "2024-09-14 18:30:00"]
        ),
        "lon": [24.938, 24.939, 24.948],
        "lat": [60.166, 60.167, 60.176],
    }
)
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", ", "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "synonyms": "CarID,Timestamp,LNG,Latitude (deg)\n" + ROWS,
    "x and y": "taxi_id,GPS Time,X,Y\n" + ROWS,
    "chinese": "车牌号,时间,经度,纬度\n" + ROWS,
    "plain id": "id,time,lon,lat\n" + ROWS,
    "title": 'Fleet "export, week 37\nTime,whole week\n\n' + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "units row": HEADER + ",local,deg,deg\n" + ROWS,
    "empty rows": CLEAN.replace("\n0", "\n\n,,,\n  \n0") + ",,,\n",
    "footer": CLEAN + "Total,,74.8,180.5\n\nExported on 2024-09-15, by A, B, C, D\n3 rows\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "ids kept as text": HEADER + ROWS.replace("007", '"=""007"""'),
    "date and time": "vehicle_id,Date,Time,lon,lat\n" + ROWS.replace(" ", ","),
    "six parts": "vehicle_id,year,month,day,hour,minute,second,lon,lat\n"
    + ROWS.replace(" ", ",").replace("-", ",").replace(":", ",").replace(",00", ",0"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save, form):
    assert_frame_equal(ge.read_traces(save(SAVED[form])), EXPECTED)


def test_gzip_and_parquet(tmp_path):
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(SAVED["tabs"].encode()))
    EXPECTED.to_parquet(tmp_path / "a [1].parquet")
    assert_frame_equal(ge.read_traces(tmp_path / "a.tsv.gz"), EXPECTED)
    assert_frame_equal(ge.read_traces(tmp_path / "a [1].parquet"), EXPECTED)


@pytest.mark.parametrize("split", [False, True])
def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path, split):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d/m/yy h:mm"}) as book:
        book.add_worksheet("About").write(0, 0, "Made by the depot")
        sheet = book.add_worksheet("Fixes")
        sheet.write(1, 1, "Week 37")
        sheet.write_row(3, 1, ["Plate", *(["Date", "Time"] if split else ["Time"]), "Lon", "Lat"])
        for at, (vehicle, time, *place) in enumerate(EXPECTED.itertuples(index=False), 4):
            when = [time.date(), time.time()] if split else [time.to_pydatetime()]
            sheet.write_row(at, 1, [vehicle, *when, *place])
    assert_frame_equal(ge.read_traces(tmp_path / "a.xlsx"), EXPECTED)


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.parquet"])
def test_a_projected_layer(tmp_path, name):
    points = gpd.points_from_xy(EXPECTED.lon, EXPECTED.lat, crs=4326).to_crs(3067)
    layer = gpd.GeoDataFrame(EXPECTED[["vehicle_id", "time"]], geometry=points)
    (layer.to_parquet if name == "a.parquet" else layer.to_file)(tmp_path / name)
    assert_frame_equal(ge.read_traces(tmp_path / name), EXPECTED, rtol=1e-9)


def test_gpx_tracks_are_vehicles_and_their_times_utc(save):
    point = '<trkpt lat="60.1" lon="24.9"><time>2024-09-13T08:00:00{}</time></trkpt>'
    tracks = f"<trk><name>van</name><trkseg>{point.format('Z')}</trkseg></trk>"
    tracks += f"<trk><trkseg>{point.format('+02:00')}{point.format('')}</trkseg></trk>"
    traces = ge.read_traces(
        save(f'<?xml version="1.0"?><gpx version="1.1">{tracks}</gpx>', "a.gpx")
    )
    assert traces.vehicle_id.tolist() == ["van", "a-2", "a-2"]
    assert traces.time.dt.tz_convert("UTC").dt.hour.tolist() == [8, 6, 8]


def test_gpx_tracks_of_one_name_stay_apart_and_a_point_with_no_fix_is_invalid(save):
    point = '<trkpt lat="60.17" lon="24.94"><time>2024-09-02T08:00:00Z</time>{}</trkpt>'
    track = "<trk><name>Drive</name><trkseg>{}</trkseg></trk>"
    body = track.format(point.format("")) + track.format(point.format("<fix>none</fix>"))
    fixes = ge.read_traces(save(f'<gpx version="1.1" creator="x">{body}</gpx>', "a.gpx"))
    assert fixes["vehicle_id"].tolist() == ["Drive-1", "Drive-2"]
    assert fixes["valid"].tolist() == [True, False]


def test_geojson_lines_with_a_time_for_each_point(save):
    feature = {
        "type": "Feature",
        "properties": {"coordTimes": ["2024-09-13T08:00:00Z", "2024-09-13T08:00:07Z"]},
        "geometry": {"type": "LineString", "coordinates": [[24.9, 60.1], [24.901, 60.1]]},
    }
    traces = ge.read_traces(save(json.dumps(feature), "a.geojson"))
    assert traces.time.dt.second.tolist() == [0, 7]
    assert traces.lon.tolist() == [24.9, 24.901]


TRIP_ROWS = """TRIP_ID,TAXI_ID,TIMESTAMP,POLYLINE
1,9,1372636800,"[[-8.6,41.1],[-8.7,41.2]]"
2,9,1372636900,[]
"""


def test_a_trip_in_each_row(save):
    traces = ge.read_traces(save(TRIP_ROWS))
    assert traces.trip_id.tolist() == ["1", "1", "2"]
    assert traces.time.dt.strftime("%H:%M:%S%z").tolist()[:2] == ["00:00:00+0000", "00:00:15+0000"]
    assert traces.lat.tolist()[:2] == [41.1, 41.2]
    assert np.isnan(traces.lon[2])
    assert ge.read_traces(save(TRIP_ROWS), step_s=2.5).time.diff()[1].total_seconds() == 2.5


def test_only_the_polyline_form_has_a_default_step(save):
    with pytest.raises(ge.InputError, match="step_s"):
        ge.read_traces(save(TRIP_ROWS.replace("POLYLINE", "geometry")))


def test_lists_of_coordinates_and_elapsed_seconds(save):
    trip = {"driverID": 3, "time": "2014-08-24 09:08", "time_gap": [0, 20], "states": [1, 0]}
    trip |= {"lngs": [104.0, 104.001], "lats": [30.6, 30.6]}
    traces = ge.read_traces(save(json.dumps(trip), "a.jsonl"), columns={"occupied": "states"})
    assert traces.time.dt.second.tolist() == [0, 20]
    assert traces.occupied.tolist() == [True, False]


def test_options_name_what_the_file_does_not(save):
    path = save("京A 1726214400 385000 6672000 10\n", encoding="gbk")
    traces = ge.read_traces(
        path,
        header=["k", "time", "e", "n", "speed"],
        columns={"vehicle_id": "k", "lon": "e", "lat": "n"},
        units={"speed_kph": "m/s"},
        separator=" ",
        encoding="gbk",
        crs=3067,
        timezone="Asia/Shanghai",
    )
    vehicle, time, lon, _, speed = traces.iloc[0]
    assert (vehicle, time.hour, round(lon, 3), speed) == ("京A", 16, 24.927, 36)


def test_utf16_with_its_encoding(save):
    assert_frame_equal(ge.read_traces(save(CLEAN, encoding="utf-16"), encoding="utf-16"), EXPECTED)


def test_single_bad_values_keep_their_rows(save):
    traces = ge.read_traces(save(CLEAN.replace("24.938", "#REF!").replace("08:00:12", "25:61")))
    assert traces.lon.isna().tolist() == [True, False, False]
    assert traces.time.isna().tolist() == [False, True, False]


def test_other_columns_are_carried_without_loss(save):
    text = "vehicle_id,time,lon,lat,fare,zip,Hired\n" + ROWS.replace("\n", ",2.5,00100,yes\n")
    assert ge.read_traces(save(text)).iloc[0].tolist()[4:] == [True, 2.5, "00100"]


def drive(count=60):
    """Return a drive north at 36 km/h."""
    seconds = np.arange(count) * 5
    time = pd.Timestamp("2024-09-13") + pd.to_timedelta(seconds + 1, "s")
    return pd.DataFrame({"time": time, "lon": 24.9, "lat": 60 + seconds * 10 / 111_200})


@pytest.mark.parametrize("speed", [36, 10, 22.37, 19.44])
def test_the_movement_shows_the_unit_of_an_unlabelled_speed(speed):
    assert ge.read_traces(drive().assign(Speed=speed)).speed_kph[0] == pytest.approx(36, abs=0.1)


def test_a_row_of_units_counts(save):
    traces = ge.read_traces(
        save("car,time,lon,lat,speed\n,UTC,deg,deg,mph\na,2024-09-13 8:00,1,2,10")
    )
    assert (str(traces.time.dt.tz), traces.speed_kph[0]) == ("UTC", pytest.approx(16.09344))


def test_first_and_last_rows_without_values_are_still_rows(save):
    rows = ROWS.replace("007", "van")
    assert len(ge.read_traces(save(HEADER + "van,error,error,error\n" + rows + "van,,,\n"))) == 5


def test_arrow_columns_are_converted():
    assert_frame_equal(
        as_traces(EXPECTED.convert_dtypes(dtype_backend="pyarrow")).iloc[:, 1:],
        EXPECTED.iloc[:, 1:],
    )


def test_a_fleet_is_never_taken_for_one_vehicle():
    fleet = pd.concat([drive().assign(Wagen=n, lon=24 + n / 10) for n in range(2)])
    with pytest.raises(ge.InputError, match=r"no vehicle_id column.*Wagen"):
        ge.read_traces(fleet)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "is empty"),
        (ROWS, {}, "no lon column.*header option"),
        (CLEAN.replace("vehicle_id", "车牌号"), {"encoding": "ascii"}, "encoding option"),
        (CLEAN, {"encoding": "klingon"}, "unknown encoding"),
        (CLEAN.replace("lon", "lng,Longitude"), {}, "both 'lng' and 'Longitude'.*columns option"),
        (CLEAN.replace("lat", "lat,lon"), {}, "could be lon"),
        (HEADER + "a,1.72621E+12,24.9,60.1\n", {}, "cut short"),
        (CLEAN.replace("24.939", "24,939"), {}, "row 3 has more fields"),
        (CLEAN.replace(",24.9", ",3859"), {}, "row 2, column 'lon'.*crs option"),
        (CLEAN.replace(",60.", ",104."), {}, "swapped"),
        (CLEAN.replace("2024-09-1", "week "), {}, "row 2, column 'time'.*time_format"),
        (CLEAN.replace("\n007", '\n"007', 1), {}, "cannot be read"),
        (CLEAN.replace("lat", "lat,Speed (furlongs)"), {}, "unknown unit"),
        (CLEAN, {"columns": {"lon": "east"}}, "no column 'east'"),
        (CLEAN, {"columns": {"longitude": "lon"}}, "not one of the standard columns"),
        (CLEAN, {"units": {"speed_kph": "mph"}}, "does not have"),
        (CLEAN, {"step_s": 5}, "does not apply"),
        (CLEAN, {"sheet": "Fixes"}, "does not apply"),
        (TRIP_ROWS.replace("41.2]]", "41.2"), {}, "row 2, column 'POLYLINE'"),
    ],
)
def test_bad_input_names_the_file_and_the_cause(save, text, options, cause):
    with pytest.raises(ge.InputError, match=rf"^\S*table\.csv: .*{cause}[^\n]*$"):
        ge.read_traces(save(text), **options)


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx", "parquet", "gpkg", "gpx", "geojson", "jsonl"])
def test_a_damaged_file_gets_one_line(save, suffix):
    with pytest.raises(ge.InputError, match=r"^[^\n]*cannot be read[^\n]*$"):
        ge.read_traces(save("not what its name says", f"a.{suffix}"))


def test_a_truncated_gzip_is_not_a_shorter_file(tmp_path):
    packed = gzip.compress(drive(20_000).to_csv(index=False).encode())
    (tmp_path / "a.csv.gz").write_bytes(packed[: len(packed) // 2])
    with pytest.raises(ge.InputError, match="cannot be read"):
        ge.read_traces(tmp_path / "a.csv.gz")


def test_a_misspelt_option_is_refused(save):
    with pytest.raises(ge.InputError, match="time_zone: no such option"):
        ge.read_traces(save(CLEAN), time_zone="UTC")


def test_chunks_add_up_to_the_whole_and_share_one_date_order(save):
    fixes = drive(1000).assign(
        vehicle_id="01", time=pd.date_range("2024-09-01", periods=1000, freq="20min")
    )
    path = save(fixes.to_csv(index=False, date_format="%d/%m/%Y %H:%M") + "Source: depot\n")
    chunks = list(scan_traces(path, chunk_rows=100))
    assert len(chunks) >= 9
    assert_frame_equal(pd.concat(chunks, ignore_index=True), ge.read_traces(path))
    assert chunks[0].time[0] == pd.Timestamp("2024-09-01")


def test_a_header_alone_gives_no_rows(save):
    assert ge.read_traces(save(HEADER)).shape == (0, 4)
    assert next(scan_traces(save(HEADER))).time.dtype.kind == "M"


def test_a_standard_frame_is_passed_through():
    frame = EXPECTED.assign(note="a")
    assert as_traces(frame) is frame


def test_a_callers_frame_keeps_its_index_ids_and_objects():
    frame = EXPECTED.rename(columns={"lon": "LNG"}).set_axis([5, 5, 2])
    frame = frame.assign(vehicle_id=[1, "b", None], time=frame.time.astype(str), extra=[{}, 1, []])
    before = frame.copy()
    traces = as_traces(frame)
    assert_frame_equal(frame, before)
    assert_frame_equal(traces[["vehicle_id", "extra"]], frame[["vehicle_id", "extra"]])
    assert traces.time.tolist() == EXPECTED.time.tolist()
    assert traces.lon.tolist() == EXPECTED.lon.tolist()


def test_a_geodataframe_needs_a_crs_and_may_be_indexed_by_time():
    points = gpd.points_from_xy(EXPECTED.lon, EXPECTED.lat)
    layer = gpd.GeoDataFrame(EXPECTED[["vehicle_id", "time"]], geometry=points).set_index("time")
    with pytest.raises(ge.InputError, match="no CRS"):
        as_traces(layer)
    assert_frame_equal(as_traces(layer.set_crs(4326)).reset_index(drop=True), EXPECTED)


def test_the_porto_taxis_read_as_they_are(shared):
    traces = ge.read_traces(shared / "gps" / "porto_taxi.csv")
    assert traces.trip_id.nunique() == 1264
    assert traces.groupby("trip_id").time.diff().dropna().eq(pd.Timedelta(seconds=15)).all()


def test_every_real_csv_opens_whole(shared):
    for path in shared.glob("*/*.csv"):
        lines = path.read_bytes().count(b"\n")
        assert open_table(path, (), {}).rows.height in (lines - 1, lines), path
