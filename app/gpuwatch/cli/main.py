"""The `gpuwatch` command."""

from __future__ import annotations

import gc
import importlib
import io
import signal
import sys
from typing import Annotated

import typer

from gpuwatch.cli.ending import ending_tidily
from gpuwatch.errors import UsageError, nearest

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
# Each command's module and function. Only the one that is used gets imported.
_COMMANDS = {
    "run": "run:run",
    "sweep": "sweep:sweep",
    "list": "listing:list_workloads",
    "monitor": "monitor:monitor",
    "open": "opening:open_session",
    "export": "export:export",
    "report": "report:report",
    "compare": "compare:compare",
    "fit": "fit:fit",
    "layers": "layers:layers",
    "plan": "plan:plan",
    "doctor": "doctor:doctor",
}
_OWN_OPTIONS = ("-h", "--help", "--version")


def _app_for(first_argument: str) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(gpuwatch)
    for name in [first_argument] if first_argument in _COMMANDS else _COMMANDS:
        module, _, function = _COMMANDS[name].partition(":")
        command = getattr(importlib.import_module(f"gpuwatch.cli.{module}"), function)
        app.command(name)(command)
    return app


def gpuwatch(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """How many workers should I run, as threads or processes, and why does it stop scaling?

    With no command, this is `gpuwatch run gemma`.
    """
    if version:
        from importlib import metadata

        print(f"gpuwatch {metadata.version('gpuwatch')}")
        raise typer.Exit


def _with_command(arguments: list[str]) -> list[str]:
    first = arguments[0] if arguments else "-"
    if first in _COMMANDS or first in _OWN_OPTIONS:
        return arguments
    if first.startswith("-"):
        return ["run", *arguments]
    raise UsageError(
        f"There is no command '{first}'. {nearest(first, _COMMANDS, 'commands')} "
        f"To run a workload of that name: gpuwatch run {first}"
    )


@ending_tidily()
def main() -> None:
    # Imports make a great many objects and no garbage: collecting as they go slows the start.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        arguments = _with_command(sys.argv[1:])
        _app_for(arguments[0])(arguments, prog_name="gpuwatch")
    except UsageError as error:
        from gpuwatch.render.lines import clean

        print(f"gpuwatch: {clean(str(error))}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
