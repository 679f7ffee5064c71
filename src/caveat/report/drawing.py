"""What all plots share: a figure that needs no display, colours, and labels that stay text."""

import io
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

PANEL = (3.9, 3.1)
"""Inches. A figure of this size is read at full size on a phone, and three fit side by side on a desk."""
WIDE = (7.8, 3.4)
LONGEST_LABEL = 36

# From Okabe and Ito's palette, which the colour-blind can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#cc79a7", "#009e73", "#d55e00", "#56b4e9", "#000000", "#999999")
VERDICT_COLOURS = dict(zip(("trusted", "extrapolated", "unreliable"), PALETTE, strict=False))


def plain(text: object, longest: int = LONGEST_LABEL) -> str:
    """A user's name or value as a label that Matplotlib draws as it is spelt, cut in the middle if long."""
    label = "".join(character if character.isprintable() else " " for character in str(text))
    if len(label) > longest:
        label = f"{label[: longest // 2]}…{label[-(longest - 1 - longest // 2) :]}"
    # Dollars would start a formula, and a legend drops a label that starts with an underscore.
    return "\N{ZERO WIDTH SPACE}" * label.startswith("_") + label.replace("$", r"\$")


def new_axis(size: tuple[float, float] = PANEL) -> Axes:
    """The one axis of a new figure, which pyplot knows nothing of."""
    axis = Figure(figsize=size, layout="tight").add_subplot()
    axis.spines[["top", "right"]].set_visible(False)
    axis.set_prop_cycle(color=PALETTE)
    return axis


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
