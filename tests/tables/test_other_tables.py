import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import geoengine as ge
from geoengine.tables.crs import to_wgs84, wgs84_to_bd09, wgs84_to_gcj02
from geoengine.tables.features import read_features


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [
        ("Rain", "rain_mm", 2),
        ("降雨量(mm)", "rain_mm", 2),
        ("Precipitation (in)", "rain_mm", 50.8),
        ("Precipitation [mm/h]", "rain_mm_h", 2),
        ("precip_in_hr", "rain_mm_h", 50.8),
        ("Rain rate", "rain_mm_h", 2),
    ],
)
def test_the_name_gives_the_kind_of_rain_and_its_unit(save, name, column, value):
    rain = ge.read_rain(save(f"time,{name}\n2024-09-13 08:00,2\n"))
    assert rain.drop(columns="time").iloc[0].to_dict() == {column: value}


def test_blank_rain_is_unknown_even_in_the_last_row(save):
    rows = [f"2024-09-13 0{hour}:00;{mm}\n" for hour, mm in enumerate(["", "0,5", "T", "n/a", ""])]
    rain = ge.read_rain(save("Zeit;Niederschlag, mm\n" + "".join(rows) + "Summe;0,5\n"))
    np.testing.assert_array_equal(rain.rain_mm, [np.nan, 0.5, 0, np.nan, np.nan])


def test_a_bare_date_means_that_day(save):
    rain = ge.read_rain(save("date,rain\n2024-09-13,24\n"))
    assert (rain.time[0], rain.attrs["period_s"]) == (pd.Timestamp("2024-09-14"), 86_400)


def test_dates_stored_as_midnights_mean_that_day_too():
    rain = ge.read_rain(pd.DataFrame({"date": pd.to_datetime(["2024-09-13"]), "rain": 24}))
    assert rain.time[0] == pd.Timestamp("2024-09-14")
    again = ge.read_rain(rain.set_index("time"))
    assert (again.time[0], again.attrs["period_s"]) == (rain.time[0], 86_400)


def test_an_hour_column_beside_the_date(save):
    rain = ge.read_rain(save("Year,Month,Day,Hour,Rain\n2024,9,13,1,0\n2024,9,13,24,0\n"))
    assert rain.time.tolist() == [pd.Timestamp("2024-09-13 01:00"), pd.Timestamp("2024-09-14")]
    assert "period_s" not in rain.attrs


def test_an_unknown_clock_column_is_not_ignored(save):
    with pytest.raises(ge.InputError, match="'Klo' may be the time of day"):
        ge.read_rain(save("date,Klo,rain\n2024-09-13,08:00,1\n"))


def test_start_labels_move_by_each_gauges_own_period(save):
    rows = (
        "01,2024-09-13 08:00,1\n01,2024-09-13 08:10,1\n2,2024-09-13 08:00,1\n2,2024-09-13 09:00,1"
    )
    rain = ge.read_rain(save("Station,time,rain\n" + rows), label="start")
    assert rain.time.dt.strftime("%H:%M").tolist() == ["08:10", "08:20", "09:00", "10:00"]
    assert rain.gauge_id[0] == "01"


def test_text_for_rain_names_its_row(save):
    with pytest.raises(ge.InputError, match="row 4, column 'rain': 'wet' is not a number"):
        ge.read_rain(save("Gauge 5\ntime,rain\n2024-09-13 08:00,1\n2024-09-13 09:00,wet\n"))


def test_places_that_look_like_footers_are_kept(save):
    places = ge.read_places(save("name,lon,lat\nA,24.9,60.1\nMain Station,,\nTotal,24.8,60.2\nB,,"))
    assert places.id.tolist() == ["A", "Main Station", "Total", "B"]


def test_places_as_wkt(save):
    places = ge.read_places(save('WKT,id\n"POINT (24.9 60.1)",01\n'))
    assert places.iloc[0].tolist() == ["01", 24.9, 60.1]


def test_a_zone_gives_a_point_inside_it_and_its_index_as_id():
    ring = shapely.Point(385_000, 6_672_000).buffer(500).exterior.buffer(50)
    zones = gpd.GeoDataFrame(geometry=[ring, None], index=["ring", "none"], crs=3067)
    places = ge.read_places(zones)
    assert places.id.tolist() == ["ring", "none"]
    assert zones.to_crs(4326).geometry["ring"].contains(shapely.Point(places.lon[0], places.lat[0]))
    assert np.isnan(places.lon[1])


def test_projected_places_with_grouped_digits(save):
    places = ge.read_places(save("id;x;y\na;385.000,5;6 672 000,0\n"), crs="EPSG:3067")
    assert places[["lon", "lat"]].round(3).iloc[0].tolist() == [24.927, 60.169]


@pytest.mark.parametrize("links", ['"[4, 17]"', "4 17", "[4 17]", "4;17"])
def test_trips_in_text(save, links):
    trips = ge.read_trips(save(f"Departure,edges,Duration (min)\n2024-09-13 08:00,{links},1.5\n"))
    assert (trips.links[0].tolist(), trips.duration_s[0]) == ([4, 17], 90)


def test_a_duration_as_a_clock(save):
    assert (
        ge.read_trips(save("depart,links,duration\n2024-09-13 8:00,1,0:01:05")).duration_s[0] == 65
    )


def test_a_comma_that_may_group_thousands_needs_the_option(save):
    path = save("depart;links;duration_s\n2024-09-13 08:00;1;1,234\n")
    with pytest.raises(ge.InputError, match="decimal option"):
        ge.read_trips(path)
    assert ge.read_trips(path, decimal=".").duration_s[0] == 1234
    assert ge.read_trips(path, decimal=",").duration_s[0] == 1.234


@pytest.mark.parametrize("links", ["4 -17", "4.5", "a"])
def test_links_must_be_ids(save, links):
    with pytest.raises(ge.InputError, match=r"row 2.*not a list of link ids"):
        ge.read_trips(save(f"depart,links\n2024-09-13 08:00,{links}\n"))


def test_gcj02_agrees_with_a_published_point():
    # The example in the documentation of the coordtransform library.
    assert wgs84_to_gcj02(116.404, 39.915) == pytest.approx((116.4102445, 39.9164043), abs=1e-7)


@pytest.mark.parametrize(("crs", "shift"), [("gcj02", wgs84_to_gcj02), ("BD-09", wgs84_to_bd09)])
def test_chinese_datums_invert_to_a_centimetre(crs, shift):
    lon, lat = np.random.default_rng(0).uniform((80, 20), (130, 50), (500, 2)).T
    np.testing.assert_allclose(to_wgs84(*shift(lon, lat), crs), (lon, lat), atol=1e-7, rtol=0)


def test_an_unknown_crs():
    with pytest.raises(ge.InputError, match="crs: 'mars' is not known"):
        to_wgs84([0], [0], "mars")


def test_other_columns_follow_the_files_decimal_comma(save):
    places = ge.read_places(save("lon;lat;people\n24,9;60,1;2,5\n"))
    assert places.people[0] == 2.5
    assert ge.read_places(save('lon,lat,stops\n24.9,60.1,"2,5"\n')).stops[0] == "2,5"


def test_features_by_link_position_or_wkt(save):
    assert read_features(save("Link ID,load\n4,2.5\n")).iloc[0].to_dict() == {
        "link_id": 4,
        "load": 2.5,
    }
    assert list(read_features(save("X,Y,load\n24.9,60.1,2\n"))) == ["lon", "lat", "load"]
    lines = read_features(
        save('wkt,a\n"LINESTRING (385000 6672000, 385100 6672000)",1\n'), crs=3067
    )
    assert lines.total_bounds.round(3).tolist() == [24.927, 60.169, 24.929, 60.169]
