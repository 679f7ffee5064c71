"""Find the separator and the header of a text table from its first lines.

Library sniffers take ragged rows for a preamble and drop them, or split decimal commas, so the rule is here.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice, takewhile
from statistics import multimode
from typing import Any, NamedTuple

from caveat.errors import CaveatError
from caveat.tables.reading_columns import ANY_NUMBER, MISSING

ALIGNED = " "
# The likelier a character is to occur inside a cell, the later it comes.
SEPARATORS = ("\t", ";", "|", ",", ALIGNED)
# A spreadsheet's #N/A or #DIV/0! is a cell, not a comment.
COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])", re.IGNORECASE)
_SAMPLE_LINES = 1000
_PROFILE_ROWS = 50
_is_number = re.compile(ANY_NUMBER).match


class Row(NamedTuple):
    line: int  # the line on which the row ends, counted from 1
    cells: list[str]


class Fit(NamedTuple):
    """How well a separator explains the lines, weightiest sign first."""

    header_over_numbers: bool = False
    only_numbers: bool = False
    delimited_header: bool = False


@dataclass
class Layout:
    separator: str
    width: int  # cells in a row of data
    names: list[str]  # empty where the header leaves a column unnamed
    skipped_lines: int = 0
    fit: Fit = field(default_factory=Fit)
    problem: str = ""


def find_layout(file: Any, separator: str | None, decimal: str | None) -> Layout:
    """Try each separator on the start of a binary file, and keep the one that gives the best table."""
    with text_lines(file) as text:
        lines = list(islice(text, _SAMPLE_LINES))
    if separator:
        best = _layout(lines, separator)
    else:
        layouts = (_layout(lines, candidate) for candidate in SEPARATORS)
        # Only a header can show that commas separate cells as well as decimals.
        plausible = [x for x in layouts if x.width > 1 and (x.separator != decimal or x.fit.delimited_header)]
        one_column = _layout(lines, ";" if decimal == "," else ",")
        best = max(plausible, key=lambda layout: layout.fit, default=one_column)
    if best.problem:
        raise CaveatError(best.problem)
    return best


@contextmanager
def text_lines(file: Any) -> Iterator[io.TextIOWrapper]:
    """View a binary file as text from its start, and leave it open."""
    file.seek(0)
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    try:
        yield text
    finally:
        text.detach()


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


def _layout(lines: list[str], separator: str) -> Layout:
    rows = list(split_rows(lines, separator))
    if not rows:
        return Layout(separator, 0, [], problem="a table needs rows; got an empty file.")
    # The last rows are the surest to be data.
    tail = [row.cells for row in rows[len(rows) // 2 :][-_PROFILE_ROWS:]]
    overall = Counter(len(row.cells) for row in rows)
    width = max(multimode(map(len, reversed(tail))), key=lambda count: overall[count])
    columns = list(zip(*(cells for cells in tail if len(cells) == width), strict=True))
    numeric = [i for i, column in enumerate(columns) if _holds_numbers(column)]
    # The first column may lack a name, as an index written by pandas does.
    needed = [i for i, column in enumerate(columns) if i > 0 and any(column)]

    def is_full(cells: list[str]) -> bool:
        return not any(cells[width:]) and all(i < len(cells) and cells[i] for i in needed)

    def is_header(cells: list[str]) -> bool:
        return is_full(cells) and _are_names(cells, numeric, separator)

    start = next((i for i, row in enumerate(rows) if is_full(row.cells) or _all_numbers(row.cells)), 0)
    start = _past_title(rows, start, numeric, width)
    first = rows[start]
    remarks = list(takewhile(lambda line: COMMENT.match(line) or not line.strip(), lines))
    header = first.cells if is_header(first.cells) and (numeric or start == 0) else []
    layout = Layout(separator, width, [f"x{i}" for i in range(width)], first.line if header else len(remarks))
    if start == 0 and (not header or any(map(_is_number, header))):
        commented = _last_words(remarks, separator)
        if is_header(commented):
            header, layout.skipped_lines = commented, len(remarks)

    if header:
        layout.names = (header + [""] * width)[:width]
        below = next((row for row in rows if row.line > layout.skipped_lines), None)
        if below and _is_heading(below.cells, numeric, width):
            layout.problem = (
                f"a table must have one header row; got units or a second header on line {below.line} "
                f"({', '.join(below.cells[:4])}). Start the line that does not hold the names with #."
            )
    elif start > 0 and len(rows[start - 1].cells) != width:
        layout.problem = ragged(rows[start - 1], width, separator)
    elif start > 0:
        layout.problem = f"the header must name every column; got a gap on line {rows[start - 1].line}."
    regular = all(len(cells) == width and _all_numbers(cells) for cells in tail)
    layout.fit = Fit(bool(header and numeric), regular, bool(header) and separator != ALIGNED)
    return layout


def _past_title(rows: list[Row], start: int, numeric: list[int], width: int) -> int:
    """A title can have as many cells as the header by chance; a gap below it tells them apart."""
    for i in range(start + 1, len(rows)):
        if len(rows[i - 1].cells) == width and any(map(_is_number, rows[i - 1].cells)):
            break
        if rows[i].line > rows[i - 1].line + 1 and _is_heading(rows[i].cells, numeric, width):
            return i
    return start


def _last_words(remarks: list[str], separator: str) -> list[str]:
    """The cells of the last comment line that is more than a rule or a row of numbers."""
    for row in split_rows((line.strip().lstrip("#") for line in reversed(remarks)), separator):
        if any(_is_text(cell) and re.search(r"[^\W\d_]", cell) for cell in row.cells):
            return row.cells
    return []


def _is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not _is_number(cell)


def _all_numbers(cells: list[str]) -> bool:
    return not any(map(_is_text, cells))


def _holds_numbers(column: tuple[str, ...]) -> bool:
    return sum(map(bool, map(_is_number, column))) >= max(1, sum(map(_is_text, column)))


def _are_names(cells: list[str], numeric: list[int], separator: str) -> bool:
    """Tell a header from a first row of data."""
    numbers = [cell for cell in cells if _is_number(cell)]
    if not numbers:
        # Na and NA are fair names, but a row of nothing else is a failed run.
        return not _all_numbers(cells)
    # pandas labels the columns of an array 0, 1, 2, ...
    counting = numbers == [str(i) for i in range(len(numbers))] and len(numbers) > 2
    leading = next((cells[i] for i in numeric if i < len(cells) and cells[i]), "text")
    return _is_text(leading) or (counting and separator != ALIGNED)


def _is_heading(cells: list[str], numeric: list[int], width: int) -> bool:
    """Whether a row holds units or names. A failed run has its inputs, and repeats one word after them."""
    if len(cells) != width or any(map(_is_number, cells)):
        return False
    words = {cells[i] for i in numeric if _is_text(cells[i])}
    bracketed = any(word[0] + word[-1] in ("()", "[]") for word in words)
    labels = [cell for i, cell in enumerate(cells) if i not in numeric]
    return len(words) > 1 or bracketed or bool(words and labels and not any(labels))
