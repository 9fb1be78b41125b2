"""Files of other languages, layouts and tools give the right values, or ask."""

import json
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

import geoengine as ge
from geoengine.cli.options import TABLE
from geoengine.cli.reading import Reading
from geoengine.storage import check_output
from geoengine.tables.pairs import read_pairs

NOON, RAIN = pd.Timestamp("2024-07-16 12:00Z"), "time,rain\n2024-07-16 {},1\n"
ENDS = "origin_lon,origin_lat,destination_lon,destination_lat"


@pytest.mark.parametrize(
    ("title", "clock"),
    [
        ("Fuseau horaire : UTC+1", "13:00"),
        ("Horário de Brasília (UTC\u22123)", "09:00"),
        ("Times in Coordinated Universal Time", "12:00"),
        ("Summer 2024 data in UTC", "12:00"),
        ("Time zone,UTC", "12:00"),
        ("Period: 2024-07-16 00:00 UTC - 2024-07-17 00:00 UTC", "12:00"),
        ("Exported 2024-09-20, times in UTC", "12:00"),
        ("# tz=Asia/Tokyo", "21:00"),
        ("Time zone: UTC+5.5", "17:30"),
        ("Times are UTC+1 with no daylight saving", "13:00"),
    ],
)
def test_a_zone_in_the_title(save, title, clock):
    assert ge.read_rain(save(f"{title}\n{RAIN.format(clock)}")).time[0] == NOON


@pytest.mark.parametrize(
    "title",
    [
        "Time Zone: (UTC-05:00) Eastern Time (US & Canada)",
        "Time zone: GMT Standard Time",
        "Times are local (GMT/BST)",
        "Local time (UTC+2 in winter and UTC+3 in summer)",
        "All times Pacific",
    ],
)
def test_a_zone_that_leaves_daylight_saving_open_is_a_question(save, title):
    path = save(f"{title}\n{RAIN.format('07:00')}")
    with pytest.raises(ge.InputError, match=r"timezone option.*UTC-5"):
        ge.read_rain(path)
    assert ge.read_rain(path, timezone="UTC-5").time[0] == NOON


@pytest.mark.parametrize(
    "title", ["Salt Lake City UT hourly", "Zone: Europe/Middle East", "Report date: 10:00 UTC"]
)
def test_a_title_that_only_seems_to_name_a_zone(save, title):
    assert ge.read_rain(save(f"{title}\n{RAIN.format('07:00')}")).time.dt.tz is None


@pytest.mark.parametrize(
    ("names", "values"),
    [
        ("Time GMT+02:00,x", "14:00,"),
        ("time,tz_offset", "14:00,+02:00"),
        ("time,utc_offset", "14:00,+0200"),
        ("time,utc_offset", "17:30,5.5"),
        ("time,timezone", "15:00,+3"),
        ("time,zone,offset", "12:00,UTC,7"),
    ],
)
def test_an_offset_in_a_name_or_a_column(save, names, values):
    assert ge.read_rain(save(f"{names},rain\n2024-07-16 {values},1\n")).time[0] == NOON


def test_an_offset_in_minutes_is_a_question(save):
    with pytest.raises(ge.InputError, match="timezone option"):
        ge.read_rain(save("time,utc_offset,rain\n2024-07-16 07:00,-300,1\n"))


@pytest.mark.parametrize("stamp", [" 00:00:00", "T00:00+03:00", " 00:00 +05:30"])
def test_daily_rain_at_local_midnight_needs_its_label(stamp):
    text = [f"2024-07-{day}{stamp}" for day in (16, 17)]
    for times in (text, pd.to_datetime(text)):
        frame = pd.DataFrame({"time": times, "rain_mm": 1.0})
        with pytest.raises(ge.InputError, match="midnight"):
            ge.read_rain(frame)
        assert ge.read_rain(frame, label="start").time[0] == pd.Timestamp(text[1])


def test_whole_hours_with_an_offset_are_not_midnight(save):
    text = RAIN.format("15:00:00+03:00") + "2024-07-16 16:00:00+03:00,1\n"
    assert ge.read_rain(save(text)).time[0] == NOON


@pytest.mark.parametrize(
    ("text", "mm"),
    [
        ("Einheit: 1/10 mm\ntime,rain\n2024-07-16 08:00,127\n", 12.7),
        ("TOA5,Stn\nTIMESTAMP,rain\nTS,inch\n,Tot\n2024-07-16 08:00,0.5\n", 12.7),
        ("All data in inches\ntime,rain\n2024-07-16 08:00,0.5\n", 12.7),
        ("Values from 2 m\ntime,rain\n2024-07-16 08:00,12.7\n", 12.7),
        ("time,rain\n2024-07-16 08:00,12.7\n2024-07-16 09:00,9999\n", 12.7),
        ("STATION,DATE,PRCP\n1,2024-07-16,0.50\n1,2024-07-17,99.99\n", 12.7),
        ("STATION,DATE,QPCP\n1,20130716 08:00,0.50\n1,20130716 08:15,999.99\n", 12.7),
        (
            "DATE,REPORTTPYE,HOURLYPrecip\n"
            "2016-07-13 08:12,FM-16,0.10\n2016-07-13 08:51,FM-15,0.30\n",
            7.62,
        ),
    ],
)
def test_the_amount_of_rain(save, text, mm):
    assert ge.read_rain(save(text)).rain_mm.sum() == pytest.approx(mm)


@pytest.mark.parametrize("cut", ["3.5693803564E+14", "8.61234E14"])
def test_other_spellings_of_an_id_that_lost_digits(save, cut):
    with pytest.raises(ge.InputError, match="lost its last digits"):
        ge.read_traces(save(f"imei,time,lon,lat\n{cut},2024-07-16 08:00,1,2\n"))


def test_each_time_of_day_goes_with_its_own_date(save):
    names = f"{ENDS},start_date,start_time,end_date,end_time"
    trips = ge.read_trips(save(f"{names}\n1,2,3,4,2024-07-16,23:50,2024-07-17,00:10\n"))
    assert trips.duration_s[0] == 1200


def test_each_of_a_fares_times_has_its_own_zone(save):
    text = f"{ENDS},depart_utc,arrive\n1,2,3,4,2024-07-16 08:00,2024-07-16 11:10\n"
    assert ge.read_trips(save(text), timezone="Europe/Helsinki").duration_s[0] == 600


def test_pairs_ask_about_times_of_an_unknown_name(save):
    path = save(f"{ENDS},when\n1,2,3,4,2024-07-16 08:00\n")
    with pytest.raises(ge.InputError, match="depart=when"):
        read_pairs(path)
    assert read_pairs(path, columns={"depart": "when"}).depart[0].hour == 8
    assert "depart" not in read_pairs(path, columns={"depart": ""})


def test_groups_of_one_date_with_subtotals(save):
    group = "{},13/09/2024,08:00,5\n,,08:15,6\n,Total,,11\n"
    text = "Site,Date,Time,Count\n" + group.format("A") + group.format("B")
    readings = ge.read_detectors(save(text)).readings
    assert readings.groupby("detector_id").flow.sum().to_dict() == {"A": 11, "B": 11}


def test_pems_and_paris_under_their_other_names(save):
    rows = "7,2024-07-16 08:00,5,0.1,50\n7,2024-07-16 09:00,5,0.1,50\n"
    pems = ge.read_detectors(save("station,timestamp,total_flow,avg_occupancy,avg_speed\n" + rows))
    assert pems.readings.speed_kph[0] == pytest.approx(80.4672)
    assert ge.read_detectors(save("iu_ac,t_1h,q,k,x\n" + rows)).readings.time[0].hour == 7


@pytest.mark.parametrize(
    ("top", "options"),
    [
        ("time,A (mph),B (mph)", {"quantity": "speed"}),
        ("Speeds in mph\ntime,A,B", {"quantity": "speed"}),
        ("time,speed_mph_avg,x", {"columns": {"speed_kph": "speed_mph_avg"}}),
    ],
)
def test_a_detectors_unit_wherever_it_is_written(save, top, options):
    readings = ge.read_detectors(save(f"{top}\n2024-07-16 08:00,50,50\n"), **options).readings
    assert readings.speed_kph[0] == pytest.approx(80.4672)


def test_counts_by_period_start_when_it_does(save):
    text = "date,time,count\n2024-07-16,08:00-08:15,5\n2024-07-16,08:15-08:30,6\n"
    assert ge.read_detectors(save(text)).readings.time[1] == pd.Timestamp("2024-07-16 08:15")


def test_last_pairs_that_are_named_like_a_footer(save):
    text = f"id,{ENDS}\na,1,2,3,4\nTotal Sports,1,2,,\nsource-7,,,,\n"
    assert len(read_pairs(save(text))) == 3


def test_an_arrival_among_departures_is_not_ignored(save):
    text = f"{ENDS},depart,arrive\n1,2,3,4,2024-07-16 08:00,\n1,2,3,4,,2024-07-16 09:00\n"
    with pytest.raises(ge.InputError, match=r"row 3.*no departure"):
        read_pairs(save(text))


def test_a_link_id_beside_the_readings_is_kept(save):
    text = "sensor,time,flow,lon,lat,link_id\na,2024-07-16 08:00,5,1,2,17\n"
    assert ge.read_detectors(save(text)).sites.link_id[0] == 17


def test_a_column_named_for_the_readings_is_not_sought_in_the_sites(save):
    readings = save("Zst,time,Kfz\na,2024-07-16 08:00,5\n", "readings.csv")
    sites = save("sensor,lon,lat\na,1,2\n", "sites.csv")
    given = {"columns": ["readings:detector_id=Zst", "flow=Kfz"]}
    read = Reading(given, {"readings": (TABLE, [readings]), "sites": (TABLE, [sites])})
    assert read.detectors(readings, sites).sites.lon[0] == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "lat,lon\n60 30 00,24d15m00sE\n"),
        ("a.csv", "name,Location\nA,POINT (24.25 60.5)\n"),
        ("a.json", json.dumps({"results": [{"location": {"lat": 60.5, "lng": 24.25}}]})),
        ("a.json", json.dumps({"data": {"stations": [{"lat": 60.5, "lon": 24.25}]}})),
        ("a.json", json.dumps({"lon": {"0": 24.25}, "lat": {"0": 60.5}})),
        ("a.json", '{"lon": 24.25, "lat": 60.5}\n' * 2),
    ],
)
def test_ways_to_write_a_place(save, name, text):
    assert ge.read_places(save(text, name)).loc[0, ["lon", "lat"]].tolist() == [24.25, 60.5]


def test_thousands_as_french_and_swiss_spreadsheets_group_them(save):
    places = ge.read_places(save("lon;lat;a;b;lines\n24,9;60,1;1\u202f235;1'235;101 102\n"))
    assert places.loc[0, ["a", "b", "lines"]].tolist() == [1235, 1235, "101 102"]


def test_a_track_in_a_kmz(tmp_path):
    track = "<Track><when>2024-07-16T12:00:00Z</when><coord>24.9 60.1 0</coord></Track>"
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", f"<kml><Placemark>{track}</Placemark></kml>")
    assert ge.read_traces(tmp_path / "a.kmz").time[0] == NOON


def test_a_blank_time_column_does_not_hide_another(save):
    with pytest.raises(ge.InputError, match="time=begin"):
        ge.read_traces(save("timestamp,begin,lon,lat\n,2024-07-16 08:00,1,2\n"))


@pytest.mark.parametrize(("name", "kind"), [("circuit.net", "network"), ("words.model", "model")])
def test_a_suffix_alone_does_not_make_a_file_ours(save, name, kind):
    with pytest.raises(ge.StorageError, match="something other"):
        check_output(save("someone's work", name), kind)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's threads")
def test_a_fork_after_the_callers_own_polars_fails_at_once():
    code = """if True:
        import multiprocessing, polars
        from geoengine.tables.table import refuse_forked
        for stage in ("before", "after"):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                pool.apply(refuse_forked)
            print(stage)
            polars.read_csv(b"a\\n1")
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["before"]
    assert "spawn" in done.stderr
