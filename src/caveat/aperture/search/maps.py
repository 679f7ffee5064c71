"""The aperture and its uncertainty over the plane of the tunes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from caveat.aperture.surrogate.data import TUNES
from caveat.aperture.surrogate.model import ApertureModel
from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL, UNRELIABLE
from caveat.io import listing
from caveat.report.page import Page

MAX_POINTS = 1001
LABELS = {"da_mean_pred": "mean aperture (σ)", "da_mean_std": "its standard deviation (σ)"}

Where = Mapping[str, Any]
"""For a setting, its value or the (low, high) to cover."""


def check_where(model: ApertureModel, at: Where) -> None:
    for name, value in at.items():
        if name not in (*model.settings, *model.state.fixed, "seed"):
            raise CaveatError(f"A setting must be one of {listing([*model.settings, 'seed'])}; got {name!r}.")
        is_range = np.ndim(value) > 0
        if not np.isfinite(value).all() or (
            is_range and (name not in model.state.ranges or np.diff(value) <= 0)
        ):
            raise CaveatError(f"{name} needs a number, or if it varies a rising range; got {value}.")


def tune_map(
    model: ApertureModel, at: Where, turns: int | None = None, points: int = 81, level: float = DEFAULT_LEVEL
) -> pd.DataFrame:
    """The mean aperture on a grid of tunes, over their trained ranges unless `at` gives others.

    `at` gives every other setting; the beam is by default the first, and the turns the last learned.
    """
    check_where(model, at)
    ranges: dict[str, Any] = model.state.ranges | dict(at)
    if any(np.ndim(ranges.get(name, 0)) != 1 for name in TUNES):
        raise CaveatError("A tune map needs qx and qy to vary; got one that is fixed.")
    others = {name: value for name, value in at.items() if name not in TUNES}
    if lacking := [name for name in model.settings if name not in (*TUNES, "beam") and np.ndim(ranges[name])]:
        raise CaveatError(
            f"A tune map needs one value for each other setting; got none for {listing(lacking)}."
        )
    if not 2 <= points <= MAX_POINTS:
        raise CaveatError(f"points must be from 2 to {MAX_POINTS:,}; got {points}.")
    axes = [np.linspace(ranges[name][0], ranges[name][1], points).round(12) for name in TUNES]
    grid = pd.MultiIndex.from_product(axes, names=TUNES).to_frame(index=False)
    settings = grid.assign(**{"beam": model.state.encoding.beams[0], **others})
    return model.predict(settings, turns or int(model.state.turns[-1]), rough=True).to_frame(level)


def resonance_lines(x: tuple[float, float], y: tuple[float, float], order: int) -> list[tuple[int, int, int]]:
    """Each (m, n, p), in lowest terms, whose m·Qx + n·Qy = p meets the rectangle."""
    lines = []
    for m in range(order + 1):
        for n in range(m - order if m else 1, order - m + 1):
            corners = np.add.outer(m * np.array(x), n * np.array(y))
            wholes = range(math.ceil(corners.min() - 1e-9), math.floor(corners.max() + 1e-9) + 1)
            lines += [(m, n, p) for p in wholes if math.gcd(m, n, p) == 1]
    return lines


def plot_tune_map(axis: Axes, table: pd.DataFrame, column: str = "da_mean_pred", order: int = 5) -> None:
    """One column of a `tune_map`, blank where unreliable. Resonances of lower order are drawn thicker."""
    grid = table.assign(shown=table[column].where(table.trust != UNRELIABLE)).pivot(
        index="qy", columns="qx", values="shown"
    )
    colours = "viridis" if column == "da_mean_pred" else "magma"
    mesh = axis.pcolormesh(grid.columns, grid.index, grid, shading="nearest", cmap=colours, rasterized=True)
    axis.figure.colorbar(mesh, label=LABELS.get(column, column))
    x, y = ((float(each.min()), float(each.max())) for each in (grid.columns, grid.index))
    for m, n, p in resonance_lines(x, y, order):
        ends = (x, (p - m * np.array(x)) / n) if n else ((p / m, p / m), y)
        axis.plot(*ends, color="white", linewidth=1.6 / (m + abs(n)), alpha=0.8)
    axis.set(xlim=x, ylim=y, xlabel="Qx", ylabel="Qy")


def add_tune_map(page: Page, table: pd.DataFrame, marked: pd.DataFrame | None = None) -> None:
    """`marked` are tunes to circle; the first is filled."""
    first = table.iloc[0, : table.columns.get_loc("da_mean_pred")].drop(list(TUNES))
    for column in LABELS:
        with page.axis(", ".join(f"{name} = {value:g}" for name, value in first.items()), (4.6, 3.7)) as axis:
            plot_tune_map(axis, table, column)
            if marked is not None:
                axis.plot(marked.qx, marked.qy, "o", color="red", fillstyle="none")
                axis.plot(marked.qx.iloc[0], marked.qy.iloc[0], "o", color="red")
