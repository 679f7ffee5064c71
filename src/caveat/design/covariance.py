"""How a model's errors at many rows vary together, so that one result tells about others."""

import numpy as np
import torch
from torch import Tensor

from caveat.domain.points import as_points
from caveat.methods.ensemble import Ensemble
from caveat.methods.gp.network import GaussianProcesses
from caveat.methods.small.network import Layout, SmallNetworks
from caveat.model.state import Model
from caveat.training.network import Network

LENGTH = 2.0
"""In the domain's weighted standard deviations."""
MISFIT_LENGTH = 0.25
"""In units of the domain's radius, which is a few spacings of the data."""
GEOMETRIC_SHARES = (0.4, 0.1)
"""Beside the model's covariance, where that comes from members alone, and where it is its own."""
JITTER = 1e-3
MAX_ANCHORS = 1000
MAX_TARGETS = 12
MAX_MEMBERS = 64
MEMBER_ROWS = 128
PROCESS_ROWS = 3000
"""Summed over the kernels whose covariance is worked out; the first always is."""


def error_covariance(model: Model, x: Tensor) -> Tensor:
    """(rows, rows), for encoded rows, summed over the standardised targets, in arbitrary units.

    Gaussian processes and small networks know their own covariance. A few members give one of low rank, where
    distant rows correlate by chance, so that part fades with distance, as in an ensemble Kalman filter. A
    part that only knows where the data are serves every other kind, and finds gaps where members agree.
    """
    ensemble = model.ensemble
    count = len(model.targets.names)
    targets = np.linspace(0, count - 1, min(count, MAX_TARGETS)).round().astype(int)
    points = weighted_points(model, x) / LENGTH
    closeness = _matern(points, points)

    deviations = _deviations(ensemble, x, targets).movedim(1, 0).flatten(1)
    covariance = (deviations @ deviations.T).mul_(closeness)
    for network, weights in zip(ensemble.networks, ensemble.weights, strict=True):
        _add_own(covariance, network, x, {target: weights[target] for target in targets if weights[target]})

    anchors = torch.from_numpy(model.anchors.points[:MAX_ANCHORS]) / LENGTH
    factor = torch.linalg.cholesky(_matern(anchors, anchors) + JITTER * torch.eye(len(anchors)))
    explained = torch.linalg.solve_triangular(factor, _matern(anchors, points), upper=False)
    geometric = closeness.addmm_(explained.T, explained, alpha=-1)
    knowing = [isinstance(network, GaussianProcesses | SmallNetworks) for network in ensemble.networks]
    share = np.interp(ensemble.weights.mean(axis=1) @ knowing, (0, 1), GEOMETRIC_SHARES)
    return _normalised(covariance).add_(_normalised(geometric), alpha=share)


def misfit_correlation(model: Model, x: Tensor) -> Tensor:
    """(rows, rows). What a model takes for noise may be detail finer than its data, which near rows share."""
    points = weighted_points(model, x) / (MISFIT_LENGTH * model.anchors.radius + 1e-6)
    return _matern(points, points)


def weighted_points(model: Model, x: Tensor) -> Tensor:
    """Encoded rows, with each input weighed by how much it matters."""
    return as_points(x, model.inputs) * torch.from_numpy(model.anchors.weights)


def _deviations(ensemble: Ensemble, x: Tensor, targets: np.ndarray) -> Tensor:
    """(members, rows, targets), whose squares sum to the variance between members and between kinds."""
    if ensemble.sampling is not None:
        blocks = (ensemble.members(block) for block in x.split(MEMBER_ROWS))
        kinds = [torch.cat([each[:: 1 + len(each) // MAX_MEMBERS][..., targets] for each in blocks], dim=1)]
    else:
        kinds = [network.means(x)[..., targets].double() for network in ensemble.networks]
    weights = torch.from_numpy(ensemble.weights[:, None, targets])
    means = torch.stack([members.mean(dim=0) for members in kinds])
    within = [
        (members - mean) * (weight / max(len(members) - 1, 1)).sqrt()
        for members, mean, weight in zip(kinds, means, weights, strict=True)
    ]
    return torch.cat([*within, (means - (weights * means).sum(dim=0)) * weights.sqrt()])


def _add_own(covariance: Tensor, network: Network, x: Tensor, weights: dict[int, float]) -> None:
    if isinstance(network, SmallNetworks):
        layout, members = Layout(*network.sizes.tolist()), network.root.shape[1]
        for target, weight in weights.items():
            read = x[:, network.columns[target, :members]].transpose(0, 1) if network.screened else x
            _, jacobian = layout.linearise(
                network.weights[target, :members], read, x.new_ones(members, len(x))
            )
            whitened = (network.root[target] @ jacobian).flatten(0, 1)
            covariance.addmm_(whitened.T, whitened, alpha=weight / members)
    elif isinstance(network, GaussianProcesses):
        shares = torch.zeros(len(network.kernel_of), dtype=torch.float64)
        shares[list(weights)] = shares.new_tensor(list(weights.values()))
        unit, afforded = network.unit(x), max(1, PROCESS_ROWS // len(network.posteriors[0].x))
        for index in network.kernel_of.bincount(shares).argsort(descending=True)[:afforded].tolist():
            posterior = network.posteriors[index]
            # The first member's kernel was fitted to all the rows.
            kernel = network.kernel(index, slice(1))
            signal = float(posterior.signal[0, 0] @ shares[network.kernel_of == index])
            cross = kernel(posterior.x, unit)[0]
            explained = torch.linalg.solve_triangular(posterior.factor[0], cross, upper=False)
            covariance.add_(kernel(unit, unit)[0].addmm_(explained.T, explained, alpha=-1), alpha=signal)


def _matern(points: Tensor, others: Tensor) -> Tensor:
    """Of order 3/2, with unit length."""
    s = torch.cdist(points, others).mul_(3**0.5).clamp_(max=60)
    return s.neg().exp_().mul_(s.add_(1))


def _normalised(covariance: Tensor) -> Tensor:
    """By the median variance, which a few wild candidates do not move."""
    typical = covariance.nan_to_num_(0, 0, 0).diagonal().median()
    return covariance.div_(typical) if typical > 1e-200 else covariance.zero_()
