"""The constants of the hidden Markov model. Costs are negative log probabilities."""

from typing import NamedTuple


class HmmParameters(NamedTuple):
    """One set serves every sampling rate, as most scale with the *span* of a step.

    The span is the distance between two observations, or what a slow car covers in the time.
    A pair (dense, sparse) is blended by span: half and half at `half_sparse_m`.
    """

    half_sparse_m: float = 600.0

    # How well a fix fits a road: Student's t on the distance.
    radius_m: float = 21.0  # of the search for roads, plus so many times the noise
    radius_sigmas: float = 3.2
    noise_floor_m: float = 4.5
    noise_gain: float = 0.5
    tail: float = 9.0  # degrees of freedom
    independent_m: float = 30.0  # fixes closer than this share their error, and count for less
    drift_m: float = 110.0  # and so much farther, where the error drifts rather than jitters
    lateral: float = 3.0  # for a sudden change, of the order of `lateral_m`, in the sideways error
    lateral_m: float = 5.0
    lateral_memory_m: float = 400.0
    heading: float = 3.0  # at right angles to the reported heading
    speeding: float = 6.0  # for each 100% above a road's top plausible speed

    # How likely a path is: one unit of cost for each `detour` metres beyond the straight line.
    detour_m: float = 13.0
    detour_share: float = 0.095  # of the span
    slow_m_s: float = 13.0
    dense_time_share: float = 0.25  # how far slow roads count as longer
    sparse_time_share: float = 0.85
    dense_turn: float = 1.2  # at right angles
    sparse_turn: float = 1.8
    most_turn_m: float = 130.0  # no turn is worth a longer detour than this
    dense_u_turn: float = 5.7
    sparse_u_turn: float = 1.7
    most_u_turn_m: float = 300.0
    banned_turn: float = 3.0
    wrong_way: float = 13.0  # on entering a one-way road from its end
    wrong_way_fix: float = 2.0
    wrong_way_stretch: float = 1.5  # extra length, as a share
    second_u_turn: float = 5.0  # extra, straight after a U-turn or a start
    speed_jump: float = 20.0  # for each 100% that a dense step is faster than those around it

    # The alternatives to a detour.
    dense_skip: float = 12.3
    sparse_skip: float = 40.0
    dense_split: float = 35.0
    sparse_split: float = 70.0
    bridge: float = (
        1.6  # a path past several skipped observations is at most so many times their trace
    )

    # How far behind the best a hypothesis may fall, and how boldly the search aims.
    dense_beam: float = 12.0
    sparse_beam: float = 6.0
    dense_potential: float = 1.2
    sparse_potential: float = (
        0.4  # a bolder one would pass over a motorway that is longer but faster
    )

    temperature: float = 1.5  # calibrates the posterior
