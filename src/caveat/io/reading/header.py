"""Which line of a text table holds the names, and where the data start."""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from caveat.io.reading.options import ALIGNED
from caveat.io.reading.rows import (
    COMMENT,
    Row,
    all_numbers,
    are_names,
    are_units,
    is_heading,
    is_number,
    is_text,
    ragged,
    split_rows,
)

_INTRODUCTION = re.compile(r".*:|(parameter|column|field|name|variable)s?", re.IGNORECASE)


class SeparatorScore(NamedTuple):
    """How well a separator explains the lines, weightiest sign first."""

    header_over_numbers: bool = False
    only_numbers: bool = False
    delimited_header: bool = False


@dataclass
class TextLayout:
    separator: str
    width: int  # cells in a row of data
    names: list[str]  # empty where the header leaves a column unnamed
    skipped_lines: int = 0
    fit: SeparatorScore = field(default_factory=SeparatorScore)
    problem: str = ""


def find_header(
    layout: TextLayout, lines: list[str], rows: list[Row], columns: list[tuple[str, ...]], numeric: list[int]
) -> list[str]:
    width, separator = layout.width, layout.separator
    if separator == ALIGNED:
        rows = [row._replace(cells=_with_their_units(row.cells, width)) for row in rows]
    # The first column may lack a name, as an index written by pandas does.
    needed = [i for i, column in enumerate(columns) if i > 0 and any(column)]

    def is_full(cells: list[str]) -> bool:
        return not any(cells[width:]) and all(i < len(cells) and cells[i] for i in needed)

    def is_header(cells: list[str]) -> bool:
        return is_full(cells) and are_names(cells, numeric, separator)

    start = next((i for i, row in enumerate(rows) if is_full(row.cells) or all_numbers(row.cells)), 0)
    start = _past_title(rows, start, numeric, width)
    first, remarks = rows[start], list(takewhile(is_remark, lines))
    header = first.cells if is_header(first.cells) and (numeric or start == 0) else []
    layout.skipped_lines = first.line if header else len(remarks)
    if start == 0 and (any(map(is_number, header)) or all(map(_is_bracketed, header))):
        commented = _last_words(remarks, separator, width)
        if is_header(commented):
            header, layout.skipped_lines = commented, len(remarks)
    if not header and start > 0:
        layout.problem = (
            f"the header must name every column; got a gap on line {rows[start - 1].line}."
            if len(rows[start - 1].cells) == width
            else ragged(rows[start - 1], width, separator)
        ) + " Or set header to the line that holds the names, or to 0."
    return header


def take_header(
    layout: TextLayout, lines: list[str], rows: list[Row], line: int, numeric: list[int]
) -> list[str]:
    if not line:
        titles = takewhile(lambda row: not _is_data(row.cells, layout.width), rows if numeric else [])
        layout.skipped_lines = max([len(list(takewhile(is_remark, lines))), *(row.line for row in titles)])
        return []
    layout.skipped_lines = line
    cells = _uncommented(lines[line - 1], layout.separator, layout.width)
    if any(cells[layout.width :]) or (len(cells) < layout.width and layout.separator == ALIGNED) or not cells:
        layout.problem = ragged(Row(line, cells), layout.width, layout.separator)
        return []
    return cells


def skip_units(layout: TextLayout, lines: list[str], rows: list[Row], numeric: list[int], sure: bool) -> None:
    """Moves past the units, rules and remarks below a header. Other words raise doubt, unless `sure`."""
    for row in (row for row in rows if row.line > layout.skipped_lines):
        heading = is_heading(row.cells, numeric, layout.width)
        if not (are_units(row.cells, numeric, layout.width) or (sure and heading)):
            if heading:
                layout.problem = (
                    f"a table must have one header row; got units or a second header on line {row.line} "
                    f"({', '.join(row.cells[:4])}). Set header to the line that holds the names."
                )
            break
        layout.skipped_lines = row.line
    for line in takewhile(is_remark, lines[layout.skipped_lines :]):
        if any(is_number(cell.strip()) for cell in line.split(layout.separator)):
            break
        layout.skipped_lines += 1


def _past_title(rows: list[Row], start: int, numeric: list[int], width: int) -> int:
    """A title can have as many cells as the header by chance; a gap below it tells them apart."""
    for i in range(start + 1, len(rows)):
        if len(rows[i - 1].cells) == width and any(map(is_number, rows[i - 1].cells)):
            break
        if rows[i].line > rows[i - 1].line + 1 and is_heading(rows[i].cells, numeric, width):
            return i
    return start


def _last_words(remarks: list[str], separator: str, width: int) -> list[str]:
    """The cells of the last comment line that is more than a rule, units or a row of numbers."""
    if len(remarks) == 1 and separator != ALIGNED and remarks[0].startswith("%"):
        # Alone, it starts a name, such as "% error".
        return [cell.strip() for cell in remarks[0].split(separator)]
    for line in reversed(remarks):
        cells = _uncommented(line, separator, width)
        if any(is_text(cell) and re.search(r"[^\W\d_]", cell) and not _is_bracketed(cell) for cell in cells):
            return cells
    return []


def _uncommented(line: str, separator: str, width: int) -> list[str]:
    """Without the comment mark, or a word before the names, as in "# Columns: a b"."""
    line = line.strip().lstrip("#%!/") if COMMENT.match(line) else line
    cells = next(split_rows([line], separator), Row(0, [])).cells
    if cells and _INTRODUCTION.fullmatch(cells[0]):
        cells = _with_their_units(cells, width + 1)
    cells = _with_their_units(cells, width)
    return cells[1:] if len(cells) == width + 1 and _INTRODUCTION.fullmatch(cells[0]) else cells


def _with_their_units(cells: list[str], width: int) -> list[str]:
    """In aligned text, the name "x [m]" has been split in two."""
    if len(cells) <= width:
        return cells
    joined = cells[:1]
    for cell in cells[1:]:
        if _is_bracketed(cell) and is_text(joined[-1]):
            joined[-1] += f" {cell}"
        else:
            joined.append(cell)
    return joined if len(joined) == width else cells


def is_remark(line: str) -> bool:
    return bool(COMMENT.match(line)) or not line.strip()


def _is_bracketed(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("()", "[]")


def _is_data(cells: list[str], width: int) -> bool:
    return all_numbers(cells) or (len(cells) == width and any(map(is_number, cells)))
