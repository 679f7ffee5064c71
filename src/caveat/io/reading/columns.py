"""Turn columns of cells into numbers, or into text where any cell is not a number."""

import re
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from caveat.io.reading.numbers import (
    MISSING,
    NUMBER,
    DecimalMark,
    holds,
    is_missing,
    plain_spelling,
    trim,
)
from caveat.io.reading.options import ReadOptions

__all__ = ["FORMULA", "MISSING", "Converter"]

# What a spreadsheet would run. Writing adds one apostrophe to it and reading takes one away.
FORMULA = r"'*\s*[=+\-@＝＋－＠]"
# Padded with zeros, or too long for int64.
_ID = r"^\s*(0\d+|9\d{18}|\d{20,})\s*$"


@dataclass
class _Seen:
    """What a column has held so far."""

    numbers: bool = False
    floats: bool = False
    words: bool = False
    words_for_missing: bool = False

    @property
    def type(self) -> pa.DataType:
        # With no number beside it, Na or None is a category.
        if self.words or (self.words_for_missing and not self.numbers):
            return pa.string()
        return pa.float64() if self.floats else pa.int64()


class Converter:
    """Converts each block by all that it has seen, so a second pass gives every block the same meaning."""

    def __init__(self, names: list[str], separator: str, options: ReadOptions) -> None:
        self._given = names
        self._names = [
            re.sub(f"^'({FORMULA})", r"\1", name) or f"unnamed_{i}" for i, name in enumerate(names)
        ]
        self._options, self._mark = options, DecimalMark(separator)
        self._seen = [_Seen() for _ in names]
        self._meanings: set[tuple[object, ...]] = set()

    @property
    def revised(self) -> bool:
        """Whether some block was converted under a meaning that a later one overturned."""
        return len(self._meanings) > 1

    def convert(self, columns: list[pa.Array]) -> pa.Table:
        if codes := [code for code in self._options.missing if not re.fullmatch(r"-?\d+", code)]:
            columns = [
                pc.if_else(pc.is_in(pc.utf8_lower(trim(cells)), pa.array(codes)), "", cells)
                for cells in columns
            ]
        decimal = self._options.decimal or self._mark.after(list(zip(self._names, columns, strict=True)))
        if self._options.ids_as_typed:
            for cells, seen in zip(columns, self._seen, strict=True):
                seen.words = seen.words or _holds_ids(cells, decimal)
        converted = [_convert(cells, decimal, seen) for cells, seen in zip(columns, self._seen, strict=True)]
        self._meanings.add((decimal, *(pa.types.is_string(column.type) for column in converted)))
        return pa.table(converted, names=self._names)

    def finish(self, block: pa.Table) -> pa.Table:
        """In the final types, and without the columns that have neither a name nor a value."""
        kept = [
            (name, column if column.type == seen.type else column.cast(seen.type, safe=False))
            for name, given, seen, column in zip(
                self._names, self._given, self._seen, block.columns, strict=True
            )
            if given or seen.numbers or seen.type == pa.string()
        ]
        return pa.table([column for _, column in kept], names=[name for name, _ in kept])


def _holds_ids(cells: pa.Array, decimal: str) -> bool:
    return not holds(cells, decimal) and pc.match_substring_regex(cells, _ID).true_count > 0


def _convert(cells: pa.Array, decimal: str, seen: _Seen) -> pa.Array:
    # Most columns need none of the slower steps below.
    if not seen.words and (decimal == "." or not holds(cells, ".")):
        with suppress(pa.ArrowInvalid):
            return _to_numbers(cells if decimal == "." else pc.replace_substring(cells, ",", "."), seen)
    cells = trim(cells)
    empty, missing = pc.equal(cells, ""), is_missing(cells)
    is_number = pc.match_substring_regex(cells, NUMBER[decimal])
    if is_number.true_count:
        cells = pc.if_else(is_number, plain_spelling(cells, decimal), cells)
    seen.numbers |= is_number.true_count > 0
    seen.words |= pc.or_(is_number, missing).false_count > 0
    seen.words_for_missing |= missing.true_count > empty.true_count
    if seen.type != pa.string():
        return _to_numbers(pc.if_else(missing, None, cells), seen)
    if holds(cells, "'"):
        cells = pc.replace_substring_regex(cells, f"^'({FORMULA})", r"\1")
    return pc.if_else(empty, None, cells)


def _to_numbers(cells: pa.Array, seen: _Seen) -> pa.Array:
    # A failed cast is slow, so the first cells are tried alone. Floats come first: Arrow reads 0x10 as 16.
    cells[:100].cast(pa.float64())
    numbers = cells.cast(pa.float64())
    seen.numbers |= cells.null_count < len(cells)
    if not seen.floats and not cells.null_count:
        with suppress(pa.ArrowInvalid):
            cells[:100].cast(pa.int64())
            return cells.cast(pa.int64())
    seen.floats = True
    return numbers
