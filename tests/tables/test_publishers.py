"""Files laid out as weather services, cities and transit agencies publish them. All are made up."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import geoengine as ge
from geoengine.tables.rain import standard_rain

NOON = pd.Timestamp("2024-07-16 12:00Z")
OPEN_METEO = "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation\n"
DWD = "STATIONS_ID;MESS_DATUM;QN_8;  R1;RS_IND;WRTR;eor\n   433;2024071612;  3;   2.5; 1;-999;eor\n"
RAIN_AT_NOON = {
    "Open-Meteo": OPEN_METEO + "52.5,13.4,38,0,GMT,GMT\n\ntime,rain (mm)\n2024-07-16T12:00,2.5\n",
    "Open-Meteo keeps one offset all year": OPEN_METEO
    + "52.5,13.4,38,3600,Europe/Berlin,GMT+1\n\ntime,precipitation (mm)\n2024-07-16T13:00,2.5\n",
    "Meteostat bulk": "year,month,day,hour,temp,prcp,prcp_source\n2024,7,16,12,20.1,2.5,metar\n",
    "Meteostat frame": "time,temp,dwpt,prcp,wspd,coco\n2024-07-16 12:00:00,20.1,9,2.5,4,8\n",
    "DWD": DWD,
    "DWD 10 minutes": "STATIONS_ID;MESS_DATUM;QN;RWS_DAU_10;RWS_10\n433;202407161200;3;10;2.50\n",
    "ERA5": "valid_time,tp,latitude,longitude\n2024-07-16 12:00:00,0.0025,52.5,13.5\n",
    "ERA5 from GRIB": "time,step,valid_time,tp\n2024-07-16 06:00,6h,2024-07-16 12:00,0.0025\n",
    "Canada": '"Longitude (x)","Latitude (y)","Date/Time (LST)","Precip. Amount (mm)"\n'
    '"-123.18","49.19","2024-07-16 04:00","2.5"\n',
    "a zone in the title": "All times are in UTC+8\ntime,rain\n2024-07-16 20:00,2.5\n",
    "a zone in the footer": "time,rain\n2024-07-16 15:00,2.5\nTime zone: Europe/Helsinki\n",
    "a zone in the name": "Time (Z),rain\n2024-07-16 12:00,2.5\n",
    "a column of zones": "time,tz,rain\n2024-07-16 08:00,America/New_York,2.5\n",
    "a column of offsets": "time,utc_offset,rain\n2024-07-16 17:30,+05:30,2.5\n",
    "a unit in the title": "Rainfall in 0.1 mm\ntime_utc,rain\n2024-07-16 12:00,25\n",
    "inches in the title": "Rain (in)\n\ntime_utc,rain\n2024-07-16 12:00,0.098425197\n",
    "tp that is no rain": "time_utc,rain,tp\n2024-07-16 12:00,2.5,21\n",
    "precipitation beside rain": "time_utc,rain (mm),precipitation (mm)\n2024-07-16 12:00,1,2.5\n",
    "an offset in the title": "UTC offset,-05:00\n\ntime,rain\n2024-07-16 07:00,2.5\n",
    "a column called zone": "time,zone,rain\n2024-07-16 12:00,UTC,2.5\n",
    "a column of units": "time_utc,rain,unit\n2024-07-16 12:00,0.25,cm\n",
    "a row of units": "time,rain\nUTC,m\n2024-07-16 12:00,0.0025\n",
}


@pytest.mark.parametrize("layout", RAIN_AT_NOON)
def test_the_files_own_zone_and_unit_are_used(save, layout):
    rain = ge.read_rain(save(RAIN_AT_NOON[layout]))
    assert (rain.time[0], rain.rain_mm[0]) == (NOON, pytest.approx(2.5))


def test_a_stated_zone_outranks_the_option_and_the_option_a_publishers_habit(save):
    stated = ge.read_rain(save(RAIN_AT_NOON["Open-Meteo"]), timezone="Europe/Berlin")
    habit = ge.read_rain(save(RAIN_AT_NOON["Meteostat frame"]), timezone="Europe/Berlin")
    assert (stated.time[0].hour, habit.time[0].hour) == (14, 12)


def test_when_a_file_was_made_says_nothing_of_its_times(save):
    title = "Export date: generated 10:00 UTC\nDie Zeit ist lokal\n"
    rain = ge.read_rain(save(title + "time,rain,zone\n2024-07-16 12:00,1,Z\n"))
    assert rain.time.dt.tz is None


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("Time zone: EST\ntime,rain\n2024-07-16 12:00,1\n", "timezone"),
        ("Times are local, not UTC\ntime,rain\n2024-07-16 12:00,1\n", "timezone"),
        ("time,timezone,rain\n2024-07-16 12:00,CST,1\n", "timezone"),
        ("STATION,DATE,PRCP\nA,2024-07-16,0.1\nA,2024-07-17,0.25\n", "units"),
        ("STATION,DATE,PRCP\nA,2024-07-16,12\n", "units"),
        ("time,rain\n2024-07-16T00:00+03:00,1\n2024-07-17T00:00+03:00,1\n", "label"),
    ],
)
def test_a_doubt_is_a_question_that_its_option_answers(save, text, option):
    with pytest.raises(ge.InputError, match=option):
        ge.read_rain(save(text))
    answers = {"timezone": "America/Chicago", "units": {"rain_mm": "tenths"}, "label": "start"}
    assert len(ge.read_rain(save(text), **{option: answers[option]}))


@pytest.mark.parametrize("value", ["1.00", "25.4", "  254"])
def test_noaas_three_units(save, value):
    rain = ge.read_rain(save(f"STATION,DATE,PRCP,PRCP_ATTRIBUTES\nUS1,2024-07-16,{value},\n"))
    assert rain.rain_mm[0] == pytest.approx(25.4)


def test_noaas_hourly_reports_count_once_and_keep_winter_time(save):
    rows = ["06:53,FM-15,T", "07:20,FM-16,0.10", "07:53,FM-15,0.30s", "23:59,SOD  ,"]
    text = "DATE,REPORT_TYPE,HourlyPrecipitation\n" + "".join(f"2024-07-16T{r}\n" for r in rows)
    rain = ge.read_rain(save(text), timezone="America/New_York")
    assert rain.time.dt.strftime("%H:%M").tolist() == ["07:53", "08:53"]
    assert rain.rain_mm.tolist() == pytest.approx([0, 7.62])
    later = standard_rain(ge.read_rain(save(text)), "America/New_York")
    assert later.time.tolist() == rain.time.tolist()


def test_dwds_zip_and_its_missing_values(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("Metadaten_Geographie.txt", "Stations_id;Stationshoehe\n433;48\n")
        archive.writestr("produkt_rr.txt", DWD + "   433;2024071613;  3;  -999; 1;-999;eor\n")
    np.testing.assert_equal(ge.read_rain(tmp_path / "a.zip").rain_mm.tolist(), [2.5, np.nan])


def test_era5_lands_totals_since_midnight():
    fallen = np.tile(np.eye(24)[5] * 2 + np.eye(24)[23], 2)
    times = pd.date_range("2024-07-16 01:00", periods=48, freq="h")
    for tp in (fallen, fallen.reshape(2, 24).cumsum(axis=1).ravel()):
        rain = ge.read_rain(pd.DataFrame({"valid_time": times, "tp": tp / 1000}))
        np.testing.assert_allclose(rain.rain_mm, fallen, atol=1e-9)


def test_open_meteos_places_become_gauges(save):
    places = "0,52.5,13.4,38,0,GMT,GMT\n1,52.4,13.1,40,0,GMT,GMT\n\n"
    rows = "location_id,time,rain (mm)\n0,2024-07-16T12:00,1\n1,2024-07-16T12:00,2\n"
    assert ge.read_rain(save(f"location_id,{OPEN_METEO}{places}{rows}")).lon.tolist() == [
        13.4,
        13.1,
    ]


def test_open_meteos_json(save):
    reply = {"latitude": 52.5, "longitude": 13.4, "utc_offset_seconds": 7200, "timezone": "CEST"}
    reply["hourly_units"] = {"time": "iso8601", "precipitation": "inch"}
    reply["hourly"] = {"time": ["2024-07-16T14:00"], "precipitation": [1.0]}
    assert ge.read_rain(save(json.dumps(reply), "a.json")).iloc[0].tolist()[:2] == [NOON, 25.4]


def test_meteostats_days_start_at_their_midnight(save):
    rows = "2024-07-16 00:00:00,20,3.5,9\n2024-07-17 00:00:00,21,0,9\n"
    assert ge.read_rain(save("date,tavg,prcp,wspd\n" + rows)).time[0] == pd.Timestamp("2024-07-17")


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("5 Minutes,Flow (Veh/5 Minutes),Speed (mph),% Observed,# Lane Points\n", {}),
        ("Timestamp,Total Flow,Avg Speed,% Observed,Samples\n", {}),
        ("", {"header": ["Timestamp", "Total Flow", "Avg Speed", "% Observed", "..."]}),
    ],
)
def test_pems(save, header, options):
    rows = "07/16/2024 08:00,30,50,0,9\n07/16/2024 08:05,31,50,100,9\n"
    first = ge.read_detectors(save(header + rows), **options).readings.iloc[0]
    assert first[["flow", "speed_kph", "pct_observed"]].tolist() == pytest.approx([30, 80.4672, 0])


@pytest.mark.parametrize(
    ("names", "options"),
    [
        ("Identifiant arc;Date et heure de comptage;Débit horaire", {}),
        ("id;interval_end;count", {}),
        ("id;time;count", {"label": "end"}),
    ],
)
def test_a_stamp_that_ends_its_period(save, names, options):
    path = save(f"{names}\n7;2024-07-16 09:00;10\n7;2024-07-16 10:00;20\n")
    assert ge.read_detectors(path, **options).readings.time.dt.hour.tolist() == [8, 9]


def test_a_report_that_writes_each_date_and_time_once(save):
    rows = "16 July 2024,08:00,N,1\n,,S,2\n,09:00,N,3\n,,S,4\n"
    readings = ge.read_detectors(save("Date,Time,Lane,Count\n" + rows), id_columns="Lane").readings
    assert readings.time.dt.hour.tolist() == [8, 8, 9, 9]


@pytest.mark.parametrize("form", ["a.json", "a.jsonl", "a.csv", "a.parquet"])
def test_gtfs_realtime_dumps(tmp_path, form):
    position = {"latitude": 60.1, "longitude": 24.9, "speed": 10}
    vehicle = {"trip": {"tripId": "t"}, "position": position, "timestamp": "1721131200"}
    entity = {"id": "e1", "vehicle": vehicle | {"vehicle": {"id": "bus7"}}}
    path = tmp_path / form
    if "json" in form:
        path.write_text(json.dumps({"header": {"timestamp": "1721131260"}, "entity": [entity]}))
    elif "csv" in form:
        pd.json_normalize([entity]).to_csv(path, index=False)
    else:
        pd.DataFrame([entity]).to_parquet(path)
    assert ge.read_traces(path).iloc[0].tolist()[:6] == ["bus7", NOON, 24.9, 60.1, "t", 36]
