"""Finds rows that lie in a direction which the design never explored, however near their neighbours are.

A row's leverage is the posterior variance of a fixed, very smooth Gaussian process that knows only the
training inputs. Like a polynomial's leverage, it is large wherever the data leave a low-order term open.
"""

from bisect import bisect
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from caveat.domain.anchors import spread_out, usual_limit
from caveat.io.records import Array, Record

MAX_POINTS = 256
NUGGET = 1e-10
RESOLVED = 30 * NUGGET
"""A typical row's leverage. The longer the kernel, the more an open term stands out, down to round-off."""
SLACK = 2.0


class Leverage(Record):
    points: Array
    """In units of the `length`."""
    length: float
    limit: float
    """Ordinary new rows are within this."""

    @classmethod
    def fit(cls, points: Tensor, groups: np.ndarray) -> Leverage:
        """`points` are distinct. Each is scored without its group."""
        chosen = np.unique(spread_out(points, MAX_POINTS)) if len(points) > MAX_POINTS else slice(None)

        def of_length(length: float) -> Leverage:
            return cls(points=points[chosen].double().numpy() / length, length=length, limit=0)

        def is_too_long(length: float) -> bool:
            return bool(of_length(length)._whitener.square().sum(dim=1).median() * RESOLVED > 1)

        lengths = (points.shape[1] * np.geomspace(2, 200, 15)).tolist()
        fitted = of_length(lengths[max(bisect(lengths, False, key=is_too_long) - 1, 0)])
        whitened = fitted._whitened(points)
        scores = NUGGET + 1 - whitened.square().sum(dim=1)
        for group in np.unique(groups[chosen]):
            # What the group's own points explain is the part of a row in the span of their columns.
            own, rows = torch.linalg.qr(fitted._whitener.T[:, groups[chosen] == group]).Q, groups == group
            scores[rows] += (whitened[rows] @ own).square().sum(dim=1)
        return fitted.model_copy(update={"limit": SLACK * usual_limit(scores.numpy())})

    def given(self, points: Tensor) -> Leverage:
        """As it would be had only these been simulated."""
        points = points[np.unique(spread_out(points, MAX_POINTS))] if len(points) > MAX_POINTS else points
        return Leverage(points=points.double().numpy() / self.length, length=self.length, limit=self.limit)

    def __call__(self, points: Tensor) -> Tensor:
        whitened = self._whitened(points)
        return NUGGET + 1 - (whitened * whitened).sum(dim=1)

    def variance(self, leverage: Tensor) -> Tensor:
        """The least error that a leverage stands for: that of a plane of unit variance."""
        return leverage * (self.length**2 / self.points.shape[1])

    def _whitened(self, points: Tensor) -> Tensor:
        return self._kernel(points.double() / self.length) @ self._whitener

    def _kernel(self, points: Tensor) -> Tensor:
        exponent = torch.addmm(self._halves, points, torch.from_numpy(self.points).T)
        # Denormal results are a hundred times slower to work with.
        return (exponent - (points * points).sum(dim=1, keepdim=True) / 2).clamp(min=-100).exp()

    @cached_property
    def _halves(self) -> Tensor:
        return torch.from_numpy(-np.square(self.points).sum(axis=1) / 2)

    @cached_property
    def _whitener(self) -> Tensor:
        """The transposed inverse of the Cholesky factor, as an exported graph has no solver."""
        identity = torch.eye(len(self.points), dtype=torch.float64)
        factor = torch.linalg.cholesky(self._kernel(torch.from_numpy(self.points)) + NUGGET * identity)
        return torch.linalg.solve_triangular(factor, identity, upper=False).T.contiguous()
