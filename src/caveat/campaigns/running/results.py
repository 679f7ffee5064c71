"""The outcomes of a folder's jobs, in one SQLite file: whole after any kill, and readable while it grows."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

from caveat.campaigns.running.outcome import Outcome, Status
from caveat.campaigns.running.snapshot import Snapshots
from caveat.errors import CaveatError
from caveat.io.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

FILE = "results.sqlite"
SECONDS_FOR_LOCK = 600.0
SCHEMA = """CREATE TABLE IF NOT EXISTS outcomes
    (key TEXT PRIMARY KEY, status TEXT, reason TEXT, seconds REAL, row TEXT, parquet BLOB)"""
WITHOUT_TABLE = "key, status, reason, seconds, row"
ROWS_AT_ONCE = 200
"""Few enough to be read between two commits."""


class Results:
    """Reading changes nothing in the folder. To write, hold the folder by `caveat.io.folders.work_folder`."""

    def __init__(self, folder: PathLike) -> None:
        self.path = Path(folder) / FILE
        self._snapshots = Snapshots(self.path)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        """On disk when this returns."""
        # SQLite's default journal is kept: its write-ahead log does not work on network file systems.
        with (
            self._naming_errors(),
            closing(sqlite3.connect(self.path, timeout=SECONDS_FOR_LOCK)) as database,
            database,
        ):
            database.execute(SCHEMA)
            database.executemany("REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?, ?)", map(astuple, outcomes))

    def statuses(self) -> dict[str, Status]:
        return dict(self._all("key, status"))

    def outcomes(self) -> dict[str, Outcome]:
        """All of them, without their tables."""
        return {fields[0]: Outcome(*fields) for fields in self._all(WITHOUT_TABLE)}

    def __getitem__(self, key: str) -> Outcome:
        """One of them, with its table."""
        found = self._select("*", "WHERE key = ?", key)
        if not found:
            raise KeyError(key)
        return Outcome(*found[0])

    def tables(self, keys: Iterable[str]) -> Iterator[tuple[str, pd.DataFrame]]:
        """The tables of those jobs that have one, in the order of `keys`, and one in memory at a time."""
        stored = self.statuses()
        for key in keys:
            if key in stored and (table := self[key].table) is not None:
                yield key, table

    def _all(self, columns: str) -> Iterator[tuple]:
        """Oldest first. An outcome that replaces another during the reading comes after it."""
        last = 0
        while True:
            rows = self._select(
                f"rowid, {columns}", "WHERE rowid > ? ORDER BY rowid LIMIT ?", last, ROWS_AT_ONCE
            )
            yield from (row[1:] for row in rows)
            if len(rows) < ROWS_AT_ONCE:
                return
            last = rows[-1][0]

    def _select(self, columns: str, condition: str, *values: str | int) -> list[tuple]:
        def query(database: sqlite3.Connection) -> list[tuple]:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                return []
            return database.execute(f"SELECT {columns} FROM outcomes {condition}", values).fetchall()

        with self._naming_errors():
            return self._snapshots.read(query) if self.path.exists() else []

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise CaveatError(f"Cannot use {self.path}: {error}.") from None
