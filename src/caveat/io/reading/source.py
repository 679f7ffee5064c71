"""From a path to a regular file that can be read twice, and the format that its first bytes name."""

import codecs
import gzip
import io
import os
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from caveat.errors import CaveatError
from caveat.io.files import STANDARD_INPUT, PathLike

TEXT, PARQUET, EXCEL, NUMPY, HDF5 = "text", "Parquet", "Excel", "NumPy", "HDF5"
MAX_UNPACKED_BYTES = 16 * 2**30
_ZIP = b"PK\x03\x04"
_SIGNATURES = {
    b"PAR1": PARQUET,
    _ZIP: EXCEL,
    b"\xd0\xcf\x11\xe0": EXCEL,
    b"\x93NUMPY": NUMPY,
    b"\x89HDF": HDF5,
}
_REFUSED_SIGNATURES = {
    b"ARROW1": "a Feather file",
    b'{"': "a JSON file",
    b"[{": "a JSON file",
    b"BZh9": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"MATLAB ": "a MATLAB file",
    b"root\0": "a ROOT file",
    b"version https://git-lfs": "a Git LFS pointer in place of the data",
}


@dataclass(frozen=True)
class SourceFile:
    path: Path
    kind: str
    gzipped: bool = False
    """Only text stays packed, and text is always UTF-8."""

    @classmethod
    def open(cls, path: PathLike, scratch: Path, encoding: str | None) -> SourceFile:
        local = _regular_file(path, scratch / "piped")
        with local.open("rb") as file:
            source = cls(local, TEXT, gzipped=file.read(2) == b"\x1f\x8b")
        with source.bytes() as file:
            start = file.read(512)
            file.seek(0)
            if kind := next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), None):
                local = _copied(file, scratch / "unpacked") if source.gzipped else local
                return cls(local, _zipped_kind(local) if start.startswith(_ZIP) else kind)
            if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                encoding = encoding or "utf-16"
            _refuse_other_formats(start, encoding)
            if encoding is None:
                return source
            with (
                io.TextIOWrapper(file, encoding, newline="") as text,
                (scratch / "recoded").open("w", encoding="utf-8", newline="") as recoded,
            ):
                shutil.copyfileobj(text, recoded)
            return cls(scratch / "recoded", TEXT)

    def bytes(self) -> Any:
        return gzip.open(self.path) if self.gzipped else self.path.open("rb")

    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.bytes(), encoding="utf-8-sig", newline="")


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Libraries for binary formats meet a damaged file with errors of any type, a Rust panic among them."""
    try:
        yield
    except CaveatError, KeyboardInterrupt, SystemExit, GeneratorExit:
        raise
    except BaseException as error:
        cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise CaveatError(f"this {kind} file is damaged, cut short or not a table: {cause}.") from error


def _regular_file(path: PathLike, copy: Path) -> Path:
    if os.fspath(path) == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise CaveatError("a table must be piped or redirected into it; got nothing.")
        return _copied(sys.stdin.buffer, copy)
    local = Path(os.path.expanduser(path))
    if local.is_fifo():
        with local.open("rb") as pipe:
            return _copied(pipe, copy)
    if local.exists() and not local.is_file():
        found = "folder" if local.is_dir() else "device"
        raise CaveatError(f"a table must be a file or a pipe; got a {found}.")
    return local


def _copied(stream: IO[bytes], path: Path) -> Path:
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return path


def _zipped_kind(path: Path) -> str:
    with decoding("Excel or NPZ"), zipfile.ZipFile(path) as archive:
        names, size = archive.namelist(), sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise CaveatError(f"an archive may unpack to {MAX_UNPACKED_BYTES:,} bytes; got {size:,}.")
        if all(name.endswith(".npy") for name in names):
            return NUMPY
        if not any(name.startswith("xl/") or name == "content.xml" for name in names):
            raise CaveatError("a zip archive must be a workbook or an NPZ file; got another. Unpack it.")
        # The workbook reader stops at a sheet's last row, before it would check the sum.
        if damaged := archive.testzip():
            raise CaveatError(f"this Excel file is damaged: {damaged} does not match its checksum.")
    return EXCEL


def _refuse_other_formats(start: bytes, encoding: str | None) -> None:
    found = next((name for mark, name in _REFUSED_SIGNATURES.items() if start.startswith(mark)), None)
    if found is None and encoding is None and b"\0" in start:
        found = "binary data, or UTF-16 text with no byte-order mark, for which set encoding"
    if found:
        raise CaveatError(f"a table must be text, Excel, Parquet, NumPy or HDF5; got {found}.")
