"""Ten updates in a row against training on everything, scored on the validation days."""

from pathlib import Path

import numpy as np

import geoengine as ge
from benchmarks.traveltime.origin_destination import SPLITS, ask, load, scored
from benchmarks.traveltime.tables import show, timed

_UPDATES = 10


def run(data: Path, city: str) -> None:
    """Train on the earlier half of the trips, and add the other half in ten runs of days."""
    network, trips, rain = load(data, city)
    start, stop = SPLITS[city]
    known = trips[trips["depart"] < start].sort_values("depart")
    test = scored(network, trips[(trips["depart"] >= start) & (trips["depart"] < stop)])
    day, truth_s = known["depart"].dt.normalize(), test["duration_s"]
    later = day >= day.iloc[len(day) // 2]

    def row(name: str, model: ge.TravelTimeModel, cpu_s: float) -> list[str]:
        found = ask(ge.Planner(network, model), test, rain)
        return [
            name,
            f"{(found['p50_s'] - truth_s).abs().mean():.1f}",
            f"{(found['p50_s'] / truth_s).median() - 1:+.1%}",
            f"{found['duration_s'].sum() / truth_s.sum() - 1:+.1%}",
            f"{truth_s.between(found['p10_s'], found['p90_s']).mean():.1%}",
            f"{cpu_s:.0f}",
        ]

    fit = timed(lambda: ge.TravelTimeModel.fit(network, known[~later], rain=rain))
    rows, longest_s = [row("The earlier half", fit.result, fit.cpu_s)], 0.0
    for days in np.array_split(day[later].drop_duplicates().to_numpy(), _UPDATES):
        batch = known[day.isin(days)]
        fit = timed(lambda old=fit.result, batch=batch: old.update(batch, rain=rain))
        longest_s = max(longest_s, fit.cpu_s)
    print(f"{fit.result.report}\n")
    rows.append(row("After ten updates", fit.result, longest_s))
    fit = timed(lambda: ge.TravelTimeModel.fit(network, known, rain=rain))
    rows.append(row("Everything at once", fit.result, fit.cpu_s))
    show([city.capitalize(), "MAE s", "Median bias", "Sum", "Cover", "CPU s (the longest)"], rows)
