"""Drivers' run sheets: a page to print, with each tour's times and directions."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from geoengine.maps.routes import minutes, weather
from geoengine.maps.tours import windows
from geoengine.planner.route import Route
from geoengine.storage import PathLike, atomic_path, check_output
from geoengine.words import counted

if TYPE_CHECKING:
    from geoengine.tours.plan import TourPlan

_STYLE = """
body { font: 13px/1.4 system-ui, sans-serif; color: #1d2733; max-width: 54em; margin: 2em auto;
  padding: 0 1em; overflow-wrap: anywhere }
section + section { break-before: page; margin-top: 4em }
h1 { margin: 0; font-size: 22px } h2 { margin: 1.4em 0 .4em; font-size: 16px }
h3 { margin: .9em 0 .1em; font-size: 13px; break-after: avoid }
table { width: 100%; border-collapse: collapse } tr, li { break-inside: avoid }
th, td { padding: 4px 10px 4px 0; border-bottom: 1px solid #c3c9d1; text-align: left;
  vertical-align: top; overflow-wrap: normal }
ol { margin: 0; padding-left: 2.2em } small, li span { color: #5b6673 } p { margin: .2em 0 }
div { columns: 2 22em } @page { margin: 15mm } @media print { body { margin: 0; padding: 0 } }
"""
# What the sheet shows in its own way, or is of no use to a driver. The caller's others follow.
_SHOWN = {
    "vehicle_id", "id", "arrive", "depart", "wait_s", "late_s", "on_time_probability", "arrive_by",
    "driving_s", "distance_m", "snap_m", "road", "note", "lon", "lat", "earliest", "latest",
    "service_s", "date", "timezone", "address", "found_as",
}  # fmt: skip


def save_sheets(plan: "TourPlan", path: PathLike) -> None:
    """Write a sheet for each vehicle that is used, and one of any unserved stops."""
    check_output(path, "web page")
    sheets = [_sheet(plan, tour) for tour in plan.vehicles.itertuples()]
    if len(plan.unserved):
        rows = (map(_text, row) for row in plan.unserved[["id", "reason"]].values)
        sheets.append(f"<h1>Not served</h1>{_table(['Stop', 'Why'], rows)}")
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Tours</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
    )
    with atomic_path(path) as draft:
        draft.write_text(page + "".join(f"<section>{each}</section>" for each in sheets), "utf-8")


def _sheet(plan: "TourPlan", tour: Any) -> str:
    stops, legs = plan.stops[plan.stops["vehicle_id"] == tour.id], plan.legs[tour.id]
    records = stops.to_dict("records")
    rows = [["", "Start", "", "", f"{tour.start:%H:%M}", ""]]
    for number, (stop, window) in enumerate(zip(records, windows(stops), strict=True), 1):
        where = next(
            filter(pd.notna, (stop.get("found_as"), stop.get("address"), stop["road"], ""))
        )
        place = f"<b>{_text(stop['id'])}</b><br><small>{_text(where)}</small>"
        times = f"{stop['arrive']:%H:%M}", f"{stop['depart']:%H:%M}"
        rows.append([str(number), place, window, *times, _text(_remarks(stop))])
    rows.append(["", "End", "", f"{tour.end:%H:%M}", "", ""])
    titles = [f"To {n}. {stop['id']}" for n, stop in enumerate(records, 1)] + ["To the end"]
    summary = (
        f"{tour.start:%A} {tour.start.day} {tour.start:%B %Y} · {counted(tour.stops, 'stops')} · "
        f"{tour.distance_m / 1000:.1f} km · {minutes(tour.driving_s)} of driving · "
        f"{weather(plan.rain or '')}"
    )
    return (
        f"<h1>{_text(tour.id)}</h1><p>{_text(summary)}</p>"
        + _table(["", "Stop", "Window", "Arrive", "Leave", "Notes"], rows)
        + f"<h2>Directions</h2><div>{''.join(map(_directions, titles, legs))}</div>"
    )


def _remarks(stop: dict[Any, Any]) -> str:
    remarks = [
        stop["late_s"] > 0 and f"LATE by {minutes(stop['late_s'])}",
        stop["wait_s"] >= 60 and f"wait {stop['wait_s'] / 60:.0f} min",
        stop["snap_m"] >= 50 and f"{stop['snap_m']:.0f} m from the road",
        pd.notna(stop["note"]) and stop["note"],
    ]
    for name, value in stop.items():
        if name not in _SHOWN and pd.notna(value):
            remarks.append(
                f"{name}: {value:.15g}" if isinstance(value, float) else f"{name}: {value}"
            )
    return "; ".join(filter(None, remarks))


def _directions(title: str, leg: Route) -> str:
    steps = [
        f"<li>{_text(words)} <span>{_length(metres)}</span>"
        for words, metres in leg.steps[["instruction", "distance_m"]].values
    ]
    about = f"{_length(leg.distance_m)}, {minutes(leg.duration_s)}".lstrip(", ")
    notes = "".join(f"<p><small>{_text(note)}</small></p>" for note in leg.notes)
    return f"<h3>{_text(title)} <small>{about}</small></h3>{notes}<ol>{''.join(steps)}</ol>"


def _length(metres: float) -> str:
    return (
        ""
        if metres < 5
        else f"{metres / 1000:.1f} km"
        if metres > 995
        else f"{round(metres, -1):.0f} m"
    )


def _table(headings: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    body = "".join(f"<tr><td>{'<td>'.join(row)}" for row in rows)
    return f"<table><thead><tr><th>{'<th>'.join(headings)}<tbody>{body}</table>"


def _text(value: object) -> str:
    return escape(str(value))
