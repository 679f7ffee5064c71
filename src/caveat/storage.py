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
from caveat.model import Model
from caveat.options import Options
from caveat.records import Record

FORMAT = "caveat"
FORMAT_VERSION = 2
"""Format 1 lacks only fields that have defaults, so it needs no migration."""
MAX_BYTES = 4 * 2**30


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
    with whole_file(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, header))


def read_model(path: PathLike) -> Contents:
    if not os.path.isfile(path):
        raise CaveatError(f"The model must be a file that exists; got {path}.")
    if os.path.getsize(path) > MAX_BYTES:
        raise CaveatError(
            f"A model file may have {MAX_BYTES:,} bytes; got {os.path.getsize(path):,} in {path}."
        )
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            _check_format(header, path)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError) as error:
        raise CaveatError(f"{path} is not a caveat model, or is damaged or cut short: {error}.") from None
    if header.get("sha256") != _checksum(header.get("description", ""), arrays):
        raise CaveatError(f"{path} is damaged: its contents do not match its checksum.")
    try:
        return Contents.model_validate(json.loads(header["description"]), context=arrays)
    except (ValidationError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise CaveatError(f"{path} is damaged: {error}") from None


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
