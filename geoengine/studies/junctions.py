"""Control delay at junctions, by turning movement."""

from typing import Unpack

import numpy as np
import pandas as pd
import polars as pl
import shapely

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Bools, Floats, Ints
from geoengine.matching.matched import Matched
from geoengine.network.arrays import ROAD_CLASSES, Graph
from geoengine.network.turns import end_bearings, turn_angles
from geoengine.studies.passes import (
    COUNTS,
    FREE_FLOW,
    LINK,
    SECONDS,
    Passes,
    PassSelection,
    by_link,
    enough,
    needs,
    seconds_between,
)
from geoengine.studies.periods import Fold, Period
from geoengine.studies.result import About, Study, new_study

_STRAIGHT_DEG = 30
_ARM_M = 28.0  # how far a turn's curve reaches from its junction
_CURVE_POINTS = 9


def junction_delays(
    matched: Matched,
    *,
    period: Period = None,
    fold: Fold = None,
    min_passes: int = 5,
    **selection: Unpack[PassSelection],
) -> Study:
    """Return the delay of each turn that was driven at a junction, the longest first.

    A turn is charged for its whole *approach*, back to the junction before, so no second is
    counted twice. Service roads make no junction, and are no approach. `period` and `fold` are
    as for `link_speeds`. Delays are NaN under `min_passes`.

    Returns
    -------
    Study
        node_id, turn (left, straight, right or u_turn), the roads' names and link ids, delay_s (the
        mean), p95_delay_s, free_flow_s, passes and vehicles, with a curve through the junction.
    """
    passes = Passes(matched, **selection)
    keys, network = passes.period_keys(period, fold), passes.network
    turns = _turns(passes)
    free_s, delay_s = passes.free_flow_s(turns), pl.col("delay_s")
    found = (
        passes.summarise(
            turns.filter(passes.is_selected).with_columns(delay_s=(SECONDS - free_s).clip(0)),
            {"to_link_id": pl.col("to_link_id"), **keys},
            delay_s.mean(),
            delay_s.quantile(0.95, "linear").alias("p95_delay_s"),
            *COUNTS,
        )
        .with_columns(free_flow_s=free_s)
        .with_columns(enough(min_passes).then(pl.col("delay_s", "p95_delay_s", "free_flow_s")))
        .sort(delay_s, descending=True, nulls_last=True, maintain_order=True)
        .to_pandas()
    )
    from_link, to_link = found.pop("link_id").to_numpy(), found.pop("to_link_id").to_numpy()
    links, angle_deg = network.links, turn_angles(network.graph, from_link, to_link)
    names = {
        "from_name": links["name"].array[from_link],
        "to_name": links["name"].array[to_link],
        "turn": turn_kinds(angle_deg),
    }
    ids = {"node_id": links["v"].array[from_link], "from_link_id": from_link, "to_link_id": to_link}
    about = About(
        "Delay at junctions",
        passes.subtitle,
        network,
        colour=["delay_s", "p95_delay_s"],
        width="passes",
        steps=list(keys),
        notes=[f"Time lost since the junction before. {FREE_FLOW} {needs('A turn', min_passes)}"],
        left_out=passes.left_out,
    )
    table = pd.concat([pd.DataFrame(names), found, pd.DataFrame(ids)], axis=1)
    return new_study(table, _curves(network.graph, from_link, to_link), about)


def turn_kinds(angle_deg: Ints) -> np.ndarray:
    """Return left, straight, right or u_turn for each turn."""
    kinds = [angle_deg == 180, angle_deg > _STRAIGHT_DEG, angle_deg < -_STRAIGHT_DEG]
    return np.select(kinds, ["u_turn", "right", "left"], "straight")


def _turns(passes: Passes) -> pl.LazyFrame:
    """Return each whole approach's last pass, with the approach's ``seconds`` and the next link."""
    links = passes.network.graph.links
    is_service = links.road_class == ROAD_CLASSES.index("service")
    roads = _road_counts(passes.network.graph, ~is_service)
    follows = pl.col("path_id").eq_missing(pl.col("path_id").shift())
    begins, is_excluded = pl.col("begins"), pl.col("is_excluded")
    turns_round = (by_link(links.twin) == LINK.shift()) & ~begins

    def at_beginning(value: pl.Expr) -> pl.Expr:
        return pl.when(begins).then(value).forward_fill()

    return (
        passes.rows.with_columns(begins=by_link(roads[links.tail] != 2), follows=follows)
        .with_columns(
            is_excluded=pl.col("exclusion").is_not_null()
            | by_link(is_service)
            | (~begins & ~pl.col("follows"))
            | turns_round.fill_null(False),
            to_link_id=pl.when(pl.col("follows") & ~pl.col("wrong_way")).then(LINK).shift(-1),
        )
        .with_columns(exclusions=is_excluded.cum_sum())
        .with_columns(
            is_whole=pl.col("exclusions") == at_beginning(pl.col("exclusions") - is_excluded),
            time=at_beginning(pl.col("enter_time")),
        )
        .filter("is_whole", by_link(roads[links.head] > 2), pl.col("to_link_id").is_not_null())
        .with_columns(seconds=seconds_between(pl.col("time"), pl.col("exit_time")))
    )


def _road_counts(graph: Graph, counted: Bools) -> Ints:
    """Return how many of some roads meet at each node, a two-way road counting once."""
    links = graph.links
    once = counted & (links.twin < np.arange(len(links.twin)))
    return np.bincount(
        np.append(links.tail[once], links.head[once]), minlength=len(graph.nodes.lon)
    )


def _curves(graph: Graph, from_link: Ints, to_link: Ints) -> np.ndarray:
    """Return a curve that comes in along each link, rounds its last node, and joins the next."""
    node, (leaving, arriving) = graph.links.head[from_link], end_bearings(graph.shapes)
    corner = np.column_stack([graph.nodes.lon[node], graph.nodes.lat[node]])

    def arm(bearing_deg: Floats) -> Floats:
        east = np.sin(np.radians(bearing_deg)) / np.cos(np.radians(corner[:, 1]))
        return np.column_stack([east, np.cos(np.radians(bearing_deg))]) * _ARM_M / DEGREE_M

    t = np.linspace(0, 1, _CURVE_POINTS)[:, None, None]
    points = corner - (1 - t) ** 2 * arm(arriving[from_link]) + t**2 * arm(leaving[to_link])
    return shapely.linestrings(points.swapaxes(0, 1))
