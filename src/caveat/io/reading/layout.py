"""Find the separator and the header of a text table from its first lines.

Library sniffers take ragged rows for a preamble and drop them, or split decimal commas, so the rule is here.
"""

import re
from collections import Counter
from itertools import pairwise
from statistics import multimode

from caveat.errors import CaveatError
from caveat.io.reading.header import (
    SeparatorScore,
    TextLayout,
    find_header,
    is_remark,
    skip_units,
    take_header,
)
from caveat.io.reading.options import ALIGNED, MAX_LINE_BYTES, SEPARATORS, ReadOptions, check_size
from caveat.io.reading.rows import (
    all_numbers,
    is_number,
    is_text,
    short_lines,
    split_rows,
)
from caveat.io.reading.source import SourceFile

_SAMPLE_ROWS = 1000
_PROFILE_ROWS = 50
_ONE_NUMBER = re.compile(r"[-+]?\d+(,(?P<fraction>\d+))?([eE][-+]?\d+)?")


def find_layout(source: SourceFile, options: ReadOptions) -> TextLayout:
    """Try each separator on the start of the file, and keep the one that gives the best table."""
    lines, decimal = _sample(source, options.header or 0), options.decimal
    for number, (line, below) in enumerate(pairwise(lines), 2):
        # TFS says which line holds the names. Its own library pads a short row and rounds the last digit.
        if line.startswith("*") and below.startswith("$") and "%" in below:
            names = line[1:].split()
            return TextLayout(ALIGNED, len(names), names, number)
    if options.separator:
        best = _layout(lines, options.separator, options)
    else:
        layouts = [_layout(lines, candidate, options) for candidate in SEPARATORS]
        # Only a header can show that commas separate cells as well as decimals.
        plausible = [x for x in layouts if x.width > 1 and (x.separator != decimal or x.fit.delimited_header)]
        one_column = layouts[SEPARATORS.index(";" if decimal == "," else ",")]
        best = max(plausible, key=lambda layout: layout.fit, default=one_column)
        if best.separator == "," and decimal is None:
            _refuse_split_decimals(best, lines)
    if best.problem:
        raise CaveatError(best.problem)
    check_size(0, best.width)
    return best


def _refuse_split_decimals(layout: TextLayout, lines: list[str]) -> None:
    """One column of decimal commas passes for two of integers, but for a lone name or a cell such as 05."""
    first, *rest = [line.strip() for line in lines if not is_remark(line)] or [""]
    numbers = list(filter(None, map(_ONE_NUMBER.fullmatch, rest)))
    if layout.width != 2 or layout.fit.delimited_header or not 0 < len(numbers) == len(rest):
        return
    if "," not in first or any(re.match(r"0\d", number["fraction"] or "") for number in numbers):
        raise CaveatError(
            f"a comma must plainly part either cells or decimals; got lines such as {rest[-1]!r}. "
            "Set decimal to ',' for one column, or separator to ',' for two."
        )


def _sample(source: SourceFile, header: int) -> list[str]:
    lines, rows, size = [], -header, 0
    with source.text() as text:
        for line in short_lines(text):
            lines.append(line)
            rows, size = rows + (not is_remark(line)), size + len(line)
            if rows >= _SAMPLE_ROWS or size > (MAX_LINE_BYTES if rows < 10 else MAX_LINE_BYTES // 10):
                break
    return lines


def _layout(lines: list[str], separator: str, options: ReadOptions) -> TextLayout:
    above = options.header or 0
    rows = list(split_rows([""] * min(above, len(lines)) + lines[above:], separator))
    if not rows:
        found = f"none below line {above}" if above else "an empty file"
        return TextLayout(separator, 0, [], problem=f"a table needs rows; got {found}.")
    # The last rows are the surest to be data.
    tail = [row.cells for row in rows[len(rows) // 2 :][-_PROFILE_ROWS:]]
    overall = Counter(len(row.cells) for row in rows)
    width = max(multimode(map(len, reversed(tail))), key=lambda count: overall[count])
    columns = list(zip(*(cells for cells in tail if len(cells) == width), strict=True))
    numeric = [i for i, column in enumerate(columns) if _holds_numbers(column)]
    layout = TextLayout(separator, width, [f"{options.prefix}{i}" for i in range(width)])
    if options.header is None:
        header = find_header(layout, lines, rows, columns, numeric)
    else:
        header = take_header(layout, lines, rows, options.header, numeric)
    if header:
        layout.names = (header + [""] * width)[:width]
        skip_units(layout, lines, rows, numeric, sure=options.header is not None)
    regular = all(len(cells) == width and all_numbers(cells) for cells in tail)
    layout.fit = SeparatorScore(bool(header and numeric), regular, bool(header) and separator != ALIGNED)
    return layout


def _holds_numbers(column: tuple[str, ...]) -> bool:
    return sum(map(bool, map(is_number, column))) >= max(1, sum(map(is_text, column)))
