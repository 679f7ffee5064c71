"""Plots of a model itself, each drawn on a Matplotlib axis."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL, EXTRAPOLATED, TRUSTED, UNRELIABLE
from caveat.options import Tolerance
from caveat.report.checks import position_of
from caveat.report.drawing import VERDICT_COLOURS, legend_above, plain, set_view, use_log_scale
from caveat.report.slices import Slice, typical_point
from caveat.surrogate import Surrogate

MAX_BARS = 15
RUG_MARKS = 150


def plot_slice(
    axis: Axes,
    model: Surrogate,
    along: str | None = None,
    target: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    tolerance: Tolerance = None,
    level: float = DEFAULT_LEVEL,
) -> None:
    """The prediction and its interval along one input, coloured by verdict, over the data's range in grey.

    The other inputs are those of a typical training row, or those given in `at`.
    """
    point, names = typical_point(model, at), model.overview_.columns.varying
    name = names[position_of(along, names, "input")]
    draw_slice(axis, Slice.through(model, point, name, tolerance, level), target)


def draw_slice(axis: Axes, along: Slice, target: str | None = None) -> None:
    """One slice serves all targets."""
    model, j = along.model, position_of(target, along.model.targets_)
    curves = np.stack([along.mean[:, j], along.lower[:, j], along.upper[:, j]])
    # An unreliable band can be so wide that it would flatten the rest.
    usable = np.append(curves[0], curves[:, along.trust != UNRELIABLE])
    ends = set_view(axis, "y", usable, curves.ravel(), model.overview_.log_targets[j], stretch=0.5)
    if along.values.dtype == object:
        _draw_categories(axis, along, curves.clip(*ends))
    else:
        _draw_band(axis, along, curves.clip(*ends))
    ylabel = plain(model.targets_[j], 22) + " − baseline" * bool(along.less_baseline[j])
    axis.set(xlabel=plain(along.name), ylabel=ylabel)
    legend_above(axis)


def _draw_band(axis: Axes, along: Slice, curves: np.ndarray) -> None:
    if along.model.overview_.is_logarithmic(along.name):
        use_log_scale(axis, "x", np.ptp(np.log10(along.values)))
    # Colours meet half way between points, so that a lone point has a stripe of its own.
    halves, whole = np.arange(2 * len(along.values) - 1) / 2, np.arange(len(along.values))
    x, mean, lower, upper = (np.interp(halves, whole, values) for values in (along.values, *curves))
    for verdict, colour in VERDICT_COLOURS.items():
        if (own := np.interp(halves, whole, along.trust == verdict) > 0).any():
            axis.fill_between(x, lower, upper, own.tolist(), color=colour, alpha=0.3, linewidth=0)
            axis.plot(x, np.where(own, mean, np.nan), color=colour, label=verdict)
    for first, last in along.model.overview_.stretches(along.name):
        axis.axvspan(first, last, color="0.92", zorder=0)
    seen = np.unique(along.model.overview_.held_out.numbers[along.name][:RUG_MARKS])
    foot = axis.get_xaxis_transform()
    axis.plot(
        seen, np.zeros(len(seen)), marker=2, color="0.4", linestyle="", markeredgewidth=0.5, transform=foot
    )
    if len(drawn := x[np.isfinite(mean)]) > 1:
        axis.set_xlim(drawn[0], drawn[-1])


def _draw_categories(axis: Axes, along: Slice, curves: np.ndarray) -> None:
    for verdict, colour in VERDICT_COLOURS.items():
        if len(own := np.flatnonzero(along.trust == verdict)):
            axis.vlines(own, curves[1, own], curves[2, own], color=colour, alpha=0.4, linewidth=7)
            axis.plot(own, curves[0, own], "o", markersize=4, color=colour, label=verdict)
    labels = [plain(label, 12) for label in along.values]
    axis.set_xticks(
        range(len(labels)), labels, rotation=45, horizontalalignment="right", rotation_mode="anchor"
    )
    axis.set_xlim(-0.5, len(labels) - 0.5)


def plot_failures(axis: Axes, model: Surrogate) -> None:
    """The training runs in the inputs that failures follow most, marked where runs fail."""
    runs = model.overview_.failures
    if runs is None:
        raise CaveatError("A plot of failures needs a model that found a region of them; got one with none.")
    first, *second = runs.columns
    places = runs.apply(lambda column: column if column.dtype.kind == "f" else column.map(plain))
    for failing, label, marker in ((False, "usable", "o"), (True, "runs fail here", "x")):
        own, colour = places[places.index == failing], VERDICT_COLOURS[UNRELIABLE if failing else TRUSTED]
        heights = own[second[0]] if second else [label] * len(own)
        axis.plot(own[first], heights, marker, markersize=3, color=colour, label=label)
    sides: tuple[Literal["x", "y"], ...] = "x", "y"
    for side, name in zip(sides, runs.columns, strict=False):
        if name in model.overview_.columns.numbers and model.overview_.is_logarithmic(name):
            set_view(axis, side, runs[name].to_numpy(), log=True)
    axis.set(xlabel=plain(first), ylabel=plain(second[0]) if second else "")
    legend_above(axis)


def plot_importance(axis: Axes, model: Surrogate) -> None:
    """Each input's share of how far the predictions move when its values are swapped between rows."""
    shares = pd.Series(model.summary_.importance).sort_values(ascending=False, kind="stable")
    bars = [(plain(name, 28), share) for name, share in shares.iloc[:MAX_BARS].items()]
    if len(rest := shares.iloc[MAX_BARS:]):
        bars.append((f"({len(rest)} more)", rest.sum()))
    labels, widths = zip(*bars, strict=True)
    axis.bar_label(
        axis.barh(range(len(bars)), widths), [f"{100 * width:.1f} %" for width in widths], padding=3
    )
    axis.set_yticks(range(len(bars)), labels)
    axis.set(xlabel="Share of the variation", xlim=(0, 1.25 * max(widths)), ylim=(len(bars) - 0.4, -0.6))
    axis.xaxis.set_major_formatter(PercentFormatter(1, decimals=0, symbol=" %"))


def rehearsal_errors(model: Surrogate, target: str | None = None) -> pd.DataFrame:
    """Each rehearsal's RMS errors `inside` and `outside`, in units of the spread, over all targets or one."""
    chosen = slice(None) if target is None else [position_of(target, model.targets_)]
    lines = [
        {"input": scene.input, "removed": scene.removed, "rows": scene.rows}
        | {
            side: pd.Series(errors, dtype=float).iloc[chosen].pow(2).mean() ** 0.5
            for side, errors in (("inside", scene.error_inside), ("outside", scene.error_outside))
        }
        for scene in model.summary_.scenes
    ]
    return pd.DataFrame(lines)


def plot_rehearsal(axis: Axes, model: Surrogate, target: str | None = None) -> None:
    """For each part of an input's range that a rehearsal removed, the error there and the usual one."""
    scenes = rehearsal_errors(model, target)
    if scenes.empty:
        raise CaveatError("A plot of the rehearsal needs a model that stores one; got a model with none.")
    ends = set_view(axis, "x", scenes[["inside", "outside"]].to_numpy().ravel(), log=True)
    inside, outside = scenes.inside.clip(*ends), scenes.outside.clip(*ends)
    axis.hlines(scenes.index, inside, outside, color="0.7")
    axis.plot(inside, scenes.index, "o", color=VERDICT_COLOURS[TRUSTED], label="usual")
    axis.plot(outside, scenes.index, "D", color=VERDICT_COLOURS[EXTRAPOLATED], label="removed")
    axis.set_yticks(
        scenes.index, [f"{plain(scene.input, 14)}, {scene.removed}" for scene in scenes.itertuples()]
    )
    axis.set(xlabel="Error ÷ spread", ylim=(len(scenes) - 0.5, -0.5))
    legend_above(axis)


def plot_training_curve(axis: Axes, model: Surrogate) -> None:
    """The gradient-trained networks' errors, step by step."""
    curve = model.training_curve_
    if curve.empty:
        raise CaveatError("A training curve needs networks trained by steps; got a model that stores none.")
    set_view(axis, "y", curve[["training_rms", "held_out_rms"]].to_numpy().ravel(), log=True)
    axis.plot(curve.step, curve.training_rms, ".-", markersize=3, label="training rows")
    axis.plot(curve.step, curve.held_out_rms, ".-", markersize=3, label="held-out rows")
    axis.set(xlabel="Step", ylabel="RMS error ÷ spread")
    legend_above(axis)
