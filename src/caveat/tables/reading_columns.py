"""Turn columns of cells into numbers, or into text where any cell is not a number."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from caveat.errors import CaveatError

MISSING = ("", "nan", "na", "n/a", "null", "none", "#n/a", "<na>")
# What a spreadsheet would run. Writing adds one apostrophe to it and reading takes one away.
FORMULA = r"'*\s*[=+\-@]"
# Spreadsheets in many locales set thousands apart with these.
_NO_BREAK_SPACES = "\u00a0\u202f"


def _number_pattern(mark: str, thousands: str) -> str:
    mark, thousands = re.escape(mark), f"[{thousands}{_NO_BREAK_SPACES}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)"
    fraction = rf"(?:{whole}{mark}[0-9]*|{mark}[0-9]+)"
    # Fortran's D needs a decimal mark or a sign, so that the orbital 3d5 stays text.
    finite = rf"{fraction}(?:[ed][-+−]?[0-9]+)?|{whole}(?:e[-+−]?[0-9]+|d[-+−][0-9]+)?"
    return rf"[-+−]?(?:{finite}|inf|infinity|nan)"


_POINT, _COMMA = _number_pattern(".", ","), _number_pattern(",", ".")
_NUMBER = {".": rf"(?i)^(?:{_POINT})$", ",": rf"(?i)^(?:{_COMMA})$"}
ANY_NUMBER = rf"(?i)^(?:{_POINT}|{_COMMA})$"


def convert_columns(
    columns: list[tuple[str, pa.ChunkedArray]], decimal: str | None, separator: str
) -> pa.Table:
    """Convert named columns of cells. The list is emptied on the way, to free each column's text early."""
    decimal = decimal or _find_decimal(columns, separator)
    names = [re.sub(f"^'({FORMULA})", r"\1", name) for name, _ in columns]
    return pa.table([_convert(columns.pop(0)[1], decimal) for _ in names], names=names)


def _find_decimal(columns: list[tuple[str, pa.ChunkedArray]], separator: str) -> str:
    commas = _numbers_with(",", columns)
    if not commas:
        return "."
    points = _numbers_with(".", columns)
    # 1,234 could be a thousand and more; 1,5 and 0,234 could not.
    grouped = {name: pc.match_substring_regex(cells, _NUMBER["."]) for name, cells in commas.items()}
    if not points and not all(pc.all(mask).as_py() for mask in grouped.values()):
        return ","
    if points and separator == "," and not any(pc.any(mask).as_py() for mask in grouped.values()):
        return "."
    examples = [next(iter(found.items())) for found in (commas, points) if found]
    received = " and ".join(f"{cells[0].as_py()!r} in column {name!r}" for name, cells in examples)
    raise CaveatError(
        f"the decimal mark must be beyond doubt; got {received}. "
        "Set decimal to '.' or ','; the other mark is then read as a thousands separator."
    )


def _numbers_with(mark: str, columns: list[tuple[str, pa.ChunkedArray]]) -> dict[str, pa.ChunkedArray]:
    """The numbers that hold `mark`, by column. Those in a column of labels are no evidence."""
    found = {}
    for name, cells in columns:
        if _holds(cells, mark):
            cells = _trim(cells)
            numbers = cells.filter(pc.match_substring_regex(cells, ANY_NUMBER))
            marked = numbers.filter(pc.match_substring(numbers, mark))
            if len(marked) and 2 * len(numbers) >= len(cells) - pc.sum(_is_missing(cells)).as_py():
                found[name] = marked
    return found


def _convert(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    # Most columns need none of the slower steps below.
    if decimal == "." or not _holds(cells, "."):
        with suppress(pa.ArrowInvalid):
            return _to_numbers(cells if decimal == "." else pc.replace_substring(cells, ",", "."))
    cells = _trim(cells)
    is_number = pc.match_substring_regex(cells, _NUMBER[decimal])
    has_numbers = pc.any(is_number).as_py()
    if has_numbers:
        cells = pc.if_else(is_number, _plain_spelling(cells, decimal), cells)
    # With no number beside it, Na or None is a category.
    missing = _is_missing(cells) if has_numbers else pc.equal(cells, "")
    if pc.all(pc.or_(is_number, missing)).as_py():
        return _to_numbers(pc.if_else(missing, None, cells))
    if _holds(cells, "'"):
        cells = pc.replace_substring_regex(cells, f"^'({FORMULA})", r"\1")
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _to_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    # A failed cast is slow, so the first cells are tried alone. Floats come first: Arrow reads 0x10 as 16.
    cells[:100].cast(pa.float64())
    numbers = cells.cast(pa.float64())
    if not cells.null_count:
        with suppress(pa.ArrowInvalid):
            cells[:100].cast(pa.int64())
            return cells.cast(pa.int64())
    return numbers


def _plain_spelling(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    marks = {",": ""} if decimal == "." else {".": "", ",": "."}
    for old, new in {**marks, **dict.fromkeys(_NO_BREAK_SPACES, ""), "−": "-", "D": "e", "d": "e"}.items():
        if _holds(cells, old):
            cells = pc.replace_substring(cells, old, new)
    return cells


def _trim(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if _holds(cells, '"'):
        # Arrow keeps the quotes of a cell that starts with a space.
        cells = pc.replace_substring_regex(cells, r'^ +"([^"]*)" *$', r"\1")
    return pc.utf8_trim_whitespace(cells)


def _is_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(pc.ascii_lower(cells), pa.array(MISSING))


def _holds(cells: pa.ChunkedArray, text: str) -> bool:
    """A quick screen of the raw bytes, many times faster than a search cell by cell."""
    buffers = (chunk.buffers()[2] for chunk in cells.chunks)
    return any(text.encode() in buffer.to_pybytes() for buffer in buffers if buffer is not None)
