"""Write a table as CSV, TSV or Parquet."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from caveat.errors import CaveatError
from caveat.io.files import STANDARD_INPUT, PathLike, whole_file
from caveat.io.reading.columns import FORMULA
from caveat.io.reading.numbers import PLAIN_NUMBER

_SEPARATORS = {"": ",", ".csv": ",", ".tsv": "\t", ".txt": "\t", ".dat": "\t"}
_PARQUET = (".parquet", ".pq")
# Any of these could be taken for a separator or a comment, here or in a spreadsheet.
_NEEDS_QUOTES = r'[,;|\t"\r\n#]'
_BLOCK_ROWS = 65_536
_GZIP_LEVEL = 1
"""Digits hardly shrink further at higher levels, which are many times slower."""


def write_table(frame: pd.DataFrame, path: PathLike | None = None) -> None:
    """Write `frame`, without its index, in the format that the extension names, or as CSV to stdout."""
    write_blocks([to_arrow(frame)], path)


def write_blocks(blocks: Iterable[pa.Table], path: PathLike | None = None) -> None:
    """The same for one block of rows after another. They have the same columns and types."""
    if path is None or os.fspath(path) == STANDARD_INPUT:
        _print(_text(blocks, ","))
        return
    extension, compressed = table_format(path)
    opener: Any = partial(gzip.open, compresslevel=_GZIP_LEVEL) if compressed else open
    # Appending keeps what a redirected /dev/stdout already holds.
    with whole_file(path) as temporary, opener(temporary, "ab") as file:
        if extension not in _PARQUET:
            file.writelines(_text(blocks, _SEPARATORS[extension]))
            return
        rest = iter(blocks)
        first = next(rest)
        repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
        with pq.ParquetWriter(
            file, first.schema, use_dictionary=repeating, write_page_checksum=True
        ) as writer:
            for block in chain([first], rest):
                writer.write_table(block)


def table_format(path: PathLike) -> tuple[str, bool]:
    """The extension that chooses the format, and whether .gz follows it. Raises if it cannot be written."""
    name = Path(path).name.lower()
    extension, compressed = Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")
    if extension not in _SEPARATORS and (compressed or extension not in _PARQUET):
        raise CaveatError(f"A table's name must end in .csv, .tsv or .parquet; got {path}.")
    return extension, compressed


def _print(blocks: Iterator[bytes]) -> None:
    # Bytes are UTF-8 in any locale, but a notebook's stdout takes only text.
    binary = getattr(sys.stdout, "buffer", None)
    sys.stdout.flush()
    for block in blocks:
        if binary is None:
            sys.stdout.write(block.decode())
        else:
            binary.write(block)
    sys.stdout.flush()


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except pa.ArrowInvalid, pa.ArrowTypeError:  # numbers mixed with text
            columns.append(pa.array(column.map(str, na_action="ignore"), from_pandas=True))
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _text(blocks: Iterable[pa.Table], separator: str) -> Iterator[bytes]:
    for position, block in enumerate(blocks):
        columns = [_for_text(column) for column in block.columns]
        if all(c.null_count for c in columns) and pc.any(reduce(pc.and_, map(pc.is_null, columns))).as_py():
            # A row of nothing but separators would be read as an empty line.
            columns = [c.fill_null(float("nan")) if pa.types.is_floating(c.type) else c for c in columns]
        if position == 0:
            yield from _lines([_for_text(pa.array([name])) for name in block.column_names], separator)
        yield from _lines(columns, separator)


def _lines(columns: list[pa.Array], separator: str) -> Iterator[bytes]:
    rows = pa.table(columns, names=[""] * len(columns))
    # A lone column with spaces would be read as aligned text.
    pattern = _NEEDS_QUOTES if len(columns) > 1 else rf"{_NEEDS_QUOTES}|\s"
    quoted = any(_any_match(column, pattern) for column in columns if pa.types.is_large_string(column.type))
    options = csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if quoted else "none"
    )
    for start in range(0, rows.num_rows, _BLOCK_ROWS):
        sink = pa.BufferOutputStream()
        csv.write_csv(rows.slice(start, _BLOCK_ROWS), sink, options)
        yield sink.getvalue().to_pybytes()


def _any_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(pc.unique(text), pattern)).as_py())


def _for_text(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        # The shortest digits of a float32 would be read back as another float64.
        return column.cast(pa.float64())
    if pa.types.is_integer(column.type):
        return column
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise CaveatError(
            f"A cell of a text table must hold one number or text; got {column.type}. Write Parquet."
        ) from None
    if not _any_match(text, f"^{FORMULA}"):
        return text
    guarded = pc.replace_substring_regex(text, f"^({FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, PLAIN_NUMBER), text, guarded)
