"""Plots of what `MassModel.predict` gives, each drawn on a Matplotlib axis."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from caveat.errors import CaveatError
from caveat.nuclear.formulas import MAGIC
from caveat.nuclear.masses import CALCULATED
from caveat.nuclear.nuclei import SYMBOLS, bundled_drop
from caveat.nuclear.quantities import BINDING, check_quantity, tabulated
from caveat.report.drawing import VERDICT_COLOURS

LABELS = {BINDING: "$B$", "S_n": "$S_n$", "S_2n": "$S_{2n}$", "S_p": "$S_p$", "S_2p": "$S_{2p}$"}
_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def plot_chain(
    axis: Axes, predictions: pd.DataFrame, quantity: str = BINDING, masses: pd.DataFrame | None = None
) -> None:
    """One element's intervals, coloured by verdict, with the values in `masses` if given.

    Binding energies are shown less a liquid drop, since their bars would vanish on hundreds of MeV.
    """
    rows = _drawable(predictions, quantity)
    if rows.Z.nunique() != 1:
        raise CaveatError(f"A chain must be the isotopes of one element; got {rows.Z.nunique()} elements.")
    origin, label = np.zeros(len(rows)), LABELS[quantity]
    if quantity == BINDING:
        origin, label = bundled_drop().binding_energy(rows.N, rows.Z), f"{label} − liquid drop"
    n = rows.N.to_numpy()
    mean, lower, upper = (rows[f"{quantity}_{end}"].to_numpy() - origin for end in ("pred", "lower", "upper"))
    axis.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    for verdict, colour in VERDICT_COLOURS.items():
        if (own := (rows.trust == verdict).to_numpy()).any():
            bars = [(mean - lower)[own], (upper - mean)[own]]
            axis.errorbar(n[own], mean[own], bars, fmt="o", markersize=3.5, color=colour, label=verdict)
    if masses is not None and np.isfinite(truth := tabulated(masses, rows, quantity)).any():
        kind = "calculated" if (masses.origin == CALCULATED).any() else "measured"
        axis.plot(n, truth - origin, "kx", markersize=4, markeredgewidth=0.8, label=kind, zorder=3)
    z = int(rows.Z.iloc[0])
    axis.set(xlabel="Neutrons, $N$", ylabel=f"{label} (MeV)", title=f"{SYMBOLS.get(z, '')} ($Z$ = {z})")
    axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axis.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def plot_chart(axis: Axes, predictions: pd.DataFrame, quantity: str | None = None) -> None:
    """The chart of nuclides, coloured by verdict, or by the standard deviation of `quantity`."""
    rows = _drawable(predictions, quantity)
    squares = rows[["N", "Z"]].to_numpy(float)[:, None] + _CORNERS
    # Smoothed edges would leave seams between the squares.
    if quantity is None:
        for verdict, colour in VERDICT_COLOURS.items():
            if len(own := squares[rows.trust == verdict]):
                cells = PolyCollection(list(own), facecolor=colour, antialiased=False, label=verdict)
                axis.add_collection(cells)
        axis.legend(framealpha=1, loc="lower right")
    else:
        cells = PolyCollection(
            list(squares), array=rows[f"{quantity}_std"], norm=LogNorm(), antialiased=False
        )
        axis.add_collection(cells)
        axis.figure.colorbar(
            cells,
            cax=axis.inset_axes((1.02, 0, 0.025, 1)),
            label=f"Standard deviation of {LABELS[quantity]} (MeV)",
        )
    for counts, draw in ((rows.N, axis.axvline), (rows.Z, axis.axhline)):
        for magic in MAGIC:
            if counts.min() <= magic <= counts.max():
                draw(magic, color="0.3", linewidth=0.4)
    axis.autoscale_view()
    axis.set(xlabel="Neutrons, $N$", ylabel="Protons, $Z$", aspect="equal")


def _drawable(predictions: pd.DataFrame, quantity: str | None) -> pd.DataFrame:
    needed = ["N", "Z"]
    if quantity is not None:
        check_quantity(quantity)
        needed.append(f"{quantity}_pred")
    if missing := [name for name in (*needed, "trust") if name not in predictions]:
        raise CaveatError(f"A plot needs the columns of MassModel.predict; got no {missing[0]!r}.")
    rows = predictions[np.isfinite(predictions[needed].to_numpy(float)).all(axis=1)]
    if rows.empty:
        raise CaveatError(f"A plot needs a nucleus with a prediction; got none in {len(predictions)} rows.")
    return rows
