"""Real taxi trips from their two ends and their departure alone, as a planner is asked."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

import geoengine as ge
from benchmarks.traveltime import from_trips
from benchmarks.traveltime.lightgbm_baseline import lightgbm_from_ends
from benchmarks.traveltime.tables import show, timed
from geoengine.conditions.rain_effect import rain_grades
from geoengine.learning.metrics import block_interval

ENDS = ["origin_lon", "origin_lat", "destination_lon", "destination_lat"]
# Where the validation days and the test days start.
SPLITS = {
    "porto": ("2014-05-27", "2014-06-08"),
    "chengdu": ("2014-08-21", "2014-08-22"),
    "manhattan": ("2016-03-08", "2016-04-01"),
}


def load(data: Path, city: str) -> tuple[ge.Network, pd.DataFrame, pd.DataFrame | None]:
    """Return a city's network, its trips or fares with their ends, and its rain."""
    network = ge.Network.from_lines(gpd.read_parquet(data / "trips" / f"{city}_links.parquet"))
    rain_file = data / "trips" / f"{city}_rain.csv"
    trips = ge.read_trips(data / "trips" / f"{city}_trips.parquet", timezone=network.timezone)
    if "links" in trips:
        links, nodes = network.graph.links, network.graph.nodes
        start = links.tail[[each[0] for each in trips["links"]]]
        end = links.head[[each[-1] for each in trips["links"]]]
        trips[ENDS] = np.column_stack(
            [nodes.lon[start], nodes.lat[start], nodes.lon[end], nodes.lat[end]]
        )
    return network, trips, ge.read_rain(rain_file) if rain_file.exists() else None


def scored(network: ge.Network, trips: pd.DataFrame) -> pd.DataFrame:
    """Return the trips that count, with the fastest and the shortest path on tagged speeds.

    A fare counts if it has both ends within 100 m of a road, a shortest path of 500 m or more, and
    a time of 1 to 120 minutes.
    """
    planner, trips = ge.Planner(network), trips.copy()
    for name in ("fastest", "shortest"):
        found = planner.pairs(trips[ENDS], shortest=name == "shortest").to_frame()
        trips[[f"{name}_s", f"{name}_m"]] = found[["duration_s", "distance_m"]].to_numpy()
    if "links" in trips:
        return trips
    is_near = found[["origin_snap_m", "destination_snap_m"]].max(axis=1).to_numpy() <= 100
    return trips[is_near & (trips["shortest_m"] >= 500) & trips["duration_s"].between(60, 7200)]


def ask(planner: ge.Planner, trips: pd.DataFrame, rain: pd.DataFrame | None) -> pd.DataFrame:
    """Return the planner's answers. A trip in a gap of the rain table is asked again, as dry."""
    table = trips[["depart", *ENDS]]
    found = (
        planner.pairs(table, rain=rain, quantile=0.9, progress=False)
        .to_frame()
        .set_index(trips.index)
    )
    times = ["p10_s", "p50_s", "p90_s", "quantile_s", "duration_s", "distance_m"]
    if rain is not None and (gap := found["p50_s"].isna()).any():
        found.loc[gap, times] = ask(planner, trips[gap], None)
    return found[times]


def run(data: Path, city: str, validation: bool) -> None:
    """Train with default options, and score the later days."""
    network, every, rain = load(data, city)
    cut = SPLITS[city][not validation]
    if validation:
        every = every[every["depart"] < SPLITS[city][1]]
    fit = timed(lambda: ge.TravelTimeModel.fit(network, every[every["depart"] < cut], rain=rain))
    trips = scored(network, every).assign(mm_h=lambda rows: _mm_h(rain, rows["depart"]))
    train, test = trips[trips["depart"] < cut], trips[trips["depart"] >= cut]
    print(f"{fit.result.report}\n\nTrained in {fit}; tested on {len(test):,} from {cut}.\n")

    planner, truth_s = ge.Planner(network, fit.result), test["duration_s"]
    found = ask(planner, test, rain)
    assert found.notna().all(axis=None)
    routes = _routes(planner, test)
    along = fit.result.predict(test.assign(links=routes), rain=rain)
    rivals = lightgbm_from_ends(train, test)
    tagged = test["fastest_s"] * (train["duration_s"] / train["fastest_s"]).median()
    estimates = {
        "Tagged speeds, scaled": tagged,
        "LightGBM": min(rivals, key=lambda each: (each - truth_s).abs().mean()),
        "Link model along the planned route": along["duration_s"],
        "Sub-path LSTM along the planned route": along["p50_s"],
        "`duration_s`": found["duration_s"],
        "`p50_s`": found["p50_s"],
    }
    show(
        ["Route unknown", "MAE s", "MAPE", "Median bias", "Sum"],
        (
            [
                name,
                f"{(each - truth_s).abs().mean():.1f}",
                f"{(each / truth_s - 1).abs().mean():.1%}",
                f"{(each / truth_s).median() - 1:+.1%}",
                f"{each.sum() / truth_s.sum() - 1:+.1%}",
            ]
            for name, each in estimates.items()
        ),
    )
    _ranges(network, test, found)
    if "links" in test:
        tagged_routes = _routes(ge.Planner(network), test)
        shares = (_overlap(network, each, test["links"]) for each in (routes, tagged_routes))
        print("Overlap with the driven route: {:.3f}; on tagged speeds {:.3f}\n".format(*shares))
        from_trips.score(network, fit, train, test, rain)
    elif rain is not None:
        _rain(planner, trips, found, rain)


def _mm_h(rain: pd.DataFrame | None, depart: pd.Series) -> np.ndarray:
    """Return the depth in the hour of each departure."""
    if rain is None:
        return np.zeros(len(depart))
    end = rain["time"] if rain["time"].dt.tz else rain["time"].dt.tz_localize(depart.dt.tz)
    hour_end = depart.dt.tz_convert("UTC").dt.floor("h") + pd.Timedelta(hours=1)
    return rain["rain_mm"].set_axis(end.dt.tz_convert("UTC")).reindex(hour_end).to_numpy()


def _hours(trips: pd.DataFrame) -> pd.Series:
    return trips["depart"].dt.as_unit("s").astype("int64") // 3600


def _routes(planner: ge.Planner, trips: pd.DataFrame) -> list[np.ndarray]:
    rows = zip(trips[ENDS].to_numpy(), trips["depart"], trips["mm_h"].fillna(0), strict=True)
    return [
        planner.route(ends[:2], ends[2:], depart=depart, rain_mm_h=mm_h).link_ids
        for ends, depart, mm_h in rows
    ]


def _overlap(network: ge.Network, planned: list[np.ndarray], driven: pd.Series) -> float:
    """Return the mean F1 score by length."""
    length_m = network.graph.links.length_m
    return np.mean(
        [
            2 * length_m[np.intersect1d(a, b)].sum() / (length_m[a].sum() + length_m[b].sum())
            for a, b in zip(planned, driven, strict=True)
        ]
    )


def _ranges(network: ge.Network, test: pd.DataFrame, found: pd.DataFrame) -> None:
    clock, truth_s = test["depart"].dt, test["duration_s"]
    peak = network.calendar.is_working_day(clock.date.tolist()) & clock.hour.isin(
        [7, 8, 9, 16, 17, 18]
    )
    third = pd.qcut(found["distance_m"], 3, labels=False)
    groups = {"All": third >= 0, "Peak": peak, "Off-peak": ~peak}
    groups |= {f"{name} third": third == at for at, name in enumerate(["Short", "Middle", "Long"])}
    inside, on_time = (
        truth_s.between(found["p10_s"], found["p90_s"]),
        truth_s <= found["quantile_s"],
    )
    rows = (
        [name, f"{inside[of].mean():.1%}", f"{on_time[of].mean():.1%}"]
        for name, of in groups.items()
    )
    show(["Trips", "p10-p90 cover", "On time at 0.9"], rows)


def _rain(
    planner: ge.Planner, trips: pd.DataFrame, found: pd.DataFrame, rain: pd.DataFrame
) -> None:
    """Print the wet test trips' extra bias, and what each grade of rain cost on all usual days."""
    dry_s, test = ask(planner, trips, None)["p50_s"], trips.loc[found.index]
    wet, dry = test["mm_h"] >= 0.1, test["mm_h"] == 0
    blocks = (_hours(test) // 3).to_numpy()
    rows = []
    for name, estimate_s in {
        "Taken as dry": dry_s[test.index],
        "With rain": found["p50_s"],
    }.items():
        ratio = estimate_s / test["duration_s"]

        def extra(rows: np.ndarray, ratio: pd.Series = ratio) -> float:
            return (
                ratio.iloc[rows][wet.iloc[rows].to_numpy()].median()
                - ratio.iloc[rows][dry.iloc[rows].to_numpy()].median()
            )

        low, high = block_interval(extra, blocks, draws=300)
        rows.append([name, f"{extra(np.arange(len(test))):+.1%}", f"{low:+.1%} to {high:+.1%}"])
    show([f"{wet.sum():,} wet test trips", "Bias beyond the dry trips'", "95% interval"], rows)

    usual = trips[~trips["depart"].dt.date.astype(str).isin(planner.model.report.odd_days)]
    week, ratio = usual["depart"].dt.isocalendar()["week"], usual["duration_s"] / dry_s[usual.index]
    ratio /= ratio.where(usual["mm_h"] == 0).groupby(week).transform("median")
    learned = ask(planner, usual, rain)["p50_s"] / dry_s[usual.index]
    hour, rows = _hours(usual), []
    for grade, of in ratio.groupby(rain_grades(usual["mm_h"].to_numpy())):
        if grade:
            values, hours = of.to_numpy(), hour[of.index].to_numpy()
            low, high = block_interval(
                lambda rows, values=values: np.median(values[rows]) - 1, hours // 3
            )
            effect = [f"{of.median() - 1:+.1%}", f"{low:+.1%} to {high:+.1%}"]
            rows.append(
                [
                    int(grade),
                    len(set(hours)),
                    len(of),
                    *effect,
                    f"{learned[of.index].median() - 1:+.1%}",
                ]
            )
    show(["Grade", "Hours", "Trips", "Extra time", "95% interval", "The model's"], rows)
