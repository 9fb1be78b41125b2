"""A corridor's observed travel times, FHWA reliability indices and space-time speed diagram."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, TypeAlias, Unpack

import numpy as np
import pandas as pd
import polars as pl
import shapely
from shapely.ops import substring

from geoengine.errors import InputError
from geoengine.geodesy import metres_per_degree
from geoengine.matching.matched import Matched
from geoengine.network.network import Network
from geoengine.planner.places import Place, one_place
from geoengine.studies.links import INDICES, SPEED_KPH, TIMES
from geoengine.studies.passes import (
    COUNTS,
    FREE_FLOW,
    FREE_FLOW_QUANTILE,
    LINK,
    METRES,
    SECONDS,
    Passes,
    PassSelection,
    collected,
    enough,
    needs,
    seconds_between,
)
from geoengine.studies.periods import TIME, Fold, Period
from geoengine.studies.result import About, Study, new_study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Position: TypeAlias = str | Place | tuple[float, float] | shapely.Point

_FARTHEST_M = 500.0  # from a place to its road
_GATE_M = 30.0  # roads this much farther than the nearest also count, such as the other carriageway
_SAME_ROUTE = 0.9  # the share of length that a pass and the corridor must have in common
_LEAST_FOR_SPEED = 3


class Corridor(Study):
    """The `Study` of one corridor. Its map shows `speeds`.

    Attributes
    ----------
    speeds
        A study of each link in order, from_m to to_m along the corridor, by time of day.
    traversals
        Each pass from end to end: vehicle_id, enter_time and duration_s.
    """

    _metadata: ClassVar[list[str]] = [*Study._metadata, "speeds", "traversals"]
    speeds: Study | None = None
    traversals: pd.DataFrame | None = None

    def chart(self) -> "Figure":
        """Return a matplotlib figure of the speed along the corridor, by time of day."""
        from matplotlib import colormaps
        from matplotlib.figure import Figure

        if self.speeds is None or self.about is None:
            raise InputError("chart: this table has lost its speeds; chart the study itself")
        grid = self.speeds.pivot_table(
            "speed_kph", "from_m", "time_of_day", dropna=False, observed=False
        )
        edges_km = np.append(grid.index, self.speeds["to_m"].max()) / 1000
        figure = Figure((8, 4.5), layout="constrained")
        axes, scale = figure.add_subplot(), colormaps["RdYlBu"].with_extremes(bad="#d9d9d9")
        mesh = axes.pcolormesh(
            np.linspace(0, 24, grid.shape[1] + 1), edges_km, grid, cmap=scale, vmin=0
        )
        figure.colorbar(mesh, label="Speed (km/h); grey has too few passes")
        axes.set(xlabel="Hour of the day", xticks=range(0, 25, 3), ylabel="km from the origin")
        axes.set_title(f"{self.about.title}\n{self.about.subtitle}", loc="left", parse_math=False)
        return figure


def corridor(
    matched: Matched,
    origin: Position,
    destination: Position,
    *,
    via: Position | None = None,
    period: Period = None,
    fold: Fold = None,
    min_passes: int = 20,
    **selection: Unpack[PassSelection],
) -> Corridor:
    """Return the observed times and reliability from one place to another.

    The corridor is the route between them that was driven most, or most of those that pass `via`.
    Only vehicles that drove all of it count, wherever their trips began and ended. The other
    options are as for `reliability`.

    Returns
    -------
    Corridor
        A row for each period: mean_s, median_s, p95_s, free_flow_s, the three indices, speed_kph,
        length_m, passes and vehicles.
    """
    passes = Passes(matched, **selection)
    keys, network = passes.period_keys(period, fold), passes.network
    start, end = _gates(passes, origin, destination)
    passed = None if via is None else _gate(passes, one_place(via, "via", passes.network), "via")
    route = _most_driven(_between(passes, start, end), passed)
    ends = (("from_share", route.head(1)), ("to_share", route.tail(1)))
    driven = _between(passes, *(end.select(LINK, gate_share=share, off_m=0) for share, end in ends))
    traversals = _traversals(driven, route)
    left_out, subtitle = passes.count_exclusions(traversals.lazy(), "passes")
    usable = traversals.filter(pl.col("exclusion").is_null())
    selected, length_m = usable.filter(passes.is_selected), float(route["driven_m"].sum())

    def summary(keys: dict[str, pl.Expr]) -> pl.DataFrame:
        values = *TIMES, SECONDS.median().alias("median_s"), SPEED_KPH, *COUNTS
        figures = pl.col("mean_s", "median_s", "p95_s", "free_flow_s", "speed_kph")
        return (
            (
                selected.with_columns(**keys).group_by(*keys).agg(values).sort(*keys)
                if keys
                else selected.select(values)
            )
            .with_columns(free_flow_s=usable["seconds"].quantile(FREE_FLOW_QUANTILE, "linear"))
            .with_columns(enough(min_passes).then(figures))
            .with_columns(**INDICES, length_m=length_m)
            .select(*keys, *INDICES, figures, "length_m", "passes", "vehicles")
        )

    table, whole = summary(keys).to_pandas(), summary({}).row(0, named=True)
    names = network.links["name"].iloc[route["link_id"].to_numpy()].dropna()
    totals = {"km": length_m / 1000}
    if whole["mean_s"] is not None:
        totals |= {"min on average": whole["mean_s"] / 60, "min for 19 in 20": whole["p95_s"] / 60}
        totals["planning-time index"] = whole["planning_time_index"]
    about = About(
        " to ".join(dict.fromkeys([*names[:1], *names[-1:]])) or "Corridor",
        subtitle,
        network,
        colour=["speed_kph"],
        steps=list(keys),
        notes=[f"{FREE_FLOW} {needs('A time', min_passes)} {needs('A speed', _LEAST_FOR_SPEED)}"],
        totals=totals,
        left_out=left_out,
    )
    line = shapely.remove_repeated_points(
        shapely.linestrings(shapely.get_coordinates(_pieces(network, route)))
    )
    study = new_study(table, [line] * len(table), about, Corridor)
    each = selected.select("vehicle_id", enter_time=TIME, duration_s=SECONDS)
    study.traversals = each.sort("enter_time").to_pandas()
    along = driven.join(selected, "traversal", "semi").filter(pl.col("exclusion").is_null())
    clock = passes.period_keys(period if fold else "1h", "day")
    study.speeds = _speeds(along.with_columns(**clock), route, about)
    return study


def _gates(
    passes: Passes, origin: Position, destination: Position
) -> tuple[pl.DataFrame, pl.DataFrame]:
    start, end = (
        one_place(origin, "origin", passes.network),
        one_place(destination, "destination", passes.network),
    )
    east_m, north_m = metres_per_degree(start.lat)
    if np.hypot((end.lon - start.lon) * east_m, (end.lat - start.lat) * north_m) < 3 * _GATE_M:
        raise InputError(f"destination: must be {3 * _GATE_M:g} m or more from the origin")
    return _gate(passes, start, "origin"), _gate(passes, end, "destination")


def _gate(passes: Passes, place: Place, name: str) -> pl.DataFrame:
    """Return the driven links beside a place, with the share along each of its nearest point."""
    network, metres = passes.network, np.array(metres_per_degree(place.lat))
    spot = np.array([network.wrap_lon(place.lon), place.lat])
    box = shapely.box(*(spot - _FARTHEST_M / metres), *(spot + _FARTHEST_M / metres))
    roads = network.spatial_index.touching(np.array([box]))
    near = np.intersect1d(np.append(roads, network.graph.links.twin[roads]), passes.driven)
    if not len(near):
        raise InputError(
            f"{name}: no road within {_FARTHEST_M:g} m of ({place.lon:g}, {place.lat:g}) was driven"
        )
    lines = network.links.geometry.to_numpy()[near]
    lines, here = shapely.transform(lines, lambda xy: (xy - spot) * metres), shapely.Point(0, 0)
    share = np.nan_to_num(shapely.line_locate_point(lines, here, normalized=True))
    off_m = shapely.distance(lines, here).round()
    gate = pl.DataFrame({"link_id": near.astype(np.int64), "gate_share": share, "off_m": off_m})
    return gate.filter(off_m <= off_m.min() + _GATE_M)


def _between(passes: Passes, start: pl.DataFrame, end: pl.DataFrame) -> pl.DataFrame:
    """Return the passes from each crossing of one gate to the next of the other, by ``traversal``.

    ``from_share`` and ``to_share`` bound the part of each link that lies between the gates.
    """
    rows = passes.rows.with_row_index("row").with_columns(pl.col("row").cast(pl.Int64))
    gates = pl.concat([start.with_columns(gate=0), end.with_columns(gate=1)])
    gate, path, row = pl.col("gate"), pl.col("path_id"), pl.col("row")
    hits = rows.filter(~pl.col("wrong_way")).select(row, path, LINK).join(gates.lazy(), "link_id")
    goes_on = gate.eq_missing(gate.shift()) & path.eq_missing(path.shift()) & (row.diff() <= 1)
    spans = (
        collected(hits)
        .sort("row", "gate_share", "gate")
        .with_columns(traversal=(~goes_on).cum_sum())
        .sort("traversal", "off_m", row * (2 * gate - 1))  # at a node, the link that lies between
        .unique("traversal", keep="first", maintain_order=True)
        .with_columns(last=row.shift(-1), last_share=pl.col("gate_share").shift(-1))
        .filter(gate == 0, gate.shift(-1) == 1, path == path.shift(-1))
    )
    if spans.is_empty():
        raise InputError("no vehicle drove from the origin to the destination")
    between = (
        spans.select("traversal", "gate_share", "last", "last_share", first=row)
        .with_columns(row=pl.int_ranges("first", pl.col("last") + 1))
        .explode("row")
        .select(
            "traversal",
            row,
            from_share=pl.when(row == pl.col("first")).then("gate_share").otherwise(0.0),
            to_share=pl.when(row == pl.col("last")).then("last_share").otherwise(1.0),
        )
    )
    kept = rows.select(row, LINK, TIME, SECONDS, METRES, "vehicle", "vehicle_id", "exclusion")
    driven_m = METRES * (pl.col("to_share") - pl.col("from_share"))
    found = collected(kept.join(between.lazy(), "row")).sort("traversal", "row")
    return found.with_columns(driven_m=driven_m)


def _most_driven(driven: pl.DataFrame, via: pl.DataFrame | None) -> pl.DataFrame:
    """Return the rows of one traversal that took the commonest route.

    A place just beside a junction stands for the junction, so that all its approaches count.
    """
    if via is not None:
        driven = driven.filter(LINK.is_in(via["link_id"].implode()).any().over("traversal"))
        if driven.is_empty():
            raise InputError("via: no vehicle passed it between the origin and the destination")
    routes = driven.group_by("traversal", maintain_order=True).agg(LINK)
    counts = routes.group_by("link_id", maintain_order=True).agg(pl.len(), pl.first("traversal"))
    route = driven.filter(traversal=counts["traversal"][int(counts["len"].to_numpy().argmax())])
    is_stub = pl.col("driven_m") < pl.min_horizontal(METRES, _GATE_M) / 2
    return route.filter(~is_stub | is_stub.all())


def _traversals(driven: pl.DataFrame, route: pl.DataFrame) -> pl.DataFrame:
    """Return each traversal's time. It rests on the passes at its two ends alone."""
    length_m, driven_m = route["driven_m"].sum(), pl.col("driven_m")
    shared_m = driven_m.filter(LINK.is_in(route["link_id"].implode())).sum()
    is_on_route = shared_m.clip(0, length_m) >= _SAME_ROUTE * driven_m.sum().clip(length_m)
    exclusion = pl.col("exclusion").cast(pl.String)

    def crossed(share: str) -> pl.Expr:
        return TIME + pl.duration(microseconds=1e6 * SECONDS * pl.col(share))

    start, end = crossed("from_share").first(), crossed("to_share").last()
    return driven.group_by("traversal", maintain_order=True).agg(
        pl.first("vehicle", "vehicle_id"),
        time=start,
        seconds=seconds_between(start, end),
        metres=pl.lit(length_m),
        exclusion=pl.when(is_on_route)
        .then(pl.coalesce(exclusion.first(), exclusion.last()))
        .otherwise(pl.lit("by another route")),
    )


def _pieces(network: Network, route: pl.DataFrame) -> np.ndarray:
    """Return the part of each link's line that lies in the corridor."""
    lines = network.links.geometry.to_numpy()[route["link_id"].to_numpy()]
    parts = zip(lines, route["from_share"], route["to_share"], strict=True)
    return np.array([substring(*part, normalized=True) for part in parts], object)


def _speeds(along: pl.DataFrame, route: pl.DataFrame, about: About) -> Study:
    """Return the speed on each link of a route, by ``time_of_day``."""
    ends_m = pl.col("driven_m").cum_sum()
    route = route.with_columns(from_m=ends_m - pl.col("driven_m"), to_m=ends_m)
    route = route.filter(pl.col("driven_m") > 0).unique(
        "link_id", keep="first", maintain_order=True
    )
    table = (
        route.select(LINK, "from_m", "to_m")
        .with_row_index("piece")
        .join(along.group_by(LINK, "time_of_day").agg(SPEED_KPH, *COUNTS), "link_id")
        .with_columns(enough(_LEAST_FOR_SPEED).then("speed_kph"))
        .sort("piece", "time_of_day")
        .to_pandas()
    )
    table.insert(2, "name", about.network.links["name"].array[table["link_id"]])
    lines = _pieces(about.network, route)[table.pop("piece")]
    return new_study(table, lines, replace(about, steps=["time_of_day"]))
