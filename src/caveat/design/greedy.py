"""Picks, one after another, what most reduces the variance that remains over a set of rows."""

import torch
from torch import Tensor


def reduce_variance(
    covariance: Tensor, noise: Tensor, weights: Tensor, promise: Tensor, size: int, n: int
) -> list[int]:
    """Which `n` candidates to observe. `covariance`, (rows, rows), is used up.

    Each candidate is `size` successive rows, and has a `promise` that multiplies its gain. Rows after the
    last candidate's will be observed anyway. The variance is summed over the rows with their `weights`.
    """
    count = len(promise) * size
    if count < len(covariance):
        _observe(covariance, noise, slice(count, None))
    blocks = covariance[:count].unflatten(0, (-1, size))
    own = blocks[..., :count].unflatten(2, (-1, size)).diagonal(dim1=0, dim2=2).movedim(2, 0)
    own_noise, scratch = noise[:count].reshape(-1, size), torch.empty_like(blocks)
    chosen: list[int] = []
    for _ in range(n):
        # Observing the block b removes trace((C_bb + N)⁻¹ C_b· W C_·b) from the weighted variance.
        if size == 1:
            gain = torch.mul(blocks, blocks, out=scratch)[:, 0] @ weights / (own[:, 0] + own_noise)[:, 0]
        else:
            reach = torch.mul(blocks, weights, out=scratch) @ blocks.mT
            gain = torch.linalg.solve_ex(own + own_noise.diag_embed(), reach)[0].diagonal(0, 1, 2).sum(dim=1)
        gain = gain.nan_to_num(0, 0, 0).clamp(min=0) * promise
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        _observe(covariance, noise, slice(chosen[-1] * size, (chosen[-1] + 1) * size))
    return chosen


def _observe(covariance: Tensor, noise: Tensor, rows: slice) -> None:
    factor, failed = torch.linalg.cholesky_ex(covariance[rows, rows] + noise[rows].diag())
    if not failed:
        explained = torch.linalg.solve_triangular(factor, covariance[rows], upper=False)
        covariance.addmm_(explained.T, explained, alpha=-1)
