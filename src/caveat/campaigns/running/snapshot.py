"""Reads an SQLite file that another host may be writing, without a write and without a lock.

An ordinary connection rolls back any journal whose writer's lock it cannot see, which destroys a live write
where locks do not cross hosts. So the file is opened as immutable, and an answer counts only if the file was
the same before and after it. See https://sqlite.org/atomiccommit.html for the order of a writer's steps.
"""

import os
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

SECONDS_BETWEEN_TRIES = 0.001
SECONDS_FOR_COMMIT = 0.5
"""A journal that lasts longer has probably lost its writer, and is no longer waited for."""
SECONDS_FOR_READ = 600.0
HEADER_BYTES = 100
"""They hold a counter that every commit raises."""


class Version(NamedTuple):
    """A commit could end between a look at the header and one at the journal, so the header is read twice."""

    before: tuple[bytes, int]
    journal: bytes
    """Empty unless the file may hold half a transaction."""
    after: tuple[bytes, int]


class Snapshots:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._recovered: dict[Version, Path] = {}

    def read[T](self, query: Callable[[sqlite3.Connection], T]) -> T:
        """What `query` gives on one committed state. Each commit makes it start again, so keep it short."""
        start = changed = time.monotonic()
        version = self._version()
        while time.monotonic() - start < SECONDS_FOR_READ:
            stalled = version in self._recovered or time.monotonic() - changed > SECONDS_FOR_COMMIT
            if not version.journal or stalled:
                try:
                    with closing(self._connect(version)) as database:
                        answer = query(database)
                except sqlite3.Error:
                    if self._version() == version:
                        raise
                else:
                    if self._version() == version:
                        return answer
            time.sleep(SECONDS_BETWEEN_TRIES)
            if (latest := self._version()) != version:
                version, changed = latest, time.monotonic()
        raise TimeoutError("it changed during every attempt to read it")

    def _connect(self, version: Version) -> sqlite3.Connection:
        if not version.journal:
            return sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)
        if version not in self._recovered:
            # SQLite undoes the unfinished transaction, in a copy of our own.
            folder = Path(tempfile.mkdtemp(prefix="caveat-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            copy = shutil.copyfile(self.path, folder / self.path.name)
            _journal_of(copy).write_bytes(version.journal)
            self._recovered[version] = copy
        return sqlite3.connect(self._recovered[version])

    def _version(self) -> Version:
        return Version(self._header(), self._journal(), self._header())

    def _header(self) -> tuple[bytes, int]:
        with self.path.open("rb", buffering=0) as file:
            return file.read(HEADER_BYTES), os.fstat(file.fileno()).st_mtime_ns

    def _journal(self) -> bytes:
        path, content = _journal_of(self.path), b""
        # NFS remembers that a name was absent until its folder is opened again.
        if path.name in os.listdir(path.parent):
            with suppress(FileNotFoundError):
                content = path.read_bytes()
        # A journal begins with zeros for as long as the database is untouched.
        return content if any(content[:1]) else b""


def _journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")
