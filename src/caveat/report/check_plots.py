"""Plots of predictions against true values, each drawn on a Matplotlib axis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy import special

from caveat.analysis.overview import HELD_OUT
from caveat.report.checks import Checks, position_of
from caveat.report.drawing import GUIDE, PALETTE, VERDICT_COLOURS, legend_above, percent, plain, set_view

MAX_POINTS = 20_000
MAX_VECTOR_POINTS = 300
BINS = 8
ROWS_IN_A_BIN = 20
MAX_CURVES = 60
COLOURS = {HELD_OUT: PALETTE[0], **VERDICT_COLOURS}


def plot_parity(axis: Axes, checks: Checks, target: str | None = None) -> None:
    """Predicted against true. A prediction far off the scale of the true values is drawn at the edge."""
    j = position_of(target, checks.targets)
    truth, mean, log = checks.truth[:, j], checks.mean[:, j], checks.estimate.log[j]
    known = checks.scored[:, j]
    ends = set_view(axis, "xy", truth[known], mean[known], log)
    axis.plot(ends, ends, **GUIDE)
    _scatter(axis, checks, j, truth.clip(*ends), mean.clip(*ends))
    name = plain(checks.targets[j], 26)
    axis.set(xlabel=f"True {name}", ylabel=f"Predicted {name}")
    legend_above(axis)


def plot_residuals(axis: Axes, checks: Checks, target: str | None = None) -> None:
    """Each error in units of its own bar, against the prediction. Between the lines the interval covers."""
    j = position_of(target, checks.targets)
    ratio, mean = checks.residual[:, j] / _bars(checks, j), checks.mean[:, j]
    known = checks.scored[:, j]
    across = set_view(axis, "x", checks.truth[known, j], mean[known], checks.estimate.log[j])
    ends = set_view(axis, "y", np.array([-1.5, 1.5]), ratio[known])
    for bound in (-1, 1):
        axis.axhline(bound, **GUIDE)
    _scatter(axis, checks, j, mean.clip(*across), ratio.clip(*ends))
    axis.set(xlabel=f"Predicted {plain(checks.targets[j], 26)}", ylabel="(True − predicted) ÷ bar")
    legend_above(axis)


def plot_errors(axis: Axes, checks: Checks, target: str | None = None) -> None:
    """Error against error bar. The black curve joins the bars that rows with like bars would have needed."""
    j = position_of(target, checks.targets)
    error, bar = np.abs(checks.residual[:, j]), _bars(checks, j)
    known = np.flatnonzero(checks.scored[:, j])
    across = set_view(
        axis, "x", np.append(bar[known], np.median(bar[known]) * np.array([0.7, 1.4])), log=True
    )
    ends = set_view(
        axis, "y", np.array([across[0] / 30, 2 * across[1]]), error[known].clip(min=across[0]), True
    )
    axis.plot(across, across, **GUIDE)
    _scatter(axis, checks, j, bar, error.clip(*ends))
    if (count := min(BINS, len(known) // ROWS_IN_A_BIN)) > 1:
        bins = np.array_split(known[np.argsort(bar[known])], count)
        needed = [np.quantile(error[rows].clip(*ends), checks.level, method="higher") for rows in bins]
        axis.plot([np.median(bar[rows]) for rows in bins], needed, "k.-", linewidth=1.2, zorder=4)
    name = "ln " * bool(checks.estimate.log[j]) + plain(checks.targets[j], 22)
    axis.set(xlabel=f"{percent(checks.level)} bar of {name}", ylabel="Size of the error")
    legend_above(axis)


def plot_calibration(axis: Axes, checks: Checks, target: str | None = None) -> None:
    """How often intervals of each level cover, by verdict. With no `target` named, over all of them."""
    chosen = range(len(checks.targets)) if target is None else [position_of(target, checks.targets)]
    levels = np.linspace(0, 1, 101)
    axis.plot([0, 1], [0, 1], **GUIDE)
    for rank, (verdict, rows) in enumerate(checks.verdicts.items()):
        hits, trials = np.zeros((len(chosen), len(levels))), np.zeros((len(chosen), 1))
        for line, j in enumerate(chosen):
            own = rows & checks.scored[:, j]
            hits[line], trials[line] = _covered_by_level(checks, own, j, levels), own.sum()
        if not (some := trials[:, 0] > 0).any():
            continue
        if rank == 0 and 1 < len(chosen) <= MAX_CURVES:
            axis.plot(
                levels, (hits[some] / trials[some]).T, color=COLOURS[verdict], linewidth=0.5, alpha=0.25
            )
        axis.plot(levels, hits.sum(axis=0) / trials.sum(), color=COLOURS[verdict], label=verdict)
    axis.set(xlabel="Level of the interval", ylabel="Share covered", xlim=(0, 1), ylim=(0, 1.01))
    for side in (axis.xaxis, axis.yaxis):
        side.set_major_formatter(PercentFormatter(1, symbol=" %"))
    legend_above(axis)


def plot_coverage(axis: Axes, checks: Checks, target: str | None = None) -> None:
    """The share covered among the rows of each verdict, with its 95 % confidence interval."""
    j = None if target is None else position_of(target, checks.targets)
    found = {verdict: checks.coverage(verdict, j) for verdict in checks.verdicts}
    for place, (verdict, (share, low, high, _)) in enumerate(found.items()):
        axis.bar(place, share, 0.55, color=COLOURS[verdict], alpha=0.75)
        axis.plot([place, place], [low, high], "k_-", linewidth=1.2)
    axis.axhline(checks.level, **GUIDE)
    axis.set_xticks(range(len(found)), [f"{verdict}\n{own.rows:,} rows" for verdict, own in found.items()])
    middle = (len(found) - 1) / 2
    axis.set(ylabel=f"Covered at {percent(checks.level)}", ylim=(0, 1.01), xlim=(middle - 1.5, middle + 1.5))
    axis.yaxis.set_major_formatter(PercentFormatter(1, symbol=" %"))


def _covered_by_level(checks: Checks, rows: np.ndarray, j: int, levels: np.ndarray) -> np.ndarray:
    estimate, limits = checks.estimate, checks.estimate.limits
    bounds = special.stdtrit(estimate.dof[j], (1 + levels) / 2)
    if limits is None or not limits.bounded[j]:
        return np.searchsorted(np.sort(np.abs(checks.residual[rows, j]) / estimate.scale[rows, j]), bounds)
    truth, at = checks.truth[rows, j], estimate.distribution.at
    ends = ((at(np.array([side]))[rows, j] for side in (-t, t)) for t in np.abs(bounds))
    return np.array([np.sum((lower <= truth) & (truth <= upper)) for lower, upper in ends])


def _bars(checks: Checks, j: int) -> np.ndarray:
    """Half of each interval on the modelled scale. It stays finite at a level with no support."""
    return checks.estimate.scale[:, j] * special.stdtrit(checks.estimate.dof[j], (1 + checks.level) / 2)


def _scatter(axis: Axes, checks: Checks, j: int, x: np.ndarray, y: np.ndarray) -> None:
    """A random sample of each verdict's rows stands for very many."""
    count = checks.scored[:, j].sum()
    size, alpha = (4.5, 0.8) if count <= MAX_VECTOR_POINTS else (3, 0.6) if count <= 3000 else (1.8, 0.35)
    for rank, (verdict, rows) in enumerate(checks.verdicts.items()):
        if len(own := np.flatnonzero(rows & checks.scored[:, j])):
            own = np.random.default_rng(0).choice(own, min(len(own), MAX_POINTS), replace=False)
            style: dict[str, Any] = {
                "markersize": size,
                "alpha": alpha,
                "markeredgewidth": 0,
                "color": COLOURS[verdict],
            }
            many = bool(count > MAX_VECTOR_POINTS)
            axis.plot(x[own], y[own], "o", label=verdict, rasterized=many, zorder=3 - rank / 10, **style)
