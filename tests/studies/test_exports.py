import json
import os
import sqlite3
import subprocess
import uuid
from contextlib import closing
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pyogrio
import pytest

import geoengine as ge
from tests.builders import START, grid, link_ids, lonlat, osm_network
from tests.routing.made_up import MadeUpModel
from tests.studies.made_up import drive, matched

AWKWARD = 'O\'Neil \\N "人民"\t\n\\.\n\\echo not a command'


@pytest.fixture(scope="module")
def planner():
    """A grid with costs by the hour and none for turns, a closure, and a road for buses only."""
    nodes, ways = grid(4)
    ways[1002] = (ways[1002], {"name": AWKWARD})
    ways[12013] = (ways[12013], {"motor_vehicle": "no", "bus": "yes"})
    ways[22023] = (ways[22023], {"oneway": "yes", "highway": "primary"})
    network = osm_network(nodes, ways)
    model = MadeUpModel(network)
    model.costs = model.costs._replace(turn_s=np.zeros_like(model.costs.turn_s))
    return ge.Planner(network, model).with_scenario(closed=link_ids(network, 2, 3))


def our_seconds(planner, **options):
    nodes = planner.network.nodes
    return pd.DataFrame(planner.matrix(nodes, **options).durations_s, nodes.index, nodes.index)


@pytest.mark.filterwarnings("ignore:Please provide settings")
def test_a_gmns_library_finds_our_times(planner, tmp_path):
    import path4gmns

    zones = ge.studies.grid_zones(planner.network, cell_m=250).head(3)
    assert ge.studies.write_gmns(planner, tmp_path, zones=zones, rain_mm_h=8) == 44
    theirs, ours = (
        path4gmns.read_network("km", "kph", str(tmp_path)),
        our_seconds(planner, rain_mm_h=8),
    )
    for start, end in ((1, 4), (12, 13), (23, 22), (34, 1)):
        minutes = float(theirs.find_shortest_path(start, end).split()[2])
        assert 60 * minutes == pytest.approx(ours.loc[start, end], abs=0.02)


def test_gmns_movements_give_our_routes_with_their_turns(tmp_path):
    network = osm_network(*grid(3), [("no_left_turn", 1002, 2, 2012)])
    ge.studies.write_gmns(ge.Planner(network), tmp_path)
    links, turns = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("link", "movement"))
    kinds = turns.set_index(["ib_link_id", "ob_link_id"])["type"]
    assert tuple(link_ids(network, 1, 2, 12)) not in kinds
    assert [
        kinds[tuple(link_ids(network, *way))] for way in ((1, 2, 3), (3, 2, 12), (11, 12, 22))
    ] == ["thru", "right", "left"]
    link_s = (3600 * links["length"] / links["free_speed"]).set_axis(links["link_id"])
    graph = nx.from_pandas_edgelist(
        turns.assign(weight=turns["penalty"] + turns["ob_link_id"].map(link_s)),
        "ib_link_id",
        "ob_link_id",
        "weight",
        nx.DiGraph,
    )
    route = ge.Planner(network).route(lonlat(0, 0), lonlat(400, 400))
    first, last = route.link_ids[[0, -1]]
    assert link_s[first] + nx.dijkstra_path_length(graph, first, last) == pytest.approx(
        route.duration_s, abs=0.01
    )


def test_exports_follow_the_hour(planner, tmp_path):
    def mean_s(depart):
        ge.studies.write_gmns(planner, tmp_path, depart=depart)
        return pd.read_csv(tmp_path / "link.csv")["cost_s"].mean()

    assert mean_s(START) > 1.1 * mean_s("2024-09-02 03:00")


@pytest.fixture
def psql():
    """Run psql in a new database of the server that .ci/run starts."""
    if not os.environ.get("GEOENGINE_TEST_POSTGRES"):
        pytest.skip("needs PostgreSQL with pgRouting, which .ci/run starts")
    name = f"geoengine_{uuid.uuid4().hex}"

    def psql(*words, database=name):
        command = ["psql", "-XAtq", "-d", database, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    psql("-c", f"CREATE DATABASE {name}", database="postgres")
    psql("-c", "CREATE EXTENSION pgrouting CASCADE; CREATE SCHEMA city")
    yield psql
    psql("-c", f"DROP DATABASE {name}", database="postgres")


def test_pgroutings_shortest_paths_are_ours(planner, psql, tmp_path):
    def rows(query):
        return json.loads(psql("-c", f"SELECT json_agg(r) FROM ({query}) r"))

    path, ours = tmp_path / "edges.sql", our_seconds(planner)
    assert ge.studies.write_pgrouting(planner, path, table="city.edges") == 44
    assert psql("-f", path) == ""
    edges, ids = "'SELECT * FROM city.edges'", f"ARRAY{ours.index.tolist()}"
    costs = rows(f"SELECT * FROM pgr_dijkstraCost({edges}, {ids}, {ids})")
    assert len(costs) == 16 * 15
    for row in costs:
        assert row["agg_cost"] == pytest.approx(
            ours.loc[row["start_vid"], row["end_vid"]], abs=0.01
        )
    steps = rows(f"SELECT edge FROM pgr_dijkstra({edges}, 1, 34) WHERE edge >= 0 ORDER BY seq")
    assert [row["edge"] for row in steps] == planner.route(
        lonlat(0, 0), lonlat(600, 600)
    ).link_ids.tolist()
    (link,) = rows(
        "SELECT name, ST_Length(geom::geography) m FROM city.edges WHERE (source, target) = (1, 2)"
    )
    assert link == {
        "name": planner.network.links["name"].dropna().iloc[0],
        "m": pytest.approx(200, 1e-3),
    }
    with pytest.raises(subprocess.CalledProcessError):  # a table that exists is left alone
        psql("-f", path)


def test_bad_exports_are_refused(planner, tmp_path):
    with pytest.raises(ge.InputError, match="table: expected"):
        ge.studies.write_pgrouting(planner, tmp_path / "edges.sql", table='a"; DROP TABLE b')
    nodes, ways = grid(2)
    graph = osm_network(nodes | {99: (100, -50)}, ways | {1002: [1, 99, 2]}).to_networkx()
    with pytest.raises(ge.InputError, match="no OSM node ids"):
        ge.studies.write_osrm_speeds(
            ge.Planner(ge.Network.from_networkx(graph)), tmp_path / "speeds.csv"
        )
    assert not list(tmp_path.iterdir())


def test_a_geopackage_holds_a_default_style_that_covers_every_row_once(town, tmp_path):
    drives = [drive(town, [1, 2, 3, 4], [15, 30, 90])] * 3 + [drive(town, [4, 5], 20)]
    study, path = ge.studies.link_speeds(matched(town, *drives)), tmp_path / "speeds.gpkg"
    study.save(path)
    study.save(path)
    ((layer, column, style, is_default),) = pyogrio.read_dataframe(path, layer="layer_styles")[
        ["f_table_name", "f_geometry_column", "styleQML", "useAsDefault"]
    ].to_numpy()
    assert (layer, column, is_default) == ("speeds", "geom", True)
    with closing(sqlite3.connect(path)) as package:
        counts = {
            rule.get("label"): package.execute(
                f"SELECT count(*) FROM speeds WHERE {rule.get('filter')}"
            ).fetchone()[0]
            for rule in ElementTree.fromstring(style).iter("rule")
        }
    assert {label: count for label, count in counts.items() if count} == {
        "Too few passes": 1, "35 km/h or more": 1, "20 to 25 km/h": 1, "under 10 km/h": 1,
    }  # fmt: skip
