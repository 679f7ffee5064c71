"""The covariance-matrix error bar: σ²(x) = j(x) (Jᵀ J / s² + α)⁻¹ j(x)ᵀ, with j the weights' derivatives."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor

from caveat.errors import CaveatError
from caveat.io.records import Array, Record
from caveat.training.body import Body

MAX_WEIGHTS = 4096
"""In a larger network, the earlier layers count as known."""
MAX_VALUES = 30_000
"""Of the targets, whose derivatives are summed."""
NUMBERS_AT_ONCE = 2**22


class Curvature(Record):
    names: list[str]
    """The tensors of weights that are in doubt."""
    root: Array
    """R such that R Rᵀ is their covariance matrix."""

    @classmethod
    def fit(cls, network: Body, x: Tensor, known: Tensor, noise: Tensor, rng: np.random.Generator) -> Self:
        """From the training rows, which targets each has, and each target's noise variance s²."""
        names = _last_layers(network)
        weights = torch.cat([network.get_buffer(name).flatten() for name in names]).double()
        rows = rng.permutation(len(x))[: max(MAX_VALUES // known.shape[1], 200)]
        pulls = known[rows] * (len(x) / len(rows) / noise.double()).sqrt()
        hessian, start = weights.new_zeros(len(weights), len(weights)), 0
        for jacobian in jacobians(network, names, x[rows]):
            scaled = (jacobian * pulls[start : (start := start + len(jacobian)), :, None]).flatten(0, 1)
            hessian.addmm_(scaled.T, scaled)
        values, vectors = torch.linalg.eigh(hessian)
        values = values.clamp(min=0)
        root = vectors * (values + prior_precision(values, weights)).rsqrt()
        return cls(names=names, root=root.float().numpy())

    def whitened(self, network: Body, x: Tensor) -> Iterator[Tensor]:
        """Pieces of (rows, targets, weights), whose products are covariances."""
        root = torch.from_numpy(self.root)
        return (jacobian @ root.to(jacobian.dtype) for jacobian in jacobians(network, self.names, x))


def prior_precision(eigenvalues: Tensor, weights: Tensor) -> float:
    """The α of greatest evidence, by MacKay's fixed point: well-determined directions over |w|²."""
    precision, size = 1.0, float(weights.square().sum()) + 1e-12
    for _ in range(100):
        precision = max(float((eigenvalues / (eigenvalues + precision)).sum()) / size, 1e-6)
    return precision


def jacobians(network: Body, names: list[str], x: Tensor) -> Iterator[Tensor]:
    """Pieces of (rows, targets, weights). Each row has its own copy of the member, so its own gradient."""
    weights = network.weights()
    size = sum(tensor.numel() for tensor in weights.values())
    for rows in x.split(max(NUMBERS_AT_ONCE // size // 4, 1)):
        with torch.inference_mode(False), torch.enable_grad():
            copies = {name: each.expand(len(rows), *each.shape[1:]) for name, each in weights.items()}
            doubted = [copies[name].requires_grad_() for name in names]
            outputs = network.with_weights(copies)(rows[:, None]).mean.sum(dim=(0, 1))
            gradients = [
                torch.autograd.grad(
                    output, doubted, retain_graph=True, create_graph=x.requires_grad, materialize_grads=True
                )
                for output in outputs
            ]
        yield torch.stack(
            [torch.cat([part.reshape(len(rows), -1) for part in each], 1) for each in gradients], 1
        )


def _last_layers(network: Body) -> list[str]:
    sizes = {name: tensor.numel() for name, tensor in network.trainable().items()}
    fitting = np.cumsum(list(sizes.values())[::-1]) <= MAX_WEIGHTS
    names = list(sizes)[len(sizes) - fitting.sum() :]
    if not any(network.get_buffer(name).ndim > 2 and "bias" not in name for name in names):
        raise CaveatError(f"laplace needs a last layer of at most {MAX_WEIGHTS:,} weights; got more.")
    return names
