"""Build SUMO's network from the streets, and keep the way back from it to OSM nodes.

OSM draws one crossing of dual carriageways as several nodes. SUMO locks up on the short links
between them, so they become one junction, whose turns are the legal paths over those links.
"""

import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from xml.sax.saxutils import quoteattr

import networkx as nx
import numpy as np
import shapely
import sumo
import sumolib

from .streets import Link, Streets

JOIN_WITHIN_M = 38
SIGNAL_WITHIN_M = 25
_NETCONVERT_OPTIONS = {
    "offset.disable-normalization": "true",
    "no-turnarounds": "true",
    "tls.default-type": "actuated",
    "tls.min-dur": 6,
    "tls.max-dur": 12,
    # Short greens and long all-red phases stand in for the time that trams and pedestrians take.
    "tls.allred.time": 5,
    "junctions.corner-detail": 0,
}


@dataclass(frozen=True)
class Edge:
    """A link that SUMO drives. Its lanes run from `start_m` to `end_m` along the OSM line.

    `green_lanes` is its number of lanes, each weighted by its share of green in a full cycle.
    """

    link: Link
    length_m: float
    start_m: float
    end_m: float
    ends_at_signal: bool
    green_lanes: float

    def along_link_m(self, position_m: float) -> float:
        """Turn a position on SUMO's lane into a distance along the OSM line."""
        return self.start_m + position_m / self.length_m * (self.end_m - self.start_m)


@dataclass(frozen=True)
class City:
    """SUMO's network file, its edges, and the OSM nodes driven over in each turn."""

    streets: Streets
    net_file: Path
    edges: dict[int, Edge]
    turns: dict[tuple[int, int], tuple[int, ...]]

    def unroll(self, route: Sequence[int]) -> tuple[list[int], list[int]]:
        """Give a route's OSM nodes, and the index among them at which each edge starts."""
        nodes, starts = list(self.edges[route[0]].link.nodes), [0]
        for turn in pairwise(route):
            nodes += self.turns[turn]
            starts.append(len(nodes) - 1)
            nodes += self.edges[turn[1]].link.nodes[1:]
        return nodes, starts


def element(tag: str, attributes: dict[str, object], children: Iterable[str] = ()) -> str:
    """Write one XML element."""
    pairs = " ".join(f"{key}={quoteattr(str(value))}" for key, value in attributes.items())
    return f"<{tag} {pairs}>{''.join(children)}</{tag}>\n"


def run_tool(name: str, options: dict[str, object], folder: Path) -> None:
    """Run one of SUMO's programs in a folder, and leave its messages there in a log."""
    command = [str(Path(sumo.SUMO_HOME, "bin", name)), "--xml-validation=never"]
    command += [f"--{key}={value}" for key, value in options.items()]
    with (folder / f"{name}.log").open("w") as log:
        subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=True)


def build_city(streets: Streets, folder: Path) -> City:
    """Write SUMO's network into a folder."""
    junction_of = _junctions(streets)
    links = {
        number: link
        for number, link in enumerate(streets.links)
        if junction_of[link.nodes[0]] != junction_of[link.nodes[-1]]
    }
    turns = _turns(streets, links)
    files = {
        "node": _node_elements(streets, junction_of),
        "edge": [_edge_element(number, link, junction_of) for number, link in links.items()],
        "connection": _connection_elements(links, turns),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for kind, elements in files.items():
        (folder / f"{kind}s.xml").write_text(element(f"{kind}s", {}, elements))
    options: dict[str, object] = {f"{kind}-files": f"{kind}s.xml" for kind in files}
    run_tool("netconvert", options | _NETCONVERT_OPTIONS | {"output-file": "draft.xml"}, folder)

    net = sumolib.net.readNet(str(folder / "draft.xml"), withPrograms=True)
    built = {(int(a.getID()), int(b.getID())) for a in net.getEdges() for b in a.getOutgoing()}
    edges = {number: _measure(link, net.getEdge(str(number))) for number, link in links.items()}
    city = City(streets, folder / "net.xml", edges, {turn: turns[turn] for turn in sorted(built)})
    (folder / "lengths.xml").write_text(element("connections", {}, _turn_lengths(city, net)))
    options = {"sumo-net-file": "draft.xml", "connection-files": "lengths.xml"}
    run_tool("netconvert", options | _NETCONVERT_OPTIONS | {"output-file": "net.xml"}, folder)
    return city


def _junctions(streets: Streets) -> dict[int, int]:
    """Name each link end by the lowest node id of its junction. Dead ends stay apart."""
    graph = nx.MultiGraph((link.nodes[0], link.nodes[-1]) for link in streets.links)
    close = nx.empty_graph(graph.nodes)
    for link in streets.links:
        ends = link.nodes[0], link.nodes[-1]
        if link.line.length < JOIN_WITHIN_M and all(len(graph[end]) > 1 for end in ends):
            close.add_edge(*ends)
    return {node: min(group) for group in nx.connected_components(close) for node in group}


def _turns(streets: Streets, links: dict[int, Link]) -> dict[tuple[int, int], tuple[int, ...]]:
    """Find the shortest legal path through a junction between each pair of its edges."""
    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(streets.links)))
    for number, link in enumerate(streets.links):
        for other, following in enumerate(streets.links):
            if streets.allows(link, following):
                graph.add_edge(number, other, weight=link.line.length)
    turns = {}
    for number, link in links.items():
        inside = graph.edge_subgraph(e for e in graph.edges if e[0] == number or e[0] not in links)
        paths = nx.single_source_dijkstra_path(inside, number) if number in inside else {}
        for other, path in paths.items():
            if other in links and other != number and not _turns_back(link, links[other]):
                between = [streets.links[step].nodes[1:] for step in path[1:-1]]
                turns[number, other] = tuple(node for nodes in between for node in nodes)
    return turns


def _turns_back(first: Link, second: Link) -> bool:
    arriving = np.diff(first.line.coords[-2:], axis=0)[0]
    leaving = np.diff(second.line.coords[:2], axis=0)[0]
    return bool(arriving @ leaving < -0.9 * np.hypot(*arriving) * np.hypot(*leaving))


def _node_elements(streets: Streets, junction_of: dict[int, int]) -> list[str]:
    """Give a junction lights if a link into it has a signal near its end."""
    lit = {
        junction_of[link.nodes[-1]]
        for link in streets.links
        for node in streets.signals.intersection(link.nodes)
        if link.line.length - link.line.project(shapely.Point(streets.xy[node])) < SIGNAL_WITHIN_M
    }
    elements = []
    for junction in sorted(set(junction_of.values())):
        x, y = np.mean([streets.xy[n] for n, j in junction_of.items() if j == junction], axis=0)
        kind = "traffic_light" if junction in lit else "priority"
        elements.append(element("node", {"id": junction, "x": x, "y": y, "type": kind}))
    return elements


def _edge_element(number: int, link: Link, junction_of: dict[int, int]) -> str:
    attributes = {
        "id": number,
        "from": junction_of[link.nodes[0]],
        "to": junction_of[link.nodes[-1]],
        "priority": link.road.rank,
        "numLanes": link.road.lanes,
        "speed": link.road.speed_kph / 3.6,
        "spreadType": "center" if link.road.one_way else "right",
        "shape": " ".join(f"{x:.2f},{y:.2f}" for x, y in link.line.coords),
    }
    return element("edge", attributes)


def _connection_elements(links: Iterable[int], turns: Iterable[tuple[int, int]]) -> list[str]:
    """List every turn. An edge with none is listed alone, or netconvert would guess some."""
    dead_ends = sorted(set(links) - {first for first, _ in turns})
    elements = [element("connection", {"from": first, "to": second}) for first, second in turns]
    return elements + [element("connection", {"from": number}) for number in dead_ends]


def _turn_lengths(city: City, net: sumolib.net.Net) -> list[str]:
    """Make each turn as long as its OSM path, so that speeds agree with the positions."""
    elements = []
    for (first, second), between in city.turns.items():
        before, after = city.edges[first], city.edges[second]
        inside_m = city.streets.distances_m([before.link.nodes[-1], *between])[-1]
        length_m = before.link.line.length - before.end_m + inside_m + after.start_m
        for built in net.getEdge(str(first)).getConnections(net.getEdge(str(second))):
            attributes = {
                "from": first,
                "to": second,
                "fromLane": built.getFromLane().getIndex(),
                "toLane": built.getToLane().getIndex(),
                "length": round(max(length_m, 0.1), 2),
            }
            elements.append(element("connection", attributes))
    return elements


def _measure(link: Link, built: sumolib.net.edge.Edge) -> Edge:
    shape = built.getShape()
    start_m, end_m = link.line.project(shapely.points([shape[0], shape[-1]]))
    green_lanes = sum(_green_share(lane, built.getTLS()) for lane in built.getLanes())
    return Edge(link, built.getLength(), start_m, end_m, built.getTLS() is not None, green_lanes)


def _green_share(lane: sumolib.net.lane.Lane, lights: sumolib.net.TLS | None) -> float:
    if lights is None:
        return 1
    phases = lights.getPrograms()["0"].getPhases()
    heads = [connection.getTLLinkIndex() for connection in lane.getOutgoing()]
    green = [all(phase.state[head] in "Gg" for head in heads) for phase in phases]
    longest_s = [phase.maxDur if phase.maxDur > 0 else phase.duration for phase in phases]
    return float(np.average(green, weights=longest_s))
