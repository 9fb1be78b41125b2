import numpy as np
import pytest

from geoengine.traveltime.paths import Paths, first_rows
from geoengine.traveltime.subpaths import LONGEST, RULES, index_paths, split


def as_paths(lists):
    links = np.concatenate(lists).astype(np.int32)
    return Paths(first_rows([*map(len, lists)]), links, np.ones(len(links)), np.zeros(len(lists)))


def found(past, route, rule="at_least", links=9):
    parts = split(index_paths(as_paths(past), links), as_paths([route]), rule=rule)
    return [*zip(np.diff(parts.first_row), parts.high - parts.low, strict=True)]


def by_scanning(past, route, rule):
    def shared(one, other):
        pairs = list(zip(one, other, strict=False))[:LONGEST]
        return next((at for at, (a, b) in enumerate(pairs) if a != b), len(pairs))

    parts, seen = [], {link for trip in past for link in trip}
    while route:
        runs = np.array([shared(trip[at:], route) for trip in past for at in range(len(trip))])
        count = np.equal if rule == "exactly" else np.greater_equal
        if runs.max():
            size = max(range(1, runs.max() + 1), key=lambda x: (x * count(runs, x).sum(), x))
        else:
            size = shared([link in seen for link in route], [False] * LONGEST)
        parts.append((size, (runs >= size).sum()))
        route = route[size:]
    return parts


def test_the_longest_busy_run_is_taken_first():
    past = [[1, 2, 3]] * 3 + [[1, 2, 3, 4]] + [[1, 5]] * 2
    assert found(past, [1, 2, 3, 4, 7, 8]) == [(3, 4), (1, 1), (2, 0)]


def test_a_run_never_crosses_from_one_trip_into_the_next():
    assert found([[1, 2], [3, 4]], [1, 2, 3, 4]) == [(2, 1), (2, 1)]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("seed", range(12))
def test_the_index_agrees_with_a_scan(rule, seed):
    generator = np.random.default_rng(seed)
    links, swerve = [(5, 0.3), (60, 0.02), (70_000, 0.1)][seed % 3]

    def walk():
        steps = 1 + (generator.random(generator.integers(1, 70)) < swerve)
        return ((generator.integers(30) + steps.cumsum()) % links).tolist()

    past = [walk() for _ in range(generator.integers(1, 20))]
    for route in (walk(), walk(), past[0]):
        assert found(past, route, rule, links) == by_scanning(past, route, rule)
