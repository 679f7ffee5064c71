"""The values that a target cannot pass: those that the user gives, or those on which its rows pile up."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from caveat._util.rows import first_rows
from caveat.io.frames import refuse_cells

Ends = tuple[float | None, float | None]

MIN_PILE = 5
"""In distinct rows."""
PILE_RATIO = 3
"""How many times more rows share a limit than share any value between the limits."""
NEAR, NEAR_SHARE = 0.01, 0.1
"""Rows pile up against a natural limit if the second share of them is within the first of the range."""
WHOLES = (1.0, 100.0)
"""Of a fraction, and of a percentage."""


class Ranges(NamedTuple):
    ends: np.ndarray
    """(2, targets): the lower limits and the upper ones, infinite where there is none."""
    given: np.ndarray
    """For each target, like `yes_no`."""
    yes_no: np.ndarray
    """Whether every value is one of the two limits."""

    @classmethod
    def of(
        cls,
        asked: Sequence[Ends | None],
        x: np.ndarray,
        y: np.ndarray,
        censored: np.ndarray,
        designs: np.ndarray,
        log: np.ndarray,
    ) -> Self:
        """A target for which nothing is `asked` has the limits that its values show."""
        rows = first_rows(designs)
        ends = np.column_stack(
            [
                _find(x, values, rows[exact[rows]]) if own is None else as_numbers(own)
                for own, values, exact in zip(asked, y.T, np.isfinite(y.T) & ~censored.T, strict=True)
            ]
        )
        # A value that is only a lower bound may lie above all others.
        given = np.array([own is not None for own in asked])
        ends[1, censored.any(axis=0) & ~given] = np.inf
        # A log scale keeps a target positive by itself.
        ends[0, log & (ends[0] <= 0) & ~given] = -np.inf
        low, high = y == ends[:, None]
        yes_no = (low | high | np.isnan(y)).all(axis=0) & low.any(axis=0) & high.any(axis=0) & ~log
        return cls(ends, given, yes_no)

    def describe(self, names: list[str]) -> list[str]:
        lines = []
        for name, low, high, given, yes_no in zip(names, *self.ends, self.given, self.yes_no, strict=True):
            source = "given" if given else "found"
            if yes_no:
                lines.append(f"{name} is {low:g} or {high:g} ({source})")
            elif text := _in_words(low, high):
                lines.append(f"{name} is {text} ({source})")
        return lines


def as_numbers(ends: Ends | None) -> tuple[float, float]:
    low, high = ends or (None, None)
    return -np.inf if low is None else low, np.inf if high is None else high


def refuse_outside(y: np.ndarray, asked: Sequence[Ends | None], names: list[str]) -> None:
    for name, values, (low, high) in zip(names, y.T, map(as_numbers, asked), strict=True):
        if (outside := (values < low) | (values > high)).any():
            requirement = f"By its limits, a target must be {_in_words(low, high)}"
            refuse_cells(pd.Series(values, name=name), outside, requirement)


def _in_words(low: float, high: float) -> str:
    sides = [f"at least {low:g}"] * bool(low > -np.inf) + [f"at most {high:g}"] * bool(high < np.inf)
    return " and ".join(sides)


def _find(x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    """`rows` are the distinct ones with an exact value."""
    least, most = np.nanmin(y), np.nanmax(y)
    if least == most or not len(rows):
        return -np.inf, np.inf
    values = y[rows]
    between = pd.Series(values[(least < values) & (values < most)])
    if (least, most) == (0, 1) and between.empty:
        return least, most
    by_chance = 0 if between.empty else between.value_counts().iloc[0]

    def pile(piled: np.ndarray, needed: float) -> bool:
        needed = max(needed, MIN_PILE)
        return bool(piled.sum() >= needed and _off_the_faces(x, rows, piled) >= needed)

    def limit(extreme: float, natural: float, none: float) -> float:
        if pile(values == extreme, PILE_RATIO * by_chance):
            return extreme
        near = np.abs(values - natural) <= NEAR * (most - least)
        return natural if pile(near, NEAR_SHARE * len(rows)) else none

    whole = 0.0 if most <= 0 else next((each for each in WHOLES if least >= 0 and most <= each), np.inf)
    return limit(least, 0.0 if least >= 0 else -np.inf, -np.inf), limit(most, whole, np.inf)


def _off_the_faces(x: np.ndarray, rows: np.ndarray, piled: np.ndarray) -> int:
    """Counts the `piled` rows, but not a whole face of a grid: a · b is zero where a is, and changes sign."""
    counted = piled.copy()
    for column in x.T:
        values = column[rows]
        for face in (values == values.min(), values == values.max()):
            if piled[face].all():
                counted &= ~face
    return int(counted.sum())
