"""Read a table from a local file."""

import gzip
import os
import zlib
from collections import Counter
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from caveat.errors import CaveatError
from caveat.files import PathLike
from caveat.tables.delimited import read_cells
from caveat.tables.reading_columns import convert_columns
from caveat.tables.reading_layout import ALIGNED, SEPARATORS, find_layout

_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": ALIGNED}
_REFUSED_SIGNATURES = {
    b"PK\x03\x04": "an Excel workbook, NPZ file or other zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy array file",
    b"ARROW1": "a Feather file",
    b"@ ": "a TFS table",
    b'{"': "a JSON file",
    b"[{": "a JSON file",
}


def read_table(path: PathLike, *, separator: str | None = None, decimal: str | None = None) -> pd.DataFrame:
    """Read delimited text, aligned text or Parquet. The content decides the format, not the extension.

    `separator` (",", ";", "|", "tab" or "space") and `decimal` ("." or ",") are needed only where an error
    asks for them. A column in which any cell is neither a number nor missing comes back as text.
    """
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if separator not in SEPARATORS:
            raise CaveatError(f"separator must be ',', ';', '|', 'tab' or 'space'; got {separator!r}.")
    if decimal not in (None, ".", ","):
        raise CaveatError(f"decimal must be '.' or ','; got {decimal!r}.")
    try:
        table = _read(Path(os.path.expanduser(path)), separator, decimal)
    except UnicodeDecodeError as error:
        raise CaveatError(
            f"Cannot read {path}: text must be UTF-8; got the byte {error.object[error.start]:#04x}. "
            "Save the file as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from error
    except OSError as error:
        raise CaveatError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (CaveatError, pa.ArrowException, EOFError, zlib.error) as error:
        raise CaveatError(f"Cannot read {path}: {error}") from error
    return table.to_pandas(ignore_metadata=True, self_destruct=True)


def _read(path: Path, separator: str | None, decimal: str | None) -> pa.Table:
    if path.exists() and not path.is_file():
        raise CaveatError(f"a table must be a regular file; got a {'folder' if path.is_dir() else 'stream'}.")
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PAR1":
        table = _read_parquet(path)
    else:
        opener = gzip.open if signature.startswith(b"\x1f\x8b") else open
        with opener(path, "rb") as file:
            _refuse_other_formats(file.read(512))
            file.seek(0)
            layout = find_layout(file, separator, decimal)
            table = convert_columns(read_cells(file, layout), decimal, layout.separator)
    if table.num_rows == 0:
        raise CaveatError("a table needs at least one row of data; got none.")
    for name, count in Counter(table.column_names).items():
        if count > 1:
            raise CaveatError(f"column names must differ; got {name!r} {count} times.")
    return table


def _refuse_other_formats(start: bytes) -> None:
    for signature, name in _REFUSED_SIGNATURES.items():
        if start.startswith(signature):
            raise CaveatError(f"a table must be delimited text or Parquet; got {name}. Export it as CSV.")
    if b"\0" in start:
        raise CaveatError("a table must be UTF-8 text or Parquet; got binary data or UTF-16 text.")


def _read_parquet(path: Path) -> pa.Table:
    # An open file, because Arrow would take a name such as s3://runs for an address.
    with pa.OSFile(str(path)) as file:
        table = pq.ParquetFile(file).read()
    # pandas keeps an evenly spaced index in the metadata alone.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == table.num_rows:
                table = table.append_column(str(index["name"]), pa.array(values))
    for position, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            # Arrow's direct cast is not correctly rounded.
            table = table.set_column(position, field.name, table[position].cast("string").cast("float64"))
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
