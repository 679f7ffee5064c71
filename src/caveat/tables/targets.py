"""From targets to what the networks learn: (y or log y, less a baseline) in units of its spread."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from caveat.errors import CaveatError
from caveat.records import Array, Record
from caveat.tables.expressions import evaluate
from caveat.tables.frames import refuse_cells, to_numbers
from caveat.tables.inputs import mean_and_spread
from caveat.tables.log_scale import wants_log
from caveat.tables.reading_columns import MISSING

MAX_TARGETS = 2000
MAX_DISCRETE_VALUES = 30


def read_targets(frame: pd.DataFrame) -> np.ndarray:
    """(rows, targets), with NaN for a failed run: an empty, NaN or infinite cell."""
    if frame.shape[1] > MAX_TARGETS:
        raise CaveatError(f"A fit may have {MAX_TARGETS:,} targets; got {frame.shape[1]:,}.")
    values = np.empty(frame.shape)
    for position, (_, column) in enumerate(frame.items()):
        values[:, position] = to_numbers(column)
        text = np.isnan(values[:, position]) & column.notna().to_numpy()
        if text.any():
            text[text] = ~column[text].astype(str).str.strip().str.lower().isin(MISSING)
        refuse_cells(column, text, "A target must be a number, or empty for a failed run")
    values[np.isinf(values)] = np.nan
    return values


def baseline_terms(baseline: Sequence[str], values: Mapping[str, Tensor], rows: int) -> np.ndarray:
    """(rows, 1 + terms): a constant, then each formula."""
    return baseline_tensor(baseline, values, rows).numpy()


def baseline_tensor(baseline: Sequence[str], values: Mapping[str, Tensor], rows: int) -> Tensor:
    terms = [evaluate(expression, values).expand(rows) for expression in baseline]
    return torch.stack([torch.ones(rows, dtype=torch.float64), *terms], dim=1)


class TargetEncoder(Record):
    names: list[str]
    log: Array
    baseline: list[str]
    coefficients: Array
    """(1 + terms, targets): the constant first."""
    scale: Array
    resolution: Array
    """The step between a discrete target's values, standardised; else zero."""

    @classmethod
    def fit(
        cls,
        names: list[str],
        y: np.ndarray,
        x: np.ndarray,
        terms: np.ndarray,
        baseline: Sequence[str],
        log: Sequence[bool | None],
    ) -> Self:
        """An entry of `log` that is None is decided from the data; with a baseline it means no."""
        fitted = []
        for name, values, on_log in zip(names, y.T, log, strict=True):
            known = slice(None) if np.isfinite(values).all() else np.isfinite(values)
            values = values[known]
            if on_log is None:
                on_log = not baseline and wants_log(x[known], values)
            if on_log and values.min() <= 0:
                raise CaveatError(
                    f"A target on a log scale must be positive; got {values.min():g} in {name!r}."
                )
            values = np.log(values) if on_log else values
            centre, _ = mean_and_spread(values)
            units = _units(terms[known])
            coefficients = np.linalg.lstsq(terms[known] / units, values - centre)[0] / units
            coefficients[0] += centre
            # The floor keeps a constant target, or an exact baseline, from having round-off for its spread.
            floor = 1e-13 * np.abs(values).max() or 1e-13
            scale = max(mean_and_spread(values - terms[known] @ coefficients)[1], floor)
            fitted.append((bool(on_log), coefficients, scale, _step(values) / scale))
        logs, all_coefficients, scales, steps = map(np.array, zip(*fitted, strict=True))
        return cls(
            names=names,
            log=logs,
            baseline=list(baseline),
            coefficients=all_coefficients.T,
            scale=scales,
            resolution=steps,
        )

    def transform(self, y: np.ndarray) -> np.ndarray:
        return np.log(y, where=self.log, out=y.copy())

    def encode(self, y: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return (self.transform(y) - terms @ self.coefficients) / self.scale


def baseline_leverage(terms: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How much each of `rows` pulls the least-squares baseline towards itself, the constant aside."""
    scaled = terms / _units(terms)
    pull = ((scaled[rows] @ np.linalg.pinv(scaled.T @ scaled, hermitian=True)) * scaled[rows]).sum(axis=1)
    return np.clip(pull - 1 / len(terms), 0, 0.9)


def _units(terms: np.ndarray) -> np.ndarray:
    return np.where(terms.any(axis=0), np.abs(terms).max(axis=0), 1.0)


def _step(values: np.ndarray) -> float:
    """Only whole numbers count: a smooth code run on a coarse grid also gives few distinct values."""
    levels = np.sort(pd.unique(values))
    few = 1 < len(levels) <= min(MAX_DISCRETE_VALUES, len(values) / 10)
    return float(np.diff(levels).min()) if few and np.array_equal(levels, np.round(levels)) else 0.0
