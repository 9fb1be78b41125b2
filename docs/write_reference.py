"""Write api.md and commands.md from the docstrings and the commands' own help."""

import functools
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import geoengine as ge
from geoengine.cli.main import make_app
from geoengine.detectors.monitor import Snapshot
from geoengine.planner.isochrones import Isochrones
from geoengine.planner.matrices import Matrix, Pairs
from geoengine.planner.profile import Profile
from geoengine.planner.route import Alternatives, Route
from geoengine.tables.report import ReadReport
from geoengine.tours.plan import TourPlan
from geoengine.traveltime.eta import Eta

_MADE = "<!-- Written by `make reference`: edit the docstrings, not this page. -->"
_RESULTS = (
    Route,
    Alternatives,
    Eta,
    Matrix,
    Pairs,
    Isochrones,
    Profile,
    TourPlan,
    Snapshot,
    ReadReport,
)
# What one part of the package calls on another, and may change.
_INTERNAL = (
    "amended check_network clock context costs covers driving_costs etas fill gauges_at gazetteer "
    "geocoder hierarchy latest leg_geometry live log long measures next_hour of pack part passes "
    "probabilities quantity rainfall shown span_s spatial_index trip_costs trip_estimator trip_eta "
    "unpack unseen_notes week_slots why_uncovered with_panel wrap_lon"
)


def pages() -> dict[str, str]:
    """Return the text of each page by its name."""
    return {"api.md": "\n".join(_api()), "commands.md": "\n".join(_commands())}


def _api() -> Iterator[str]:
    yield from ("# Python API", "", _MADE, "")
    yield "After `import geoengine as ge`. `help()` on any name gives its parameters in full."
    yield "Longitude comes before latitude, and a time with no zone is the network's local time."
    named = {f"ge.{name}": getattr(ge, name) for name in ge.__all__ if name != "studies"}
    named |= {f"ge.studies.{name}": getattr(ge.studies, name) for name in ge.studies.__all__}
    named |= {f"{kind.__name__} (a result)": kind for kind in _RESULTS}
    yield from ("", "## Functions", "")
    for name, each in named.items():
        if not inspect.isclass(each):
            yield f"- `{name}{_parameters(each)}`  \n  {_summary(each)}"
    errors = {n: c for n, c in named.items() if inspect.isclass(c) and issubclass(c, Exception)}
    for name, each in named.items():
        if inspect.isclass(each) and name not in errors:
            yield from ("", f"## {name}", "", _summary(each), "", *_members(each))
    yield from ("", "## Errors", "", *(f"- `{n}`: {_summary(c)}" for n, c in errors.items()), "")


def _members(kind: type) -> Iterator[str]:
    if not hasattr(kind, "save") and kind not in _RESULTS:
        yield f"- `{kind.__name__}{_parameters(kind)}`"
    attributes = (inspect.getdoc(kind) or "").partition("Attributes\n----------\n")[2]
    for names, text in re.findall(r"^(\w.*)\n((?: .*\n?)+)", attributes, re.MULTILINE):
        if names not in _INTERNAL.split():
            yield f"- `.{names.replace(', ', '`, `.')}`: {' '.join(text.split())}"
    ours = [base for base in kind.__mro__ if base.__module__.startswith("geoengine")]
    for name in dict.fromkeys(name for base in ours for name in vars(base) if name[0] != "_"):
        member = None if name in _INTERNAL.split() else getattr(kind, name)
        if isinstance(member, property | functools.cached_property):
            yield f"- `.{name}`: {_summary(member)}"
        elif inspect.isroutine(member):
            yield f"- `.{name}{_parameters(member)}`  \n  {_summary(member)}"


def _parameters(function: Any) -> str:
    listed = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in listed if each.name != "self"]
    return str(inspect.Signature(bare))


def _summary(thing: Any) -> str:
    return (inspect.getdoc(thing) or "").partition("\n")[0].replace("``", "`")


def _commands() -> Iterator[str]:
    yield from ("# Commands", "", _MADE, "")
    yield "Bad input gives one line on standard error, and exit code 1; a bad option gives 2."
    shared: dict[str, dict[str, Any]] = {}
    for name, command in _leaves("geoengine", typer.main.get_command(make_app())):
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = [a.name.upper() if a.required else f"[{a.name.upper()}]" for a in arguments]
        yield from ("", f"## {' '.join([name, *usage])}", "", command.help, "")
        panels = {}
        for each in sorted(command.params, key=lambda each: each not in arguments):
            panel = getattr(each, "rich_help_panel", None) or ""
            if panel.startswith(("Reading", "What if")):
                anchor = re.sub(r"[^\w-]", "", panel.lower().replace(" ", "-"))
                panels[panel] = f"[{panel.partition(' (')[0]}](#{anchor})"
                shared.setdefault(panel, {})[each.name] = each
            else:
                yield _option(each)
        if panels:
            yield f"- And those under {' and '.join(panels.values())}."
    for panel, options in shared.items():
        yield from ("", f"## {panel}", "", *map(_option, options.values()))
    yield ""


def _leaves(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, each in getattr(command, "commands", {}).items():
        yield from _leaves(f"{name} {word}", each)


def _option(option: Any) -> str:
    if option.param_type_name == "argument":
        return f"- `{option.name.upper()}`: {option.help}"
    flags = ", ".join([*option.opts, *option.secondary_opts])
    notes = ["Required."] * option.required
    if option.default is not None and not option.is_flag:
        notes.append(f"Default: {option.default}.")
    return " ".join([f"- `{flags}`: {option.help}", *notes])


if __name__ == "__main__":
    for page, text in pages().items():
        Path(__file__).with_name(page).write_text(text, encoding="utf-8")
