import numpy as np
import pandas as pd
import pytest
import shapely

import geoengine as ge
from tests import builders


def house(street, number, **more):
    return {"addr:street": street, "addr:housenumber": number} | more


def feature(nodes, **tags):
    return nodes, {"highway": ""} | tags


NODES = {
    1: (0, 0), 2: (300, 0), 3: (600, 0), 4: (300, 300), 5: (300, -300), 6: (600, 300),
    7: (5000, 0), 8: (5000, 300), 9: (600, -300), 10: (0, 300), 11: (0, -300),
    20: (100, 20, house("Rua de São João", "12")),
    21: (500, 20, house("Rua de São João", "40-44", **{"addr:city": "42"})),
    22: (620, 100, house("West 42nd Street", "7", amenity="cafe", name="Café Zürich")),
    23: (300, 100, {"place": "town", "name": "Aldeia"}),
    24: (5100, 100, {"place": "village", "name": "Monte Alto"}),
    30: (310, 200), 31: (330, 200), 32: (330, 220), 33: (310, 220),
    40: (1000, 100), 41: (1200, 100), 42: (1200, 200), 43: (1000, 200),
    50: (-100, -200), 51: (4000, -200),
}  # fmt: skip
WAYS = {
    1: ([1, 2, 3], {"name": "Rua de São João"}),
    2: ([5, 2, 4], {"name": "Kirchstraße"}),
    3: ([3, 6], {"name": "West 42nd Street"}),
    4: ([3, 9], {"name": "West 43rd Street"}),
    5: ([3, 7], {"name": "Avenida da Boavista"}),
    6: ([7, 8], {"name": "Kirchstraße"}),
    7: ([1, 10], {"name": "人民南路"}),
    8: ([1, 11], {"name": "人民北路"}),
    9: feature([30, 31, 32, 33, 30], building="yes", **house("Kirchstraße", "3a")),
    10: feature([40, 41, 42, 43, 40], natural="water"),
    11: feature([50, 51], natural="coastline"),
}


@pytest.fixture(scope="module")
def town():
    return builders.osm_network(NODES, WAYS)


def where(found):
    return builders.metres(found.lon, found.lat)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("rua de sao joao", "Rua de São João"),
        ("R. Sao Joao", "Rua de São João"),
        ("Avenida da Baovista", "Avenida da Boavista"),
        ("av boavista", "Avenida da Boavista"),
        ("W 42 St", "West 42nd Street"),
        ("cafe zurich", "Café Zürich"),
        ("人民南路", "人民南路"),
        ("Renmin Beilu", "人民北路"),
        ("Rua de São João, nº 12, 4050-174 Aldeia, Portugal", "Rua de São João 12"),
        ("12 rua de sao joao", "Rua de São João 12"),
        ("Rua de São João 42", "Rua de São João 40-44"),
        ("7 West 42nd Street", "West 42nd Street 7"),
        ("Kirchstr. 3 A", "Kirchstraße 3a"),
        ("Kirchstrasse & Rua Sao Joao", "Kirchstraße & Rua de São João"),
        ("corner of W 42nd St and Boavista", "West 42nd Street & Avenida da Boavista"),
    ],
)
def test_a_place_is_found_as_people_type_it(town, text, name):
    assert town.geocoder.locate(text).name == town.find(text)["name"][0] == name


@pytest.mark.parametrize(
    ("text", "position"),
    [
        ("Rua de São João 12", (100, 20)),
        ("Kirchstraße 3a", (320, 210)),
        ("Kirchstraße / Rua de São João", (300, 0)),
        ("24.94, 60.17", (0, 0)),
        ("60.17 24.94", (0, 0)),
        ("60°10'12\"N 24°56'24\"E", (0, 0)),
    ],
)
def test_what_is_found_is_where_the_map_has_it(town, text, position):
    assert where(town.find(text).iloc[0]) == pytest.approx(position, abs=0.5)


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("Kirchstraße", r"unclear; do you mean Kirchstraße, Aldeia .* or Kirchstraße, Monte Alto"),
        ("West Street", "unclear"),
        ("Baovis", "did you mean Avenida da Boavista"),
        ("Rua de São João 90", "did you mean .*Rua de São João 40-44"),
        ("West 44th Street", "not on this map"),
        ("Avenida da Boavista, Lisboa", "did you mean Avenida da Boavista"),
        ("West 43rd Street & Kirchstraße", "not on this map"),
        ("Zzyzx", "is no street"),
        ("", "is no street"),
        ("a" * 201, "up to 200 characters"),
    ],
)
def test_an_unclear_name_is_a_question(town, text, question):
    with pytest.raises(ge.InputError, match=question):
        town.geocoder.locate(text)


def test_a_town_tells_two_streets_of_one_name_apart(town):
    found = [town.geocoder.locate(f"Kirchstraße{at}") for at in (", Aldeia", " Monte Alto")]
    assert [round(where(each)[0]) for each in found] == [300, 5000]


def test_nothing_found_is_an_empty_table(town):
    assert list(town.find("Zzyzx")) == list(town.find("Kirch"))
    assert (len(town.find("Zzyzx")), len(town.find("Kirch", count=1))) == (0, 1)


def test_any_text_is_answered(town):
    rng, pieces = (
        np.random.default_rng(0),
        [*"12a ,&/-.°'N号路ß\0(", "Rua ", " and ", "1e9", "²", "٣"],
    )
    for size in rng.integers(1, 12, 300):
        assert town.find("".join(rng.choice(pieces, size)))["score"].between(0, 1).all()


def test_the_sea_lies_right_of_a_coastline_that_stops_short(town):
    water = shapely.from_wkb(town.gazetteer.water.tobytes())
    spots = shapely.points(*builders.lonlat([1100, 2000, 2000], [150, -250, 100]))
    assert shapely.intersects(water, spots).tolist() == [True, True, False]


def test_addresses_are_saved_with_the_network(town, tmp_path):
    town.save(tmp_path / "town.net")
    assert ge.Network.load(tmp_path / "town.net").find("Kirchstraße 3a")["kind"][0] == "address"


def test_a_network_with_only_roads_finds_streets_and_junctions(town):
    bare = ge.Network.from_networkx(town.to_networkx())
    kinds = [bare.find(text)["kind"][0] for text in ("Boavista, Aldeia", "人民南路与人民北路")]
    assert kinds == ["street", "junction"]


def test_names_work_wherever_a_place_does(town):
    planner, house_12, cafe = ge.Planner(town), builders.lonlat(100, 20), builders.lonlat(620, 100)
    expected = pytest.approx(planner.route(house_12, cafe).duration_s, abs=0.01)
    assert planner.route("Rua de São João 12", "Cafe Zurich").duration_s == expected
    assert (
        planner.route(house_12, town.find("zurich").iloc[0], via="12 R Sao Joao").duration_s
        == expected
    )
    with pytest.raises(ge.InputError, match="destination: 'Kirchstraße' is unclear"):
        planner.route(house_12, "Kirchstraße")

    trips = planner.matrix([house_12], ["Cafe Zurich", "Kirchstraße"]).to_frame()
    assert trips["duration_s"][0] == expected
    assert "'Kirchstraße' is unclear" in trips["reason"][1]
    table = pd.DataFrame({"Name": ["cafe", "church"], "Address": ["Cafe Zurich", "Kirchstraße"]})
    assert planner.matrix([house_12], table).to_frame()["reason"].equals(trips["reason"])


def test_an_address_may_be_spread_over_columns_and_pairs_may_be_names(town):
    planner = ge.Planner(town)
    table = pd.DataFrame({"Street": "Rua de São João", "House number": [12, 42], "City": "Aldeia"})
    expected = np.array([builders.lonlat(100, 20), builders.lonlat(500, 20)])
    assert planner.snap(table).lonlat == pytest.approx(expected, abs=1e-6)

    pairs = pd.DataFrame({"From": "Cafe Zurich", "To": ["Kirchstraße 3a", "Kirchstraße"]})
    for table in (pairs, pairs.assign(arrive="2024-09-02 09:00")):
        trips = planner.pairs(table).to_frame()
        assert trips["duration_s"][0] == planner.route("Cafe Zurich", "Kirchstraße 3a").duration_s
        assert "'Kirchstraße' is unclear" in trips["reason"][1]


def test_the_command_takes_names(town, tmp_path, run):
    town.save(tmp_path / "town.net")
    ends = "--from", "Rua de São João 12", "--to"
    assert run("route", tmp_path / "town.net", *ends, "cafe zurich,kerb").code == 0
    refused = run("route", tmp_path / "town.net", *ends, "Kirchstraße")
    assert (refused.code, "--to: 'Kirchstraße' is unclear" in refused.err) == (1, True)
