"""Local access, at some hours or at all: roads that a trip may use only at its start and its end.

The states of such a zone are tripled. A trip that starts inside is in the *original* states, which
no turn from outside enters. One that enters the *arriving* copies never leaves them. The *through*
copies lead out again, and the turns into them are banned while the rule is in force.
"""

from typing import NamedTuple

import numpy as np

from geoengine.conditions.timed import TimedRules
from geoengine.jit import Bools, Ints, frozen
from geoengine.network.arrays import NONE, Hierarchy, Links, Turns
from geoengine.network.hierarchy import build_hierarchy
from geoengine.network.ragged import firsts, grouped, owners, ranges
from geoengine.network.reach import link_reach

ALWAYS = NONE  # in `TimedRules.local_schedule`

_ORIGINAL, _THROUGH, _ARRIVING = range(3)


class SearchGraph(NamedTuple):
    """What one vehicle's routes are searched on."""

    turns: Turns
    base_turn: Ints  # by turn: the id that its cost goes by
    hierarchy: Hierarchy
    timed: TimedRules


def with_local_access(links: Links, graph: SearchGraph, is_open: Bools) -> SearchGraph:
    """Return a graph in which turn bans stand for the rules' ``local_link``."""
    turns, timed, n_links = graph.turns, graph.timed, len(links.tail)
    if not len(timed.local_link):
        return graph
    inside = _on_or_behind(links, graph.hierarchy, is_open, timed.local_link)[turns.state_link]
    copied = np.flatnonzero(inside)
    state_link = np.concatenate([turns.state_link, *[turns.state_link[copied]] * 2])
    state = np.tile(np.arange(len(inside)), (3, 1))  # by layer; an outside state is in all
    state[1:, copied] = len(inside) + np.arange(2 * len(copied)).reshape(2, -1)

    source, target = owners(turns.first_turn), turns.to_state
    is_barred = np.isin(turns.state_link, timed.local_link[timed.local_schedule == ALWAYS])
    in_layer = {
        _ORIGINAL: inside[source] | ~inside[target],
        _THROUGH: (inside[source] | inside[target]) & ~is_barred[target],
        _ARRIVING: inside[target],
    }
    old = np.concatenate([np.flatnonzero(chosen) for chosen in in_layer.values()])
    layer = np.repeat(list(in_layer), [chosen.sum() for chosen in in_layer.values()])

    # Sort the copies by link, and the turns by state.
    first_copy, copies = grouped(state_link[n_links:], n_links)
    by_link = np.append(np.arange(n_links), n_links + copies)
    renamed = np.argsort(by_link).astype(np.int32)
    first_turn, order = grouped(renamed[state[layer, source[old]]], len(state_link))
    old, layer = old[order], layer[order]
    onto = np.where(layer == _THROUGH, turns.state_link[target[old]], n_links)
    bans = [
        _matches(old, timed.banned_turn, timed.banned_schedule),
        _matches(onto, timed.local_link, timed.local_schedule),
    ]
    turn, schedule = np.hstack(bans).astype(np.int32)
    none = timed.local_link[:0]
    turns = frozen(
        Turns(
            state_link[by_link], n_links + first_copy, first_turn,
            renamed[state[layer, target[old]]], turns.angle_deg[old], turns.cost_s[old],
            turns.component,
        )
    )  # fmt: skip
    base_turn, rank = graph.base_turn[old], graph.hierarchy.rank[:n_links]
    return SearchGraph(
        turns,
        base_turn,
        build_hierarchy(links, turns, is_open, rank, base_turn),
        timed._replace(
            banned_turn=turn, banned_schedule=schedule, local_link=none, local_schedule=none
        ),
    )


def _on_or_behind(links: Links, hierarchy: Hierarchy, is_open: Bools, zone: Ints) -> Bools:
    """Return the links of a zone, and those of roads that cannot be left or reached without it."""
    is_outside = is_open.copy()
    is_outside[zone] = False
    before, after = (np.append(link_reach(hierarchy, each), 0) for each in (is_open, is_outside))
    lost = (before[:-1] | before[links.twin]) & ~(after[:-1] | after[links.twin])
    return is_open & (~is_outside | (lost > 0))


def _matches(keys: Ints, known: Ints, values: Ints) -> Ints:
    """Return, as two rows, each position in `keys` with each value that its key has."""
    first, rows = grouped(known, max(keys.max(initial=0), known.max(initial=0)) + 1)
    counts = np.diff(first)[keys]
    return np.stack([owners(firsts(counts)), values[rows[ranges(first[keys], counts)]]])
