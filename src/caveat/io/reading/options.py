"""What a user can say about a file, where the file itself leaves doubt, and how large a table may be."""

from dataclasses import dataclass

from caveat.errors import CaveatError

ALIGNED = " "
# The likelier a character is to occur inside a cell, the later it comes.
SEPARATORS = ("\t", ";", "|", ",", ALIGNED)
SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": ALIGNED}

MAX_ROWS = 100_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 2 * 10**9
MAX_LINE_BYTES = 2**21
BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class ReadOptions:
    """`read_table` documents each one."""

    separator: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    header: int | None = None
    names: tuple[str, ...] = ()
    sheet: str | None = None
    encoding: str | None = None
    prefix: str = "x"
    ids_as_typed: bool = False
    """Not the user's to set. Digits that a number would not give back, such as 007, stay text."""

    def __post_init__(self) -> None:
        if self.separator not in (None, *SEPARATORS):
            raise CaveatError(f"separator must be ',', ';', '|', 'tab' or 'space'; got {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise CaveatError(f"decimal must be '.' or ','; got {self.decimal!r}.")
        if self.header is not None and (type(self.header) is not int or self.header < 0):
            raise CaveatError(f"header must be a line number from 1, or 0 for none; got {self.header!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise CaveatError(f"encoding must be a name such as cp1252; got {self.encoding!r}.") from None


def check_size(rows: int, columns: int) -> None:
    """For what is held in memory at once."""
    if columns > MAX_COLUMNS:
        raise CaveatError(f"a table may have {MAX_COLUMNS:,} columns; got {columns:,}.")
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise CaveatError(
            f"a table may have {MAX_ROWS:,} rows and {MAX_CELLS:,} cells; "
            f"got at least {rows:,} rows of {columns:,} columns."
        )


def block_rows(columns: int) -> int:
    """Wide tables get larger blocks, since each column of a block has a fixed cost."""
    return max(BLOCK_CELLS // max(columns, 1), 512)
