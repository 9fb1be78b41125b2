"""Choropleth classes, and colour ramps that read with any colour vision."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

INK, WHITE = "#1d2733", "#ffffff"
BLUE, VERMILION = "#0072b2", "#d55e00"
# Okabe and Ito's set without its pale yellow, then some of Paul Tol's.
DISTINCT = (
    BLUE,
    VERMILION,
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#332288",
    "#882255",
    "#999933",
)
OTHER = "#777777"

RISING = ("#a5d236", "#35b779", "#21918c", "#31688e", "#443983", "#440154")  # of viridis
WORSENING = ("#9cc3dc", "#f3c54b", "#f0902e", "#d94a2b", "#a01a4a", "#4a1060")
RED_TO_BLUE = ("#a50f26", "#e2582b", "#f2ae3c", "#8fc3de", "#3f8ec4", "#22468f")
DIVERGING = (*RED_TO_BLUE[:2:-1], "#c9c9c9", *RED_TO_BLUE[2::-1])  # less is blue, and more is red
BLUES = ("#b9d6e8", "#7db4d8", "#3f8ec4", "#22468f", "#101f4d")

_CLASSES = 6
# The highest speed in km/h -> the breaks: on foot, by bike, in town, and with fast roads.
_SPEED_BREAKS = {
    8: (2.5, 3.5, 4.5, 5.5),
    26: (5, 8, 12, 16, 20),
    55: (10, 15, 20, 25, 35),
    np.inf: (15, 25, 35, 50, 65, 80),
}


def speed_classes(speed_kph: ArrayLike) -> tuple[Sequence[float], Sequence[str]]:
    """Return breaks that reach up to the highest speeds, and the classes' colours."""
    known = np.asarray(speed_kph, np.float64)
    known = known[np.isfinite(known)]
    highest = np.quantile(known, 0.999) if known.size else 50
    breaks = next(breaks for most, breaks in _SPEED_BREAKS.items() if highest <= most)
    return breaks, (*RED_TO_BLUE, "#3d0a63")[: len(breaks) + 1]


def ramp(stops: Sequence[str], count: int) -> list[str]:
    """Return `count` colours spread evenly along `stops`."""
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    at = np.linspace(0, len(stops) - 1, count) if count > 1 else np.array([len(stops) / 2])
    mixed = np.column_stack([np.interp(at, range(len(stops)), each) for each in channels])
    return ["#" + bytes(row).hex() for row in mixed.round().astype(int).tolist()]


def round_breaks(values: ArrayLike) -> list[float]:
    """Return round numbers that cut the values into classes of about equal size.

    >>> round_breaks(range(61))
    [10.0, 20.0, 30.0, 40.0, 50.0]
    """
    known = np.asarray(values, np.float64).ravel()
    known = known[np.isfinite(known)]
    if not len(known):
        return []
    cuts = np.quantile(known, np.linspace(0, 1, _CLASSES + 1)[1:-1])
    if len(np.unique(cuts)) < 3:  # one value dominates, so cut the distinct ones
        cuts = np.quantile(np.unique(known), np.linspace(0, 1, _CLASSES + 1)[1:-1])
    for digits in range(1, 16):
        rounded = np.unique([float(f"{cut:.{digits}g}") for cut in cuts])
        if len(rounded) == len(np.unique(cuts)):
            break
    return rounded[(rounded > known.min()) & (rounded <= known.max())].tolist()
