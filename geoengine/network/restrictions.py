"""Turn restrictions: OSM's relations as sequences of links that may not be driven."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from geoengine.network.arrays import NONE, Links, Nodes, Shapes
from geoengine.network.ragged import grouped
from geoengine.network.rules.tags import TagSet
from geoengine.network.turns import angles_between

LinkSequence = tuple[int, ...]

_TURN_DEG = {"left_turn": -90, "right_turn": 90, "straight_on": 0, "u_turn": 180}
_AS_SIGNED_DEG, _NOT_AS_SIGNED_DEG = 45, 80  # between them, only the best reading counts
_MOST_VIA_LINKS = 200


class Restriction(NamedTuple):
    """A restriction relation, in OSM ids."""

    kind: str  # such as no_left_turn or only_straight_on
    tags: TagSet  # whom it binds, and when
    from_ways: list[int]
    via_nodes: list[int]
    via_ways: list[int]
    to_ways: list[int]


class Ban(NamedTuple):
    """A sequence of links that may not be driven, by those whom `tags` close it to."""

    path: LinkSequence
    tags: TagSet = (("vehicle", "no"),)
    instead: int = NONE  # the link that an only_* sign prescribes


def find_bans(
    nodes: Nodes,
    links: Links,
    shapes: Shapes,
    restrictions: list[Restriction],
    skipped: Counter[str],
) -> list[Ban]:
    """Return every ban. An ``only_*`` bans each other way on from the end of its via."""
    resolver = _Resolver(nodes, links, shapes, restrictions)
    bans: set[Ban] = set()
    allowed: dict[tuple[LinkSequence, TagSet], set[int]] = defaultdict(set)
    for restriction in restrictions:
        paths = list(resolver.paths(restriction)) if _is_well_formed(restriction) else []
        if not paths:
            skipped["turn restrictions that fit no drivable path"] += 1
        for path in paths:
            if restriction.kind.startswith("no_"):
                bans.add(Ban(path, restriction.tags))
            else:
                allowed[path[:-1], restriction.tags].add(path[-1])
            # Turning back on a via way, and back again, would shake the restriction off.
            for size in range(2, len(path)):
                if (back := int(links.twin[path[size - 1]])) not in (NONE, path[size]):
                    bans.add(Ban((*path[:size], back), restriction.tags))

    first_out, by_tail = grouped(links.tail, len(nodes.lon))
    for (start, tags), onward in allowed.items():
        node = links.head[start[-1]]
        leaving = by_tail[first_out[node] : first_out[node + 1]].tolist()
        bans.update(
            Ban((*start, link), tags, min(onward)) for link in leaving if link not in onward
        )
    return sorted(bans)


def _is_well_formed(restriction: Restriction) -> bool:
    """Return whether it has one from-way and one to-way. Only no_entry and no_exit have more."""
    return (len(set(restriction.from_ways)) == 1 or restriction.kind == "no_entry") and (
        len(set(restriction.to_ways)) == 1 or restriction.kind == "no_exit"
    )


class _Resolver:
    """Finds the links that a relation's ways stand for."""

    def __init__(
        self, nodes: Nodes, links: Links, shapes: Shapes, restrictions: list[Restriction]
    ) -> None:
        self.links, self.shapes = links, shapes
        self.of_way: dict[int, list[int]] = defaultdict(list)
        self.tail: dict[int, int] = {}
        self.head: dict[int, int] = {}
        named = [way for one in restrictions for way in one.from_ways + one.via_ways + one.to_ways]
        for link in np.flatnonzero(np.isin(links.osm_way_id, named)).tolist():
            self.of_way[int(links.osm_way_id[link])].append(link)
            self.tail[link] = int(nodes.label[links.tail[link]])
            self.head[link] = int(nodes.label[links.head[link]])

    def paths(self, restriction: Restriction) -> Iterator[LinkSequence]:
        """Yield the path from each from-way to each to-way."""
        for source, target in product(restriction.from_ways, restriction.to_ways):
            found = [
                (*start, link)
                for first in self.of_way[source]
                for start in self._through_via(first, restriction)
                for link in self.of_way[target]
                if self.tail[link] == self.head[start[-1]]
            ]
            yield from self._as_signed(found, restriction.kind) if len(found) > 1 else found

    def _through_via(self, first: int, restriction: Restriction) -> Iterator[LinkSequence]:
        """Yield the paths from `first` that use every via way, or that end at the via node."""
        if not restriction.via_ways:
            if restriction.via_nodes == [self.head[first]]:
                yield (first,)
            return
        via = [link for way in set(restriction.via_ways) for link in self.of_way[way]]
        stack: list[LinkSequence] = [(first,)]
        for _ in range(4 * _MOST_VIA_LINKS):
            if not stack:
                return
            path = stack.pop()
            if set(self.links.osm_way_id[list(path[1:])].tolist()) == set(restriction.via_ways):
                yield path
            stack += [
                (*path, link)
                for link in via
                if self.tail[link] == self.head[path[-1]]
                and link not in path
                and self.links.twin[link] not in path
            ]

    def _as_signed(self, paths: list[LinkSequence], kind: str) -> list[LinkSequence]:
        """Of several readings of a relation whose ways were not split, keep those as signed."""
        wanted = _TURN_DEG.get(kind.partition("_")[2])
        if wanted is None:
            return paths
        turned = [
            angles_between(self.links, self.shapes, np.array(path[:-1]), np.array(path[1:])).sum()
            for path in paths
        ]
        miss = np.abs((np.array(turned) - wanted + 180) % 360 - 180)
        most = min(max(_AS_SIGNED_DEG, miss.min() + 1), _NOT_AS_SIGNED_DEG)
        return [path for path, off in zip(paths, miss, strict=True) if off < most]
