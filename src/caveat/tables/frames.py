"""Turns what users pass into data frames with text column names, and finds columns and cells in them."""

import difflib
from collections.abc import Sequence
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


def find_column(frame: pd.DataFrame, name: str, taken: Sequence[str] = ()) -> str:
    """The column called `name`, in any letter case if that is unambiguous and not one of `taken`."""
    if name in frame.columns:
        return name
    others = [column for column in frame.columns if column not in taken]
    alike = [column for column in others if column.casefold() == name.casefold()]
    if len(alike) == 1:
        return alike[0]
    close = difflib.get_close_matches(name, others, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"It has {listing(list(frame.columns))}."
    raise CaveatError(f"The table has no column {name!r}. {hint}")


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def to_numbers(column: pd.Series) -> np.ndarray:
    """As float64, with NaN for every cell that is not a number."""
    if column.dtype.kind == "c":
        raise CaveatError(f"Complex data not supported: split {column.name!r} into two real columns.")
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    cells = column.to_numpy(object)
    words = pd.unique(cells[~pd.isna(cells)][:MAX_WORDS_SEEN])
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
        f"{number:.17g}" if number.is_integer() else str(value).strip()
        for value, number in zip(values, numbers, strict=True)
    ]
    merged, labels = pd.factorize(pd.Series([text or None for text in texts], dtype=object))
    return np.append(merged, -1)[codes], list(labels)


def refuse_cells(
    column: pd.Series, bad: np.ndarray, requirement: str, rows: np.ndarray | None = None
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
    raise CaveatError(f"{requirement}; got {found} in column {column.name!r}, data row {row + 1}{more}.")
