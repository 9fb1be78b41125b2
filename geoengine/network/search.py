"""Geocoding: streets, junctions, addresses, named places and coordinates, from a typed text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from geoengine.errors import InputError
from geoengine.geodesy import metres_per_degree
from geoengine.jit import Bools, Floats, Ints
from geoengine.network import search_text
from geoengine.network.arrays import Graph
from geoengine.network.gazetteer import LOCALITIES, Gazetteer
from geoengine.network.name_matching import EXACT, NameMatcher, compact, words

if TYPE_CHECKING:
    import geopandas as gpd

MOST_CHARACTERS = 200

_LEAST_SCORE, _SURE_SCORE = 0.45, 0.8  # to be listed, and to be taken without a question
_RIVAL_MARGIN = 0.07
_ELSEWHERE = 0.75  # times the score of a place that is not in the town named
_NAMES_TRIED = 20
_STREET_GAP_M = 400  # pieces of one name that lie farther apart are different streets
_SAME_SPOT_M = 150
_REACH_M = {"city": 25_000, "town": 8000}  # of a locality from its centre
_OTHER_REACH_M = 3000


class SearchResult(NamedTuple):
    """A place that fits a text, with a score from 0 to 1."""

    name: str
    kind: str  # street, junction, address, coordinates, or what the map says, such as hotel
    lon: float
    lat: float
    score: float
    locality: str = ""  # the nearest named district, village or town

    def __str__(self) -> str:
        where = f", {self.locality}" if self.locality not in ("", self.name) else ""
        return f"{self.name}{where} ({self.lon:.5f},{self.lat:.5f})"


class Geocoder:
    """Finds places in one network. Threads may share it."""

    def __init__(self, graph: Graph, road_names: Sequence[str], gazetteer: Gazetteer) -> None:
        self._graph, self._gazetteer, self._texts = graph, gazetteer, gazetteer.texts()
        west, south, east, north = graph.tree.box[-1].tolist()
        self._middle = np.array([(west + east) / 2, (south + north) / 2])
        self._scale = np.array(metres_per_degree(self._middle[1]))
        self._links = _rows_by_text(graph.links.name, road_names)
        self._addresses = _rows_by_text(gazetteer.address[:, 0], self._texts)
        self._places = _rows_by_text(gazetteer.place[:, 0], self._texts)
        self._names = list(self._links | self._addresses | self._places)
        self._matcher = NameMatcher(self._names)
        self._is_road = np.array([name in self._links for name in self._names], bool)
        self._has_numbers = np.array([name in self._addresses for name in self._names], bool)

        kinds = [self._texts[kind] for kind in gazetteer.place[:, 1].tolist()]
        self._localities = np.flatnonzero([kind in LOCALITIES for kind in kinds])
        self._areas: dict[str, list[tuple[Floats, float]]] = defaultdict(list)  # points, and reach
        for row in self._localities.tolist():
            reach_m = _REACH_M.get(kinds[row], _OTHER_REACH_M)
            area = compact(self._texts[gazetteer.place[row, 0]])
            self._areas[area].append((gazetteer.place_lonlat[[row]], reach_m))
        for column, reach_m in ((2, _OTHER_REACH_M), (3, _REACH_M["town"])):
            for area, rows in _rows_by_text(gazetteer.address[:, column], self._texts).items():
                if not re.fullmatch(
                    r"\d{0,3}[a-z]?", key := compact(area)
                ):  # a house number, mistagged
                    self._areas[key].append((gazetteer.address_lonlat[rows], reach_m))
        self._knows_towns = not _REACH_M.keys().isdisjoint(kinds)

    def search(self, text: str, count: int) -> list[SearchResult]:
        """Return up to `count` places, the best first."""
        if not isinstance(text, str) or len(text) > MOST_CHARACTERS:
            raise InputError(
                f"{text!r:.60}: expected a name of up to {MOST_CHARACTERS} characters to find"
            )
        if not isinstance(count, int) or count < 1:
            raise InputError(f"count: expected a whole number of at least 1, not {count!r:.60}")
        text = unicodedata.normalize("NFKC", text).strip()
        if positions := search_text.positions(text):
            found = [
                SearchResult(f"{x:.6f}, {y:.6f}", "coordinates", x, y, 1.0) for x, y in positions
            ]
            return [min(found, key=lambda each: self._apart_m(self._middle[None], each)[0])]
        found = []
        for subject, areas in search_text.subjects(text, self._areas):
            found += self._within([*self._named(subject), *self._junctions(subject)], areas)
        for street, number, areas in search_text.addresses(text, self._areas):
            found += self._within([*self._numbered(street, number)], areas)
        found.sort(key=lambda each: (-round(each.score, 3), each.kind != "street"))
        kept: list[SearchResult] = []
        for each in found:
            if len(kept) == count or each.score < _LEAST_SCORE:
                break
            if not any(one.name == each.name and self._is_same(one, each) for one in kept):
                kept.append(each)
        return [*map(self._finished, kept)]

    def locate(self, text: str) -> SearchResult:
        """Return the one place that a text means, or raise an `InputError` that asks which."""
        found = self.search(text, 10)
        if question := self.question(text, found):
            raise InputError(question)
        return found[0]

    def question(self, text: str, found: Sequence[SearchResult]) -> str | None:
        """Return what to ask about a text's results, or None if the first is clearly meant."""
        if not found:
            return f"{text!r} is no street, junction, address or place on this map"
        best = found[0]
        if best.score < _SURE_SCORE:
            return f"{text!r} is not on this map; did you mean {' or '.join(map(str, found[:3]))}?"
        least = best.score - (0.01 if best.score >= EXACT else _RIVAL_MARGIN)
        rivals = [one for one in found[1:] if one.score >= least and not self._is_same(best, one)]
        options = " or ".join(map(str, [best, *rivals[:3]])) + " or another" * (len(rivals) > 3)
        return f"{text!r} is unclear; do you mean {options}?" if rivals else None

    def _best_names(self, text: str, among: Bools | bool = True) -> list[tuple[str, float]]:
        scores = self._matcher.scores(text) * among
        rows = np.flatnonzero(scores >= _LEAST_SCORE)
        rows = rows[np.argsort(-scores[rows], kind="stable")[:_NAMES_TRIED]]
        return [(self._names[row], float(scores[row])) for row in rows]

    def _named(self, text: str) -> Iterator[SearchResult]:
        place, lonlat = self._gazetteer.place, self._gazetteer.place_lonlat
        for name, score in self._best_names(text):
            yield from self._streets(name, score)
            for row in self._places.get(name, ()):
                yield SearchResult(
                    name, self._texts[place[row, 1]], lonlat[row, 0], lonlat[row, 1], score
                )

    def _streets(self, name: str, score: float) -> Iterator[SearchResult]:
        """Yield the middle of each street of a name, the longest first."""
        if name in self._links:
            points = self._points_along(self._links[name])
        elif name in self._addresses and name not in self._places:  # closed to this network
            points = self._gazetteer.address_lonlat[self._addresses[name]]
        else:
            return
        for point in self._middles(points, _STREET_GAP_M):
            yield SearchResult(name, "street", point[0], point[1], score)

    def _points_along(self, links: Ints) -> Floats:
        """Return a point for every 100 m of some links, none of them at a junction."""
        shapes, points = self._graph.shapes, []
        for link in links.tolist():
            rows = slice(*shapes.first_point[link : link + 2])
            offset_m = shapes.offset_m[rows]
            count = int(offset_m[-1] // 100) + 1
            at_m = (np.arange(count) + 0.5) * offset_m[-1] / count
            points.append(
                [np.interp(at_m, offset_m, axis[rows]) for axis in (shapes.lon, shapes.lat)]
            )
        return np.hstack(points).T

    def _junctions(self, text: str) -> Iterator[SearchResult]:
        links, nodes = self._graph.links, self._graph.nodes
        for sides in search_text.street_pairs(text):
            streets = [self._best_names(side, self._is_road) for side in sides]
            rows = {name: self._links[name] for name, _ in (*streets[0], *streets[1])}
            ends = {name: {*links.tail[at], *links.head[at]} for name, at in rows.items()}
            for (one, score), (other, other_score) in product(*streets):
                if one != other and (shared := sorted(ends[one] & ends[other])):
                    points = np.column_stack([nodes.lon[shared], nodes.lat[shared]])
                    both = (min(score, other_score) * 3 + max(score, other_score)) / 4
                    for point in self._middles(points, _SAME_SPOT_M):
                        yield SearchResult(f"{one} & {other}", "junction", point[0], point[1], both)

    def _numbered(self, street: str, number: str) -> Iterator[SearchResult]:
        """Yield the houses of a number or else, as doubts, the street and its nearest number."""
        address, lonlat = self._gazetteer.address, self._gazetteer.address_lonlat
        for name, score in self._best_names(street, self._is_road | self._has_numbers)[:5]:
            yield from self._streets(name, 0.7 * score)
            rows = self._addresses.get(name, np.zeros(0, int))
            houses = [self._texts[each] for each in address[rows, 1].tolist()]
            fit_of = {house: search_text.house_fit(number, house) for house in set(houses)}
            fits = np.array([fit_of[house] for house in houses])
            for at in np.flatnonzero(fits >= min(fits.max(initial=0), 0.9)).tolist():
                house = f"{name} {houses[at]}"
                yield SearchResult(
                    house,
                    "address",
                    lonlat[rows[at], 0],
                    lonlat[rows[at], 1],
                    score * float(fits[at]),
                )

    def _within(self, found: list[SearchResult], areas: list[str]) -> list[SearchResult]:
        """Mark down what is not in the areas named. A map with no towns cannot tell."""
        for area in areas:
            if area in self._areas:
                found = self._near(found, self._areas[area])
            elif self._knows_towns and search_text.may_be_town(area):
                found = [each._replace(score=_ELSEWHERE * each.score) for each in found]
        return found

    def _near(
        self, found: list[SearchResult], area: list[tuple[Floats, float]]
    ) -> list[SearchResult]:
        """Mark down what lies beyond an area's reach, or much farther from it than a namesake."""
        away = [
            min(self._apart_m(at, each).min() / reach_m for at, reach_m in area) for each in found
        ]
        least: dict[str, float] = {}
        for each, share in zip(found, away, strict=True):
            least[each.name] = min(share, least.get(each.name, share))
        marked = []
        for each, share in zip(found, away, strict=True):
            factor = 0.9 if share > 1.5 * least[each.name] + 0.05 else 1.0
            marked.append(each._replace(score=each.score * (_ELSEWHERE if share > 1 else factor)))
        return marked

    def _middles(self, points: Floats, gap_m: float) -> list[list[float]]:
        """Return the central point of each single-linkage cluster, the largest first."""
        tree = KDTree(points * self._scale)
        near = tree.sparse_distance_matrix(tree, gap_m, output_type="coo_matrix")
        near.data[:] = 1
        cluster = connected_components(near, directed=False)[1]
        groups = (
            points[cluster == each] for each in np.argsort(-np.bincount(cluster), kind="stable")
        )
        return [
            group[np.hypot(*((group - group.mean(axis=0)) * self._scale).T).argmin()].tolist()
            for group in groups
        ]

    def _apart_m(self, points: Floats, place: SearchResult) -> Floats:
        east_deg = (points[:, 0] - place.lon + 180) % 360 - 180
        return np.hypot(east_deg * self._scale[0], (points[:, 1] - place.lat) * self._scale[1])

    def _is_same(self, better: SearchResult, other: SearchResult) -> bool:
        """Say whether two results are one place, as a street and the square named after it are."""
        apart_m = self._apart_m(np.array([[better.lon, better.lat]]), other)[0]
        if "street" in (better.kind, other.kind):
            is_namesake = words(better.name) == words(other.name)
            return is_namesake and apart_m < (_STREET_GAP_M if better.kind == other.kind else 1000)
        return apart_m < _SAME_SPOT_M

    def _finished(self, place: SearchResult) -> SearchResult:
        locality = ""
        if len(self._localities):
            apart_m = self._apart_m(self._gazetteer.place_lonlat[self._localities], place)
            if apart_m.min() < _OTHER_REACH_M:
                locality = self._texts[self._gazetteer.place[self._localities[apart_m.argmin()], 0]]
        lon = round((float(place.lon) + 180) % 360 - 180, 7)
        return SearchResult(
            *place[:2], lon, round(float(place.lat), 7), round(place.score, 3), locality
        )


def found_frame(found: Sequence[SearchResult]) -> "gpd.GeoDataFrame":
    """Return `Network.find`."""
    import geopandas as gpd
    import pandas as pd

    frame = pd.DataFrame(found, columns=SearchResult._fields)
    return gpd.GeoDataFrame(frame, geometry=gpd.points_from_xy(frame.lon, frame.lat), crs=4326)


def _rows_by_text(ids: Ints, texts: Sequence[str]) -> dict[str, Ints]:
    """Return the rows that hold each text, but for the empty one and `NONE`."""
    order = np.argsort(ids, kind="stable")
    used, starts = np.unique(ids[order], return_index=True)
    groups = zip(used.tolist(), np.split(order, starts[1:]), strict=False)
    return {texts[each]: rows for each, rows in groups if each >= 0 and texts[each]}
