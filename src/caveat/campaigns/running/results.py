"""The outcomes of a folder's jobs, in one SQLite file: whole after any kill, and readable while it grows."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

from caveat.campaigns.running.outcome import Outcome, Status
from caveat.errors import CaveatError
from caveat.io.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

FILE = "results.sqlite"
SECONDS_FOR_LOCK = 600.0
SCHEMA = """CREATE TABLE IF NOT EXISTS outcomes
    (key TEXT PRIMARY KEY, status TEXT, reason TEXT, seconds REAL, row TEXT, parquet BLOB)"""
WITHOUT_TABLE = "key, status, reason, seconds, row"


class Results:
    """Reading takes no folder lock. To write, hold the folder by `caveat.io.folders.work_folder`."""

    def __init__(self, folder: PathLike) -> None:
        self.path = Path(folder) / FILE

    def add(self, outcomes: Iterable[Outcome]) -> None:
        """On disk when this returns."""
        with self._opened() as database, database:
            database.execute(SCHEMA)
            database.executemany("REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?, ?)", map(astuple, outcomes))

    def statuses(self) -> dict[str, Status]:
        return dict(self._select("key, status"))

    def outcomes(self) -> dict[str, Outcome]:
        """All of them, without their tables."""
        return {fields[0]: Outcome(*fields) for fields in self._select(WITHOUT_TABLE)}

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

    def _select(self, columns: str, condition: str = "", *values: str) -> list[tuple]:
        if not self.path.exists():
            return []
        with self._opened() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                return []
            return database.execute(f"SELECT {columns} FROM outcomes {condition}", values).fetchall()

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        # SQLite's default journal is kept: its write-ahead log does not work on network file systems.
        try:
            with closing(sqlite3.connect(self.path, timeout=SECONDS_FOR_LOCK)) as database:
                yield database
        except sqlite3.Error as error:
            raise CaveatError(f"Cannot use {self.path}: {error}.") from None
