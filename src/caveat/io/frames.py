"""Turns what users pass into data frames with text column names, and finds columns and cells in them."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from caveat.errors import CaveatError

TRUTH_WORDS = {"true": 1.0, "false": 0.0}
MAX_WORDS_SEEN = 10_000


def has_names(data: Any) -> bool:
    return isinstance(data, pd.DataFrame) and all(isinstance(name, str) for name in data.columns)


def as_frame(data: Any, prefix: str) -> pd.DataFrame:
    """Columns without names are called `prefix` + 0, 1, …"""
    if not isinstance(data, pd.DataFrame):
        data = detached(data)
        if isinstance(data, list | tuple):
            # NumPy would turn the numbers beside a category into text.
            data = np.array(data, dtype=object) if np.asarray(data).dtype.kind == "U" else data
        data = pd.DataFrame(
            check_array(data, dtype=None, ensure_all_finite=False), copy=False
        ).infer_objects()
    if not has_names(data):
        names = [
            name if isinstance(name, str) else f"{prefix}{index}" for index, name in enumerate(data.columns)
        ]
        data = data.set_axis(names, axis=1)
    if data.columns.has_duplicates:
        raise CaveatError(
            f"Column names must differ; got {data.columns[data.columns.duplicated()][0]!r} twice."
        )
    return data


def detached(data: Any) -> Any:
    """A tensor as an array, even if it requires gradients or is on a GPU. Anything else as it is."""
    return data.numpy(force=True) if hasattr(data, "requires_grad") else data


def find_column(columns: Collection[str], name: str, taken: Sequence[str] = ()) -> str:
    """The column called `name`, in any letter case if that is unambiguous and not one of `taken`.

    `columns` may be a data frame, which is the collection of its names.
    """
    if name in columns:
        return name
    others = [column for column in columns if column not in taken]
    alike = [column for column in others if _folded(column) == _folded(name)]
    if len(alike) == 1:
        return alike[0]
    folded = {_folded(column): column for column in others}
    # A name is often typed without the unit that follows it.
    close = difflib.get_close_matches(_folded(name), folded, n=1) or [
        column for column in folded if re.match(rf"{re.escape(_folded(name))}[\W_]", column)
    ]
    hint = f"Did you mean {folded[close[0]]!r}?" if close else f"It has {listing(list(columns))}."
    raise CaveatError(f"The table has no column {name!r}. {hint}")


def find_columns(columns: Collection[str], patterns: Iterable[str], taken: Collection[str] = ()) -> list[str]:
    """Each entry is a name, a pattern such as `bin_*`, a range `a..b`, an array's name, or a list of those.

    Only a column's own name can pick one of `taken`.
    """
    found = []
    for pattern in patterns:
        if any(_folded(column) == _folded(pattern) for column in columns):
            found.append(find_column(columns, pattern))
        elif "," in pattern:
            found += find_columns(columns, filter(None, map(str.strip, pattern.split(","))), taken)
        elif matches := [column for column in _matches(columns, pattern) if column not in taken]:
            found += matches
        elif set(pattern) & set("*?") or ".." in pattern:
            free = [column for column in columns if column not in taken]
            raise CaveatError(f"A pattern must match one of {listing(free)}; got {pattern!r}.")
        else:
            found.append(find_column(columns, pattern))
    return list(dict.fromkeys(found))


def _matches(columns: Collection[str], pattern: str) -> list[str]:
    first, dots, last = pattern.partition("..")
    if dots:
        start, end = (list(columns).index(find_column(columns, name)) for name in (first, last))
        return list(columns)[start : end + 1]
    # Brackets are common in names, and so have no meaning here.
    wanted = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".") + r"(_\d+)*"
    for flags in (re.DOTALL, re.DOTALL | re.IGNORECASE):
        if found := [column for column in columns if re.fullmatch(wanted, column, flags)]:
            return found
    return []


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def to_numbers(column: pd.Series) -> np.ndarray:
    """As float64, with NaN for every cell that is not a number. It may be a view of the column."""
    if column.dtype.kind == "c":
        raise CaveatError(f"Complex data not supported: split {column.name!r} into two real columns.")
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
        # Nothing writes to it, but torch takes no read-only array, and a copy would double a large table.
        with suppress(ValueError):
            values.flags.writeable = True
        return values
    cells = column.to_numpy(object)
    filled = cells[~pd.isna(cells)][:MAX_WORDS_SEEN]
    if len(filled) and isinstance(filled[0], list | np.ndarray):
        raise CaveatError(f"A cell must hold one value; got a list in column {column.name!r}.")
    words = pd.unique(filled)
    if len(words) and all(str(word).strip().lower() in TRUTH_WORDS for word in words):
        # A text file has only words for what a data frame or a Parquet file holds as booleans.
        return (
            column.astype(str).str.strip().str.lower().map(TRUTH_WORDS).to_numpy(np.float64, na_value=np.nan)
        )
    parsed = ~pd.isna(pd.to_numeric(cells, errors="coerce"))
    numbers = np.full(len(cells), np.nan)
    # pandas' own parser can be off in the last digit.
    numbers[parsed] = cells[parsed].astype(np.float64)
    return numbers


def to_labels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among the distinct labels, or −1 if it is empty. 1, 1.0 and "1" are one label."""
    codes, values = pd.factorize(column)
    cells = np.asarray(values, dtype=object)
    numbers = to_numbers(
        pd.Series([TRUTH_WORDS.get(str(cell).strip().lower(), cell) for cell in cells], dtype=object)
    )
    texts = [
        f"{number:.17g}" if number.is_integer() else _composed(str(value))
        for value, number in zip(values, numbers, strict=True)
    ]
    merged, labels = pd.factorize(pd.Series([text or None for text in texts], dtype=object))
    return np.append(merged, -1)[codes], list(labels)


def _composed(label: str) -> str:
    """Labels that look the same are the same, however an accent or a space is stored."""
    return unicodedata.normalize("NFC", label).replace("\u00a0", " ").strip()


def refuse_cells(
    column: pd.Series, bad: np.ndarray, requirement: str, rows: np.ndarray | None = None, remedy: str = ""
) -> None:
    """Names the first `bad` cell. `rows` gives each cell's position in the user's table."""
    if not bad.any():
        return
    first = int(bad.argmax())
    cell = column.iloc[first]
    found = (
        "an empty cell (NaN)" if pd.isna(cell) is True else repr(cell) if isinstance(cell, str) else str(cell)
    )
    more = f", and {bad.sum() - 1} more like it" if bad.sum() > 1 else ""
    row = first if rows is None else rows[first]
    raise CaveatError(
        f"{requirement}; got {found} in column {column.name!r}, data row {row + 1}{more}. {remedy}".rstrip()
    )
