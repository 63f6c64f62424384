"""A session file, opened so that nothing in it can change."""

from __future__ import annotations

import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from gpuwatch.errors import UsageError
from gpuwatch.store import schema
from gpuwatch.store.read_errors import (
    READ_ERRORS,
    damage_in,
    explained,
    is_damage,
    not_ours,
    sqlite_code,
)

Row = dict[str, Any]
_Decoders = list[tuple[str, Callable[[Any], Any]]]
_PAGE_ROWS = 256  # a long query would lock out a session that is still being written
_WIDEST_HOLE_ROWS = 4096
_TYPES = {"INTEGER": (int, float), "REAL": (int, float), "TEXT": (str, bytes), "BLOB": (bytes,)}


class Database:
    """With `salvage`, what cannot be read is passed over, and `damage` tells of it."""

    def __init__(self, path: Path, *, salvage: bool = False, wait_s: float = 30) -> None:
        if not os.path.isfile(path):  # noqa: PTH113 - Path's raises on a folder that is closed to us
            raise UsageError(f"There is no session file {path}. Check the path.")
        if not os.access(path, os.R_OK):
            raise UsageError(f"You may not read {path}. Ask its owner for a copy.")
        self.path = path
        self.salvage = salvage
        self.damage: str | None = None
        self._wait_s = wait_s
        self._decoders: dict[tuple[object, ...], _Decoders] = {}
        with ExitStack() as self._resources, explained(self.path):
            # Any other way of opening would add files beside another program's database.
            with suppress(sqlite3.DatabaseError), closing(self._connect(path, "immutable=1")) as db:
                self._connection = db
                self._require_ours()
            self._open(path, "mode=ro")
            with self.reading():
                self._require_ours()
            if self.damage:  # SQLite refuses all of a file that was cut short, unless told this
                self.query("PRAGMA writable_schema = ON")
                self._require_ours()
            self._resources = self._resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around the reading of anything that damage may spoil without spoiling the rest."""
        with explained(self.path):
            try:
                yield
            except READ_ERRORS as error:
                if not (self.salvage and is_damage(error)):
                    raise
                self.damage = self.damage or damage_in(self.path, error)

    def check(self) -> None:
        """Look for damage in every page, where queries would meet it only in those they need."""
        with self.reading():
            if self.query("PRAGMA quick_check(1)") != [("ok",)]:
                raise ValueError("some of its pages are unreadable")

    def version(self) -> object:
        """Differs from the last once the writer has committed."""
        with self.reading():
            return self._connection, self.query("PRAGMA data_version")
        return self._connection

    def query(self, statement: str, *values: object) -> list[Any]:
        return self._execute(statement, values).fetchall()

    def select(self, table: str, clause: str, *values: object, columns: str = "*") -> list[Row]:
        cursor = self._execute(f"SELECT {columns} FROM {table} {clause}", values)
        names = [column[0] for column in cursor.description]
        rows = []
        for cells in cursor.fetchall():
            row = dict(zip(names, cells, strict=True))
            if (shape := (table, columns, *map(type, cells))) not in self._decoders:
                self._decoders[shape] = self._decoders_for(table, row)
            for name, decode in self._decoders[shape]:
                row[name] = decode(row[name])
            rows.append(row)
        return rows

    def last_ids(self, *tables: str) -> list[float]:
        """In one query, so that no second is read whose series came too late to be."""
        with self.reading():
            each = (f"(SELECT ifnull(max(id), 0) FROM {table})" for table in tables)
            return list(self.query(f"SELECT {', '.join(each)}")[0])
        return [float("inf")] * len(tables)

    def in_order(self, table: str, after: int, last: float, columns: str = "*") -> Iterator[Row]:
        page, unreadable = "WHERE id > ? AND id <= ? ORDER BY id LIMIT ?", 0
        while unreadable < _WIDEST_HOLE_ROWS:
            rows = None
            with self.reading():
                rows = self.select(table, page, after, last, _PAGE_ROWS, columns=columns)
            if rows is None or (rows and rows[-1]["id"] <= after):  # save what we can, one by one
                rows, first, after = [], after + 1, after + _PAGE_ROWS
                for number in range(first, int(min(after, last)) + 1):
                    with self.reading():
                        rows += self.select(table, "WHERE id = ?", number, columns=columns)
                unreadable = 0 if rows else unreadable + _PAGE_ROWS
            elif rows:
                after = rows[-1]["id"]
            else:
                return
            yield from rows

    def _decoders_for(self, table: str, row: Row) -> _Decoders:
        """For every row whose cells have these types."""
        decoders: _Decoders = []
        for _, name, declared, required, *_ in self.query(f"PRAGMA table_info({table})"):
            if name not in row or (row[name] is None and not required):
                continue
            if not isinstance(row[name], _TYPES.get(declared, object)):
                raise ValueError(f"{table}.{name} holds a value of the wrong type")
            if name in schema.JSON_COLUMNS:
                decoders.append((name, _collection))
            elif name in schema.BOOL_COLUMNS:
                decoders.append((name, bool))
            elif declared == "TEXT" and isinstance(row[name], bytes):  # it is not valid Unicode
                decoders.append((name, lambda text: text.decode(errors="surrogatepass")))
        return decoders

    def _execute(self, statement: str, values: tuple[object, ...]) -> sqlite3.Cursor:
        try:
            return self._connection.execute(statement, values)
        except sqlite3.OperationalError as error:
            if sqlite_code(error) != "SQLITE_READONLY_ROLLBACK":
                raise
        # Its writer was killed in a commit. Undoing that is a change, so it is done to a copy.
        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="gpuwatch-"))
        for suffix in ("-journal", ""):
            shutil.copyfile(f"{self.path.resolve()}{suffix}", f"{folder}/session{suffix}")
        self._open(Path(folder, "session"), "mode=rw")
        return self._connection.execute(statement, values)

    def _open(self, path: Path, how: str) -> None:
        self._connection = self._resources.enter_context(closing(self._connect(path, how)))

    def _connect(self, path: Path, how: str) -> sqlite3.Connection:
        uri = f"{path.absolute().as_uri()}?{how}"
        return sqlite3.connect(uri, uri=True, timeout=self._wait_s, check_same_thread=False)

    def _require_ours(self) -> None:
        ((application,),) = self.query("PRAGMA application_id")
        ((version,),) = self.query("PRAGMA user_version")
        if application != schema.APPLICATION_ID:
            raise not_ours(self.path)
        if version > schema.FORMAT:
            raise UsageError(
                f"{self.path} has format {version}, from a newer gpuwatch. Upgrade to it."
            )


def _collection(text: str) -> object:
    if not isinstance(value := json.loads(text), dict | list):
        raise ValueError("a JSON cell holds no object or list")
    return value
