"""A multivariate time series with a site for each column: what the models read of `Detectors`."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self, TypedDict

import numpy as np
import pandas as pd

from geoengine.detectors.flags import VALID
from geoengine.detectors.panel import Clock, Panel
from geoengine.errors import InputError
from geoengine.jit import Floats, Ints


class TrainingOptions(TypedDict, total=False):
    """What the `fit` of every detector model takes."""

    effort: float
    seed: int
    device: str
    progress: bool


class DetectorSeries:
    """A panel of readings, its detectors, and any repairs."""

    ids: pd.Index
    panel: Panel
    quantities: tuple[str, ...]
    _sites: pd.DataFrame
    _filled: Mapping[str, Floats] | None = None

    @property
    def clock(self) -> Clock:
        """The times of the panel's rows."""
        return self.panel.clock

    @property
    def sites(self) -> pd.DataFrame:
        """A row per detector that has readings: where it is, and its share of valid readings.

        link_id is its approach, node_id the node that this leads to, and attach_status says
        "attached" or why not.
        """
        return self._sites.assign(valid_share=self._valid_share)

    def quantity(self, name: str | None) -> str:
        """Return the standard name of one of the quantities; by default the first."""
        name = "speed_kph" if name == "speed" else name or self.quantities[0]
        if name not in self.quantities:
            raise InputError(
                f"quantity: the readings have {', '.join(self.quantities)}, not {name!r}"
            )
        return name

    def long(self, **arrays: Floats | Ints) -> pd.DataFrame:
        """Return arrays shaped like the panel as columns, after detector_id and time."""
        rows = np.flatnonzero(self.panel.in_service)
        keys = {
            "detector_id": self.ids.repeat(len(rows)),
            "time": self.clock.times[np.tile(rows, len(self.ids))],
        }
        return pd.DataFrame(keys | {n: self._down(each) for n, each in arrays.items()}, copy=False)

    def part(self, first: int, stop: int) -> Self:
        """Return some rows of the clock."""
        filled = self._filled and {name: each[first:stop] for name, each in self._filled.items()}
        return self.with_panel(self.panel.part(first, stop), filled)

    def with_panel(self, panel: Panel, filled: Mapping[str, Floats] | None = None) -> Self:
        """Return these sites with other readings, and perhaps those with their gaps `filled`."""
        other = copy.copy(self)
        other.panel, other.quantities, other._filled = panel, tuple(panel.values), filled
        vars(other).pop("_valid_share", None)
        return other

    def shown(self, name: str) -> Floats:
        """Return one quantity as `readings` shows it, with any repairs."""
        return (self._filled or self.panel.values)[name]

    @cached_property
    def _valid_share(self) -> Floats:
        return (self.panel.flags == VALID).sum(0) / max(self.panel.in_service.sum(), 1)

    def _down(self, array: Any) -> Any:
        """Return the rows in service, one detector after another."""
        return array[self.panel.in_service].T.ravel()
