"""SOAP (Vyas et al., arXiv 2409.11321): Adam in the eigenbasis of each layer's gradient covariance."""

from collections.abc import Sequence

import torch
from torch import Tensor

MAX_ROTATED_SIZE = 320
"""A longer side of a matrix keeps its own axes: its eigenvectors would cost more than they gain."""
BETAS = BETA1, BETA2 = 0.9, 0.99
REFRESH_EVERY = 40


class Soap:
    """Takes matrices of shape (members, rows, columns), and keeps every statistic per member."""

    def __init__(self, matrices: list[Tensor]) -> None:
        self.matrices, self.moments = matrices, [_Moments(matrix) for matrix in matrices]

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        for matrix, moments, gradient in zip(self.matrices, self.moments, gradients, strict=True):
            matrix.sub_(moments.direction(gradient), alpha=rate)


class _Moments:
    def __init__(self, matrix: Tensor) -> None:
        self.steps = 0
        self.first, self.second = torch.zeros_like(matrix), torch.zeros_like(matrix)
        self.covariances = {
            axis: matrix.new_zeros(len(matrix), matrix.shape[axis], matrix.shape[axis])
            for axis in (1, 2)
            if matrix.shape[axis] <= MAX_ROTATED_SIZE
        }
        self.bases: dict[int, Tensor] = {}

    def direction(self, gradient: Tensor) -> Tensor:
        for axis, covariance in self.covariances.items():
            side = gradient if axis == 1 else gradient.mT
            covariance.baddbmm_(side, side.mT, beta=BETA2)
        # The first bases rest on few gradients, so they are replaced sooner.
        if self.steps % REFRESH_EVERY == 0 or self.steps in (3, 9, 20, 60):
            momentum = self._rotate(self.first, back=True)
            self.bases = {axis: _eigenvectors(covariance) for axis, covariance in self.covariances.items()}
            self.first = self._rotate(momentum)
        self.steps += 1
        rotated = self._rotate(gradient)
        self.first.lerp_(rotated, 1 - BETA1)
        self.second.mul_(BETA2).addcmul_(rotated, rotated, value=1 - BETA2)
        correction = (1 - BETA2**self.steps) ** 0.5 / (1 - BETA1**self.steps)
        return self._rotate(self.second.add(1e-20).rsqrt_().mul_(self.first).mul_(correction), back=True)

    def _rotate(self, matrix: Tensor, back: bool = False) -> Tensor:
        for axis, basis in self.bases.items():
            basis = basis.mT if back else basis
            matrix = torch.bmm(basis.mT, matrix) if axis == 1 else torch.bmm(matrix, basis)
        return matrix


def _eigenvectors(covariance: Tensor) -> Tensor:
    """In order of eigenvalue, which keeps Adam's second moments beside the directions they describe."""
    scaled = covariance / (covariance.amax(dim=(1, 2), keepdim=True) + 1e-30)
    # Exactly singular matrices with tiny entries can make LAPACK fail to converge.
    scaled.diagonal(dim1=1, dim2=2).add_(1e-9)
    return torch.linalg.eigh(scaled.double()).eigenvectors.to(covariance.dtype).contiguous()
