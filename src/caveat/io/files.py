"""Reads settings files. Output files are written whole or not at all, and never over an input."""

import os
import secrets
import shutil
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from caveat.errors import CaveatError

PathLike = str | os.PathLike[str]
STANDARD_INPUT = "-"


def check_output(output: PathLike, *inputs: PathLike | None) -> None:
    """Refuse an output path that cannot or must not be written, before any work is spent on it."""
    if os.path.isdir(output) or os.fspath(output).endswith(("/", os.sep)):
        raise CaveatError(f"The output must be a file; got the folder {output}.")
    folder = os.path.dirname(os.path.realpath(output))
    if not os.path.isdir(folder):
        raise CaveatError(f"The folder of the output must exist; got {output}.")
    for given in filter(None, inputs):
        source = "/dev/stdin" if os.fspath(given) == STANDARD_INPUT else os.path.expanduser(given)
        if os.path.isfile(output) and os.path.isfile(source) and os.path.samefile(output, source):
            raise CaveatError(f"The output must not overwrite an input; got {output} for both.")
    # A rename would replace even a file that its owner has made read-only.
    for path in () if _is_stream(output) else (folder, output):
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise CaveatError(f"The output must be writable; got {path}, which is read-only.")


def check_standard_output(*inputs: PathLike | None) -> None:
    """The shell may have pointed it at an input, as in `>> runs.csv`."""
    if sys.stdout is None:
        raise CaveatError("Results need standard output or --output; got a closed stream.")
    if os.path.isfile("/dev/stdout"):
        check_output("/dev/stdout", *inputs)


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place only if the block succeeds.

    A device or pipe, such as /dev/stdout, cannot be replaced and is yielded as it is.
    """
    check_output(path)
    try:
        if _is_stream(path):
            yield Path(path)
            return
        target = Path(os.path.realpath(path))
        # Some writers choose their format by the suffix.
        temporary = target.with_name(f".caveat-{secrets.token_hex(6)}{target.suffix}")
        try:
            temporary.touch(exist_ok=False)
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CaveatError(f"Cannot write {path}: {error.strerror or error}.") from error


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CaveatError(f"Cannot read {path}: {error.strerror or error}.") from None
    except ValueError as error:
        raise CaveatError(f"{path} must be a TOML file; got: {error}.") from None


def _is_stream(path: PathLike) -> bool:
    # Under a shell redirection these names resolve to a regular file, which the shell still holds open.
    descriptor = os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/"))
    return descriptor or (os.path.exists(path) and not os.path.isfile(path))
