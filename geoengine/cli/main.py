"""The entry point: lists the commands, and turns errors into one line and an exit code."""

import atexit
import gc
import signal
import sys
import threading
from importlib import import_module
from typing import TYPE_CHECKING

from geoengine.errors import GeoEngineError

if TYPE_CHECKING:
    import typer

_INTERRUPTED = 130  # the exit code after Ctrl+C

# Command -> the module that defines a function, or a group of commands, of that name.
_COMMANDS = {
    "demo": "demo",
    "build": "network",
    "info": "info",
    "match": "match",
    "train": "traveltime",
    "evaluate": "traveltime",
    "carry": "carry",
    "route": "route",
    "profile": "route",
    "matrix": "matrix",
    "pairs": "matrix",
    "isochrones": "isochrones",
    "tours": "tours",
    "detectors": "detectors",
    "study": "study",
    "report": "report",
    "map": "map",
    "export": "export",
    "serve": "serve",
    "compile": "compile",
}


def make_app(chosen: str | None = None) -> "typer.Typer":
    """Build the application. Given the chosen command, import that one alone."""
    import typer

    from geoengine.cli.command import prepared

    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Learn how a city drives from GPS and rain, and route on it.")(lambda: None)
    for name in [chosen] if chosen in _COMMANDS else _COMMANDS:
        command = getattr(import_module(f"geoengine.cli.{_COMMANDS[name]}"), name)
        if isinstance(command, typer.Typer):
            group = typer.Typer(
                help=command.info.help, context_settings=command.info.context_settings
            )
            for each in command.registered_commands:
                group.command(each.name, help=each.help)(prepared(each.callback))  # type: ignore[arg-type]
            app.add_typer(group, name=name)
        else:
            app.command(name)(prepared(command))
    return app


def main(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if arguments is not None:
        return _run(arguments)
    atexit.register(gc.freeze)  # collecting numba's objects at exit takes a quarter of a second
    interrupted = threading.Event()

    def interrupt(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    def interrupt_again(ignored: "sys.UnraisableHookArgs") -> None:
        """Raise once more an interrupt that a callback from C has swallowed."""
        if ignored.exc_type is not KeyboardInterrupt:
            return sys.__unraisablehook__(ignored)
        return threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = interrupt_again
    try:
        return _run(sys.argv[1:])
    except BaseException:  # libraries turn an interrupt into errors of their own
        if not interrupted.is_set():
            raise
        return _INTERRUPTED
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _run(arguments: list[str]) -> int:
    import typer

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
