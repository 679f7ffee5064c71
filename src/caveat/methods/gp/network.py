"""Gaussian processes as members with a variance."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from caveat.methods.gp.kernel import Kernel, to_unit
from caveat.methods.gp.posterior import Posterior
from caveat.training.network import Members, Network


class GaussianProcesses(Network):
    """Members differ in their hyperparameters. Targets with the same entry in `kernel_of` share a kernel."""

    kind = "gp"
    columns: Tensor
    """The encoded inputs that it reads. `x`, `low`, `high` and the hyperparameters are of those alone."""
    x: Tensor
    y: Tensor
    """(rows, targets); NaN where not known. Targets that share a kernel are known on the same rows."""
    low: Tensor
    high: Tensor
    hyperparameters: Tensor
    """(kernels, members, hyperparameters)"""
    kernel_of: Tensor
    curved_past: Tensor
    variance_rows: Tensor
    """(kernels,), like `exponents`. `Posterior` explains these, and `gains`, which are (targets,)."""
    exponents: Tensor
    gains: Tensor
    variances: Tensor
    """(kernels, rows): of each row's noise, as a multiple of the kernel's."""

    def kernel(self, index: int, members: slice = slice(None)) -> Kernel:
        return Kernel(self.hyperparameters[index, members], self.curved_past.tolist())

    def unit(self, x: Tensor) -> Tensor:
        """Encoded rows as the kernels take them."""
        return to_unit(x.index_select(-1, self.columns), self.low, self.high)

    @cached_property
    def posteriors(self) -> list[Posterior]:
        """Worked out on first use: the factors would be most of a model's file."""
        x, found = to_unit(self.x, self.low, self.high), []
        for index, (rows, exponent) in enumerate(zip(self.variance_rows, self.exponents, strict=True)):
            own = self.kernel_of == index
            found.append(
                Posterior(
                    self.kernel(index),
                    x,
                    self.y[:, own],
                    int(rows),
                    float(exponent),
                    self.gains[own],
                    self.variances[index],
                )
            )
        return found

    def forward(self, x: Tensor) -> Members:
        x = self.unit(x)
        return self.merge([posterior.predict(x) for posterior in self.posteriors])

    def means(self, x: Tensor) -> Tensor:
        x = self.unit(x)
        return self._in_order([posterior.mean(x) for posterior in self.posteriors])

    def merge(self, by_kernel: list[Members]) -> Members:
        return Members(*map(self._in_order, zip(*by_kernel, strict=True)))

    def _in_order(self, by_kernel: Sequence[Tensor]) -> Tensor:
        """Puts the kernels' targets back in their order."""
        return (
            by_kernel[0]
            if len(by_kernel) == 1
            else torch.cat([*by_kernel], dim=2).index_select(2, self._order)
        )

    @cached_property
    def _order(self) -> Tensor:
        return self.kernel_of.argsort(stable=True).argsort()

    def covariance(self, x: Tensor, other: Tensor) -> Tensor:
        first, second = self.unit(x), self.unit(other)
        own = self.merge([posterior.predict(first, second) for posterior in self.posteriors]).variance
        return super().covariance(x, other) + own.mean(dim=0)
