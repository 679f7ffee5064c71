"""The paper's rule: the candidates at which the members' variance is largest."""

import numpy as np

from caveat._util.pieces import ROWS_AT_ONCE
from caveat.design.candidates import Candidates
from caveat.model.state import Model


def largest_variances(model: Model, candidates: Candidates, n: int) -> np.ndarray:
    """By the members' own, uncalibrated, in units of each target's spread."""
    positions, sizes = candidates.positions(np.arange(len(candidates))), candidates.sizes
    variances = np.empty(len(positions))
    for start in range(0, len(positions), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        blended, _ = model.ensemble.predict(model.inputs.encode(candidates.pool.rows(positions[rows])))
        variances[rows] = (blended.within + blended.between).sum(dim=1).numpy()
    return np.argsort(-np.add.reduceat(variances, sizes.cumsum() - sizes) / sizes, kind="stable")[:n]
