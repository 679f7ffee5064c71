"""How files spell numbers, and which mark is a file's decimal one."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from caveat.errors import CaveatError

MISSING = ("", "nan", "na", "n/a", "null", "none", "nil", "#n/a", "<na>")
# Spreadsheets in many locales set thousands apart with these.
_NO_BREAK_SPACES = "\u00a0\u202f"


def _number_pattern(mark: str, thousands: str) -> str:
    mark, thousands = re.escape(mark), f"[{thousands}{_NO_BREAK_SPACES}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)"
    fraction = rf"(?:{whole}{mark}[0-9]*|{mark}[0-9]+)"
    # Fortran's D needs a decimal mark or a sign, so that the orbital 3d5 stays text.
    finite = rf"{fraction}(?:[ed][-+−]?[0-9]+)?|{whole}(?:e[-+−]?[0-9]+|d[-+−][0-9]+)?"
    # Fortran drops the letter to make room for a third digit. The range 0.5-100 stays text.
    unlettered = rf"[0-9]?{mark}[0-9]{{3,}}[-+][1-3][0-9][0-9]"
    return rf"[-+−]?(?:{finite}|{unlettered}|inf|infinity|nan)"


_POINT, _COMMA = _number_pattern(".", ","), _number_pattern(",", ".")
NUMBER = {".": rf"(?i)^(?:{_POINT})$", ",": rf"(?i)^(?:{_COMMA})$"}
ANY_NUMBER = rf"(?i)^(?:{_POINT}|{_COMMA})$"
PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class DecimalMark:
    """Weighs the evidence of block after block, and raises as soon as it leaves doubt."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._examples: dict[str, str] = {}
        self._both_in_one = ""
        # 1,234 could be a thousand and more; 1,5 and 0,234 could not.
        self._could_group = self._cannot_group = False
        # Semicolons come from the countries where 1.234 is a thousand and more.
        self._point_could_group = separator == ";"

    def after(self, columns: list[tuple[str, pa.Array]]) -> str:
        if self._both_in_one:
            return self._both_in_one
        if "." not in self._examples and (found := next(_numbers_with(".", columns), None)):
            self._note(".", *found)
        if "." in self._examples or not self._cannot_group:
            for name, numbers in _numbers_with(",", columns):
                self._note(",", name, numbers)
                if len(both := numbers.filter(pc.match_substring(numbers, "."))):
                    self._both_in_one = max(".,", key=both[0].as_py().rfind)
                    return self._both_in_one
                grouped = pc.match_substring_regex(numbers, NUMBER["."])
                self._could_group |= grouped.true_count > 0
                self._cannot_group |= grouped.false_count > 0
        self._point_could_group = self._point_could_group and all(
            pc.match_substring_regex(numbers, NUMBER[","]).false_count == 0
            for _, numbers in _numbers_with(".", columns)
        )
        if "," not in self._examples and not ("." in self._examples and self._point_could_group):
            return "."
        if "." not in self._examples and self._cannot_group:
            return ","
        if "." in self._examples and self._separator == "," and not self._could_group:
            return "."
        received = " and ".join(example for _, example in sorted(self._examples.items()))
        raise CaveatError(
            f"the decimal mark must be beyond doubt; got {received}. "
            "Set decimal to '.' or ','; the other mark is then read as a thousands separator."
        )

    def _note(self, mark: str, name: str, numbers: pa.Array) -> None:
        self._examples.setdefault(mark, f"{numbers[0].as_py()!r} in column {name!r}")


def _numbers_with(mark: str, columns: list[tuple[str, pa.Array]]) -> Iterator[tuple[str, pa.Array]]:
    """The numbers that hold `mark`, by column. Those in a column of labels are no evidence."""
    for name, cells in columns:
        if holds(cells, mark):
            cells = trim(cells)
            numbers = cells.filter(pc.match_substring_regex(cells, ANY_NUMBER))
            marked = numbers.filter(pc.match_substring(numbers, mark))
            if len(marked) and 2 * len(numbers) >= is_missing(cells).false_count:
                yield name, marked


def plain_spelling(cells: pa.Array, decimal: str) -> pa.Array:
    """Of cells that are numbers."""
    marks = {",": ""} if decimal == "." else {".": "", ",": "."}
    for old, new in {**marks, **dict.fromkeys(_NO_BREAK_SPACES, ""), "−": "-", "D": "e", "d": "e"}.items():
        if holds(cells, old):
            cells = pc.replace_substring(cells, old, new)
    if pc.match_substring_regex(cells, "[0-9][-+][0-9]{3}$").true_count:
        cells = pc.replace_substring_regex(cells, "([0-9])([-+][0-9]{3})$", r"\1e\2")
    return cells


def trim(cells: pa.Array) -> pa.Array:
    if holds(cells, '"'):
        # Arrow keeps the quotes of a cell that starts with a space.
        cells = pc.replace_substring_regex(cells, r'^ +"([^"]*)" *$', r"\1")
    return pc.utf8_trim_whitespace(cells)


def is_missing(cells: pa.Array) -> pa.Array:
    return pc.is_in(pc.ascii_lower(cells), pa.array(MISSING))


def holds(cells: pa.Array, text: str) -> bool:
    """A quick screen of the raw bytes, many times faster than a search cell by cell."""
    buffer = cells.buffers()[2]
    return buffer is not None and text.encode() in buffer.to_pybytes()
