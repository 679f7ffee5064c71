"""Every plot of a model's report, as a function whose first argument is a Matplotlib axis."""

from caveat.report.check_plots import (
    plot_calibration,
    plot_coverage,
    plot_errors,
    plot_parity,
    plot_residuals,
)
from caveat.report.checks import Checks
from caveat.report.model_plots import (
    plot_failures,
    plot_importance,
    plot_rehearsal,
    plot_slice,
    plot_training_curve,
)
from caveat.report.target_plots import plot_target_coverage, plot_target_errors

__all__ = [
    "Checks",
    "plot_calibration",
    "plot_coverage",
    "plot_errors",
    "plot_failures",
    "plot_importance",
    "plot_parity",
    "plot_rehearsal",
    "plot_residuals",
    "plot_slice",
    "plot_target_coverage",
    "plot_target_errors",
    "plot_training_curve",
]
