"""A folder that long work fills piece by piece: one writer at a time, and always under the same settings."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from caveat.errors import CaveatError
from caveat.io.files import PathLike, whole_file

SETTINGS = "settings.json"
LOCK = ".lock"
SECONDS_FOR_LOCK = 0.2
"""Reading a status holds it for an instant, to learn whether a run is alive."""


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
        yield folder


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
