"""The saved form of a network, and the checks that keep kernels in bounds on one."""

from typing import Any, get_type_hints

import numpy as np
from numpy.typing import NDArray

from geoengine import storage
from geoengine.jit import Ints, frozen
from geoengine.network.arrays import (
    BARRIER,
    FANOUT,
    NONE,
    RESTRICTED,
    ROAD_CLASSES,
    Graph,
    Hierarchy,
    Rules,
    Signs,
    TurnOrigins,
    Turns,
)
from geoengine.network.gazetteer import Gazetteer
from geoengine.network.hierarchy import check_hierarchy
from geoengine.network.rules.permissions import LISTED


def save_network(
    path: storage.PathLike,
    graph: Graph,
    hierarchy: Hierarchy,
    gazetteer: Gazetteer,
    facts: dict[str, Any],
) -> None:
    """Write a network to one file, atomically."""
    arrays = storage.flatten(**graph._asdict(), hierarchy=hierarchy, gazetteer=gazetteer)
    FORMAT.save(path, storage.Saved(facts, arrays))


def load_network(path: storage.PathLike) -> tuple[Graph, Hierarchy, Gazetteer, dict[str, Any]]:
    """Read a saved network, and check it."""
    return FORMAT.load(path, _unpack)


def _from_format_1(saved: storage.Saved) -> storage.Saved:
    """Give a network that was cut down to a car the rules that say so."""
    held, n_bans = saved.arrays, len(saved.arrays["bans.first_link"]) - 1
    nothing, no_ids = np.full(len(held["links.tail"]), NONE, np.int32), np.zeros(0, np.int32)
    tag_sets = [{}, {LISTED: "yes"}, {LISTED: "yes", "access": "destination"}, {"vehicle": "no"}]
    rules = Rules(
        way=np.where(held["links.flags"] & RESTRICTED, np.int32(2), np.int32(1)),
        backward=np.zeros(len(nothing), np.bool_),
        node=np.where(held["nodes.control"] & BARRIER, np.int32(3), np.int32(0)),
        ban=np.full(n_bans, 3, np.int32),
        instead=np.full(n_bans, NONE, np.int32),
    )
    added = storage.flatten(
        gazetteer=Gazetteer.empty(),
        signs=frozen(Signs(nothing, nothing, nothing)),
        rules=frozen(rules),
        legal=saved.bundle("turns", Turns),
        origins=frozen(
            TurnOrigins(np.arange(len(held["turns.to_state"]), dtype=np.int32), no_ids, no_ids)
        ),
    )
    facts = {"network_type": "drive", "tag_sets": tag_sets, "cars_only": True}
    return storage.Saved(saved.meta | facts, held | added)


FORMAT = storage.FileFormat("network", version=2, upgrades={1: _from_format_1})


def _unpack(saved: storage.Saved) -> tuple[Graph, Hierarchy, Gazetteer, dict[str, Any]]:
    graph = Graph._make(saved.bundle(*field) for field in get_type_hints(Graph).items())
    hierarchy = saved.bundle("hierarchy", Hierarchy)
    check_graph(graph, len(saved.meta["names"]), len(saved.meta["tag_sets"]))
    check_hierarchy(hierarchy, graph)
    return graph, hierarchy, saved.bundle("gazetteer", Gazetteer), saved.meta


def check_graph(graph: Graph, n_names: int, n_tag_sets: int) -> None:
    """Raise ValueError, naming the array, if any id points outside what it indexes."""
    nodes, links, shapes, turns, tree, bans, signs, rules, legal, origins = graph
    n_links, n_points = len(links.tail), len(shapes.lon)
    _same_length("nodes", *nodes, rules.node)
    _same_length("links", *links, *signs, rules.way, rules.backward, shapes.first_point[1:])
    _same_length("shapes", *shapes[1:])
    _same_length("tree", tree.link, tree.start, tree.stop)
    _same_length("bans", bans.first_link[1:], rules.ban, rules.instead)
    _same_length("legal turns", legal.to_state, origins.base_turn)
    _same_length("timed turns", origins.timed_turn, origins.timed_ban)
    for name, ids, low, high in [
        ("links.tail", links.tail, 0, len(nodes.lon)),
        ("links.head", links.head, 0, len(nodes.lon)),
        ("links.twin", links.twin, NONE, n_links),
        ("links.road_class", links.road_class, 0, len(ROAD_CLASSES)),
        *(("a name", each, NONE, n_names) for each in (links.name, *signs)),
        *(("a tag set", each, 0, n_tag_sets) for each in (rules.way, rules.node, rules.ban)),
        ("rules.instead", rules.instead, NONE, n_links),
        ("origins.base_turn", origins.base_turn, 0, len(turns.to_state)),
        ("origins.timed_turn", origins.timed_turn, 0, len(legal.to_state)),
        ("origins.timed_ban", origins.timed_ban, 0, len(rules.ban)),
        ("tree.link", tree.link, 0, n_links),
        ("tree.start", tree.start, 0, n_points - 1),
        ("tree.stop", tree.stop, 1, n_points),
        ("bans.link", bans.link, 0, n_links),
    ]:
        _within(name, ids, low, high)
    _check_turns("turns", turns, n_links)
    _check_turns("legal", legal, n_links)
    _require(_spans(shapes.first_point, 0, n_points, least=2), "shapes.first_point is broken")
    _require(_spans(bans.first_link, 0, len(bans.link)), "bans.first_link is broken")
    sizes = np.diff(tree.first_box).tolist()
    packed = sizes == [len(tree.link)] + [-(-size // FANOUT) for size in sizes[:-1]]
    _require(packed and sizes[-1] == 1 and tree.box.shape == (sum(sizes), 4), "tree is broken")
    _require(bool(links.length_m.min() > 0 and links.cost_s.min() > 0), "a link has no length")


def _check_turns(name: str, turns: Turns, n_links: int) -> None:
    n_states = len(turns.state_link)
    _same_length("links", turns.state_link[:n_links], turns.component, turns.first_copy[1:])
    _same_length("states", turns.state_link, turns.first_turn[1:])
    _same_length(name, turns.to_state, turns.angle_deg, turns.cost_s)
    _within(f"{name}.state_link", turns.state_link, 0, n_links)
    _within(f"{name}.to_state", turns.to_state, 0, n_states)
    _require(_spans(turns.first_copy, n_links, n_states), f"{name}.first_copy is broken")
    _require(_spans(turns.first_turn, 0, len(turns.to_state)), f"{name}.first_turn is broken")


def _same_length(name: str, *arrays: NDArray[Any]) -> None:
    _require(len({array.shape for array in arrays}) == 1, f"{name} differ in length")


def _within(name: str, ids: Ints, low: int, high: int) -> None:
    _require(len(ids) == 0 or low <= ids.min() <= ids.max() < high, f"{name} is out of range")


def _spans(first: Ints, start: int, stop: int, *, least: int = 0) -> bool:
    return bool(first[0] == start and first[-1] == stop and (np.diff(first) >= least).all())


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
