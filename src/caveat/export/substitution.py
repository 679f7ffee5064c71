"""A triangular solver made of matrix products, as ONNX has no other."""

import torch
from torch import Tensor

BAND_ROWS = 256
MAX_BANDS = 8
LARGE_INVERSE = 1e4
"""With larger entries, the round-off of an explicit inverse shows in a Gaussian process's variance."""


class Substitution:
    """L⁻¹ · b for lower triangular `factor`s L, (members, size, size), a band of rows at a time."""

    def __init__(self, factor: Tensor) -> None:
        count = min(max(round(factor.shape[1] / BAND_ROWS), 1), MAX_BANDS)
        self.bands = [RowBand(rows) for rows in _staircase(factor, count)]

    def __call__(self, b: Tensor) -> Tensor:
        first, *later = b.split([band.inverse.shape[1] for band in self.bands], dim=1)
        solved = self.bands[0].solve(first)
        for band, rows in zip(self.bands[1:], later, strict=True):
            solved = torch.cat([solved, band.solve(rows - band.left @ solved)], dim=1)
        return solved


class RowBand:
    def __init__(self, rows: Tensor) -> None:
        size = rows.shape[1]
        self.left, self.diagonal = rows[..., :-size].contiguous(), rows[..., -size:].contiguous()
        identity = torch.eye(size, dtype=rows.dtype)
        self.inverse = torch.linalg.solve_triangular(self.diagonal, identity, upper=False).contiguous()
        self.refined = bool(self.inverse.abs().max() > LARGE_INVERSE)

    def solve(self, b: Tensor) -> Tensor:
        x = self.inverse @ b
        return x + self.inverse @ (b - self.diagonal @ x) if self.refined else x


def _staircase(factor: Tensor, count: int) -> list[Tensor]:
    """Bands of rows, each without the zeros to the right of its diagonal block."""
    bands, end = [], 0
    for rows in factor.tensor_split(count, dim=1):
        bands.append(rows[..., : (end := end + rows.shape[1])])
    return bands
