"""`gpuwatch open`."""

from __future__ import annotations

import contextlib
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuwatch.cli import options
from gpuwatch.errors import UsageError

if TYPE_CHECKING:
    from gpuwatch.store.database import Database

_WAIT_FOR_A_COMMIT_S = 5
_WIDTH_OF_A_PIPE = 1000


def open_session(
    session: Annotated[
        str | None,
        typer.Argument(
            metavar="[SESSION]",
            help="A file, or the name of a past session. The start of the name will do.",
        ),
    ] = None,
    ascii_only: options.Ascii = False,
) -> None:
    """Replay a session in the dashboard, or pick one from a list.

    With no terminal, print the session's table and answer, or the list.
    """
    from gpuwatch.cli.printing import has_terminal
    from gpuwatch.store.database import Database
    from gpuwatch.store.listing import find_session

    on_terminal = has_terminal()
    path = _choose(on_terminal, ascii_only) if session is None else find_session(session)
    if path is None:
        return
    with Database(path, salvage=True, wait_s=_WAIT_FOR_A_COMMIT_S) as database:
        database.check()
        if on_terminal:
            _replay(database, ascii_only)
        else:
            _print_answer(database, [], ascii_only, with_plot=True)
            _refuse_if_damaged(database)


def _choose(on_terminal: bool, ascii_only: bool) -> Path | None:
    from gpuwatch.cli.printing import lacks_unicode, print_lines
    from gpuwatch.cli.session_table import session_table
    from gpuwatch.render.lines import clean
    from gpuwatch.store.listing import list_sessions
    from gpuwatch.store.names import sessions_folder

    if not (sessions := list_sessions()):
        folder = clean(str(sessions_folder()))
        print(f"No sessions in {folder} yet. `gpuwatch run` and `gpuwatch sweep` record one each.")
        print("One that was saved with --session FILE opens by its path: gpuwatch open FILE")
        return None
    if not on_terminal:
        header, rows = session_table(sessions, _WIDTH_OF_A_PIPE)
        print_lines([header, *rows], ascii_only=ascii_only)
        return None

    from gpuwatch.cli.signals import Interruption
    from gpuwatch.ui.session_list import SessionList

    table = partial(session_table, sessions)
    chooser = SessionList(sessions, table, ascii_only=ascii_only or lacks_unicode(sys.stderr))
    interruption = Interruption(chooser)
    interruption.guard_terminal(sys.stdin.fileno())
    path = chooser.run()
    if status := interruption.status or chooser.return_code:
        sys.exit(status)
    return path


def _replay(database: Database, ascii_only: bool) -> None:
    from gpuwatch.cli.printing import lacks_unicode
    from gpuwatch.cli.signals import Interruption
    from gpuwatch.replay import Replay
    from gpuwatch.ui.replay_app import ReplayDashboard

    with contextlib.closing(Replay(database)) as replay:
        if not replay.playhead.end_s:
            _refuse_if_damaged(database)
        interruption = Interruption(replay)
        interruption.guard_terminal(sys.stdin.fileno())
        dashboard = ReplayDashboard(replay, ascii_only=ascii_only or lacks_unicode(sys.stderr))
        dashboard.run()
    with contextlib.suppress(OSError):  # the terminal may be gone
        _print_answer(database, replay.exports, ascii_only, with_plot=False)
    sys.exit(interruption.status or dashboard.return_code or 0)


def _print_answer(
    database: Database, exports: list[Path], ascii_only: bool, *, with_plot: bool
) -> None:
    from gpuwatch.cli.printing import print_lines, print_paths, print_result
    from gpuwatch.cli.session_table import introduction
    from gpuwatch.store.listing import state_of
    from gpuwatch.store.overview import overview_of

    found = overview_of(database)
    if not found.result.series and with_plot:
        _refuse_if_damaged(database)  # "Nothing was measured" might not be true
    state = state_of(found, damaged=bool(database.damage))
    print_lines(introduction(found, state), ascii_only=ascii_only)
    print_result(
        found.result, found.max_p99_ms, as_json=False, with_plot=with_plot, ascii_only=ascii_only
    )
    print_paths(database.path, exports)


def _refuse_if_damaged(database: Database) -> None:
    if database.damage:
        raise UsageError(f"{database.damage} Use another copy, if there is one.")
