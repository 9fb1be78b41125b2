"""The constants of the hidden Markov model. Costs are negative log probabilities."""

from typing import NamedTuple

import numpy as np

from geoengine.jit import Records


class HmmParameters(NamedTuple):
    """One set serves every sampling rate, as most scale with the *span* of a step.

    The span is the distance between two observations, or what `slow_m_s` covers in the time.
    A pair (dense, sparse) is blended by span: half and half at `half_sparse_m`.
    """

    half_sparse_m: float = 600.0
    slow_m_s: float = 13.0
    standing_m_s: float = 1.0

    # Emission: Student's t on the distance.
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
    wrong_way_fix: float = 2.0
    tunnel_fix: float = 0.3
    stray: float = 0.7  # the most that a second beside a road costs at speed, plus as much again
    stray_m: float = 150.0  # for each so many metres

    # Transition: one unit of cost for each `detour` metres beyond the straight line.
    detour_m: float = 13.0
    detour_share: float = 0.095  # of the span
    dense_time_share: float = 0.25  # how far slow roads count as longer
    sparse_time_share: float = 0.85
    slowest: float = 20.0  # none counts as more than so many times as long
    dense_turn: float = 1.2  # at right angles
    sparse_turn: float = 1.8
    most_turn_m: float = 130.0  # no turn is worth a longer detour than this
    dense_u_turn: float = 5.7
    sparse_u_turn: float = 1.7
    most_u_turn_m: float = 300.0
    second_u_turn: float = 5.0  # extra, straight after a U-turn or a start
    corner: float = 4.0  # at right angles, for each 100% of excess centripetal force
    corner_m_s: float = 12.0  # the fastest that a right angle can be taken
    speed_jump: float = 20.0  # for each 100% that a dense step is faster than those around it
    silence: float = 0.6  # the share of a tunnel's cost that is let off where fixes fell silent

    # What is not allowed. The price of entering is a whole number, up to 15.
    banned_turn: float = 3.0  # also onto a road that is closed at that hour
    reserved: float = 2.0  # a road that is open to other vehicles, such as a bus lane
    closed: float = 4.0  # a road that is open to none
    closed_stretch: float = 0.5  # extra time on either, or on a private road, as a share
    wrong_way: float = 13.0
    wrong_way_stretch: float = 1.5  # extra length, as a share

    # The alternatives to a detour.
    dense_skip: float = 12.3
    sparse_skip: float = 40.0
    dense_split: float = 35.0
    sparse_split: float = 70.0
    bridge: float = 1.6  # a path past several skipped fixes is at most so many times their trace

    # How far behind the best a hypothesis may fall, and the A* potential as a share of the least.
    dense_beam: float = 12.0
    sparse_beam: float = 6.0
    dense_potential: float = 1.2
    sparse_potential: float = 0.4  # a bolder one would pass over a longer but faster motorway

    temperature: float = 1.5  # calibrates the posterior

    def as_record(self) -> Records:
        """Return the same as one record, which kernels hand on as a single pointer."""
        return np.array(tuple(self), [(name, np.float64) for name in self._fields])[()]


# Riders and walkers mind turns and rules less, and no way is much slower for them than another.
_RIDING = HmmParameters(
    slow_m_s=5.0, standing_m_s=0.7, slowest=2.0, reserved=1.0, closed=2.0, banned_turn=1.0,
    wrong_way=4.0, wrong_way_fix=0.3, wrong_way_stretch=0.3,
)  # fmt: skip
_WALKING = _RIDING._replace(slow_m_s=1.6, standing_m_s=0.3, drift_m=50.0, dense_u_turn=4.5)
BY_NETWORK_TYPE = {"drive": HmmParameters(), "bike": _RIDING, "walk": _WALKING}
