"""Read a table from a local file or standard input, whole or in blocks."""

import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from caveat.errors import CaveatError
from caveat.io.files import STANDARD_INPUT, PathLike
from caveat.io.reading.arrays import read_hdf5, read_numpy
from caveat.io.reading.numbers import PLAIN_NUMBER
from caveat.io.reading.options import SEPARATOR_NAMES, ReadOptions, check_size
from caveat.io.reading.parquet import read_parquet
from caveat.io.reading.sheets import write_sheet
from caveat.io.reading.source import EXCEL, HDF5, NUMPY, PARQUET, TEXT, SourceFile
from caveat.io.reading.text import read_text

_TYPED_READERS = {PARQUET: read_parquet, NUMPY: read_numpy, HDF5: read_hdf5}


def read_table(
    path: PathLike,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    header: int | None = None,
    names: Iterable[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    prefix: str = "x",
) -> pd.DataFrame:
    """Read delimited or aligned text, TFS, Excel, Parquet, NumPy or HDF5. The content decides the format.

    `path` may be "-" for standard input. A column in which any cell is neither a number nor missing comes
    back as text. Most files need no option, and an error names the one that would settle a doubt.

    Parameters
    ----------
    separator
        ",", ";", "|", "tab" or "space".
    decimal
        "." or ",". The other mark then sets thousands apart.
    missing
        The file's own codes for a missing value, such as -999 or "No_Data".
    header
        The line that holds the names, counted from 1, or 0 if none does.
    names
        For every column, in place of those in the file.
    sheet
        The sheet of a workbook, or a pattern for the arrays of an NPZ or HDF5 file, such as "train/*".
    encoding
        Of text that is neither UTF-8 nor UTF-16, such as "cp1252".
    prefix
        Columns with no names are called this, followed by 0, 1, …
    """
    options = read_options(separator, decimal, missing, header, names, sheet, encoding, prefix)
    with _naming(path):
        table = pa.concat_tables(_blocks(path, options, whole=True))
        frame = table.to_pandas(ignore_metadata=True, self_destruct=True, split_blocks=len(table) > 100_000)
    pa.default_memory_pool().release_unused()
    return frame


def stream_table(path: PathLike, **options: Any) -> Iterator[pa.Table]:
    """The rows of `read_table`, however many, in blocks that all have the same columns and types.

    Text is read twice, so that a late row can neither change a column's type nor fail after the first block.
    The rows are to be written out again, so a column of IDs such as 007 stays text.
    """
    checked = replace(read_options(**options), ids_as_typed=True)
    with _naming(path):
        yield from _blocks(path, checked, whole=False)


def read_options(
    separator: str | None = None,
    decimal: str | None = None,
    missing: Any = None,
    header: int | None = None,
    names: Iterable[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    prefix: str = "x",
) -> ReadOptions:
    codes = [] if missing is None else [missing] if np.isscalar(missing) else missing
    return ReadOptions(
        separator=separator and SEPARATOR_NAMES.get(separator, separator),
        decimal=decimal,
        missing=tuple(str(code).strip().lower() for code in codes),
        header=header,
        names=tuple(names.split(",") if isinstance(names, str) else () if names is None else names),
        sheet=sheet,
        encoding=encoding,
        prefix=prefix,
    )


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    start = f"Cannot read {'standard input' if os.fspath(path) == STANDARD_INPUT else path}"
    try:
        yield
    except UnicodeDecodeError as error:
        raise CaveatError(
            f"{start}: text must be {error.encoding.upper()}; got the byte {error.object[error.start]:#04x}. "
            "Set encoding, such as cp1252, or save the file as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from error
    except OSError as error:
        raise CaveatError(f"{start}: {error.strerror or error}.") from error
    except (CaveatError, pa.ArrowException, EOFError, UnicodeError, zlib.error) as error:
        raise CaveatError(f"{start}: {error}") from error


def _blocks(path: PathLike, options: ReadOptions, whole: bool) -> Iterator[pa.Table]:
    with TemporaryDirectory(prefix="caveat-") as folder:
        source = SourceFile.open(path, Path(folder), options.encoding)
        if source.kind == EXCEL:
            sheet = SourceFile(Path(folder, "sheet"), TEXT)
            write_sheet(source, sheet.path, options)
            source, options = sheet, replace(options, separator="\t")
        rows = 0
        with closing(_TYPED_READERS.get(source.kind, read_text)(source, options, whole)) as blocks:
            for block in blocks:
                rows += len(block)
                check_size(rows if whole else 0, block.num_columns)
                yield _without_codes(_named(block, options.names), options.missing)
    if not rows:
        raise CaveatError("a table needs at least one row of data; got none.")


def _named(table: pa.Table, names: tuple[str, ...]) -> pa.Table:
    if names and len(names) != table.num_columns:
        raise CaveatError(f"names needs one for each of the {table.num_columns} columns; got {len(names)}.")
    table = table.rename_columns([str(name).strip() for name in names]) if names else table
    for name, count in Counter(table.column_names).items():
        if count > 1:
            raise CaveatError(f"column names must differ; got {name!r} {count} times. Set names to mend it.")
    return table


def _without_codes(table: pa.Table, codes: tuple[str, ...]) -> pa.Table:
    """A code that is a number matches by value, however the file spells it."""
    if not codes:
        return table
    values = []
    for code in codes:
        with suppress(ValueError):
            values.append(float(code.replace(",", ".").replace("−", "-")))
    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            # In single precision, −999.9 is another number.
            kind = pa.float32() if column.type == pa.float32() else pa.float64()
            coded = pc.is_in(column.cast(kind, safe=False), pa.array(values, kind))
            column = pc.if_else(coded, None, column)
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            numbers = pc.if_else(pc.match_substring_regex(column, PLAIN_NUMBER), column, None)
            coded = pc.or_(
                pc.is_in(pc.utf8_lower(column), pa.array(codes, column.type)),
                pc.is_in(numbers.cast(pa.float64()), pa.array(values, pa.float64())),
            )
            column = pc.if_else(coded, None, column)
        columns.append(column)
    return pa.table(columns, names=table.column_names)
