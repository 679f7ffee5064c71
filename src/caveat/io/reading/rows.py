"""Lines into rows of cells, one at a time, and what kind of row each is: data, names or units."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

from caveat.errors import CaveatError
from caveat.io.reading.numbers import ANY_NUMBER, MISSING
from caveat.io.reading.options import ALIGNED, MAX_LINE_BYTES

# A spreadsheet's #N/A or #DIV/0! is a cell, not a comment.
COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|(%+|!+|//)(\s|$))", re.IGNORECASE)
_SYMBOLS = (
    r"[fpnuµμmcdhkMGT]?(m|g|s|A|K|Hz|N|Pa|J|Wh?|V|T|eV|rad|mol|bar|Ω|[Oo]hm|[lL]|Gy|Sv|b)|[CFHShÅ]"
    r"|(?i:deg|degrees?|radians?|rpm|ppm|psi|atm|dB|a\.?u\.?|σ|counts?|percent|unitless|dimensionless|in|ft"
    r"|min|sec|seconds?|hours?|days?|years?|\w*met(er|re)s?|\w*grams?|kelvin|lbf?|units?)"
)
_UNIT = re.compile(rf"[(\[{{].*[)\]}}]|[-–—=:_]+|(?!#).*[/^°%²³·].*|(({_SYMBOLS})(-?\d)?[ .*]?){{1,2}}")
_LONGEST_UNIT = 40

is_number = re.compile(ANY_NUMBER).match


class Row(NamedTuple):
    line: int  # the line on which the row ends, counted from 1
    cells: list[str]


def short_lines(text: TextIO) -> Iterator[str]:
    """The lines of a file, without ever holding an endless one."""
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
        if len(line) == MAX_LINE_BYTES:
            raise CaveatError(f"a line must be under {MAX_LINE_BYTES:,} bytes; got more on line {number}.")
        yield line


def split_rows(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[Row]:
    """Yield the rows that are neither empty nor comments."""
    lines = ("" if COMMENT.match(line) else line for line in lines)
    if separator == ALIGNED:
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 0
    try:
        for cells in reader:
            line = reader.line_num
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(line, stripped)
    except csv.Error as error:
        if strict:
            raise CaveatError(
                f"quotes must enclose a whole cell; got a stray one on line {line + 1}."
            ) from error


def ragged(row: Row, width: int, separator: str) -> str:
    """The message for a row of the wrong length."""
    name = {"\t": "tab", ALIGNED: "space"}.get(separator, separator)
    return (
        f"every row must have {width} cells; got {len(row.cells)} on line {row.line}, split at {name!r}. "
        "Mend the line, start it with # if it is a remark, or set separator if that is the wrong one."
    )


def is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)


def all_numbers(cells: list[str]) -> bool:
    return not any(map(is_text, cells))


def are_names(cells: list[str], numeric: list[int], separator: str) -> bool:
    """Tell a header from a first row of data. `numeric` lists the columns that hold numbers."""
    numbers = [cell for cell in cells if is_number(cell)]
    if not numbers:
        # Na and NA are fair names, but a row of nothing else is a failed run.
        return not all_numbers(cells)
    # pandas labels the columns of an array 0, 1, 2, ...
    counting = numbers == [str(i) for i in range(len(numbers))] and len(numbers) > 2
    leading = next((cells[i] for i in numeric if i < len(cells) and cells[i]), "text")
    return is_text(leading) or (counting and separator != ALIGNED)


def are_units(cells: list[str], numeric: list[int], width: int) -> bool:
    """Whether a row holds units, or is a rule. A pure number may have the unit 1, or in aligned text none."""
    if len(cells) != width:
        return all(map(is_unit, filter(None, cells)))
    units = [cells[i] for i in numeric if is_text(cells[i])]
    numbers = [cell for cell in cells if is_number(cell)]
    if set(numbers) - {"1"} or len(numbers) >= len(units):
        return False
    known = list(filter(is_unit, units))
    # A failed run keeps its label, and repeats one mark, such as a dash, for its numbers.
    labelled = any(cells[i].strip("-–—=:_()[] ") for i in set(range(width)).difference(numeric))
    return 2 * len(known) > len(units) and (not labelled or len(set(known)) > 1 or known[0][0] in "([")


def is_unit(cell: str) -> bool:
    return len(cell) <= _LONGEST_UNIT and is_text(cell) and bool(_UNIT.fullmatch(cell))


def is_heading(cells: list[str], numeric: list[int], width: int) -> bool:
    """Whether a row holds units or names. A failed run has its inputs, and repeats one word after them."""
    if len(cells) != width or any(map(is_number, cells)):
        return False
    words = {cells[i] for i in numeric if is_text(cells[i])}
    labels = [cells[i] for i in set(range(width)).difference(numeric)]
    return len(words) > 1 or bool(words and labels and not any(labels))
