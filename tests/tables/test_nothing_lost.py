"""Nothing is misread or dropped in silence: what cannot be used is refused, or reported."""

import json
import multiprocessing
import pickle
import re

import geopandas as gpd
import pandas as pd
import pyogrio
import pytest
import shapely
import xlsxwriter

import geoengine as ge
from geoengine.tables.pairs import read_pairs
from geoengine.tables.traces import scan_traces

ENDS = "origin_lon,origin_lat,destination_lon,destination_lat"
GX = 'xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2"'


def test_the_report_tells_all_that_was_done(save):
    text = "Fleet\nCar;Time (UTC+2);X;Y;Speed (mph);fuel\na;13.09.2024 8:00;24,9;60,1;5;1\n1 row\n"
    traces = ge.read_traces(save(text, encoding="utf-16"))
    assert str(pickle.loads(pickle.dumps(traces.head())).attrs["report"]).partition(": ")[2] == (
        "1 row, utf-16, split at ';', decimal commas\n"
        "  columns: lon = X; lat = Y; time = Time (UTC+2); vehicle_id = Car; "
        "speed_kph = Speed (mph), in mph\n    (its name)\n"
        "  other columns: fuel\n"
        "  time zone: UTC+02:00 (the column's name)\n"
        "  notes: dates have the day first\n"
        "  passed over: the lines above the table, from 'Fleet'; row 4, a footer: '1 row'"
    )


def test_the_report_says_what_was_assumed(save, tmp_path):
    traces = ge.read_traces(save("time,lon,lat,speed\n2024-09-13 08:00,24.9,60.1,5\n"))
    assert re.search("(?s)utf-8.*network's local time", str(traces.attrs["report"]))
    assert traces.attrs["report"]["units"] == {"speed_kph": "km/h (assumed)"}
    traces.to_parquet(tmp_path / "a.parquet")  # pandas saves attrs as JSON


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Jyväskylä", "cp1252"), ("Łódź", "cp1250"), ("Москва", "cp1251"), ("成都东站", "gbk")],
)
def test_text_as_excel_saves_it(save, name, encoding):
    text = "id;lon;lat\r\n" + "A;24,9;60,1\r\n" * 9000 + f"{name};24,9;60,1\r\n"
    assert ge.read_places(save(text, encoding=encoding)).id.iloc[-1] == name


@pytest.mark.parametrize(
    "text",
    [
        'id,"Longitude\n(deg)","Latitude\n(deg)"\nA,-8.5,41.25\n',
        '"Place\nID",lon,lat\nA,-8.5,41.25\n',
        "id,lon,lat\nA,8°30'00\"W,41°15'00\"N\n",
        "id;lon;lat\nA;W 8° 30,0';N 41° 15,0'\n",
        "id,lon,lat\nA,8.5 W,41.25 N\n",
        'id,coordinates\nA,"41.25, -8.5"\n',
        'id,Location\nA,"(41.25, -8.5)"\n',
        "id;coordinates\nA;41°15'N 8°30'W\n",
        'id,lon_lat\nA,"[-8.5, 41.25]"\n',
        "id,longitudeE7,latitudeE7\nA,-85000000,412500000\n",
        "lat,lon,zoom,style,made by\n1,2,3,a,b\n\nid,lon,lat\nA,-8.5,41.25\n",
    ],
)
def test_ways_to_write_one_place(save, text):
    assert ge.read_places(save(text)).iloc[0].tolist() == ["A", -8.5, 41.25]


def test_json_records_and_an_ods_from_gdal(save, tmp_path):
    records = [{"id": "A", "lon": -8.5, "lat": 41.25}]
    pyogrio.write_dataframe(pd.DataFrame(records), tmp_path / "a.ods")
    for path in (save(json.dumps(records), "a.json"), tmp_path / "a.ods"):
        assert ge.read_places(path).to_dict("records") == records


def test_a_list_of_addresses(save):
    places = ge.read_places(save("Address\nRua do Ouro 5, Porto\n"))
    assert (places.address[0], places.lon.isna().all()) == ("Rua do Ouro 5, Porto", True)


def test_last_rows_that_are_data_stay(save):
    places = ge.read_places(
        save("id,lon,lat,jobs\nA,24.9,60.1,5\nTotal Oil,24.8,60.2,\nTotal,,,5\n")
    )
    assert places.id.tolist() == ["A", "Total Oil"]
    assert "row 4, a footer" in str(places.attrs["report"])
    assert read_pairs(save(f"id,{ENDS}\nA,1,2,3,4\nB,,,,\nC,,,,\n")).id.tolist() == ["A", "B", "C"]


def test_a_full_row_of_sums_is_a_footer(save):
    assert len(ge.read_places(save("id,lon,lat\nA,4.5,30\nB,4.25,31\nTotal,8.75,61\n"))) == 2


def test_thousands_follow_the_files_decimal_mark(save):
    assert ge.read_places(save("lon;lat;jobs\n24,9;60,1;2.400\n24,9;60,1;7\n")).jobs.sum() == 2407
    assert ge.read_places(save('lon,lat,jobs\n24.9,60.1,"2,400"\n')).jobs.sum() == 2400


@pytest.mark.parametrize(
    ("names", "values", "role", "time"),
    [
        ("tpep_pickup_datetime", "2024-09-02 08:15", "depart", "2024-09-02 08:15"),
        ("timestamp", "1725264900", "depart", "2024-09-02 08:15Z"),
        ("depart_utc", "2024-09-02 08:15", "depart", "2024-09-02 08:15Z"),
        ("Date,Time", "2024-09-02,08:15", "depart", "2024-09-02 08:15"),
        ("date", "2024-09-02 08:15", "depart", "2024-09-02 08:15"),
        ("depart_date,depart_time", "2024-09-02,08:15", "depart", "2024-09-02 08:15"),
        ("arrive_by", "2024-09-02 08:15", "arrive", "2024-09-02 08:15"),
    ],
)
def test_pairs_keep_their_times_and_other_columns(save, names, values, role, time):
    pairs = read_pairs(save(f"{ENDS},{names},fare\n1,2,3,4,{values},9.5\n"))
    assert pairs.iloc[0, 5:].to_dict() == {role: pd.Timestamp(time), "fare": 9.5}


@pytest.mark.parametrize("name", ["v_mph", "AvgVelocityMph", "V [mph]"])
def test_a_unit_in_a_name_given_by_the_option(save, name):
    path = save(f"time,lon,lat,{name}\n2024-09-13 08:00,1,2,10\n")
    assert ge.read_traces(path, columns={"speed_kph": name}).speed_kph[0] == pytest.approx(16.09344)


def test_a_point_that_nothing_explains_is_a_question(save):
    with pytest.raises(ge.InputError, match=r"'jobs': '2\.400'.*decimal option"):
        ge.read_places(save("x;y;jobs\n385000;6672000;2.400\n"), crs=3067)


def test_a_vehicle_and_a_date_written_once(save):
    traces = ge.read_traces(save("car,date,time,x,y\na,2024-09-13,8:00,1,2\n,,8:01,1,2\n"))
    assert traces.iloc[1, :2].tolist() == ["a", pd.Timestamp("2024-09-13 08:01")]


def test_ids_that_a_spreadsheet_cut_short_are_refused(save):
    with pytest.raises(ge.InputError, match=r"row 2.*3\.56789E\+14.*lost its last digits"):
        ge.read_traces(save("device,time,lon,lat\n3.56789E+14,2024-09-13 08:00,1,2\n"))


def test_a_workbook_that_counts_from_1904(tmp_path):
    when = pd.Timestamp("2024-09-13 08:00:05")
    settings = {"date_1904": True, "default_date_format": "d/m/yy h:mm"}
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", settings) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["date", "time", "lon", "lat"])
        sheet.write_row(1, 0, [when.date(), when.time(), 1, 2])
    assert ge.read_traces(tmp_path / "a.xlsx").time[0] == when


TRACKS = {
    "a.kml": f"<kml {GX}><Placemark><name>a</name><gx:Track><when>2024-09-13T08:00:00Z</when>"
    "<when>2024-09-13T08:00:07Z</when><gx:coord>24.9 60.1 0</gx:coord>"
    "<gx:coord>24.9 60.2 0</gx:coord></gx:Track></Placemark></kml>",
    "a.points.kml": f"<kml {GX}><Document>"
    + "".join(
        f"<Placemark><TimeStamp><when>2024-09-13T08:00:0{second}Z</when></TimeStamp>"
        f"<Point><coordinates>24.9,{lat}</coordinates></Point></Placemark>"
        for second, lat in ((0, 60.1), (7, 60.2))
    )
    + "</Document></kml>",
    "a.geojson": '{"type": "Feature", "geometry": {"type": "LineString", "coordinates": '
    '[[24.9, 60.1], [24.9, 60.2]]}, "properties": {"time": "2024-09-13T08:00:00Z", '
    '"coordTimes": ["2024-09-13T08:00:00Z", "2024-09-13T08:00:07Z"]}}',
}


@pytest.mark.parametrize("name", TRACKS)
def test_tracks_keep_the_time_of_each_fix(save, name):
    traces = ge.read_traces(save(TRACKS[name], name))
    assert (traces.time.dt.second.tolist(), traces.lat.tolist()) == ([0, 7], [60.1, 60.2])
    assert traces.vehicle_id.nunique() == 1


def test_a_speed_in_a_gpx_extension(save):
    extension = '<extensions><g:Point xmlns:g="urn:g"><g:speed>5</g:speed></g:Point></extensions>'
    point = f'<trkpt lat="60" lon="24"><time>2024-09-13T08:00:00Z</time>{extension}</trkpt>'
    path = save(f'<gpx><wpt lat="1" lon="2"/><trk><trkseg>{point}</trkseg></trk></gpx>', "a.gpx")
    traces = ge.read_traces(path)
    assert (traces.speed_kph[0], traces.attrs["report"]["passed_over"]) == (18, ["1 waypoints"])


def test_fixes_with_no_times_unless_some_column_may_hold_them(save):
    line = gpd.GeoDataFrame(geometry=[shapely.LineString([(24.9, 60.1), (24.9, 60.2)])], crs=4326)
    for source in (save("lon,lat\n24.9,60.1\n24.9,60.2\n"), line):
        traces = ge.read_traces(source)
        assert (traces.time.isna().all(), traces.lat.tolist()) == (True, [60.1, 60.2])
    with pytest.raises(ge.InputError, match=r"no time column.*'kello'"):
        ge.read_traces(save("kello,lon,lat\n2024-09-13 08:00,24.9,60.1\n"))


def test_a_zone_in_the_footer_of_a_long_file_is_not_applied_to_its_end_alone(save):
    path = save("car,time,lon,lat\n" + "a,2024-09-13 08:00,1,2\n" * 500 + "Note: times in UTC\n")
    with pytest.raises(ge.InputError, match="only its footer says UTC"):
        list(scan_traces(path, chunk_rows=100))


def test_a_preamble_above_a_table_with_no_header(save):
    path = save("Logger\nWGS 84\n0,2,255,Track,0\n0\n60.1,24.9,2024-09-13,08:00:00\n", "a.plt")
    assert len(ge.read_traces(path, header=["lat", "lon", "date", "time"])) == 1


def test_a_whole_step_and_a_format_with_no_minutes(save):
    path = save('time,geometry\n2024091308,"[[1,2],[1,3]]"\n')
    times = ge.read_traces(path, step_s=15, time_format="%Y%m%d%H").time
    assert times[1] == pd.Timestamp("2024-09-13 08:00:15")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_fails_at_once_with_the_remedy(save):
    path = save("lon,lat\n1,2\n")
    ge.read_places(path)
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(ge.GeoEngineError, match="spawn"),
    ):
        pool.apply_async(ge.read_places, [path]).get(20)
