"""Write a table as CSV, TSV or Parquet."""

import gzip
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from caveat.errors import CaveatError
from caveat.files import PathLike, whole_file
from caveat.tables.reading_columns import FORMULA

_SEPARATORS = {"": ",", ".csv": ",", ".tsv": "\t", ".txt": "\t", ".dat": "\t"}
_PARQUET = (".parquet", ".pq")
_SIGNED_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# Any of these could be taken for a separator or a comment, here or in a spreadsheet.
_NEEDS_QUOTES = r'[,;|\t"\r\n#]'
_BLOCK_ROWS = 65_536


def write_table(frame: pd.DataFrame, path: PathLike | None = None) -> None:
    """Write `frame`, without its index, in the format that the extension names, or as CSV to stdout."""
    if path is None:
        _print(_text_blocks(frame, ","))
        return
    extension, compressed = table_format(path)
    # Appending keeps what a redirected /dev/stdout already holds.
    with whole_file(path) as temporary, (gzip.open if compressed else open)(temporary, "ab") as file:
        if extension in _PARQUET:
            pq.write_table(_to_arrow(frame), file)
        else:
            file.writelines(_text_blocks(frame, _SEPARATORS[extension]))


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


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers mixed with text
            columns.append(pa.array(column.map(str, na_action="ignore"), from_pandas=True))
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _text_blocks(frame: pd.DataFrame, separator: str) -> Iterator[bytes]:
    table = _to_arrow(frame)
    columns = [_for_text(column) for column in table.columns]
    if all(column.null_count for column in columns) and frame.isna().all(axis=1).any():
        # A row of nothing but separators would be read as an empty line.
        columns = [c.fill_null(float("nan")) if pa.types.is_floating(c.type) else c for c in columns]
    header = [_for_text(pa.array([name])) for name in table.column_names]
    for part in (header, columns):
        rows = pa.table(part, names=table.column_names)
        texts = [column for column in part if pa.types.is_large_string(column.type)]
        # A lone column with spaces would be read as aligned text.
        pattern = _NEEDS_QUOTES if len(part) > 1 else rf"{_NEEDS_QUOTES}|\s"
        quoted = any(pc.any(pc.match_substring_regex(column, pattern)).as_py() for column in texts)
        options = csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style="needed" if quoted else "none"
        )
        for start in range(0, rows.num_rows, _BLOCK_ROWS):
            sink = pa.BufferOutputStream()
            csv.write_csv(rows.slice(start, _BLOCK_ROWS), sink, options)
            yield sink.getvalue().to_pybytes()


def _for_text(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        # The shortest digits of a float32 would be read back as another float64.
        return column.cast(pa.float64())
    if pa.types.is_integer(column.type):
        return column
    if pa.types.is_nested(column.type):
        raise CaveatError(f"A cell of a text table must hold one value; got {column.type}. Write Parquet.")
    text = column.cast(pa.large_string())
    guarded = pc.replace_substring_regex(text, f"^({FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, _SIGNED_NUMBER), text, guarded)
