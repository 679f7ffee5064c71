"""Tries a target and its logarithm in a quick Gaussian process, and compares their errors in its units."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from caveat._util.rows import first_rows
from caveat.encoding.log_scale import COARSE_LEVELS, spans_decades
from caveat.methods.gp.families import Start, logarithmic_warps, mixed_families
from caveat.methods.gp.kernel import Kernel, to_unit
from caveat.methods.gp.likelihood import Sample
from caveat.methods.gp.posterior import Posterior
from caveat.methods.gp.screening import SCREENED_ABOVE, screen
from caveat.methods.gp.search import Search

ROWS = (12, 128)
"""The fewest that can tell, and the most that are used."""
STEPS = 22
MARGIN = 1.2
"""The factor by which the other scale must be better, so that chance in a few rows does not decide."""
COARSE_MARGIN = 15.0
"""The nodes of a coarse grid say less of which scale is the smoother between them."""
EDGE_RATIOS = (2.0, 20.0)
"""Past an edge, an exponential can run wild. Between these ratios of scores there, the log scale is charged."""
EDGE_INPUTS = 3
Z, PENALTY = 1.645, 20
"""Of the 90 % interval, and of a miss in its score."""


class Scores(NamedTuple):
    """In the target's units; lower is better."""

    inside: float
    past_edges: float


def prefers_log(x: Tensor, origins: Tensor | None, y: np.ndarray, groups: np.ndarray, presumed: bool) -> bool:
    """`presumed` stands unless the trial is clearly against it. `y` is NaN where it is not known."""
    rows = np.flatnonzero(np.isfinite(y))
    if y[rows].min() <= 0 or y[rows].max() < 1.2 * y[rows].min() or (presumed and spans_decades(y[rows])):
        return presumed
    rows = np.random.default_rng(0).permutation(rows[first_rows(groups[rows])])[: ROWS[1]]
    if len(rows) < ROWS[0] or np.ptp(y[rows]) == 0:
        return presumed
    low, high = x[rows].amin(dim=0).double(), x[rows].amax(dim=0).double()
    unit = to_unit(x[rows], low, high)
    plain, log = _try_both(
        unit, logarithmic_warps(low, high, origins), torch.from_numpy(y[rows] / y[rows].max())
    )
    margin = COARSE_MARGIN if all(len(each.unique()) <= COARSE_LEVELS for each in unit.T) else MARGIN
    charge = np.clip(log.past_edges / (plain.past_edges + 1e-300), *EDGE_RATIOS) / EDGE_RATIOS[0]
    return bool(charge * log.inside < (margin if presumed else 1 / margin) * plain.inside)


def _try_both(x: Tensor, logarithmic: Tensor, y: Tensor) -> tuple[Scores, Scores]:
    both = torch.stack([y, y.log()])[..., None]
    centre, spread = both.mean(dim=1, keepdim=True), both.std(dim=1, keepdim=True)
    standard = (both - centre) / spread
    active = torch.ones(x.shape[1], dtype=torch.bool)
    if len(active) > SCREENED_ABOVE:
        active = screen(x, standard[0]) | screen(x, standard[1])
    x, families = x[:, active], mixed_families(logarithmic[active])
    starts = [family.start(torch.ones(1, x.shape[1], dtype=torch.bool)) for family in families] * 2
    search = Search(Start(*map(torch.cat, zip(*starts, strict=True))), STEPS)
    search.run(Sample.whole(x, y)._replace(y=standard.repeat_interleave(len(families), dim=0)))
    found = search.hyperparameters.unflatten(0, (2, -1))[[0, 1], search.cost.view(2, -1).argmin(dim=1)]
    strongest = found[:, : x.shape[1]].exp().sum(dim=0).argsort(descending=True)[:EDGE_INPUTS]
    quarters = [
        side > side.quantile(0.75, interpolation="higher") - 1e-9
        for j in strongest
        for side in (x[:, j], -x[:, j])
    ]

    def score(scale: int) -> Scores:
        def in_units(values: Tensor) -> Tensor:
            values = (values * spread[scale] + centre[scale]).flatten()
            return values.clamp(max=100).exp() if scale else values

        kernel, edges = Kernel(found[scale, None]), []
        error = in_units(Posterior(kernel, x, standard[scale]).leave_out(torch.arange(len(x))).mean) - y
        for cut in (cut for cut in quarters if not cut.all()):
            mean, noise, variance = Posterior(kernel, x[~cut], standard[scale, ~cut]).predict(x[cut])
            lower, upper = (in_units(mean + z * (noise + variance).sqrt()) for z in (-Z, Z))
            edges.append(
                (upper - lower + PENALTY * ((lower - y[cut]).relu() + (y[cut] - upper).relu())).mean()
            )
        inside = (error.square().mean().sqrt() * error.abs().mean()).sqrt()
        return Scores(float(inside), float(sum(edges)))

    return score(0), score(1)
