"""The `gpuwatch` command."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from gpuwatch.cli import fit, listing, run, sweep
from gpuwatch.errors import UsageError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_OWN_OPTIONS = ("-h", "--help", "--version")

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.run)
app.command("sweep")(sweep.sweep)
app.command("list")(listing.list_workloads)
app.command("fit")(fit.fit)


@app.callback(invoke_without_command=True)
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


def main() -> None:
    # Imports make a great many objects and no garbage: collecting as they go slows the start.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in _OWN_OPTIONS):
        arguments.insert(0, "run")
    try:
        app(arguments, prog_name="gpuwatch")
    except UsageError as error:
        from gpuwatch.render.lines import clean

        print(f"gpuwatch: {clean(str(error))}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # a normal exit would try to flush again
