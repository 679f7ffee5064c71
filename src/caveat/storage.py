"""The model file: a safetensors file whose header holds a JSON description. Nothing in it is code."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from caveat.errors import CaveatError
from caveat.files import PathLike, whole_file
from caveat.integrity import check_model
from caveat.model import Model
from caveat.options import Options
from caveat.records import Record

FORMAT = "caveat"
FORMAT_VERSION = 3
"""Earlier formats lack only fields that have defaults, so they need no migration."""
MAX_BYTES = 4 * 2**30
MAX_CAUSE = 200
COMMANDS = {FORMAT: "caveat predict", "caveat-aperture": "caveat aperture predict"}

R = TypeVar("R", bound=Record)


class Contents(Record):
    options: Options
    model: Model


def write_model(path: PathLike, contents: Contents) -> None:
    write_record(path, contents, FORMAT, FORMAT_VERSION)


def read_model(path: PathLike) -> Contents:
    return read_record(path, Contents, FORMAT, FORMAT_VERSION)


def write_record(path: PathLike, record: Record, format: str, version: int) -> None:
    arrays: dict[str, np.ndarray] = {}
    description = json.dumps(record.model_dump(context=arrays))
    header = {
        "format": format,
        "format_version": str(version),
        "description": description,
        "sha256": _checksum(description, arrays),
    }
    stored = safetensors.numpy.save(arrays, header)
    _check_size(len(stored), path)
    with whole_file(path) as temporary:
        temporary.write_bytes(stored)


def read_record(path: PathLike, cls: type[R], format: str, version: int) -> R:
    """Opens every version from 1 to `version`, and tries out each `Model` that the record holds."""
    with _opened(path) as file:
        header = file.metadata() or {}
        _check_format(header, path, format, version)
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    if header.get("sha256") != _checksum(header.get("description", ""), arrays):
        raise CaveatError(f"{path} is damaged: its contents do not match its checksum.")
    try:
        record = cls.model_validate(json.loads(header["description"]), context=arrays)
        for model in _models_in(record):
            check_model(model)
    except MemoryError:
        raise
    except Exception as error:  # Parts that do not fit each other fail in whatever way NumPy or torch does.
        raise CaveatError(f"{path} is damaged: {_cause(error)}.") from error
    return record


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


def _models_in(value: object) -> Iterator[Model]:
    if isinstance(value, Model):
        yield value
    elif isinstance(value, Record):
        for _, field in value:
            yield from _models_in(field)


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
