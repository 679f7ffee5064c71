"""From targets to what the networks learn: (y or log y, less a baseline) in units of its spread; and back."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from caveat._util.numbers import mean_and_spread
from caveat.encoding.formulas import evaluate
from caveat.encoding.inputs import Block, InputEncoder, add_features
from caveat.errors import CaveatError
from caveat.io.frames import refuse_cells, to_numbers
from caveat.io.reading.numbers import MISSING
from caveat.io.records import Array, Record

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
    std: Array
    resolution: Array
    """The step between a discrete target's values, standardised; else zero."""

    @classmethod
    def fit(
        cls,
        names: list[str],
        y: np.ndarray,
        terms: np.ndarray,
        baseline: Sequence[str],
        log: Sequence[bool],
    ) -> Self:
        fitted = []
        for name, values, on_log in zip(names, y.T, log, strict=True):
            known = slice(None) if np.isfinite(values).all() else np.isfinite(values)
            values = values[known]
            if on_log and values.min() <= 0:
                raise CaveatError(
                    f"A target on a log scale must be positive; got {values.min():g} in {name!r}."
                )
            values = np.log(values) if on_log else values
            centre, _ = mean_and_spread(values)
            coefficients = least_squares(terms[known], values - centre)
            coefficients[0] += centre
            # The floor keeps a constant target, or an exact baseline, from having round-off for its spread.
            floor = 1e-13 * np.abs(values).max() or 1e-13
            std = max(mean_and_spread(values - terms[known] @ coefficients)[1], floor)
            fitted.append((bool(on_log), coefficients, std, _step(values) / std))
        logs, all_coefficients, stds, steps = map(np.array, zip(*fitted, strict=True))
        return cls(
            names=names,
            log=logs,
            baseline=list(baseline),
            coefficients=all_coefficients.T,
            std=stds,
            resolution=steps,
        )

    def transform(self, y: np.ndarray) -> np.ndarray:
        return np.log(y, where=self.log, out=y.copy())

    def encode(self, y: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return (self.transform(y) - terms @ self.coefficients) / self.std

    def baseline_at(self, block: Block, inputs: InputEncoder) -> Tensor:
        """(rows, targets), or (1, targets) if the baseline is only a constant."""
        coefficients, rows = torch.from_numpy(self.coefficients), block.numbers.shape[0]
        if not self.baseline:
            return coefficients
        formulas = (*inputs.features.values(), *self.baseline)
        values = add_features(block.named(inputs.columns, formulas), inputs.features, rows)
        return baseline_tensor(self.baseline, values, rows) @ coefficients

    def decode(self, standardised: Tensor, baseline: Tensor | float = 0.0) -> Tensor:
        """Into the units of the targets, or of their logarithms. A width takes no baseline."""
        return baseline + standardised * torch.from_numpy(self.std)


def least_squares(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """With terms in any units."""
    units = _units(terms)
    return np.linalg.lstsq(terms / units, values)[0] / units


def baseline_leverage(terms: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How much each of `rows` pulls the least-squares baseline towards itself, the constant aside."""
    scaled = terms / _units(terms)
    pull = ((scaled[rows] @ np.linalg.pinv(scaled.T @ scaled, hermitian=True)) * scaled[rows]).sum(axis=1)
    return np.clip(pull - 1 / len(terms), 0, 0.9)


def _units(terms: np.ndarray) -> np.ndarray:
    return np.where(terms.any(axis=0), np.abs(terms).max(axis=0, initial=0), 1.0)


def _step(values: np.ndarray) -> float:
    """Only whole numbers count: a smooth code run on a coarse grid also gives few distinct values."""
    levels = np.sort(pd.unique(values))
    few = 1 < len(levels) <= min(MAX_DISCRETE_VALUES, len(values) / 10)
    return float(np.diff(levels).min()) if few and np.array_equal(levels, np.round(levels)) else 0.0
