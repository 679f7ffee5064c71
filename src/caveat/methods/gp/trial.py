"""Tries scales for inputs and targets in a quick Gaussian process, by its errors in the targets' units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from caveat._util.rows import first_rows
from caveat.encoding.log_scale import COARSE_LEVELS, allows_log, spans_decades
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
"""An exponential can run wild past an edge. Between these ratios of scores there, it is charged."""
EDGE_INPUTS = 3
Z, PENALTY = 1.645, 20
"""Of the 90 % interval, and of a miss in its score."""


class Scores(NamedTuple):
    """In the target's units; lower is better."""

    inside: float
    past_edges: float
    surprise: float
    """The negative log evidence of a row. Unlike the others, it does not hang on the few furthest rows."""


def prefers_log(x: Tensor, origins: Tensor | None, y: np.ndarray, groups: np.ndarray, presumed: bool) -> bool:
    """`presumed` stands unless the trial is clearly against it. `y` is NaN where it is not known."""
    known, rows = y[np.isfinite(y)], trial_rows(y, groups)
    if not len(rows) or not allows_log(known) or (presumed and spans_decades(known)):
        return presumed
    plain, log = try_scales(x[rows], origins, y[rows], [False, True])
    margin = COARSE_MARGIN if all(len(each.unique()) <= COARSE_LEVELS for each in x[rows].T) else MARGIN
    charge = np.clip(log.past_edges / (plain.past_edges + 1e-300), *EDGE_RATIOS) / EDGE_RATIOS[0]
    return bool(charge * log.inside < (margin if presumed else 1 / margin) * plain.inside)


def trial_rows(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One from each of some groups; none if they could not tell."""
    rows = np.flatnonzero(np.isfinite(y))
    rows = np.random.default_rng(0).permutation(rows[first_rows(groups[rows])])[: ROWS[1]]
    return rows if len(rows) >= ROWS[0] and np.ptp(y[rows]) > 0 else rows[:0]


def try_scales(x: Tensor, origins: Tensor | None, values: np.ndarray, logs: Sequence[bool]) -> list[Scores]:
    """For the target on each of the scales that `logs` names. `x` is encoded."""
    low, high, y = (
        x.amin(dim=0).double(),
        x.amax(dim=0).double(),
        torch.from_numpy(values / abs(values).max()),
    )
    scaled = torch.stack([y.log() if log else y for log in logs])[..., None]
    centre, spread = scaled.mean(dim=1, keepdim=True), scaled.std(dim=1, keepdim=True)
    x, standard = to_unit(x, low, high), (scaled - centre) / spread
    active = torch.ones(x.shape[1], dtype=torch.bool)
    if len(active) > SCREENED_ABOVE:
        active = torch.stack([screen(x, each) for each in standard]).any(dim=0)
    x, families = x[:, active], mixed_families(logarithmic_warps(low, high, origins)[active])
    starts = [family.start(torch.ones(1, x.shape[1], dtype=torch.bool)) for family in families] * len(logs)
    search = Search(Start(*map(torch.cat, zip(*starts, strict=True))), STEPS)
    search.run(Sample.whole(x, y)._replace(y=standard.repeat_interleave(len(families), dim=0)))
    costs, best = search.cost.view(len(logs), -1).min(dim=1)
    found = search.hyperparameters.unflatten(0, (len(logs), -1))[torch.arange(len(logs)), best]
    strongest = found[:, : x.shape[1]].exp().sum(dim=0).argsort(descending=True)[:EDGE_INPUTS]
    quarters = [
        side > side.quantile(0.75, interpolation="higher") - 1e-9
        for j in strongest
        for side in (x[:, j], -x[:, j])
    ]

    def score(scale: int) -> Scores:
        def in_units(values: Tensor) -> Tensor:
            values = (values * spread[scale] + centre[scale]).flatten()
            return values.clamp(max=100).exp() if logs[scale] else values

        kernel, edges = Kernel(found[scale, None]), []
        error = in_units(Posterior(kernel, x, standard[scale]).leave_out(torch.arange(len(x))).mean) - y
        for cut in (cut for cut in quarters if not cut.all()):
            mean, noise, variance = Posterior(kernel, x[~cut], standard[scale, ~cut]).predict(x[cut])
            lower, upper = (in_units(mean + z * (noise + variance).sqrt()) for z in (-Z, Z))
            edges.append(
                (upper - lower + PENALTY * ((lower - y[cut]).relu() + (y[cut] - upper).relu())).mean()
            )
        inside = (error.square().mean().sqrt() * error.abs().mean()).sqrt()
        surprise = costs[scale] / len(y) + spread[scale].log() + (y.log().mean() if logs[scale] else 0)
        return Scores(float(inside), float(sum(edges)), float(surprise))

    return [score(scale) for scale in range(len(logs))]
