"""Finds, in a quick Gaussian process, how much a target scatters besides the known noise of its rows."""

import numpy as np
import torch
from torch import Tensor

from caveat.methods.gp.families import mixed_families
from caveat.methods.gp.kernel import Kernel, to_unit
from caveat.methods.gp.likelihood import Sample
from caveat.methods.gp.posterior import Posterior
from caveat.methods.gp.screening import SCREENED_ABOVE, screen
from caveat.methods.gp.search import Search

SCATTERS = torch.tensor([1e-5, 1e-3, 0.01, 0.1, 1.0, 10.0], dtype=torch.float64)
ROWS = 150
STEPS = 28


def find_scatter(x: Tensor, y: Tensor, known: Tensor) -> tuple[float, float]:
    """The most likely scatter, and that plus the process's own variance at a new row.

    Both are in the units of the `known` variances, whose mean is one.
    """
    rows = np.random.default_rng(0).permutation(len(y))[:ROWS]
    x, y, known = x[rows], y[rows, None].double(), known[rows]
    x = to_unit(x, x.amin(dim=0).double(), x.amax(dim=0).double())
    if x.shape[1] > SCREENED_ABOVE:
        x = x[:, screen(x, y)]
    # Each has a geometric mean of one, so that the search for the level of the noise starts alike.
    levels = (known + SCATTERS[:, None]).log().mean(dim=1).exp()
    variances = (known + SCATTERS[:, None]) / levels[:, None]
    family = mixed_families(x.new_zeros(x.shape[1]))[0]
    search = Search(family.start(torch.ones(len(SCATTERS), x.shape[1], dtype=torch.bool)), STEPS)
    search.run(Sample.whole(x, y, variances))
    best = int(search.cost.nan_to_num(torch.inf).argmin())
    posterior = Posterior(Kernel(search.hyperparameters[best, None]), x, y, variances=variances[best])
    _, noise, doubt = posterior.leave_out(torch.arange(len(y)))
    return float(SCATTERS[best]), float(SCATTERS[best] + levels[best] * (doubt / (noise + 1e-300)).median())
