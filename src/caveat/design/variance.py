"""The paper's rule: the candidates at which the members' variance is largest."""

import copy

import numpy as np

from caveat._util.pieces import ROWS_AT_ONCE
from caveat.design.candidates import Candidates
from caveat.methods.ensemble import Ensemble
from caveat.methods.gp.network import GaussianProcesses, Posterior
from caveat.model.state import Model
from caveat.training.network import Network

MANY_ROWS = 1000
"""From here on, most of a process's time goes on its variance, at a cost of its rows squared."""
THINNING = 3
CHECKED_AT_ONCE = 256


def largest_variances(model: Model, candidates: Candidates, n: int) -> np.ndarray:
    """Exactly those, although most candidates are ruled out by a cheaper upper bound."""
    ensemble = model.ensemble
    rough = ensemble.model_copy(update={"networks": [_overstating(each) for each in ensemble.networks]})
    bounds = _mean_variances(model, rough, candidates, np.arange(len(candidates)))
    order = np.argsort(-bounds, kind="stable")
    if rough.networks == ensemble.networks:
        return order[:n]
    found = np.empty(0)
    for chunk in np.split(order, range(n, len(order), CHECKED_AT_ONCE)):
        if np.count_nonzero(found >= bounds[chunk[0]]) >= n:
            break
        found = np.append(found, _mean_variances(model, ensemble, candidates, chunk))
    return order[np.argsort(-found, kind="stable")[:n]]


def _overstating(network: Network) -> Network:
    """With the same means. A process that is told of fewer rows can only have more variance."""
    if not isinstance(network, GaussianProcesses) or len(network.x) < MANY_ROWS:
        return network
    rough = copy.copy(network)
    rough.posteriors = [_thinned(posterior) for posterior in network.posteriors]
    return rough


def _thinned(posterior: Posterior) -> Posterior:
    fewer = Posterior(posterior.kernel, posterior.x[::THINNING], posterior.y[::THINNING])
    thinned = copy.copy(posterior)
    thinned.whiten = lambda cross: fewer.whiten(cross[:, ::THINNING])
    return thinned


def _mean_variances(
    model: Model, ensemble: Ensemble, candidates: Candidates, among: np.ndarray
) -> np.ndarray:
    """The members' own, uncalibrated, in units of each target's spread."""
    positions, sizes = candidates.positions(among), candidates.sizes[among]
    variances = np.empty(len(positions))
    for start in range(0, len(positions), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        blended, _ = ensemble.predict(model.inputs.encode(candidates.pool.rows(positions[rows])))
        variances[rows] = (blended.within + blended.between).sum(dim=1).numpy()
    return np.add.reduceat(variances, sizes.cumsum() - sizes) / sizes
