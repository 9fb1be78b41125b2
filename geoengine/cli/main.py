"""The entry point: lists the commands, and turns errors into one line and an exit code."""

import atexit
import gc
import sys
from importlib import import_module

import typer

from geoengine.errors import GeoEngineError

# Command -> the module that defines a function, or a group of commands, of that name.
_COMMANDS = {
    "demo": "demo",
    "build": "network",
    "info": "network",
    "match": "match",
    "train": "traveltime",
    "evaluate": "traveltime",
    "carry": "traveltime",
    "route": "route",
    "profile": "route",
    "matrix": "matrix",
    "pairs": "matrix",
    "isochrones": "isochrones",
    "detectors": "detectors",
    "map": "map",
    "serve": "serve",
}


def make_app(chosen: str | None = None) -> typer.Typer:
    """Build the application. Given the chosen command, import that one alone."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Learn how a city drives from GPS and rain, and route on it.")(lambda: None)
    for name in [chosen] if chosen in _COMMANDS else _COMMANDS:
        command = getattr(import_module(f"geoengine.cli.{_COMMANDS[name]}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if arguments is None:
        arguments = sys.argv[1:]
        atexit.register(gc.freeze)  # collecting numba's objects at exit takes a quarter of a second
    app = make_app(arguments[0] if arguments else None)
    try:
        return app(arguments or ["--help"], prog_name="geoengine", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), code=2)
    except GeoEngineError as error:
        return _fail(str(error), code=1)
    except MemoryError:
        return _fail("out of memory; docs/limits.md says what each job needs", code=1)


def _fail(message: str, *, code: int) -> int:
    print("error:", " ".join(message.split()), file=sys.stderr)
    return code
