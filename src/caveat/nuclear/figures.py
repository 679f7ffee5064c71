"""Whole figures, written to files. Pyplot is not used, so no display is needed."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from caveat.errors import CaveatError
from caveat.io import PathLike, check_output, whole_file
from caveat.nuclear.plots import plot_chain, plot_chart

FORMATS = ("png", "pdf", "svg")


def check_figure(path: PathLike, *inputs: PathLike | None) -> None:
    check_output(path, *inputs)
    if _format(path) not in FORMATS:
        raise CaveatError(f"A plot's name must end in .png, .pdf or .svg; got {path}.")


def save_figure(
    path: PathLike, predictions: pd.DataFrame, quantities: Sequence[str], masses: pd.DataFrame | None = None
) -> None:
    """For one element, its chain for each quantity. For more, charts of the verdicts and the bars."""
    check_figure(path)
    one_element = predictions.Z.nunique() == 1
    panels = len(quantities) + (not one_element)
    figure = Figure(figsize=(8, 3.4 * panels), layout="constrained")
    axes = figure.subplots(panels, squeeze=False)[:, 0]
    if one_element:
        for axis, quantity in zip(axes, quantities, strict=True):
            plot_chain(axis, predictions, quantity, masses)
    else:
        for axis, colour_by in zip(axes, [None, *quantities], strict=True):
            plot_chart(axis, predictions, colour_by)
    with whole_file(path) as temporary:
        figure.savefig(temporary, format=_format(path), dpi=150)


def _format(path: PathLike) -> str:
    return Path(path).suffix.lower().removeprefix(".")
