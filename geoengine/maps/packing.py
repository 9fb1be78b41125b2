"""Scenes as JSON with zigzag varint arrays, safe in a script element. See assets/data.js."""

import base64
import dataclasses
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_LARGEST = 2**50  # with its sign and the code for NaN, a browser still holds this exactly


@dataclass(frozen=True)
class Numbers:
    """An array that reaches the page rounded to `decimals`. Infinity becomes NaN.

    `stepwise` stores differences, which are short along a line. It does not take NaN. A tooltip
    drops the decimals that lie beyond so many significant `digits`.
    """

    values: ArrayLike
    decimals: int = 0
    stepwise: bool = False
    digits: int = 20


def to_script(value: object) -> str:
    """Return a scene, or any part of one, as JSON in which no text can end the script."""
    text = json.dumps(value, default=_plain, separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c")


def _plain(value: Any) -> Any:
    if isinstance(value, Numbers):
        return _packed(value)
    if isinstance(value, np.generic):
        return value.item()
    fields = (
        (field.name, getattr(value, field.name))
        for field in dataclasses.fields(value)
        if field.repr
    )
    return {name: item for name, item in fields if item is not None}


def _packed(numbers: Numbers) -> dict[str, Any]:
    scaled = np.asarray(numbers.values, np.float64).ravel() * 10.0**numbers.decimals
    known = np.isfinite(scaled)
    whole = np.rint(np.where(known, scaled, 0).clip(-_LARGEST, _LARGEST)).astype(np.int64)
    if numbers.stepwise:
        whole = np.diff(whole, prepend=0)
    codes = np.where(known, (whole << 1 ^ whole >> 63) + 1, 0)  # NaN, 0, -1, 1, -2 ...
    return {
        "packed": base64.b64encode(_varints(codes)).decode(),
        "count": len(codes),
        "decimals": numbers.decimals,
        "digits": numbers.digits,
        "stepwise": numbers.stepwise,
    }


def _varints(codes: NDArray[np.int64]) -> bytes:
    """Write seven bits to a byte, the lowest first. A set top bit says that more follow."""
    width = max(1, -(-int(codes.max(initial=0)).bit_length() // 7))
    digits = np.empty((len(codes), width), np.uint8)
    used = np.ones((len(codes), width), bool)
    for place in range(width):
        rest = codes >> 7
        digits[:, place] = codes & 127 | (rest > 0) << 7
        used[:, place] = codes > 0 if place else True
        codes = rest
    return digits[used].tobytes()
