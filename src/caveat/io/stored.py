"""A record as a safetensors file whose header holds a JSON description. Nothing in it is code."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from caveat.errors import CaveatError
from caveat.io.files import PathLike, whole_file
from caveat.io.records import Record

MAX_BYTES = 4 * 2**30
MAX_CAUSE = 200
COMMANDS = {"caveat": "caveat predict", "caveat-aperture": "caveat aperture predict"}

type Description = dict[str, Any]
type Migration = Callable[[Description, Mapping[str, np.ndarray]], None]
"""Turns a description into the next version's, in place. It may put an array where a key would be."""


@dataclass(frozen=True)
class FileFormat[R: Record]:
    name: str
    record: type[R]
    migrations: Sequence[Migration]
    """From version 1 on. The version that is written is the one after the last."""
    check: Callable[[R], None]
    """Raises on a record whose parts do not fit together."""

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def write(self, path: PathLike, record: R) -> None:
        arrays: dict[str, np.ndarray] = {}
        description = json.dumps(record.model_dump(context=arrays))
        header = {
            "format": self.name,
            "format_version": str(self.version),
            "description": description,
            "sha256": _checksum(description, arrays),
        }
        stored = safetensors.numpy.save(arrays, header)
        _check_size(len(stored), path)
        with whole_file(path) as temporary:
            temporary.write_bytes(stored)

    def read(self, path: PathLike) -> R:
        with _opened(path) as file:
            header = file.metadata() or {}
            _check_format(header, path, self.name, self.version)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if header.get("sha256") != _checksum(header.get("description", ""), arrays):
            raise CaveatError(f"{path} is damaged: its contents do not match its checksum.")
        try:
            description = json.loads(header["description"])
            for migrate in self.migrations[int(header["format_version"]) - 1 :]:
                migrate(description, arrays)
            record = self.record.model_validate(description, context=arrays)
            self.check(record)
        except MemoryError:
            raise
        except Exception as error:  # Parts that do not fit fail in whatever way NumPy or torch does.
            raise CaveatError(f"{path} is damaged: {_cause(error)}.") from error
        return record


def rename(fields: Description, **names: str) -> None:
    for old, new in names.items():
        fields[new] = fields.pop(old)


def array_of(field: str | np.ndarray, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """An earlier migration may have put the array itself in place of its key."""
    return arrays[field] if isinstance(field, str) else field


def stored_format(path: PathLike) -> str:
    """Empty for a safetensors file that names none."""
    with _opened(path) as file:
        return str((file.metadata() or {}).get("format", ""))


@contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    if not os.path.isfile(path):
        raise CaveatError(f"The model must be a file that exists; got {path}.")
    _check_size(os.path.getsize(path), path)
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except CaveatError:
        raise
    except (SafetensorError, OSError, TypeError, AttributeError, ValueError) as error:
        raise CaveatError(f"{path} is not a caveat model, or is damaged or cut short: {error}.") from None


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"at {'.'.join(map(str, problem['loc']))}, {problem['msg']}"[:MAX_CAUSE]
    return f"its parts do not fit together ({' '.join(str(error).split())[:MAX_CAUSE].rstrip('.')})"


def _check_size(size: int, path: PathLike) -> None:
    if size > MAX_BYTES:
        raise CaveatError(f"A model file may have {MAX_BYTES:,} bytes; got {size:,} in {path}.")


def _check_format(header: dict[str, str], path: PathLike, format: str, version: int) -> None:
    found = header.get("format")
    if found != format and found in COMMANDS:
        raise CaveatError(f"{path} must have the format {format}; got a model for `{COMMANDS[found]}`.")
    if found != format:
        raise CaveatError(f"{path} is a safetensors file, but not a caveat model.")
    if header.get("format_version") not in [str(number + 1) for number in range(version)]:
        raise CaveatError(
            f"{path} has model format {header.get('format_version')}, and this release reads formats "
            f"up to {version}. Upgrade caveat to open it."
        )


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    """safetensors does not notice a changed byte, and a changed weight would give wrong answers silently."""
    digest = hashlib.sha256(description.encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
