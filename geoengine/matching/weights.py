"""The constants of the hidden Markov model. Costs are negative log probabilities."""

from typing import NamedTuple


class Weights(NamedTuple):
    """One set serves every sampling rate, as most scale with the *span* of a step.

    The span is the distance between two key fixes, or what a slow car would cover in the time.
    A pair (dense, sparse) is blended by span: half and half at `half_sparse_m`.
    """

    half_sparse_m: float = 300.0

    # How well a fix fits a road: Student's t on the distance.
    noise_floor_m: float = 4.0
    noise_gain: float = 1.0
    tail: float = 6.0  # degrees of freedom
    independent_m: float = 40.0  # fixes closer than this share their error, and count for less
    heading: float = 3.0  # at right angles to the reported heading
    speeding: float = 6.0  # for each 100% above a road's top plausible speed

    # How likely a path is: one unit of cost for each `detour` metres beyond the straight line.
    detour_m: float = 6.0
    detour_share: float = 0.05  # of the span
    dense_time_share: float = 0.15  # how far slow roads count as longer
    sparse_time_share: float = 0.8
    dense_turn: float = 0.7  # at right angles
    sparse_turn: float = 0.7
    dense_u_turn: float = 7.0
    sparse_u_turn: float = 4.0
    banned_turn: float = 3.0
    wrong_way: float = 9.0  # on entering a one-way road from its end
    wrong_way_fix: float = 2.0
    wrong_way_stretch: float = 1.5  # extra length, as a share

    # The alternatives to a detour.
    dense_skip: float = 9.0
    sparse_skip: float = 16.0
    split: float = 22.0

    # How far behind the best a hypothesis may fall, and how boldly the search aims.
    dense_beam: float = 12.0
    sparse_beam: float = 5.0
    aim: float = 1.0

    temperature: float = 1.0  # calibrates the posterior
