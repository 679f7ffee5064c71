"""A folder that long work fills piece by piece: one writer at a time, and always under the same settings."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from caveat.errors import CaveatError
from caveat.io.files import PathLike, whole_file

SETTINGS = "settings.json"
LOCK = ".lock"
SECONDS_FOR_LOCK = 0.2
"""Reading a status holds it for an instant, to learn whether a run is alive."""
HEARTBEAT = ".writer"
"""Names the writer's host and is touched while it lives, for readers that cannot see its lock."""
SECONDS_BETWEEN_BEATS = 30.0
SECONDS_WITHOUT_BEAT = 300.0


@contextmanager
def work_folder(path: PathLike, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Makes the folder or resumes in it. `settings` is JSON: all that the stored results depend on."""
    folder, wanted = Path(path), json.loads(json.dumps(settings))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / SETTINGS).exists() and any(each.name[0] != "." for each in folder.iterdir()):
            raise CaveatError(f"The output folder must be new, empty, or one to resume; got files in {path}.")
        # The system drops this lock when its holder dies, so a killed run leaves nothing to clear.
        held = FileLock(folder / LOCK).acquire(timeout=SECONDS_FOR_LOCK)
    except Timeout:
        raise CaveatError(f"Another process is writing to {path}.") from None
    except OSError as error:
        raise CaveatError(f"Cannot use the folder {path}: {error.strerror or error}.") from None
    with held:
        if not (folder / SETTINGS).exists():
            with whole_file(folder / SETTINGS) as temporary:
                temporary.write_text(json.dumps(wanted, indent=2))
        elif change := _first_change(read_settings(folder), wanted):
            raise CaveatError(
                f"{path} was made with other settings: {change}. Choose a new folder, or remove this one "
                "if you need none of its results."
            )
        with _heartbeat(folder / HEARTBEAT):
            yield folder


def has_writer(folder: Path) -> bool:
    """Changes nothing in the folder. A writer killed on another host counts until its heartbeat is old."""
    try:
        import fcntl

        # FileLock would create the file, and open it for writing.
        with (folder / LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        free_on = socket.gethostname()
    except BlockingIOError:
        return True
    except ImportError, OSError:
        free_on = None
    with suppress(OSError), (folder / HEARTBEAT).open() as beat:
        return (
            beat.read() != free_on and time.time() - os.fstat(beat.fileno()).st_mtime < SECONDS_WITHOUT_BEAT
        )
    return False


@contextmanager
def _heartbeat(path: Path) -> Iterator[None]:
    def beat() -> None:
        while not stopped.wait(SECONDS_BETWEEN_BEATS):
            with suppress(OSError):
                os.utime(path)

    with whole_file(path) as temporary:
        temporary.write_text(socket.gethostname())
    stopped = threading.Event()
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
        path.unlink(missing_ok=True)


def read_settings(path: PathLike) -> dict[str, Any]:
    try:
        return dict(json.loads((Path(path) / SETTINGS).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise CaveatError(f"Cannot read {SETTINGS} in {path}: {error}.") from None


def _first_change(stored: Any, wanted: Any, name: str = "") -> str:
    if isinstance(stored, dict) and isinstance(wanted, dict):
        changes = (
            _first_change(stored.get(key), wanted.get(key), f"{name}.{key}") for key in wanted | stored
        )
        return next(filter(None, changes), "")
    return "" if stored == wanted else f"{name[1:]} was {stored!r:.80} and is now {wanted!r:.80}"
