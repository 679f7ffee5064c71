"""Work on many rows, a few at a time."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

ROWS_AT_ONCE = 2048
"""Enough to hide the cost of each call, where memory must not grow with a table."""
CACHED_NUMBERS = 2**17
"""Work on about this many numbers stays in the processor's cache, which is several times faster."""


def in_pieces(
    work: Callable[..., Sequence[Tensor]], *arrays: Tensor, rows: int, axis: int = 0
) -> Sequence[Tensor]:
    """`work` on `rows` rows of the `arrays` at a time. Its results have their rows along `axis`."""
    # An exported graph cannot count its rows while it is traced, and gets a loop of its own.
    if torch.compiler.is_compiling() or len(arrays[0]) <= rows:
        return work(*arrays)
    found = [work(*piece) for piece in zip(*(array.split(rows) for array in arrays), strict=True)]
    return [torch.cat(field, dim=axis) for field in zip(*found, strict=True)]
