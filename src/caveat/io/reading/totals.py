"""Finds a row of totals or means below the data, by its arithmetic: "total" is also a fair category."""

import re
import warnings
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caveat.errors import CaveatError, CaveatWarning

_LABEL = re.compile(
    r"\W*((grand |sub)?totale?s?|sum(me|ma|a)?|somme|gesamt|σ|means?|average|avg|mittelwert|moyenne)\b",
    re.IGNORECASE,
)
_LAST_ROWS = 6
_MIN_ROWS_ABOVE = {"labelled": 2, "bare": 6}
_ROUNDING = {"labelled": 5e-3, "bare": 1e-4}
"""A spreadsheet adds the exact values, and saves the rounded ones."""


class Totals:
    def __init__(self) -> None:
        self.rows = 0
        self._sums: Any = 0.0
        self._last: list[list[Any]] = []

    @np.errstate(all="ignore")
    def add(self, block: pa.Table) -> None:
        self.rows += len(block)
        self._sums = self._sums + np.array([_sum_and_count(column) for column in block.columns]).T
        columns = (column.to_pylist() for column in block[-_LAST_ROWS:].columns)
        self._last = [*self._last, *map(list, zip(*columns, strict=True))][-_LAST_ROWS:]

    @np.errstate(all="ignore")
    def is_last_row(self) -> bool:
        """Warns if it is. Totals with more rows below them are refused, as those may or may not be data."""
        above = self._sums
        for below, row in enumerate(reversed(self._last)):
            values = np.array([cell if isinstance(cell, int | float) else np.nan for cell in row], float)
            filled, number = np.isfinite(values), self.rows - below
            above = above - np.array([np.where(filled, values, 0), filled])
            labelled = any(isinstance(cell, str) and _LABEL.match(cell) for cell in row)
            if (labelled or not below) and _sums_up(values[filled], above[:, filled], labelled):
                if below:
                    raise CaveatError(
                        f"every row must be a run; got totals or means in data row {number}, and "
                        f"{below} more below. Delete the rows that only sum up."
                    )
                message = f"The last row, data row {number}, only sums up those above it, and is left out."
                warnings.warn(message, CaveatWarning, stacklevel=2)
                return True
        return False


def _sum_and_count(column: pa.ChunkedArray) -> tuple[float, float]:
    if pa.types.is_string(column.type):
        return np.nan, np.nan
    values = pc.cast(column, pa.float64(), safe=False).to_numpy()
    finite = np.isfinite(values)
    return values.sum(where=finite), float(finite.sum())


def _sums_up(values: np.ndarray, above: np.ndarray, labelled: bool) -> bool:
    sums, counts = above
    kind = "labelled" if labelled else "bare"
    matches = np.isclose(values, sums, rtol=_ROUNDING[kind], atol=0)
    if labelled:
        shown = np.array([_half_last_digit(value) for value in values.tolist()])
        matches |= np.isclose(values, sums / counts, rtol=_ROUNDING[kind], atol=shown)
    # The centre of a symmetric design is a sum of zeros.
    telling = matches & (values != 0) & (counts >= _MIN_ROWS_ABOVE[kind])
    if labelled:
        return bool(2 * telling.sum() > np.count_nonzero(values))
    return bool(telling.sum() >= 2 and matches.all())


def _half_last_digit(value: float) -> float:
    """A mean may be saved with few decimals. A whole number is more likely the setting of a real run."""
    return 0.0 if value.is_integer() else 0.5 * 10.0 ** int(Decimal(repr(value)).as_tuple().exponent)
