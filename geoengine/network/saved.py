"""The saved form of a network, and the checks that keep kernels in bounds on one."""

from typing import Any, get_type_hints

import numpy as np

from geoengine import storage
from geoengine.jit import Ints
from geoengine.network.arrays import FANOUT, NONE, ROAD_CLASSES, Graph, Hierarchy
from geoengine.network.hierarchy import check_hierarchy

FORMAT = storage.FileFormat("network", version=1)


def save_network(
    path: storage.PathLike, graph: Graph, hierarchy: Hierarchy, facts: dict[str, Any]
) -> None:
    """Write a network to one file, atomically."""
    arrays = storage.flatten(**graph._asdict(), hierarchy=hierarchy)
    FORMAT.save(path, storage.Saved(facts, arrays))


def load_network(path: storage.PathLike) -> tuple[Graph, Hierarchy, dict[str, Any]]:
    """Read a saved network, and check it."""
    return FORMAT.load(path, _unpack)


def _unpack(saved: storage.Saved) -> tuple[Graph, Hierarchy, dict[str, Any]]:
    graph = Graph._make(saved.bundle(*field) for field in get_type_hints(Graph).items())
    hierarchy = saved.bundle("hierarchy", Hierarchy)
    check_graph(graph, len(saved.meta["names"]))
    check_hierarchy(hierarchy, graph)
    return graph, hierarchy, saved.meta


def check_graph(graph: Graph, n_names: int) -> None:
    """Raise ValueError, naming the array, if any id points outside what it indexes."""
    nodes, links, shapes, turns, tree, bans = graph
    n_links, n_points, n_states = len(links.tail), len(shapes.lon), len(turns.state_link)
    for name, group in {
        "nodes": nodes,
        "links": (*links, turns.component, turns.first_copy[1:], shapes.first_point[1:]),
        "shapes": shapes[1:],
        "states": (turns.state_link, turns.first_turn[1:]),
        "turns": (turns.to_state, turns.angle_deg, turns.cost_s),
        "tree": (tree.link, tree.start, tree.stop),
    }.items():
        _require(len({array.shape for array in group}) == 1, f"{name} differ in length")
    for name, ids, low, high in [
        ("links.tail", links.tail, 0, len(nodes.lon)),
        ("links.head", links.head, 0, len(nodes.lon)),
        ("links.twin", links.twin, NONE, n_links),
        ("links.name", links.name, NONE, n_names),
        ("links.road_class", links.road_class, 0, len(ROAD_CLASSES)),
        ("turns.state_link", turns.state_link, 0, n_links),
        ("turns.to_state", turns.to_state, 0, n_states),
        ("tree.link", tree.link, 0, n_links),
        ("tree.start", tree.start, 0, n_points - 1),
        ("tree.stop", tree.stop, 1, n_points),
        ("bans.link", bans.link, 0, n_links),
    ]:
        _require(len(ids) == 0 or low <= ids.min() <= ids.max() < high, f"{name} is out of range")
    _require(_spans(shapes.first_point, 0, n_points, least=2), "shapes.first_point is broken")
    _require(_spans(turns.first_copy, n_links, n_states), "turns.first_copy is broken")
    _require(_spans(turns.first_turn, 0, len(turns.to_state)), "turns.first_turn is broken")
    _require(_spans(bans.first_link, 0, len(bans.link)), "bans.first_link is broken")
    sizes = np.diff(tree.first_box).tolist()
    packed = sizes == [len(tree.link)] + [-(-size // FANOUT) for size in sizes[:-1]]
    _require(packed and sizes[-1] == 1 and tree.box.shape == (sum(sizes), 4), "tree is broken")
    _require(bool(links.length_m.min() > 0 and links.cost_s.min() > 0), "a link has no length")


def _spans(first: Ints, start: int, stop: int, *, least: int = 0) -> bool:
    return bool(first[0] == start and first[-1] == stop and (np.diff(first) >= least).all())


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
