"""Past trips in one form, whether each link's time is known or only the whole trip's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geoengine.jit import Bools, Floats, Ints
from geoengine.network.ragged import owners, ranges
from geoengine.traveltime.paths import Paths, first_rows, running
from geoengine.traveltime.roads import RoadTables


class Evidence(NamedTuple):
    """Driven paths, with the moments at which some of their links were left.

    A *span* is a run of rows that ends at a known moment: one link where fixes are dense, several
    where they are sparse, and the whole path where only its total time is known.
    """

    paths: Paths
    left_s: Floats  # by row: seconds from departure, or NaN. Known on every path's last row.
    delay_s: Floats  # by row: how much later the fix came that told of that moment
    # (paths, 4): the lon and lat of a fare's origin and destination, between which its path was
    # planned. NaN where the path is the one driven.
    fare_ends: Floats

    @classmethod
    def driven(cls, paths: Paths, left_s: Floats, delay_s: Floats) -> "Evidence":
        """Return the evidence of paths that were driven as given."""
        return cls(paths, left_s, delay_s, np.full((len(paths.depart_s), 4), np.nan))

    @classmethod
    def totals(
        cls, paths: Paths, duration_s: Floats, fare_ends: Floats | None = None
    ) -> "Evidence":
        """Return the evidence of paths, none empty, of which only the total times are known."""
        left_s = np.full(len(paths.links), np.nan)
        left_s[paths.first[1:] - 1] = duration_s
        ends = np.full((len(duration_s), 4), np.nan) if fare_ends is None else fare_ends
        return cls(paths, left_s, np.zeros(len(left_s), np.float32), ends)

    def __len__(self) -> int:
        return len(self.paths.depart_s)

    @property
    def duration_s(self) -> Floats:
        """Each path's total time."""
        return self.left_s[self.paths.first[1:] - 1]

    @property
    def is_fare(self) -> Bools:
        """Whether each path was planned between a fare's ends."""
        return ~np.isnan(self.fare_ends[:, 0])

    def ends(self, roads: RoadTables) -> Floats:
        """Return the lon and lat of each path's origin and destination."""
        first, links = self.paths.first, self.paths.links
        nodes = roads.links.tail[links[first[:-1]]], roads.links.head[links[first[1:] - 1]]
        ends = np.column_stack(
            [axis[at] for at in nodes for axis in (roads.nodes.lon, roads.nodes.lat)]
        )
        return np.where(np.isnan(self.fare_ends), ends, self.fare_ends)

    def spans(self) -> tuple[Ints, Floats]:
        """Return the ``first`` array of the spans over the rows, and the seconds each took."""
        ends = np.flatnonzero(~np.isnan(self.left_s))
        first = np.concatenate([[0], ends + 1])
        starts_path = np.zeros(len(self.left_s), bool)
        starts_path[self.paths.first[:-1]] = True
        before_s = np.where(starts_path[first[:-1]], 0, np.roll(self.left_s[ends], 1))
        return first, self.left_s[ends] - before_s

    def spread(self, expected_s: Floats) -> Floats:
        """Return seconds by row, sharing each span's time in proportion to `expected_s`."""
        first, took_s = self.spans()
        span = owners(first)
        return expected_s * (took_s / np.bincount(span, expected_s, len(took_s)))[span]

    def moments_s(self, row_s: Floats) -> Floats:
        """Return the moment midway through each row, given the seconds of `spread`."""
        return self.paths.depart_s[self.paths.owner] + running(self.paths.first, row_s) - row_s / 2

    def take(self, chosen: Ints) -> "Evidence":
        """Return the chosen paths, in the order given."""
        rows = self.paths.rows(chosen)
        return Evidence(
            self.paths.take(chosen), self.left_s[rows], self.delay_s[rows], self.fare_ends[chosen]
        )

    def pieces(self, start: Ints, stop: Ints) -> "Evidence":
        """Return runs of rows as paths of their own. Each must be whole spans of one path."""
        path = np.searchsorted(self.paths.first, start, "right") - 1
        before_s = np.where(start == self.paths.first[path], 0, self.left_s[start - 1])
        rows = ranges(start, stop - start)
        paths = Paths(
            first_rows(stop - start),
            self.paths.links[rows],
            self.paths.share[rows],
            self.paths.depart_s[path] + before_s,
        )
        return Evidence(
            paths,
            self.left_s[rows] - before_s[paths.owner],
            self.delay_s[rows],
            self.fare_ends[path],
        )

    def keep_spans(self, keep: Bools, *, cut_before: Bools | None = None) -> "Evidence":
        """Return the kept spans. A path is cut where one is dropped, and before marked spans."""
        first, _ = self.spans()
        opens = np.isin(first[:-1], self.paths.first, kind="table") | ~np.roll(keep, 1)
        if cut_before is not None:
            opens |= cut_before
        closes = np.roll(opens | ~keep, -1)
        return self.pieces(first[:-1][keep & opens], first[1:][keep & closes])


def join_evidence(parts: Sequence[Evidence]) -> Evidence:
    """Return the paths of all the parts, in order of departure."""
    paths = Paths(
        first_rows(np.concatenate([part.paths.sizes for part in parts])),
        np.concatenate([part.paths.links for part in parts]),
        np.concatenate([part.paths.share for part in parts]),
        np.concatenate([part.paths.depart_s for part in parts]),
    )
    others = map(np.concatenate, list(zip(*parts, strict=True))[1:])
    return Evidence(paths, *others).take(np.argsort(paths.depart_s, kind="stable"))


def evenly(
    evidence: Evidence, rows: int, *, among: Bools | None = None, skip: bool = False
) -> Ints:
    """Pick paths at even steps, about `rows` rows in all. With `skip`, those in between."""
    chosen = np.arange(len(evidence)) if among is None else np.flatnonzero(among)
    picks = min(len(chosen), max(len(evidence) * rows // len(evidence.left_s), 1))
    return chosen[((np.arange(picks) + 0.5 * skip) * len(chosen) / picks).astype(np.int64)]
