import geopandas as gpd
import networkx as nx
import osmnx as ox
import pytest
from shapely import LineString, MultiLineString, Point

import geoengine as ge
from tests.builders import grid, osm_network

EAST, NORTH = 385_000, 6_672_000
CROSS = [[(-100, 0), (100, 0)], [(0, -100), (0, 100)]]


def layer(lines, **columns):
    shifted = [LineString([(EAST + x, NORTH + y) for x, y in line]) for line in lines]
    return gpd.GeoDataFrame(columns, geometry=shifted, crs=3067)


@pytest.mark.parametrize("crs", [3067, 4326, 3857, 2393, "+proj=utm +zone=35 +units=ft"])
def test_crossing_lines_meet_in_any_crs(crs):
    net = ge.Network.from_lines(layer(CROSS).to_crs(crs))
    assert (len(net.nodes), len(net.links)) == (5, 8)
    assert net.links["length_m"].tolist() == pytest.approx([100] * 8, rel=1e-3)


@pytest.mark.parametrize("columns", [{"bridge": ["T", "F"]}, {"layer": [None, -1]}])
def test_bridge_crosses_without_meeting(columns):
    assert len(ge.Network.from_lines(layer(CROSS, **columns)).links) == 4


@pytest.mark.parametrize(("gap_m", "links"), [(0, 6), (0.05, 6), (-0.05, 6), (2, 4)])
def test_line_that_ends_on_another_joins_it(gap_m, links):
    assert len(ge.Network.from_lines(layer([CROSS[0], [(7, gap_m), (7, 90)]])).links) == links


def test_columns_are_read_as_tags():
    lines = layer(CROSS, ONEWAY=[True, False], speed_kph=[70, None], fclass=["primary", "service"])
    links = ge.Network.from_lines(lines).links
    assert links.groupby("road_class")["speed_kph"].agg(list).to_dict() == {
        "primary": [70] * 2,
        "service": [15] * 4,
    }


APART = [[(0, y), (90, y)] for y in (0, 50, 100)]


def directions(lines, **options):
    """Return how each of the lines may be driven: "e" for east, "w" for west."""
    links = ge.Network.from_lines(lines, **options).links.to_crs(3067)
    ends = [(line.coords[0], line.coords[-1]) for line in links.geometry[links["car"]]]
    found = [(round(a[1] - NORTH), "e" if b[0] > a[0] else "w") for a, b in ends]
    return ["".join(sorted(way for at, way in found if at == y)) for y in (0, 50, 100)]


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"One_Way": ["FT", "TF", "B"]}, {}, ["e", "w", "ew"]),
        ({"oneway": ["T", "F", "F"]}, {}, ["e", "ew", "ew"]),
        ({"oneway": ["T", "F", "F"], "fclass": ["primary"] * 3}, {}, ["w", "e", "e"]),
        ({"oneway": ["FT", "N", None]}, {}, ["e", "", "ew"]),
        ({"DIR": ["N", "S", "E"]}, {}, ["ew"] * 3),
        ({"DIRECTION": ["F", "T", "B"]}, {}, ["e", "w", "ew"]),
        ({"code": ["FT", "TF", None]}, {}, ["e", "w", "ew"]),
        ({"traffic": ["One Way", "Two Way", None]}, {}, ["e", "ew", "ew"]),
        ({"Einbahnstraße": ["ja", "nein", None]}, {}, ["e", "ew", "ew"]),
        (
            {"flow": [1, 2, 3]},
            {"columns": {"oneway": "flow"}, "oneway_codes": {"2": "-1", "3": "no"}},
            ["e", "w", "ew"],
        ),
        (
            {"fclass": ["track_grade2", "footway", "primary"], "oneway": ["B"] * 3},
            {},
            ["", "", "ew"],
        ),
        (
            {
                "highway": [None, "primary", "primary"],
                "other_tags": [None, '"oneway"=>"yes"', None],
            },
            {},
            ["", "e", "ew"],
        ),
    ],
)
def test_a_layers_own_codes(columns, options, expected):
    assert directions(layer(APART, **columns), **options) == expected


@pytest.mark.parametrize("codes", [["FT", "TF", "N"], ["T", "F", None]])
def test_codes_with_two_meanings_are_a_question(codes):
    with pytest.raises(ge.InputError, match="oneway_codes"):
        ge.Network.from_lines(layer(APART, oneway=codes))


def test_a_limit_takes_the_unit_in_its_name():
    links = ge.Network.from_lines(layer(CROSS[:1], Speed_Limit_MPH=[25])).links
    assert links["speed_kph"][0] == pytest.approx(0.8 * 25 * 1.609, abs=0.1)


@pytest.mark.parametrize(("name", "kph"), [("maxspeed", 25), ("limit_mph", 25 * 1.609)])
def test_a_limit_in_full_width_digits(name, kph):
    roads = layer(CROSS[:1], **{name: ["\uff12\uff15"]})
    links = ge.Network.from_lines(roads, columns={"maxspeed": name}).links
    assert links["speed_kph"][0] == pytest.approx(0.8 * kph, abs=0.1)


def test_a_limit_that_cannot_be_read_is_reported():
    network = ge.Network.from_lines(layer(CROSS[:1], maxspeed=["fast"]))
    assert "speed limit 'fast'" in str(network.info())


def test_build_takes_the_reading_options_and_graphml(tmp_path, run):
    path, out = tmp_path / "city.gpkg", tmp_path / "city.net"
    layer(CROSS).to_file(path, layer="rivers")
    layer(APART, flow=["FT"] * 3).to_file(path, layer="roads")
    assert "sheet option" in run("build", path, "-o", out).err
    said = run("build", path, "-o", out, "--sheet", "roads", "--columns", "oneway=flow").out
    assert all(part in said for part in ("3 links", "oneway = flow", "layer 'rivers'"))
    assert "A table of roads" in run("info", path, "--sheet", "roads").out

    ox.save_graphml(ge.Network.load(out).to_networkx(), tmp_path / "city.graphml")
    assert "3 links" in run("build", tmp_path / "city.graphml", "-o", out).out


def test_rows_with_u_and_v_are_links_in_order():
    lines = [[(0, 0), (90, 0)], [(0, 0), (90, 0)], [(90, 0), (90, 50)], [(0, 0), (0, 70)]]
    frame = layer(lines, u=["b", "a", "b", "a"], v=["a", "b", "c", "d"]).set_axis([9, 3, 3, 1])
    before = frame.copy()
    net = ge.Network.from_lines(frame)
    assert net.links["u"].tolist() == ["b", "a", "b", "a"]
    assert net.graph.links.twin.tolist() == [1, 0, -1, -1]
    assert net.links.geometry[0].coords[0] == net.nodes.geometry["b"].coords[0]
    assert frame.equals(before)


def test_lists_that_osmnx_wrote_as_text():
    columns = {"highway": ["['primary', 'trunk']"], "osmid": ["[7, 8]"], "maxspeed": [[50, 30]]}
    link = ge.Network.from_lines(layer(CROSS[:1], u=[1], v=[2], **columns)).links.iloc[0]
    assert (link.road_class, link.osm_way_id, link.speed_kph) == ("primary", 7, 40)


def test_file_of_multilines(tmp_path):
    whole = gpd.GeoSeries([MultiLineString(list(layer(CROSS).geometry)), None], crs=3067)
    whole.to_file(tmp_path / "roads.gpkg")
    net = ge.Network.from_lines(tmp_path / "roads.gpkg")
    assert (len(net.links), net.skipped) == (8, {"rows with no geometry": 1})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (layer(CROSS).set_crs(None, allow_override=True), "no CRS"),
        (layer(CROSS).set_crs(4326, allow_override=True), "row 0.*no place"),
        (layer(CROSS, speed_kph=[30, -5]), "row 1: speed_kph"),
        (layer(CROSS, oneway=["yes", "sometimes"]), "row 1: oneway"),
        (layer(CROSS, u=[1, None], v=[2, 3]), "row 1 lacks u"),
        (layer([]), "no lines"),
        (gpd.GeoDataFrame(geometry=[Point(0, 0)], crs=4326), "row 0 is not a line"),
        ("absent.gpkg", "absent.gpkg: cannot be read"),
    ],
)
def test_bad_layer(lines, message):
    with pytest.raises(ge.InputError, match=message):
        ge.Network.from_lines(lines)


def test_round_trip_through_graphml_keeps_links_and_restrictions(tmp_path):
    net = osm_network(*grid(), [("no_u_turn", 11012, [12022], 21022)])
    ox.save_graphml(net.to_networkx(), tmp_path / "net.graphml")
    graph = ox.load_graphml(tmp_path / "net.graphml")
    again = ge.Network.from_networkx(graph)
    assert again.fingerprint == net.fingerprint
    assert again.links.equals(net.links)


def test_graph_works_in_osmnx(helsinki):
    graph = helsinki.to_networkx()
    main = helsinki.links.query("component == 0")
    path = ox.shortest_path(graph, main["u"].iloc[0], main["v"].iloc[-1], weight="travel_time")
    assert ox.routing.route_to_gdf(graph, path)["length"].sum() > 0
    links = helsinki.links.query("car").reset_index()
    road_m = links["length_m"] @ (0.5 + 0.5 * links["oneway"])
    assert ox.basic_stats(graph)["street_length_total"] == pytest.approx(road_m, rel=0.01)
    projected = ge.Network.from_networkx(ox.project_graph(graph))
    assert projected.links["length_m"].tolist() == pytest.approx(links["length_m"], abs=0.01)


def test_plain_undirected_graph_with_its_own_lengths():
    graph = nx.Graph()
    graph.add_nodes_from([((0, 0), {"x": EAST, "y": NORTH}), ((0, 1), {"x": EAST, "y": NORTH + 9})])
    graph.add_edge((0, 0), (0, 1), length=250)
    links = ge.Network.from_networkx(graph, crs=3067).links
    assert links["length_m"].tolist() == pytest.approx([250, 250])
