"""Settles whether a target is modelled as its logarithm, where two fits of a growing table disagree.

The usual test compares quadratics. Near its threshold it wavers as rows are added, and each change of mind
costs the earlier weights, and can make the error several times larger. So a Gaussian process is asked.
"""

import numpy as np
import torch
from torch import Tensor

from caveat._util.rows import first_rows
from caveat.io.progress import ignore
from caveat.methods.gp.kernel import Kernel
from caveat.methods.gp.learner import FEW_ROWS
from caveat.methods.gp.likelihood import fit_kernels
from caveat.methods.gp.network import Posterior, to_unit

STEPS = 30
MAX_QUESTIONS = 12
MAX_INPUTS = 100


def settle_transforms(
    before: np.ndarray,
    now: np.ndarray,
    asked: list[bool | None],
    x: Tensor,
    y: np.ndarray,
    groups: np.ndarray,
) -> list[bool]:
    """Whether each target is on a log scale. What the user `asked` for stands."""
    settled = now.copy()
    disputed = [j for j in np.flatnonzero(before != now) if asked[j] is None and np.nanmin(y[:, j]) > 0]
    affordable = len(disputed) <= MAX_QUESTIONS and x.shape[1] <= MAX_INPUTS
    for j in disputed:
        settled[j] = log_fits_better(x, y[:, j], groups) if affordable else before[j]
    return list(settled.tolist())


def log_fits_better(x: Tensor, y: np.ndarray, groups: np.ndarray) -> bool:
    """By the mean held-out error in the target's units. `y` is positive, or NaN."""
    rows = np.flatnonzero(np.isfinite(y))
    rows = np.random.default_rng(0).permutation(rows[first_rows(groups[rows])])[:FEW_ROWS]
    unit = to_unit(x[rows], x[rows].amin(dim=0), x[rows].amax(dim=0))
    plain = torch.from_numpy(y[rows] / y[rows].max())[:, None]
    both = torch.stack([plain, plain.log()])
    centre, spread = both.mean(dim=1, keepdim=True), both.std(dim=1, keepdim=True) + 1e-100
    standard, (start, free) = (both - centre) / spread, Kernel.start(x.shape[1], "smooth")
    with torch.enable_grad():
        hyperparameters = fit_kernels(
            start.expand(2, -1), free, unit, standard, both[..., 0].isfinite(), STEPS, ignore
        )
    held_out = [
        Posterior(Kernel(kernel[None]), unit, values).leave_out(torch.arange(len(rows))).mean
        for kernel, values in zip(hyperparameters, standard, strict=True)
    ]
    direct, logarithm = torch.cat(held_out) * spread + centre
    return bool((logarithm.exp() - plain).abs().mean() < (direct - plain).abs().mean())
