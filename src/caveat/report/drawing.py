"""What all plots share: a figure that needs no display, colours, and labels that stay text."""

import io
import warnings
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.ticker import LogLocator, NullLocator

PANEL = (3.9, 3.1)
"""Inches. A figure of this size is read at full size on a phone, and three fit side by side on a desk."""
WIDE = (7.8, 3.4)
LONGEST_LABEL = 36

# From Okabe and Ito's palette, which the colour-blind can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#cc79a7", "#009e73", "#d55e00", "#56b4e9", "#000000", "#999999")
VERDICT_COLOURS = dict(zip(("trusted", "extrapolated", "unreliable"), PALETTE, strict=False))
GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 0.9, "linestyle": "--", "zorder": 3.5}
"""The style of a line that marks the ideal."""
MARGIN = 0.04


def plain(text: object, longest: int = LONGEST_LABEL) -> str:
    """A user's name or value as a label that Matplotlib draws as it is spelt, cut in the middle if long."""
    label = "".join(character if character.isprintable() else " " for character in str(text))
    if len(label) > longest:
        label = f"{label[: longest // 2]}…{label[-(longest - 1 - longest // 2) :]}"
    # Dollars would start a formula, and a legend drops a label that starts with an underscore.
    return "\N{ZERO WIDTH SPACE}" * label.startswith("_") + label.replace("$", r"\$")


def percent(share: float) -> str:
    """A level in full, such as 99.5 %."""
    return f"{100 * share:g} %"


def new_axis(size: tuple[float, float] = PANEL) -> Axes:
    """The one axis of a new figure, which pyplot knows nothing of."""
    axis = Figure(figsize=size, layout=TightLayoutEngine(pad=0.4)).add_subplot()
    # More ticks would run into each other where the numbers are long.
    axis.locator_params("x", nbins=5)
    axis.spines[["top", "right"]].set_visible(False)
    axis.set_prop_cycle(color=PALETTE)
    return axis


def legend_above(axis: Axes) -> None:
    """In one line, where it hides no data."""
    if axis.get_legend_handles_labels()[0]:
        spacing: dict[str, Any] = {
            "handlelength": 1,
            "handletextpad": 0.3,
            "columnspacing": 0.8,
            "borderpad": 0,
        }
        legend = axis.legend(
            loc="lower right",
            bbox_to_anchor=(1.04, 1.06),
            ncols=5,
            frameon=False,
            fontsize="small",
            **spacing,
        )
        for handle in legend.get_lines():
            handle.set(alpha=1, markersize=5, rasterized=False)


def use_log_scale(axis: Axes, side: str, decades: float) -> None:
    """With ticks in plain text: typesetting powers of ten is the slowest part of a small plot."""
    axis.set(**{f"{side}scale": "log"})
    ticks = axis.xaxis if side == "x" else axis.yaxis
    ticks.set_major_locator(LogLocator(subs=(1, 3) if decades < 2.2 else (1,), numticks=6))
    ticks.set_major_formatter("{x:g}")
    ticks.set_minor_locator(NullLocator())


def set_view(
    axis: Axes,
    sides: Literal["x", "y", "xy"],
    needed: np.ndarray,
    wanted: np.ndarray | None = None,
    log: bool = False,
    stretch: float = 1.0,
) -> tuple[float, float]:
    """Shows all of `needed`, and of `wanted` what lies within `stretch` times its range of it.

    Gives the ends of what is shown. Values that the scale cannot hold, such as infinity, do not count.
    """

    def on_scale(values: np.ndarray) -> np.ndarray:
        values = values[np.isfinite(values)]
        return np.log10(values[values > 0]).clip(-150, 150) if log else values

    values = on_scale(needed)
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    if wanted is not None:
        room = stretch * (high - low or np.inf)
        values = on_scale(wanted).clip(low - room, high + room)
        low, high = values.min(initial=low), values.max(initial=high)
    # The ticks of a narrower view would differ only in round-off.
    margin = max(MARGIN * (high - low), 1e-9 * max(abs(low), abs(high), log)) or 1.0
    ends = np.array([low - margin, low, high, high + margin])
    ends = 10**ends if log else ends
    for side in sides:
        # Over less than a decade, a linear scale looks the same and has plainer ticks.
        if log and high - low > 1:
            use_log_scale(axis, side, high - low)
        axis.set(**{f"{side}lim": ends[[0, 3]]})
    return ends[1], ends[2]


def as_svg(figure: Figure) -> bytes:
    """Text stays text, so the reader's browser finds the letters that Matplotlib's font lacks."""
    svg = io.BytesIO()
    # With a fixed salt and no date, the same figure gives the same bytes.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "caveat"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(
            svg, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return svg.getvalue()
