"""The default rule: the batch that is expected to remove the most squared error over the whole pool."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from caveat.design.candidates import Candidates
from caveat.design.covariance import error_covariance, misfit_correlation, weighted_points
from caveat.design.greedy import reduce_variance
from caveat.design.past import Past
from caveat.encoding.inputs import Cells
from caveat.model.state import Model

SHORTLIST_ROWS = 2000
SCREENED_ROWS = 6000
MAX_SCREENING_ANCHORS = 1000
"""A process with more rows is too slow to ask about candidates that will not be on the shortlist."""
DOUBTFUL_SHARE = 0.3
MAX_AT_ONCE = 300
"""Choices and pending rows. More are shared out among parts of the pool, so that the cost stays linear."""
GROUP_ROWS = 6
MIN_NOISE = 0.02
"""As a share of a row's variance: no result tells as much about its neighbours as the model believes."""
MAX_NOISE = 5.0
MISFIT_SHARE = 0.9
"""Of the noise. Most simulations give the same result twice, so running one again averages nothing out."""
MAX_LOG_GROWTH = 3.0
MAX_SIZE = 30.0
"""Of an error, in units of the median. The few rows far outside the data must not drown all others."""


class ExpectedErrors(NamedTuple):
    """Expected at each row, summed over the standardised targets."""

    variance: np.ndarray
    noise_share: np.ndarray
    weight: np.ndarray
    """ExpectedErrors of a logarithm count for more where the target is large, within limits."""


class Diverse:
    def __init__(self, past: Past, candidates: Candidates, pending: Cells, rng: np.random.Generator) -> None:
        self.past, self.model, self.candidates, self.pending, self.rng = (
            past,
            past.model,
            candidates,
            pending,
            rng,
        )
        self.size = min(GROUP_ROWS, int(candidates.sizes.max()))

    def choose(self, n: int) -> np.ndarray:
        # Beyond so many, a random sample offers as good a choice.
        among = self.rng.permutation(len(self.candidates))[: max(SCREENED_ROWS, 20 * n)]
        return self._share_out(among, np.flatnonzero(np.isfinite(self._points(self.pending)).all(axis=1)), n)

    def _share_out(self, among: np.ndarray, waiting: np.ndarray, n: int) -> np.ndarray:
        """Halves the pool along its widest direction, and gives each half its share of the batch."""
        if n in (0, len(among)):
            return among[:n]
        if n + len(waiting) <= MAX_AT_ONCE:
            return self._choose_at_once(among, waiting, n)
        cells = self.candidates.pool.rows(self.candidates.sample(among, 1, self.rng)[0][:, 0])
        points = self._points(cells)
        axis = points.std(axis=0).argmax()
        low = points[:, axis].argsort(kind="stable").argsort() < len(among) // 2
        waiting_low = self._points(self.pending.rows(waiting))[:, axis] <= points[low, axis].max()
        sample = cells.rows(slice(MAX_AT_ONCE))
        errors = _expected_errors(self.model, sample)
        # Error falls quickly as rows are added, so a part with four times the error gets twice the rows.
        need = (errors.variance * errors.weight) ** 0.25 * self.past.promise(sample) + 1e-300
        share = need[low[:MAX_AT_ONCE]].sum() / need.sum()
        wanted = round(share * (n + len(waiting))) - waiting_low.sum()
        count = int(np.clip(wanted, max(0, n - int((~low).sum())), min(n, int(low.sum()))))
        return np.concatenate(
            [
                self._share_out(among[low], waiting[waiting_low], count),
                self._share_out(among[~low], waiting[~waiting_low], n - count),
            ]
        )

    def _choose_at_once(self, among: np.ndarray, waiting: np.ndarray, n: int) -> np.ndarray:
        model, size = self.model, self.size
        shortlist, ordinary = self._shortlist(among, max(SHORTLIST_ROWS // size, 2 * n))
        positions, real = self.candidates.sample(shortlist, size, self.rng)
        cells = _joined(self.candidates.pool.rows(positions.ravel()), self.pending.rows(waiting))
        errors, promise = _expected_errors(model, cells), self.past.promise(cells)
        x = model.inputs.encode(cells)
        covariance = error_covariance(model, x)

        # The members' own spread and the calibrated bar each see what the other misses.
        own = covariance.diagonal().clamp(min=1e-12).sqrt().numpy()
        error = _relative(np.sqrt(own * np.sqrt(errors.variance)))
        noise = error**2 * errors.noise_share / np.maximum(1 - errors.noise_share, 1 / MAX_NOISE)
        counted = np.append(real, np.ones(len(waiting)))
        covariance = _stretched(covariance, counted * error / own)
        covariance += _stretched(misfit_correlation(model, x), counted * np.sqrt(MISFIT_SHARE * noise))
        weights = errors.weight * promise * (np.arange(len(cells)) < ordinary * size)
        chosen = reduce_variance(
            covariance.float(),
            torch.from_numpy((1 - MISFIT_SHARE) * noise + MIN_NOISE * error**2).float(),
            torch.from_numpy(weights / (weights.max() or 1)).float(),
            torch.from_numpy(promise[: real.size].reshape(-1, size).mean(axis=1)),
            size,
            n,
        )
        return shortlist[chosen]

    def _shortlist(self, among: np.ndarray, count: int) -> tuple[np.ndarray, int]:
        """A random sample, which stands for the pool, then the most doubtful; and the sample's size."""
        if len(among) <= count or len(self.past.succeeded) > MAX_SCREENING_ANCHORS:
            return among[:count], min(count, len(among))
        ordinary = round(count * (1 - DOUBTFUL_SHARE))
        others = among[ordinary : max(SCREENED_ROWS // self.size, count)]
        cells = self.candidates.pool.rows(self.candidates.sample(others, self.size, self.rng)[0].ravel())
        errors = _expected_errors(self.model, cells)
        doubt = errors.variance * (1 - errors.noise_share) * errors.weight * self.past.promise(cells)
        order = np.argsort(-doubt.reshape(-1, self.size).mean(axis=1), kind="stable")
        return np.concatenate([among[:ordinary], others[order[: count - ordinary]]]), ordinary

    def _points(self, cells: Cells) -> np.ndarray:
        return weighted_points(self.model, self.model.inputs.encode(cells)).numpy()


def _expected_errors(model: Model, cells: Cells) -> ExpectedErrors:
    estimate = model.estimate(cells, pd.RangeIndex(len(cells)))
    variances = np.nan_to_num((estimate.scale / model.targets.std).clip(max=1e20) ** 2) + 1e-40
    centre, limit = np.nan_to_num(estimate.centre), np.log(MAX_LOG_GROWTH)
    growth = np.exp(2 * estimate.log * (centre - np.median(centre, axis=0)).clip(-limit, limit))
    total = variances.sum(axis=1)
    noise = (variances * np.nan_to_num(estimate.noise_share)).sum(axis=1)
    return ExpectedErrors(total, noise / total, (variances * growth).sum(axis=1) / total)


def _relative(sizes: np.ndarray) -> np.ndarray:
    return np.clip(sizes / np.median(sizes), 1 / MAX_SIZE**2, MAX_SIZE)


def _stretched(covariance: Tensor, factors: np.ndarray) -> Tensor:
    return covariance.mul_(torch.from_numpy(factors)).mul_(torch.from_numpy(factors)[:, None])


def _joined(first: Cells, second: Cells) -> Cells:
    numbers = {name: torch.cat([values, second.numbers[name]]) for name, values in first.numbers.items()}
    codes = {name: torch.cat([values, second.codes[name]]) for name, values in first.codes.items()}
    return Cells(numbers, codes, len(first) + len(second))
