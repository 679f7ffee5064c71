"""The model file: a safetensors file whose header holds a JSON description. Nothing in it is code."""

import hashlib
import json
import os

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
FORMAT_VERSION = 2
"""Format 1 lacks only fields that have defaults, so it needs no migration."""
MAX_BYTES = 4 * 2**30
MAX_CAUSE = 200


class Contents(Record):
    options: Options
    model: Model


def write_model(path: PathLike, contents: Contents) -> None:
    arrays: dict[str, np.ndarray] = {}
    description = json.dumps(contents.model_dump(context=arrays))
    header = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "description": description,
        "sha256": _checksum(description, arrays),
    }
    stored = safetensors.numpy.save(arrays, header)
    _check_size(len(stored), path)
    with whole_file(path) as temporary:
        temporary.write_bytes(stored)


def read_model(path: PathLike) -> Contents:
    if not os.path.isfile(path):
        raise CaveatError(f"The model must be a file that exists; got {path}.")
    _check_size(os.path.getsize(path), path)
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            keys = file.keys() if header.get("format") == FORMAT else []
            arrays = {key: file.get_tensor(key) for key in keys}
    except (SafetensorError, OSError, TypeError, AttributeError, ValueError) as error:
        raise CaveatError(f"{path} is not a caveat model, or is damaged or cut short: {error}.") from None
    _check_format(header, path)
    if header.get("sha256") != _checksum(header.get("description", ""), arrays):
        raise CaveatError(f"{path} is damaged: its contents do not match its checksum.")
    try:
        contents = Contents.model_validate(json.loads(header["description"]), context=arrays)
        check_model(contents.model)
    except MemoryError:
        raise
    except Exception as error:  # Parts that do not fit each other fail in whatever way NumPy or torch does.
        raise CaveatError(f"{path} is damaged: {_cause(error)}.") from error
    return contents


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"at {'.'.join(map(str, problem['loc']))}, {problem['msg']}"[:MAX_CAUSE]
    return f"its parts do not fit together ({' '.join(str(error).split())[:MAX_CAUSE].rstrip('.')})"


def _check_size(size: int, path: PathLike) -> None:
    if size > MAX_BYTES:
        raise CaveatError(f"A model file may have {MAX_BYTES:,} bytes; got {size:,} in {path}.")


def _check_format(header: dict[str, str], path: PathLike) -> None:
    if header.get("format") != FORMAT:
        raise CaveatError(f"{path} is a safetensors file, but not a caveat model.")
    if header.get("format_version") not in [str(version + 1) for version in range(FORMAT_VERSION)]:
        raise CaveatError(
            f"{path} has model format {header.get('format_version')}, and this release reads formats "
            f"up to {FORMAT_VERSION}. Upgrade caveat to open it."
        )


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    """safetensors does not notice a changed byte, and a changed weight would give wrong answers silently."""
    digest = hashlib.sha256(description.encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
