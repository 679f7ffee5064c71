"""What the user gave to `fit`, checked."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from caveat._util.rows import distinct_rows
from caveat.errors import CaveatError
from caveat.io.frames import as_frame, detached, has_names, refuse_cells, to_labels, to_numbers

MAX_ROWS = 100_000_000


@dataclass(frozen=True)
class FitArguments:
    frame: pd.DataFrame
    outputs: pd.DataFrame
    groups: pd.DataFrame | None
    censored: Any
    representative: Any
    named: bool
    flat: bool
    noise: Any

    @classmethod
    def of(cls, X: Any, y: Any, groups: Any, censored: Any, representative: Any, noise: Any = None) -> Self:
        if y is None:
            raise CaveatError("Surrogate requires y to be passed, but the target y is None.")
        frame, y = as_frame(X, "x"), y if isinstance(y, pd.Series | pd.DataFrame) else np.asarray(detached(y))
        flat = y.ndim == 1
        outputs = as_frame(_named_column(y, "y") if flat else y, "y")
        if len(frame) != len(outputs):
            raise CaveatError(
                f"X and y must have the same number of rows; got {len(frame)} and {len(outputs)}."
            )
        if len(frame) > MAX_ROWS:
            raise CaveatError(f"A table may have {MAX_ROWS:,} rows; got {len(frame):,}.")
        if groups is not None:
            groups = _named_column(groups, "groups") if np.ndim(groups) < 2 else as_frame(groups, "groups")
            if len(groups) != len(frame):
                raise CaveatError(
                    f"groups needs a label for each of the {len(frame)} rows; got {len(groups)}."
                )
        return cls(frame, outputs, groups, censored, representative, has_names(X), flat, noise)


def _named_column(values: Any, default: str) -> pd.DataFrame:
    column = pd.Series(values)
    return column.to_frame(column.name if isinstance(column.name, str) else default)


def read_representative(source: FitArguments, rows: np.ndarray) -> np.ndarray:
    """(rows, samples)"""
    if source.representative is None:
        return np.ones((len(rows), 1), bool)
    shape = np.shape(source.representative)
    if shape[:1] != (len(source.frame),) or len(shape) > 2 or 0 in shape:
        raise CaveatError(
            f"representative needs a flag for each of the {len(source.frame)} rows; got the shape {shape}."
        )
    samples = pd.DataFrame(source.representative).iloc[rows].items()
    return np.column_stack(
        [_read_flags(each.rename("representative"), "representative", rows) for _, each in samples]
    )


def _read_flags(column: pd.Series, kind: str, rows: np.ndarray) -> np.ndarray:
    values = to_numbers(column)
    refuse_cells(column, ~np.isin(values, (0, 1)), f"A {kind} flag must be true or false, or 1 or 0", rows)
    return values == 1


def read_censored(censored: Any, shape: tuple[int, ...], rows: np.ndarray) -> np.ndarray:
    """Which targets of `rows` are only lower bounds, from one flag a row or one a value."""
    if censored is None:
        return np.zeros((len(rows), shape[1]), bool)
    frame = pd.DataFrame(censored)
    if len(frame) != shape[0] or frame.shape[1] not in (1, shape[1]):
        raise CaveatError(
            f"censored needs a flag for each row, or the shape of y, {shape}; got {frame.shape}."
        )
    flags = [_read_flags(column, "censored", rows) for _, column in frame.iloc[rows].items()]
    return np.broadcast_to(np.column_stack(flags), (len(rows), shape[1]))


def read_groups(frame: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    codes = []
    for _, column in frame.iloc[rows].items():
        codes.append(to_labels(column)[0])
        refuse_cells(column, codes[-1] < 0, "Every row needs a group", rows)
    return distinct_rows(np.column_stack(codes))
