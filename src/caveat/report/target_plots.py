"""Plots that set many targets side by side, in their own order."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from caveat.report.check_plots import COLOURS
from caveat.report.checks import Checks
from caveat.report.drawing import GUIDE, legend_above, percent, plain, set_view

MAX_TICKS = 9


def plot_target_errors(axis: Axes, checks: Checks, verdict: str | None = None) -> None:
    """Each target's RMS error and median bar, in its own units, on all rows or those of one verdict."""
    scores = checks.scores(verdict).reindex(checks.targets)
    set_view(axis, "y", scores[["rmse", "bar"]].to_numpy(float).ravel(), log=True)
    axis.plot(scores.bar.to_numpy(), "_", color="0.3", label=f"median {percent(checks.level)} bar")
    axis.plot(scores.rmse.to_numpy(), ".", label="RMS error")
    axis.set_ylabel("In the target's units")
    _name_targets(axis, checks.targets)


def plot_target_coverage(axis: Axes, checks: Checks) -> None:
    """Each target's coverage, by verdict."""
    axis.axhline(checks.level, **GUIDE)
    for verdict in checks.verdicts:
        coverage = checks.scores(verdict).coverage.reindex(checks.targets).to_numpy()
        axis.plot(coverage, ".", color=COLOURS[verdict], label=verdict)
    axis.set(ylabel=f"Covered at {percent(checks.level)}", ylim=(-0.03, 1.03))
    axis.yaxis.set_major_formatter(PercentFormatter(1, symbol=" %"))
    _name_targets(axis, checks.targets)


def _name_targets(axis: Axes, targets: list[str]) -> None:
    places = np.unique(np.linspace(0, len(targets) - 1, MAX_TICKS).round().astype(int))
    labels = [plain(targets[place], 12) for place in places]
    axis.set_xticks(places, labels, rotation=45, horizontalalignment="right", rotation_mode="anchor")
    legend_above(axis)
