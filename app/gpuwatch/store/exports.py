"""A recorded session's four tables, in bounded memory."""

from __future__ import annotations

import codecs
import io
from itertools import chain, islice
from pathlib import Path

from gpuwatch.errors import UsageError, nearest
from gpuwatch.store import csv_tables
from gpuwatch.store.devices_csv import DEVICE_COLUMNS, write_devices_csv
from gpuwatch.store.output import open_output
from gpuwatch.store.overview import read_overview
from gpuwatch.store.reader import read_events
from gpuwatch.store.steps_csv import STEP_COLUMNS, phase_names, write_steps_csv

TABLES = {
    "session": csv_tables.SESSION_COLUMNS,
    "scaling": csv_tables.SCALING_COLUMNS,
    "steps": STEP_COLUMNS,
    "devices": DEVICE_COLUMNS,
}


def export_table(session: Path, table: str, output: Path | None, *, excel: bool = False) -> None:
    if (name := table.strip().lower()) not in TABLES:
        raise UsageError(f"There is no table '{table}'. {nearest(table, TABLES, 'tables')}")
    unread = read_events(session, with_steps=name == "steps")
    # Reading begins here, so that a file that is no session is refused before any output.
    events = chain(list(islice(unread, 1)), unread)
    with (
        open_output(output, _is_an_export, "a table from gpuwatch") as file,
        io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="") as text,
    ):
        file.write(codecs.BOM_UTF8 if excel else b"")
        if name == "session":
            csv_tables.write_session_csv(text, events)
        elif name == "scaling":
            csv_tables.write_scaling_csv(text, read_overview(session).result.series)
        elif name == "steps":
            write_steps_csv(file, events, phase_names(session))
        else:
            write_devices_csv(text, events)


def _is_an_export(start: bytes) -> bool:
    return any(csv_tables.has_header_of(start, columns) for columns in TABLES.values())
