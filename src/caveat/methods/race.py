"""Stops a kind of member that is too far behind those already fitted to earn any weight."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from caveat.methods.blend import blended_squares

FEWEST_FOR_GAIN = 200
"""Held-out rows. Fewer cannot tell a small gain from a large one."""


class Outrun(Exception):
    """Raised by a learner that gives up. It may carry its training curve so far."""

    def __init__(self, curve: np.ndarray | None = None) -> None:
        self.curve = curve


@dataclass
class Race:
    """Every kind is judged on the same held-out rows as its rivals."""

    errors: list[Tensor] = field(default_factory=list)
    """Of each finished kind: (held-out rows, targets)."""
    between_levels: list[Tensor] = field(default_factory=list)
    """Each one's means between the levels of a grid: (points, targets)."""

    def lag(
        self, error: Tensor, rows: np.ndarray | slice = slice(None), targets: slice = slice(None)
    ) -> Tensor:
        """For each target, the size of `error` over that of the best rival; zero where there is none."""
        if not self.errors:
            return error.new_zeros(error.shape[1])
        best = torch.stack([_size(rival[rows, targets]) for rival in self.errors]).amin(dim=0)
        if len(self.between_levels) > 1:
            # Kinds that fit the nodes of a grid err between them by about as much as they differ there.
            best = best.hypot(torch.stack(self.between_levels).var(dim=0).mean(dim=0).sqrt()[targets])
        return (_size(error) / best).nan_to_num(0.0)

    def gain(self, error: Tensor, rows: np.ndarray, target: int) -> float:
        """The share of the rivals' blended squared error that one target's `error`, (rows,), would remove."""
        known = ~error.isnan()
        # The nodes of a grid do not show what a kind is worth between them.
        if not self.errors or self.between_levels or known.sum() < FEWEST_FOR_GAIN:
            return 1.0
        errors = (
            torch.stack([*(rival[rows, target] for rival in self.errors), error])[:, known].double().numpy()
        )
        before, after = blended_squares(errors[:-1]), blended_squares(errors)
        return 1 - after / (before + 1e-300)


def is_hopeless(lag: float, progress: float, allowed: dict[float, float]) -> bool:
    """`allowed` gives, by the share of its training that is done, the largest lag that a kind makes up."""
    return bool(
        np.log(lag + 1e-300) > np.interp(progress, list(allowed), np.log([*allowed.values()]), np.inf)
    )


def _size(error: Tensor) -> Tensor:
    """With the mean error, so that no one row decides."""
    return (error.square().nanmean(dim=0).sqrt() * error.abs().nanmean(dim=0)).sqrt()
