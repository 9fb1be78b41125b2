"""Made-up costs that vary by link, hour and rain, in place of a trained model."""

from types import SimpleNamespace

import numpy as np

from geoengine.conditions.calendar import Calendar
from geoengine.conditions.slots import DAY_SLOTS, WEEK_SLOTS
from geoengine.jit import frozen
from geoengine.routing.costs import tagged_costs


class MadeUpModel:
    """Rush hours that differ by link. With `wild`, factors also jump from slot to slot."""

    report = SimpleNamespace(observed_share=1.0)

    def __init__(self, network, *, seed=0, wild=False, holidays=()):
        rng, links = np.random.default_rng(seed), network.graph.links
        hour = np.arange(WEEK_SLOTS) * 24 / DAY_SLOTS
        workday, hour = hour < 5 * 24, hour % 24
        day = np.exp(-(((hour - 14) / 7) ** 6))
        peaks = [workday * np.exp(-(((hour - peak) / 1.3) ** 2)) for peak in (8.5, 17.8)]
        curves = np.exp(
            np.column_stack([0.1 * day, 0.4 * day, *(0.15 * day + 0.5 * np.array(peaks))])
        )
        if wild:
            curves *= np.exp(rng.normal(0, 0.8, curves.shape))
        count = len(links.tail)
        self.costs = frozen(
            tagged_costs(links, network.graph.turns)._replace(
                link_s=(links.cost_s * rng.lognormal(0, 0.2, count)).astype(np.float32),
                weights=rng.dirichlet([2] * 4, count).astype(np.float32),
                curves=(curves / curves.mean(0)).astype(np.float32),
                rain_weight=rng.uniform(0, 20 if wild else 3, count).astype(np.float32),
                calendar=Calendar(holidays=holidays),
            )
        )

    @property
    def trip_costs(self):
        return self.costs

    def trip_estimator(self, _):
        return None

    def unseen_notes(self, _):
        return []

    def rain_note(self, _):
        return ""

    def check_network(self, network):
        assert len(network.graph.links.tail) == len(self.costs.link_s)
