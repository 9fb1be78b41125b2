"""One model for all vehicles: the costs of general traffic, as one vehicle meets them."""

import numpy as np

from geoengine.jit import Floats, Ints, frozen
from geoengine.network.access import Access
from geoengine.routing.costs import Costs

_LINKS_AT_ONCE = 2048


def vehicle_costs(costs: Costs, access: Access, length_m: Floats) -> Costs:
    """Return costs that are infinite on closed links, and never beat the vehicle's top speed."""
    least_s = (3.6 * length_m / access.max_speed_kph).astype(np.float32)
    if (costs.curves == 1).all():
        costs = costs._replace(link_s=np.maximum(costs.link_s, least_s))
    elif len(fast := np.flatnonzero(costs.link_s * costs.curves.min() < least_s)):
        costs = _raised(costs, fast, least_s[fast])
    return frozen(costs._replace(link_s=np.where(access.is_open, costs.link_s, np.float32("inf"))))


def _raised(costs: Costs, link: Ints, least_s: Floats) -> Costs:
    """Squeeze links' weekly costs to lie above `least_s`, and leave their worst hour as it is.

    That is a blend of a link's own curves with a flat one, so the searches need know nothing of it.
    """
    chunks = np.split(costs.weights[link], range(_LINKS_AT_ONCE, len(link), _LINKS_AT_ONCE))
    factors = (chunk @ costs.curves.T for chunk in chunks)
    low_s, high_s = (
        np.hstack([(f.min(axis=1), f.max(axis=1)) for f in factors]) * costs.link_s[link]
    )
    floor_s = np.maximum(least_s, low_s)
    share = np.clip((high_s - floor_s) / np.maximum(high_s - low_s, 1e-9), 0, 1)
    varying_s, flat_s = share * costs.link_s[link], np.maximum(floor_s - share * low_s, 0)

    costs = costs.with_flat_curve()
    link_s, weights = costs.link_s.copy(), costs.weights.copy()
    link_s[link] = varying_s + flat_s
    weights[link] *= (varying_s / link_s[link])[:, None]
    weights[link, -1] += flat_s / link_s[link]
    return costs._replace(link_s=link_s, weights=weights)
