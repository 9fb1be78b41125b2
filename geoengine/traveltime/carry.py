"""Conflation: carrying a model to a newer extract of its city, whose link ids differ."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geoengine.errors import InputError
from geoengine.jit import Bools, Floats, Ints, frozen
from geoengine.network.arrays import NONE
from geoengine.routing.costs import Costs
from geoengine.traveltime.eta import Estimator
from geoengine.traveltime.features import History
from geoengine.traveltime.priors import starting_turn_s
from geoengine.traveltime.report import Report
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.spread import novelty_at
from geoengine.traveltime.subpaths import index_text

if TYPE_CHECKING:
    from geoengine.network.network import Network

_SAME_M = 12.0  # over both ends and the length together
_SAME_WAY_M = 60.0  # a redrawn OSM way may move this far
_NEIGHBOURS = 16
_LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Carried:
    """What `TravelTimeModel.carry` kept. The first three count links of the new network.

    Attributes
    ----------
    same
        Links with the same ends and length, which keep everything.
    reshaped
        Links that were split, joined or redrawn, which keep the pace of their road.
    new
        Links that take the pace of nearby roads of their class.
    gone
        Links of the old network that have no exact counterpart.
    evidence_share
        The share of the training passes that lay on links which stayed the same.
    """

    same: int
    reshaped: int
    new: int
    gone: int
    evidence_share: float

    def __str__(self) -> str:
        return (
            f"{self.same:,} links are the same and keep everything\n"
            f"{self.reshaped:,} were split, joined or redrawn, and keep their road's pace\n"
            f"{self.new:,} are new, and borrow from their neighbours\n"
            f"{self.gone:,} of the old links are gone or changed\n"
            f"{self.evidence_share:.1%} of the training passes lay on links that are the same"
        )


def carry_over(
    estimator: Estimator, report: Report, network: "Network"
) -> tuple[Estimator, Report, Carried]:
    """Do the work of `TravelTimeModel.carry`."""
    old, history = estimator.roads, estimator.history
    new = RoadTables.of(network)
    if new.timezone != old.timezone:
        raise InputError(f"the network is in {new.timezone} time, and the model in {old.timezone}")
    old_ends, new_ends = _ends_m(old, old), _ends_m(new, old)
    source = _same_links(old, new, old_ends, new_ends)
    same = source != NONE
    near = KDTree(_middle(old_ends)).query(
        _middle(new_ends), range(1, min(_NEIGHBOURS, len(old)) + 1)
    )[1]
    along = _along(old, new, old_ends, new_ends, near)
    reshaped = ~same & along.any(1)
    source[reshaped] = near[reshaped, along[reshaped].argmax(1)]
    weight = history.passes + 1e-9
    if weight[np.unique(source[source != NONE])].sum() < _LEAST_SHARE * weight.sum():
        raise InputError("the network holds almost none of the roads that the model learned")

    # Each link blends its neighbours: one of them alone where it has a counterpart.
    blend = np.where(old.links.road_class[near] == new.links.road_class[:, None], 1, 0.02)
    near[source != NONE] = source[source != NONE, None]
    blend /= blend.sum(1, keepdims=True)
    passes = np.where(source != NONE, history.passes[source], 0).astype(np.int32)
    distance_m, node = KDTree(old.node_m).query(old.to_metres(new.nodes.lon, new.nodes.lat))
    novelty = np.maximum(history.novelty[node], novelty_at(distance_m))
    far = novelty_at(distance_m)[new.links.head] * (source == NONE)
    conflation = _Conflation(near, blend, same, passes > 0, far, history.passes)
    moved_costs = partial(_costs, network, old, new, conflation)
    trip_model = estimator.trips and estimator.trips._replace(
        costs=moved_costs(estimator.trips.costs), expected=moved_costs(estimator.trips.expected)
    )

    target = np.full(len(old) + 1, NONE, np.int32)
    target[source[same]] = np.flatnonzero(same)
    trips = index_text(target[history.trips.text], len(new))
    kept = target[:-1] != NONE
    carried = Carried(
        same=int(same.sum()),
        reshaped=int(reshaped.sum()),
        new=int((source == NONE).sum()),
        gone=int((~kept).sum()),
        evidence_share=float(np.average(kept, weights=weight)),
    )
    report = replace(
        report,
        observed_share=float(np.average(passes > 0, weights=new.links.length_m)),
        notes=[*report.notes, f"Carried from another extract, with {carried.new:,} new links"],
    )
    ends = history.ends[near[:, 0]] * (1 - far[:, None])
    history = History(moved_costs(history.costs), trips, history.past, passes, ends, novelty)
    return estimator._replace(roads=new, history=history, trips=trip_model), report, carried


class _Conflation(NamedTuple):
    """How the new links relate to the old."""

    near: Ints  # by new link: some old ones
    blend: Floats  # and their weights
    same: Bools
    observed: Bools
    far: Floats  # from 0 on the old map to 1 well beyond it
    old_passes: Ints


def _costs(
    network: "Network", old: RoadTables, new: RoadTables, conflation: _Conflation, costs: Costs
) -> Costs:
    """Observed links keep their seconds per metre; others their ratio to the tagged cost.

    Beyond the old map, the mean of its driven links stands in for the neighbours on its edge.
    """
    near, blend, same, observed, far, passes = conflation
    driven = ((passes > 0) + 1e-9) * old.links.cost_s

    def blended(values: Floats) -> Floats:
        local = np.einsum("ln,ln...->l...", blend, values[near])
        share = far.reshape(-1, *[1] * (values.ndim - 1))
        return (local + share * (np.average(values, 0, driven) - local)).astype(np.float32)

    link_s = np.where(
        observed,
        blended(costs.link_s / old.links.length_m) * new.links.length_m,
        blended(costs.link_s / old.links.cost_s) * new.links.cost_s,
    ).astype(np.float32)

    left, entered = np.divmod(new.pairs.key, len(new))
    pair = np.where(same[left] & same[entered], old.pair_of(near[left, 0], near[entered, 0]), NONE)
    kept = pair != NONE
    start_s = starting_turn_s(network, new)
    kept_s = costs.turn_s[old.pairs.turn[pair[kept]]]
    # A turn that drivers take has a busy road on both sides, and is seldom sharp.
    taken = np.minimum(passes[near[left[kept], 0]], passes[near[entered[kept], 0]]) / start_s[kept]
    turn_s = start_s * (taken @ kept_s + 1) / (taken @ start_s[kept] + 1)
    turn_s[kept] = kept_s
    return frozen(
        costs._replace(
            link_s=link_s,
            turn_s=turn_s[new.pairs.of_turn].astype(np.float32),
            weights=blended(costs.weights),
            rain_weight=blended(costs.rain_weight),
        )
    )


def _ends_m(roads: RoadTables, frame: RoadTables) -> Floats:
    """Return each link's east and north at its tail and then its head, in `frame`'s metres."""
    node_m = frame.to_metres(roads.nodes.lon, roads.nodes.lat)
    return np.hstack([node_m[roads.links.tail], node_m[roads.links.head]])


def _middle(ends_m: Floats) -> Floats:
    return (ends_m[:, :2] + ends_m[:, 2:]) / 2


def _same_links(old: RoadTables, new: RoadTables, old_ends: Floats, new_ends: Floats) -> Ints:
    """Return the old link that each new link is, or NONE. No old link is used twice."""

    def signature(roads: RoadTables, ends_m: Floats) -> Floats:
        # The two directions of a ring have the same ends; the lower id is the way's own direction.
        second = (roads.links.twin > np.arange(len(roads))) & (roads.links.tail == roads.links.head)
        way = roads.links.osm_way_id % 997 / 997  # settles a tie between two ways drawn alike
        return np.column_stack([ends_m, roads.links.length_m, second, way])

    distance_m, source = KDTree(signature(old, old_ends)).query(signature(new, new_ends))
    by_distance = np.argsort(distance_m, kind="stable")
    best = np.zeros(len(new), bool)
    best[by_distance[np.unique(source[by_distance], return_index=True)[1]]] = True
    return np.where(best & (distance_m <= _SAME_M), source, NONE)


def _along(
    old: RoadTables, new: RoadTables, old_ends: Floats, new_ends: Floats, near: Ints
) -> Bools:
    """Flag the `near` old links that each new link lies along, in the same direction."""
    chord = (old_ends[:, 2:] - old_ends[:, :2])[near]
    own = (new_ends[:, 2:] - new_ends[:, :2])[:, None]
    offset = _middle(new_ends)[:, None] - old_ends[near, :2]
    chord_m, own_m = np.linalg.norm(chord, axis=2) + 1e-6, np.linalg.norm(own, axis=2) + 1e-6
    reach = ((offset * chord).sum(2) / chord_m**2).clip(0, 1)
    off_m = np.linalg.norm(offset - reach[..., None] * chord, axis=2)
    cosine = (chord * own).sum(2) / (chord_m * own_m)
    way = new.links.osm_way_id[:, None]
    same_way = (way != NONE) & (old.links.osm_way_id[near] == way)
    return (same_way & (cosine > 0) & (off_m < _SAME_WAY_M)) | (
        (cosine > 0.9) & (off_m < _SAME_M / 2)
    )
