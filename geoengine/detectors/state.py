"""Traffic state by fuzzy C-means (Bezdek 1981) and a back-propagation network for each cluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from geoengine.detectors.free_flow import FreeFlow, fit_free_flow, measures, speed_ratio
from geoengine.detectors.model import (
    DetectorModel,
    Schema,
    pack_weights,
    require_one_of,
    tensors,
    unpack_weights,
    with_effort,
)
from geoengine.detectors.networks import StateNet
from geoengine.detectors.table import Detectors
from geoengine.errors import InputError
from geoengine.jit import Floats, Ints
from geoengine.learning.splits import split_by_time
from geoengine.learning.training import TrainingSchedule, pick_device, repeatable, train
from geoengine.progress import progress_bar
from geoengine.storage import Saved, flatten
from geoengine.tables.readings import STATES

SCHEDULE = TrainingSchedule(steps=600, batch_size=512, learning_rate=2e-2, checks=6, patience=4)
SHAPES = {"full": ([16], [48], [32, 16]), "paper": ([4], [10], [8, 6])}
MODES = ("nearest", "weighted")
LOOK_BACK = 3  # earlier readings that the full form reads
SLOW_BELOW, CONGESTED_BELOW = 0.7, 0.45  # shares of a road's free speed

_CLUSTERS, _NAMING_CLUSTERS = 3, 9
_SLACK = 0.1  # no derived state is worse than a reading this much slower would be
_MEMBER = 0.12  # the least membership for a reading to help train a cluster's network
_MOST_READINGS, _MOST_CLUSTERED, _FEWEST_READINGS = 400_000, 6000, 20
_OUTLIERS = 0.0005  # the share at each end of an input that the paper's form leaves out
_MOST_ROUNDS, _SETTLED = 60, 1e-4  # of fuzzy C-means
_CHUNK = 100_000
_CPU = torch.device("cpu")


class _Encoding(NamedTuple):
    """How readings become inputs. The first three inputs are those that are clustered."""

    is_full: bool
    free_flow: FreeFlow
    bounds: Floats  # (2, 3): of flow, speed and occupancy, for the paper's min-max scaling

    def inputs(self, values: Mapping[str, Floats], row: Ints, column: Ints) -> Floats:
        free_flow, columns = FreeFlow(*(each[column] for each in self.free_flow)), []
        for back in range(1 + LOOK_BACK * self.is_full):
            cell = {name: each[(row - back).clip(0), column] for name, each in values.items()}
            flow, speed, occupancy = measures(cell)
            if not self.is_full:
                plain = np.column_stack(
                    [flow, np.where(np.isnan(speed), free_flow.free_kph, speed), occupancy]
                )
                return np.nan_to_num(
                    (plain - self.bounds[0]) / (np.ptp(self.bounds, axis=0) + 1e-9)
                )
            with np.errstate(invalid="ignore", divide="ignore"):
                dwell = np.log(occupancy / np.maximum(flow, 0.5) / free_flow.free_dwell).clip(-1, 5)
                load = flow / free_flow.most_flow
                columns += [speed_ratio(free_flow, cell), load / 2, np.sqrt(occupancy), dwell / 2]
                columns += [speed / free_flow.free_kph, np.log1p(flow) / 4, np.isnan(speed)]
        return np.nan_to_num(np.array(columns, np.float32).T).clip(-3, 3)


class StateClassifier(DetectorModel):
    """Gives each reading a traffic state, with probabilities. Make one with `fit` or `load`.

    Attributes
    ----------
    labelled
        Whether it learned from the readings' own states, or derived them.
    mode
        "nearest" or "weighted": whichever did better on validation.
    shapes
        The hidden layers that were chosen for each cluster's network.
    """

    KIND = "detector state model"

    def __init__(
        self,
        schema: Schema,
        encoding: _Encoding,
        centres: Floats,
        nets: list[StateNet],
        metadata: dict[str, Any],
    ) -> None:
        self.schema, self._encoding, self.centres, self._nets = schema, encoding, centres, nets
        self.labelled: bool = metadata["labelled"]
        self.mode: str = metadata["mode"]
        self.shapes: list[list[int]] = metadata["shapes"]
        self.quantities: list[str] = metadata["quantities"]
        self._metadata = metadata

    @classmethod
    def fit(
        cls,
        detectors: Detectors,
        *,
        form: str = "full",
        clusters: int = _CLUSTERS,
        effort: float = 1.0,
        seed: int = 0,
        device: str = "auto",
        progress: bool = False,
    ) -> StateClassifier:
        """Learn from the readings' ``state`` column or, with none, from states that it derives.

        Parameters
        ----------
        form
            "full" reads each reading against its own road, with the three before it. "paper" reads
            its speed, flow and occupancy alone.
        clusters
            How many networks share the work; 1 is a single network.
        effort
            Scales the number of training steps.
        """
        require_one_of(form, tuple(SHAPES), "form")
        require_one_of(clusters, tuple(range(1, 13)), "clusters")
        schema, (_, values, _, states, _) = Schema.of(detectors), detectors.panel
        labelled = states is not None and bool((states >= 0).any())
        if not labelled and detectors.quantities == ("flow",):
            raise InputError(
                "state: flow alone cannot tell a jam from an empty road; "
                "the readings need speed, occupancy, or a state column to learn from"
            )
        rng = np.random.default_rng(seed)
        usable = np.any([~np.isnan(each) for each in values.values()], axis=0)
        cells = np.flatnonzero(
            usable & (states >= 0) if labelled and states is not None else usable
        )
        if len(cells) < _FEWEST_READINGS:
            raise InputError(f"state: needs {_FEWEST_READINGS} valid readings or more")
        cells = rng.choice(
            cells, min(len(cells), int(_MOST_READINGS * min(effort, 1)) + 2000), replace=False
        )
        row, column = np.divmod(cells, len(schema.ids))

        plain = np.nan_to_num(measures({name: each[row, column] for name, each in values.items()}))
        bounds = np.quantile(plain, [_OUTLIERS, 1 - _OUTLIERS], axis=1)
        encoding = _Encoding(form == "full", fit_free_flow(values), bounds)
        inputs = encoding.inputs(values, row, column)
        if labelled and states is not None:
            labels = states[row, column]
        else:
            labels = _derived_states(
                encoding._replace(is_full=True).inputs(values, row, column), rng
            )
        kept = np.arange(len(row)) if encoding.is_full else np.flatnonzero((inputs <= 1).all(1))
        earlier, later = (kept[part] for part in split_by_time(row[kept], (0.85, 0.15)))
        earlier, later = (part if len(part) else kept for part in (earlier, later))

        centres = fuzzy_c_means(inputs[rng.permutation(earlier)[:_MOST_CLUSTERED], :3], clusters)
        examples = tensors(pick_device(device), inputs, column, labels)
        learned = len(schema.ids) if encoding.is_full and labelled else 0
        schedule, nets, shapes = with_effort(SCHEDULE, effort), [], []
        with (
            repeatable(seed, threads=1),
            progress_bar("Training states", total=clusters, show=progress) as advance,
        ):
            for share in memberships(inputs[:, :3], centres).T:
                parts = [part[share[part] >= _MEMBER] for part in (earlier, later)]
                parts = [own if len(own) >= _FEWEST_READINGS else earlier for own in parts]
                tried = [
                    _trained(each, learned, examples, parts, schedule) for each in SHAPES[form]
                ]
                _, net, shape = min(tried, key=lambda each: each[0])
                nets.append(net.cpu())
                shapes.append(shape)
                advance(1)

        metadata = {"labelled": labelled, "shapes": shapes, "quantities": list(values), "mode": ""}
        draft = cls(schema, encoding, centres, nets, metadata)
        hits = {
            mode: np.mean(
                draft._classify(inputs[later], column[later], mode).argmax(1) == labels[later]
            )
            for mode in MODES
        }
        return cls(
            schema, encoding, centres, nets, metadata | {"mode": max(MODES, key=hits.__getitem__)}
        )

    def predict(self, detectors: Detectors, *, mode: str | None = None) -> pd.DataFrame:
        """Classify each reading, repaired ones included. A ``state`` column is never read.

        Parameters
        ----------
        mode
            "nearest" asks the network of the nearest centre, and "weighted" mixes them all.

        Returns
        -------
        pandas.DataFrame
            detector_id, time, state, p_free, p_slow and p_congested; NaN in a gap.
        """
        require_one_of(mode or self.mode, MODES, "mode")
        columns = self.schema.columns(detectors)
        values = {n: self.schema.values(detectors, n, repaired=True) for n in self.quantities}
        proba = self.probabilities(values, mode=mode)[:, columns]
        frame = detectors.long(**{f"p_{s}": proba[..., at] for at, s in enumerate(STATES)})
        frame.insert(2, "state", likeliest(frame.iloc[:, 2:].to_numpy()))
        return frame

    def probabilities(
        self, values: Mapping[str, Floats], *, mode: str | None = None, first: int = 0
    ) -> Floats:
        """Return (rows from `first` on, detectors, 3): the probability of each state."""
        measured = np.any([~np.isnan(each[first:]) for each in values.values()], axis=0)
        proba = np.full((*measured.shape, 3), np.nan, np.float32)
        cells = np.flatnonzero(measured)
        for chunk in np.array_split(cells, 1 + len(cells) // _CHUNK):
            row, column = np.divmod(chunk, measured.shape[1])
            inputs = self._encoding.inputs(values, row + first, column)
            found = self._classify(inputs, column, mode or self.mode)
            if not self.labelled:
                free_flow = FreeFlow(*(each[column] for each in self._encoding.free_flow))
                share = speed_ratio(
                    free_flow, {n: each[row + first, column] for n, each in values.items()}
                )
                found = (found + 1e-9) * (np.arange(3) <= _grade(share - _SLACK)[:, None])
                found[np.isnan(share)] = np.nan
            proba[row, column] = found / found.sum(1, keepdims=True)
        return proba

    def pack(self) -> Saved:
        """Return the contents of the model's file."""
        is_full, free_flow, bounds = self._encoding
        arrays = {"centres": self.centres, "bounds": bounds} | flatten(free_flow=free_flow)
        nets = {f"net{at}": Saved({}, pack_weights(net)) for at, net in enumerate(self._nets)}
        inputs = self._nets[0].layers[0].in_features
        meta = {"schema": self.schema, "is_full": is_full, "inputs": inputs, **self._metadata}
        return Saved(meta, arrays).nested(nets)

    @classmethod
    def unpack(cls, saved: Saved) -> Self:
        """Rebuild a model from what `pack` gave."""
        meta, schema = saved.meta, Schema(*saved.meta["schema"])
        encoding = _Encoding(
            meta["is_full"], saved.bundle("free_flow", FreeFlow), saved.arrays["bounds"]
        )
        learned = len(schema.ids) if encoding.is_full and meta["labelled"] else 0
        nets = [StateNet(meta["inputs"], shape, learned) for shape in meta["shapes"]]
        for cluster, net in enumerate(nets):
            unpack_weights(net, saved.part(f"net{cluster}"))
        metadata = {name: meta[name] for name in ("labelled", "mode", "shapes", "quantities")}
        return cls(schema, encoding, saved.arrays["centres"], nets, metadata)

    def _classify(self, inputs: Floats, column: Ints, mode: str) -> Floats:
        share = memberships(inputs[:, :3], self.centres) ** 2
        if mode == "nearest":
            share = np.eye(len(self._nets))[share.argmax(1)]
        with torch.inference_mode(), repeatable(0, threads=1):
            given = tensors(_CPU, inputs, column)
            answers = np.array([net(*given).softmax(1).numpy() for net in self._nets])
        return np.einsum("rc,crs->rs", share / share.sum(1, keepdims=True), answers)

    def __repr__(self) -> str:
        source = "labels" if self.labelled else "derived states"
        return f"<StateClassifier: {len(self._nets)} clusters, {self.mode}, from {source}>"


def likeliest(proba: Floats) -> pd.Categorical:
    """Return the likeliest state of each row of probabilities; NaN where they are."""
    return pd.Categorical.from_codes(np.where(np.isnan(proba[:, 0]), -1, proba.argmax(1)), STATES)


def _grade(share: Floats) -> Ints:
    return (share < SLOW_BELOW).astype(np.int64) + (share < CONGESTED_BELOW)


def _derived_states(inputs: Floats, rng: np.random.Generator) -> Ints:
    """Cluster readings, and name each cluster by how far its centre is below the free speed.

    Names are not ranks, so where nothing jams no cluster is congested.
    """
    points, share = inputs[:, :3] * [1, 0.3, 0.5], inputs[:, 0]
    # Jams are rare. Drawn evenly from each band of speed, they still get clusters of their own.
    band = (10 * share).astype(np.int64)
    rarity = 1 / np.maximum(np.bincount(band), len(band) / 500)[band]
    drawn = points[rng.choice(len(band), _MOST_CLUSTERED, p=rarity / rarity.sum())]
    centres = fuzzy_c_means(drawn, _NAMING_CLUSTERS)
    votes = memberships(points, centres) ** 2 @ np.eye(3)[_grade(centres[:, 0])]
    return votes.argmax(1).clip(_grade(share + _SLACK), _grade(share - _SLACK))


def _trained(
    shape: list[int],
    detectors: int,
    examples: list[torch.Tensor],
    parts: list[Ints],
    schedule: TrainingSchedule,
) -> tuple[float, StateNet, list[int]]:
    """Train one network on the first of `parts`, and return it with its loss on the second."""
    inputs, column, labels = examples
    net = StateNet(inputs.shape[1], shape, detectors).to(inputs.device)

    def loss(rows: Ints) -> torch.Tensor:
        at = torch.from_numpy(rows).to(inputs.device)
        return torch.nn.functional.cross_entropy(net(inputs[at], column[at]), labels[at])

    earlier, later = parts
    outcome = train(
        net,
        lambda picked: loss(earlier[picked]),
        lambda: loss(later),
        rows=len(earlier),
        schedule=schedule,
    )
    return outcome.validation_loss, net, shape


def fuzzy_c_means(points: Floats, count: int) -> Floats:
    """Return `count` centres, with a fuzziness of 2. They start evenly spread, so runs agree."""
    groups = np.array_split(points[np.argsort(points[:, 0], kind="stable")], count)
    centres = np.array([group.mean(0) for group in groups])
    for _ in range(_MOST_ROUNDS):
        weight = memberships(points, centres) ** 2
        centres, before = weight.T @ points / weight.sum(0)[:, None], centres
        if np.abs(centres - before).max() < _SETTLED:
            break
    return centres


def memberships(points: Floats, centres: Floats) -> Floats:
    """Return how far each point belongs to each centre. A row sums to 1.

    >>> memberships(np.array([[1.0]]), np.array([[0.0], [3.0]])).round(2).tolist()
    [[0.8, 0.2]]
    """
    squared = sum((axis[:, None] - at) ** 2 for axis, at in zip(points.T, centres.T, strict=True))
    closeness = np.reciprocal(squared + 1e-12)
    return closeness / closeness.sum(1, keepdims=True)
