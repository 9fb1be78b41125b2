"""What every command gets from its signature: reading flags, output guards and shared options."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geoengine.cli.options import MOMENT, WRITES_TABLE, Reads, Writes
from geoengine.cli.reading import FLAGS, Reading
from geoengine.errors import InputError
from geoengine.storage import check_output

if TYPE_CHECKING:
    import pandas as pd

    from geoengine.explorable import Explorable

Command = Callable[..., Any]


def prepared(command: Command) -> Command:
    """Act on the marks of `options` in a command's parameters, before any of its work.

    A keyword parameter `read` becomes the reading flags, less any that the command has itself.
    """
    own = dict(inspect.signature(command).parameters)
    reads = own.pop("read", None) is not None
    flags = {name: flag for name, flag in FLAGS.items() if reads and name not in own}
    marks = {name: getattr(each.annotation, "__metadata__", [0])[-1] for name, each in own.items()}

    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in flags}
        _check_outputs(arguments, marks)
        if reads:
            tables = {n: (m, _listed(arguments[n])) for n, m in marks.items() if type(m) is Reads}
            moments = [name for name, mark in marks.items() if mark == MOMENT and arguments[name]]
            read = Reading(given, tables, has_moments=bool(moments))
            arguments |= {name: read.moments(arguments[name], f"--{name}") for name in moments}
            arguments["read"] = read
        command(**arguments)
        if reads:
            read.print_reports()

    return _signed(run, command, [*own.values(), *flags.values()])


def with_options_of(maker: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the parameters of `maker`, whose result becomes its first argument."""

    def decorate(command: Command) -> Command:
        shared = inspect.signature(maker).parameters
        own = dict(list(inspect.signature(command).parameters.items())[1:])

        def run(**arguments: Any) -> Any:
            made = maker(**{name: arguments[name] for name in shared})
            return command(made, **{name: arguments[name] for name in own})

        first, *rest = shared.values()
        rest = [each for each in rest if each.name not in own]
        return _signed(run, command, [first, *own.values(), *rest])

    return decorate


def save_table(frame: "pd.DataFrame", path: Path | None) -> None:
    """Write a table, if one was asked for."""
    if path is not None:
        from geoengine.tables.write import write_table

        write_table(frame, path)
        print(f"Wrote {path}")


def save_map(result: "Explorable", path: Path | None) -> None:
    """Write a result's map, if one was asked for."""
    if path is not None:
        from geoengine.maps import page

        page.save_map(result.explore(), path)
        print(f"Map: {path}", file=sys.stderr)


def _signed(run: Command, command: Command, parameters: Iterable[inspect.Parameter]) -> Command:
    signature = inspect.Signature(list(parameters))
    run = functools.wraps(command)(run)
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
    return run


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] * (value is not None)


def _check_outputs(arguments: Mapping[str, Any], marks: Mapping[str, object]) -> None:
    outputs = {n: m for n, m in marks.items() if type(m) is Writes and arguments[n] is not None}
    inputs = [
        each
        for name, value in arguments.items()
        for each in _listed(value)
        if name not in outputs and (isinstance(each, Path) or type(marks[name]) is Reads)
    ]
    written = [Path(arguments[name]).resolve() for name in outputs]
    for name, mark in outputs.items():
        path, is_table = arguments[name], mark == WRITES_TABLE
        if written.count(Path(path).resolve()) > 1:
            raise InputError(f"{path}: two outputs have the same name; each needs its own")
        check_output(path, None if is_table else mark.kind, inputs=inputs)
        if is_table:
            from geoengine.tables.write import table_format

            table_format(path)
