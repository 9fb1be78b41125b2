"""The link model: a hierarchical gamma regression of link and turn costs, fitted by L-BFGS."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import sparse

from geoengine.conditions.calendar import Calendar
from geoengine.conditions.rain import Rain
from geoengine.conditions.rain_effect import PUBLISHED_LEVELS, PUBLISHED_MM_H
from geoengine.conditions.slots import DAY_SLOTS, SLOT_S, slot_starts
from geoengine.jit import Bools, Floats, Ints, frozen
from geoengine.learning.training import minimise
from geoengine.routing.costs import Costs
from geoengine.traveltime import priors
from geoengine.traveltime.drift import Drift
from geoengine.traveltime.evidence import Evidence
from geoengine.traveltime.link_loss import CURVES, CostFactors, Spans, gamma_loss
from geoengine.traveltime.paths import ILLEGAL_TURN_S
from geoengine.traveltime.roads import RoadTables
from geoengine.traveltime.spans import (
    DRY,
    FIRST_TURN,
    UNKNOWN_RAIN,
    lay_out,
    rain_of_ids,
    take_spans,
    typed,
)
from geoengine.traveltime.spread import span_variance
from geoengine.traveltime.week import KNOT_SLOTS, Week, by_slot

if TYPE_CHECKING:
    from geoengine.network.network import Network

Effects = dict[str, torch.Tensor]  # each unit normal beforehand

_STAND_IN_TURNS_S = (0.0, ILLEGAL_TURN_S)
_DAY_SPREAD, _HOUR_SPREAD = 0.02, 0.012  # what is peculiar to one day or hour is not kept
_MIX_SPREAD = 0.7
_RAIN_SPREAD, _GRADE_SPREAD = 1.0, 0.8
_FASTEST_M_S = 45.0


class LinkModel:
    """The evidence and the priors, laid out once so that several subsets can be fitted.

    Attributes
    ----------
    mm_h
        The rain on each row of the evidence, NaN where it is unknown.
    """

    def __init__(
        self,
        network: "Network",
        roads: RoadTables,
        evidence: Evidence,
        fold: Ints,
        *,
        rain: Rain,
        grades_mm_h: Sequence[float],
        calendar: Calendar,
    ) -> None:
        self._roads, self._calendar = roads, calendar
        self._turn_start_s = priors.starting_turn_s(network, roads)
        turn_s = np.concatenate([_STAND_IN_TURNS_S, self._turn_start_s])
        starts_s = slot_starts(evidence.paths.depart_s[0], evidence.paths.depart_s[-1])
        spans, self._fold, self.mm_h = lay_out(
            roads, evidence, fold, turn_s, rain.rainfall(starts_s), starts_s
        )
        start_s = roads.links.cost_s[spans.link] + turn_s[spans.turn]
        self._pace = float(evidence.duration_s.sum() / (start_s * spans.passes).sum())

        passes = np.bincount(spans.link, spans.passes, len(roads))
        pair_passes = np.bincount(spans.turn, spans.passes, len(turn_s))[FIRST_TURN:]
        self._links, self._pairs = np.flatnonzero(passes), np.flatnonzero(pair_passes)
        seen_turns = np.concatenate([np.ones(FIRST_TURN, bool), pair_passes > 0])
        self._start_link_s, self._start_turn_s = roads.links.cost_s[self._links], turn_s[seen_turns]
        terms = priors.road_terms(network, roads, passes, pair_passes)
        self._designs = {
            "link": priors.design(terms.link, len(roads), self._links),
            "turn": priors.design(terms.turn, len(pair_passes), self._pairs),
            "mix": priors.design(terms.mix, len(roads), self._links),
            "rain": priors.design(terms.rain, len(roads), self._links),
        }
        self._seen = {
            name: matrix[self._pairs if name == "turn" else self._links]
            for name, matrix in self._designs.items()
        }

        self._knots_mm_h = np.array([0, *grades_mm_h], np.float32)
        published = np.interp(self._knots_mm_h, PUBLISHED_MM_H, PUBLISHED_LEVELS)
        self._rain_steps = torch.tensor(np.diff(published).clip(0.002), dtype=torch.float32)
        mm_h = rain_of_ids(int(spans.rain.max()) + 1)
        climbed = (mm_h[:, None] - self._knots_mm_h[:-1]) / np.diff(self._knots_mm_h)
        self._climbed = torch.tensor(climbed.clip(0, 1), dtype=torch.float32)  # of each step

        self._week = Week()
        slot = self._lay_out_clock(spans.slot, starts_s)
        link, turn = _ranks(passes)[spans.link], _ranks(seen_turns)[spans.turn]
        self._spans = spans._replace(link=link, turn=turn, slot=slot)
        busy = np.bincount(self._week_of_slot.numpy()[slot], spans.passes, len(self._week.design))
        self._busy_knots = torch.tensor(busy / busy.sum(), dtype=torch.float32)

    def _lay_out_clock(self, slot: Ints, starts_s: Ints) -> Ints:
        """Give each quarter hour an id, and note its knot of the week, its hour and its day."""
        slot = slot // KNOT_SLOTS * KNOT_SLOTS + KNOT_SLOTS // 2
        counts = np.bincount(slot)
        used = np.flatnonzero(counts)
        week_slot = self._calendar.week_slots(starts_s, self._roads.timezone)[used]
        self._slot_s = starts_s[used]
        self._slot_weight: Floats = np.ones(len(used))
        self._week_of_slot = torch.from_numpy(week_slot.astype(np.int64) // KNOT_SLOTS)
        hour, day = used * SLOT_S // 3600, (used - week_slot % DAY_SLOTS) // DAY_SLOTS
        self._hour_of_slot = torch.from_numpy(np.unique(hour, return_inverse=True)[1])
        self._day_of_slot = torch.from_numpy(np.unique(day, return_inverse=True)[1])
        return _ranks(counts)[slot]

    def allow_for(self, drift: Drift) -> None:
        """Restate the evidence at the latest level, and weigh it by its day."""
        spans, self._slot_weight = self._spans, drift.weight_at(self._slot_s)
        scale = drift.scale_at(self._slot_s)[spans.slot[spans.first[:-1]]]
        self._spans = spans._replace(took_s=spans.took_s * scale)

    def _weighed(self, keep: Bools) -> tuple[Spans, Floats]:
        """Return some spans with their weights, and each row's share of its span's weight."""
        spans = take_spans(self._spans, keep)
        row_s = spans.passes * (self._start_link_s[spans.link] + self._start_turn_s[spans.turn])
        span_s = np.add.reduceat(row_s, spans.first[:-1])
        weight = self._slot_weight[spans.slot[spans.first[:-1]]] / span_variance(
            span_s * self._pace
        )
        row_weight = row_s * np.repeat(weight / span_s, np.diff(spans.first))
        return typed(spans._replace(weight=weight)), row_weight

    def fit(
        self,
        *,
        noise: float,
        steps: int,
        without_fold: int | None = None,
        start: Effects | None = None,
    ) -> Effects:
        """Return the most probable effects. `noise` scales the variance assumed of the times."""
        spans, row_weight = self._weighed(self._fold != without_fold)
        scales = self._scales(spans, row_weight / noise)
        free = {
            name: (torch.zeros_like(scale) if start is None else start[name] / scale)
            for name, scale in scales.items()
        }

        def loss() -> torch.Tensor:
            effects = {name: free[name] * scale for name, scale in scales.items()}
            prior_penalty = sum(each.square().sum().double() for each in effects.values()) / 2
            return _GammaLoss.apply(spans, *self._values(effects)) / noise + prior_penalty

        minimise([each.requires_grad_() for each in free.values()], loss, steps=steps)
        return {name: free[name].detach() * scale for name, scale in scales.items()}

    def _scales(self, spans: Spans, row_weight: Floats) -> Effects:
        """Return a step size for each effect: small where much evidence bears on it.

        These shape only the solver's path, so rough constants do.
        """
        by_link = np.bincount(spans.link, row_weight, len(self._links))
        wet = np.bincount(spans.link, row_weight * (spans.rain > DRY), len(self._links)) * 0.01
        by_turn = np.bincount(spans.turn, row_weight, len(self._start_turn_s))[FIRST_TURN:] * 0.1
        by_time = np.bincount(spans.slot, row_weight, len(self._week_of_slot))
        by_week = np.bincount(self._week_of_slot, by_time, len(self._week.design))
        week = self._week.design.square().numpy().T @ by_week
        curvature = {
            "link": self._seen["link"].power(2).T @ by_link,
            "turn": self._seen["turn"].power(2).T @ by_turn,
            "mix": np.outer(self._seen["mix"].power(2).T @ by_link * 0.005, np.ones(CURVES)),
            "rain": self._seen["rain"].power(2).T @ wet,
            "week": np.outer(week, [1] + [0.2] * CURVES),
            "peaks": row_weight.sum() * np.array([0.003] + [0.0005] * 5),
            "hour": np.bincount(self._hour_of_slot, by_time) * _HOUR_SPREAD**2,
            "day": np.bincount(self._day_of_slot, by_time) * _DAY_SPREAD**2,
            "grades": np.full(len(self._rain_steps) + 1, wet.sum()),
            "unknown": np.full(1, row_weight[spans.rain == UNKNOWN_RAIN].sum() * 0.01),
        }
        return {
            name: torch.tensor((1 + each) ** -0.24, dtype=torch.float32)
            for name, each in curvature.items()
        }

    def _values(self, effects: Effects) -> tuple[torch.Tensor, ...]:
        """Return the fields of `CostFactors` for the links, turns and slots that were seen."""
        curves = self._week.curves(effects["week"], effects["peaks"])
        link_s, turn_s, weights, rain_weight = self._road_values(
            effects, curves, self._seen, self._links, self._pairs
        )
        random_effect = (
            _HOUR_SPREAD * effects["hour"][self._hour_of_slot]
            + _DAY_SPREAD * effects["day"][self._day_of_slot]
        )
        curves = curves.index_select(0, self._week_of_slot) * random_effect.exp()[:, None]
        level = self._climbed @ self._rain_rises(effects)
        unknown = 0.01 * (1.5 * effects["unknown"]).exp()
        turn_s = torch.cat([torch.tensor(_STAND_IN_TURNS_S), turn_s])
        return link_s, turn_s, weights, curves, rain_weight, torch.cat([unknown, level])

    def _road_values(
        self,
        effects: Effects,
        curves: torch.Tensor,
        designs: dict[str, Any],
        links: Ints | slice,
        pairs: Ints | slice,
    ) -> tuple[torch.Tensor, ...]:
        """Return the link costs, turn costs, curve weights and rain weights of some roads."""
        link, turn, mix, rain = (
            _Product.apply(designs[name], effects[name]) for name in ("link", "turn", "mix", "rain")
        )
        # Curves that lie far apart would make a link's weights count for more at no cost to the
        # prior, and the fit would drive them apart for that alone. So the weights shrink in step.
        apart = (curves / curves.mean(1, keepdim=True)).var(1) @ self._busy_knots
        mix = priors.positive(mix * (_MIX_SPREAD / (apart + 0.01).sqrt()))
        return (
            priors.positive(link) * torch.from_numpy(self._roads.links.cost_s[links] * self._pace),
            priors.positive(turn) * torch.from_numpy(self._turn_start_s[pairs] * self._pace),
            mix / (mix @ torch.ones(CURVES, 1)),
            priors.positive(rain),
        )

    def _rain_rises(self, effects: Effects) -> torch.Tensor:
        change = _RAIN_SPREAD * effects["grades"][0] + _GRADE_SPREAD * effects["grades"][1:]
        return self._rain_steps * change.clamp(-8, 8).exp()

    def costs(self, effects: Effects) -> Costs:
        """Return the costs of the whole network. Base costs are the mean over the hours driven."""
        every, week = slice(None), self._week.curves(effects["week"], effects["peaks"])
        link_s, turn_s, weights, rain_weight = (
            each.numpy() for each in self._road_values(effects, week, self._designs, every, every)
        )
        curves = week.numpy()
        seen = curves[self._week_of_slot.numpy()]
        mean = np.average(seen, 0, np.bincount(self._spans.slot, self._spans.passes))
        typical = weights @ mean
        links, pairs = self._roads.links, self._roads.pairs
        link_s = np.maximum(
            link_s * typical, np.minimum(links.length_m / _FASTEST_M_S, links.cost_s)
        )
        learned = Costs(
            link_s=link_s,
            turn_s=(turn_s * typical[pairs.key // len(typical)])[pairs.of_turn],
            weights=weights * mean / typical[:, None],
            curves=by_slot(curves) / mean,
            rain_weight=rain_weight,
            rain_knot_mm_h=self._knots_mm_h,
            rain_level=np.append(0, self._rain_rises(effects).cumsum(0)),
            calendar=self._calendar,
        )
        return frozen(
            Costs._make([*(each.astype(np.float32) for each in learned[:-1]), self._calendar])
        )


class _Product(torch.autograd.Function):
    """A sparse matrix times effects. SciPy does this several times faster than torch."""

    @staticmethod
    def forward(context: Any, matrix: sparse.csr_array, effects: torch.Tensor) -> torch.Tensor:
        context.matrix = matrix
        return torch.from_numpy(matrix @ effects.detach().numpy())

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, torch.from_numpy(context.matrix.T @ gradients[0].numpy())


class _GammaLoss(torch.autograd.Function):
    """The compiled `gamma_loss`, which finds its own gradient."""

    @staticmethod
    def forward(context: Any, spans: Spans, *values: torch.Tensor) -> torch.Tensor:
        at = CostFactors(*(each.detach().contiguous().numpy() for each in values))
        context.gradient = CostFactors(*map(np.zeros_like, at))
        loss = gamma_loss(spans, at, context.gradient)
        return torch.tensor(loss, dtype=torch.float64)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return None, *(torch.from_numpy(each) * float(gradients[0]) for each in context.gradient)


def _ranks(counts: np.ndarray) -> Ints:
    """Return new, dense ids for those that occur."""
    return (np.cumsum(counts > 0) - 1).astype(np.int32)
