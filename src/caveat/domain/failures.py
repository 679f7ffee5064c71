"""Learns where the simulator gives no result, from the runs that gave none."""

from functools import cached_property
from itertools import product

import numpy as np
import torch
from scipy import special
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from torch import Tensor

from caveat.io.records import Array, Record

RISK = 0.2
"""A row is flagged if it is this much of the way from the safest rows' chance of failure to certainty."""
MIN_EVIDENCE = 4.0
"""The held-out log-likelihood by which a region must beat failures at random."""
LENGTHS, PENALTIES = (0.4, 1.2), (1e-1, 1e-3)
"""The choices, by cross-validation."""
FOLDS = 4
MAX_SETS = 8
MAX_ROWS = 1500
"""Of each outcome."""
CENTRES = 96


class FailureRegion(Record):
    """A kernel logistic regression, for some targets that fail together."""

    targets: list[int]
    weights: Array
    """Of the coordinates."""
    centres: Array
    coefficients: Array
    intercept: float
    limit: float
    """Like the `intercept`, in log odds."""

    def log_odds(self, points: Tensor) -> Tensor:
        weighted, centres = points * torch.from_numpy(self.weights), torch.from_numpy(self.centres)
        exponent = 2 * weighted @ centres.T - (weighted * weighted).sum(dim=1, keepdim=True) - self._norms
        terms = exponent.clamp(min=-100).exp() * torch.from_numpy(self.coefficients)
        return terms.sum(dim=1) + torch.tensor(self.intercept, dtype=torch.float64)

    def holds(self, points: Tensor) -> Tensor:
        return self.log_odds(points) > self.limit

    @cached_property
    def _norms(self) -> Tensor:
        return torch.from_numpy(np.square(self.centres).sum(axis=1))


def find_failure_regions(
    points: np.ndarray, lacking: np.ndarray, rng: np.random.Generator
) -> list[FailureRegion]:
    """`lacking` is (rows, targets). There is none for runs that fail at random."""
    targets = np.flatnonzero(lacking.any(axis=0))
    sets = np.zeros(len(targets), int)
    if len(targets) > 1:
        sample = lacking[rng.permutation(len(lacking))[: 4 * MAX_ROWS]][:, targets]
        sets = fcluster(linkage(sample.T, "complete", "hamming"), MAX_SETS, "maxclust")
    found = (
        fit_region(
            targets[sets == index].tolist(), points, lacking[:, targets[sets == index]].any(axis=1), rng
        )
        for index in np.unique(sets)
    )
    return [region for region in found if region is not None]


def fit_region(
    targets: list[int], points: np.ndarray, failed: np.ndarray, rng: np.random.Generator
) -> FailureRegion | None:
    outcomes = [rng.permutation(np.flatnonzero(failed == outcome)) for outcome in (False, True)]
    counts = np.array([len(rows) for rows in outcomes])
    if counts.min() < 2:
        return None
    rows = np.concatenate([rows[:MAX_ROWS] for rows in outcomes])
    x, y, seed = points[rows].astype(float), failed[rows], int(rng.integers(2**31))
    relevance = ExtraTreesClassifier(30, max_features=1.0, max_leaf_nodes=16, random_state=seed).fit(x, y)
    folds, trials = StratifiedKFold(min(FOLDS, counts.min())), []
    for length, penalty in product(LENGTHS, PENALTIES):
        weights = np.sqrt(relevance.feature_importances_ / 2) / length
        basis = Nystroem(gamma=1.0, n_components=min(CENTRES, len(x)), random_state=seed).fit(x * weights)
        features = basis.transform(x * weights)
        model = LogisticRegression(alpha=penalty, solver="newton-cholesky")
        chances = cross_val_predict(model, features, y, cv=folds, method="predict_proba")
        trials.append((log_loss(y, chances), weights, basis, model.fit(features, y), features))
    loss, weights, basis, model, features = min(trials, key=lambda trial: trial[0])
    if len(y) * (log_loss(y, np.full(len(y), y.mean())) - loss) < MIN_EVIDENCE:
        return None
    # The commoner outcome may have been thinned.
    shift = np.diff(np.log(counts / counts.clip(max=MAX_ROWS))).item()
    safest = special.expit(np.median(model.decision_function(features[~y])) + shift)
    return FailureRegion(
        targets=targets,
        weights=weights,
        centres=basis.components_,
        coefficients=basis.normalization_.T @ model.coef_[0],
        intercept=model.intercept_[0] + shift,
        limit=special.logit(safest + RISK * (1 - safest)),
    )
