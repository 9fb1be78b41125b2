"""What a file states in an unusual place or way is used, or asked about."""

import json

import pandas as pd
import pytest
import xlsxwriter

import geoengine as ge
from geoengine.tables.detectors import read_sites
from geoengine.tables.pairs import read_pairs


@pytest.mark.parametrize(
    "text",
    [
        "lat,N/S,lon,E/W\n33.4,S,70.6,W",
        "lat,a,lon,b\n33.4,South,70.6,West",
        "lat,lon,GPSLatitudeRef,lon_dir\n-33.4,70.6,S,W",
        "Latitude (°S),Longitude (°W)\n33.4,70.6",
        "Latitude (deg S),Longitude (°W)\n33.4,-70.6",
        "Latitude (N/S),lon,side\n-33.4,-70.6,E",
    ],
)
def test_hemispheres(save, text):
    assert ge.read_places(save(text)).loc[0, ["lon", "lat"]].tolist() == [-70.6, -33.4]


def test_hemispheres_of_pairs_but_not_of_directions_or_metres(save):
    pairs = read_pairs(save("from_lon,from_lon_dir,from_lat,to_lon (W),to_lat\n1,W,2,3,4"))
    assert pairs.iloc[0, 1:].tolist() == [-1, 2, -3, 4]
    assert read_sites(save("id,lon,lat,direction\na,24,60,S")).lat[0] == 60
    utm = save("x,y,hemisphere\n350000,6300000,S")
    assert round(ge.read_places(utm, crs=32719).lat[0]) == -33


def test_unclear_hemispheres_are_questions(save):
    path = save("lon,lat,N/S\n24,60,N\n24,61,S")
    with pytest.raises(ge.InputError, match="lat_hemisphere=N/S"):
        ge.read_places(path)
    assert ge.read_places(path, columns={"lat_hemisphere": ""}).lat.tolist() == [60, 61]
    assert ge.read_places(path, columns={"lat_hemisphere": "N/S"}).lat.tolist() == [60, -61]
    path, west = save("lon (W),lat\n0.1,51\n-0.2,51"), "lon (W)"
    with pytest.raises(ge.InputError, match="west as positive"):
        ge.read_places(path)
    assert ge.read_places(path, columns={"lon": west, "lon_hemisphere": west}).lon[1] == 0.2


def test_inches_in_a_name(save):
    def read(name, **options):
        path = save(f"time,{name}\n2024-07-16 12:00,1")
        return ge.read_rain(path, columns={"rain_mm": name}, **options).rain_mm[0]

    assert read("p01i") == read("dailyrainin") == 25.4
    assert read("p01m") == read("rain_in_mm_1h") == read("rain_10min") == 1
    with pytest.raises(ge.InputError, match="rain_mm=in or rain_mm=mm"):
        read("rain_in_1h")
    assert read("rain_in_1h", units={"rain_mm": "in"}) == 25.4


@pytest.mark.parametrize("end", ["", "Source: city\nOffice: roads", "\nOffice: roads", "# a note"])
def test_last_places_named_like_notes(save, end):
    places = ge.read_places(save(f"name,lon,lat\nA,24.9,60.1\nDepot: north,,\n#7 Dock,,\n{end}"))
    assert places.id.tolist() == ["A", "Depot: north", "#7 Dock"]


def test_long_ids_in_a_workbook(tmp_path):
    def read(value):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(1, 1, ["lon", "lat", "id"])
            sheet.write_row(2, 1, [24.9, 60.1, value])
        return ge.read_places(tmp_path / "a.xlsx").id[0]

    for whole in ("861234567890123000", 861234567890123, 8612345678901234):
        assert read(whole) == str(whole)
    for cut in (861234567890123456, 8612345678901230):
        with pytest.raises(ge.InputError, match=r"row 3.*lost its last digits"):
            read(cut)


def test_a_link_id_however_it_is_spelt(save):
    assert read_sites(save("id,lon,lat,Link ID\na,24,60,7")).link_id[0] == 7
    assert "link_id" not in read_sites(save("id,lon,lat,Link ID\na,24,60,A7-north"))
    path = save("id,lon,lat,link_id\na,24,60,7")
    assert "link_id" not in read_sites(path, columns={"link_id": ""})


@pytest.mark.parametrize("zone", ["CET (UTC+1)", "UTC+1 (MEZ)", "Eastern Time (UTC-5)"])
def test_an_offset_beside_a_seasonal_name_is_a_question(save, zone):
    path = save(f"Time zone: {zone}\ntime,rain\n2024-07-16 14:00,1")
    with pytest.raises(ge.InputError, match="timezone option"):
        ge.read_rain(path)
    assert ge.read_rain(path, timezone="Europe/Berlin").time[0] == pd.Timestamp("2024-07-16 12:00Z")


@pytest.mark.parametrize("zone", ["CST (UTC+1)", "CET (UTC+1) all year"])
def test_an_offset_that_is_fixed(save, zone):
    path = save(f"Time zone: {zone}\ntime,rain\n2024-07-16 13:00,1")
    assert ge.read_rain(path).time[0] == pd.Timestamp("2024-07-16 12:00Z")


@pytest.mark.filterwarnings("ignore:.*too many members")
def test_a_fourth_coordinate(save):
    def read(first):
        points = [[24.9, 60.1, 0, first], [24.901, 60.1, 0, first + 10]]
        line = {"type": "Feature", "geometry": {"type": "LineString", "coordinates": points}}
        layer = {"type": "FeatureCollection", "features": [line]}
        return ge.read_traces(save(json.dumps(layer), "a.geojson"))

    assert read(1726214400).time[1] == pd.Timestamp("2024-09-13 08:00:10Z")
    assert "fourth coordinate" in read(0).attrs["report"]["passed_over"][0]
