"""Carrying a match to a new build of its map, by matching its points again."""

import shutil
from pathlib import Path

import pandas as pd

from geoengine.errors import OffNetworkError, StorageError
from geoengine.matching import folder
from geoengine.matching.frames import ADDED_COLUMNS, FreshTables
from geoengine.matching.pipeline import MatcherSettings
from geoengine.matching.summary import Summary
from geoengine.network.network import Network
from geoengine.network.rules.vehicles import Vehicle
from geoengine.storage import PathLike
from geoengine.threads import thread_count


def carried_settings(
    network: Network,
    old: folder.MatchedWith,
    vehicle: Vehicle | str | None,
    max_gap_s: float | None,
    parked_s: float | None,
) -> MatcherSettings:
    """Return the settings that a match was made with, but for those that are given."""
    given = {"vehicle": vehicle, "max_gap_s": max_gap_s, "parked_s": parked_s}
    chosen = {name: value for name, value in given.items() if value is not None}
    return MatcherSettings.checked(network, **{**old, **chosen})


def match_again(
    network: Network, points: pd.DataFrame, settings: MatcherSettings, first_path: int = 0
) -> FreshTables:
    """Match the rows that a `Matched.points` was made from."""
    added = [name for name in ADDED_COLUMNS if name in points]
    if points["trip_id"].equals(points["path_id"]):  # the caller gave none
        added.append("trip_id")
    traces = points.drop(columns=added).rename(columns={f"input_{name}": name for name in added})
    return FreshTables(network, traces, settings, threads=thread_count(), first_path=first_path)


def require_paths(summary: Summary) -> None:
    """Raise if nothing was carried over."""
    if not summary.paths:
        raise OffNetworkError(f"network: none of the match lies on it: {summary.unused} fixes")


def carry_folder(
    source: PathLike,
    network: Network,
    output: PathLike,
    *,
    vehicle: Vehicle | str | None = None,
    max_gap_s: float | None = None,
    parked_s: float | None = None,
) -> tuple[Summary, Summary]:
    """Carry a saved match a part at a time, with no need of its old network.

    Return its summary before and after.
    """
    old, summary = folder.FolderTables(source, None), Summary()
    if Path(output).resolve().is_relative_to(Path(source).resolve()):
        raise StorageError(f"{output}: would replace the match that is carried; name another")
    settings = carried_settings(network, old.options(), vehicle, max_gap_s, parked_s)
    with folder.drafted(output) as draft:
        shutil.rmtree(draft / "result", ignore_errors=True)
        for part, points in old.parts():
            new = match_again(network, points, settings, sum(summary.fixes.values()))
            folder.write_part([new.points(), new.links(), new.paths()], draft / "result", part)
            summary += new.summary()
        require_paths(summary)
        folder.finish(draft / "result", network, summary, settings.options())
    return old.summary(), summary
