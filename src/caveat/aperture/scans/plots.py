"""Pictures of a scan. Each draws on a Matplotlib axis."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from caveat.aperture.scans.results import Scan

MOST_LABELS = 10


def plot_stability(axis: Axes, scan: Scan, config: int, threshold: str | None = None) -> None:
    """Each start in the x–y plane, coloured by its stability time, and the aperture at the last turn."""
    name = scan.threshold(threshold)
    particles = scan.particles(config)
    rays = scan.apertures(config, thresholds=name)
    rays = rays[rays["turns"] == rays["turns"].max()]
    turns = int(rays["turns"].max())

    # Each particle colours the cell of the polar grid around it.
    angle, radius = particles["angle"].unique(), particles["radius"].unique()
    sides, rings = np.meshgrid(
        np.r_[0, angle] + angle[0] / 2, np.r_[0, radius] + radius[0] / 2, indexing="ij"
    )
    times = particles[name].to_numpy().reshape(len(angle), len(radius)).clip(min=1)
    cells = axis.pcolormesh(
        rings * np.cos(sides), rings * np.sin(sides), times, norm=LogNorm(1, max(turns, 2))
    )
    axis.figure.colorbar(cells, ax=axis, label=f"Stability time (turns within {name})")

    x, y = rays["da"] * np.cos(rays["angle"]), rays["da"] * np.sin(rays["angle"])
    axis.plot(x, y, color="crimson", label=f"Aperture at {turns:,} turns")
    if (censored := rays["censored"]).any():
        axis.plot(x[censored], y[censored], "^", color="crimson", label="Censored: no loss on the ray")
    axis.set(xlabel="x (σ)", ylabel="y (σ)", aspect="equal", xlim=(0, None), ylim=(0, None))
    axis.legend(loc="upper right", fontsize="small")


def plot_aperture(axis: Axes, scan: Scan, configs: int | Iterable[int], threshold: str | None = None) -> None:
    """The mean aperture against turns, in a band from the smallest ray to the largest."""
    name = scan.threshold(threshold)
    rays = scan.apertures(configs, thresholds=name)
    few = rays["config"].nunique() <= MOST_LABELS
    for config, own in rays.groupby("config"):
        by_turns = own.groupby("turns")
        da, censored = by_turns["da"].agg(["mean", "min", "max"]), by_turns["censored"].any()
        (curve,) = axis.plot(da["mean"], marker="." if few else "", label=f"config {config}" if few else None)
        axis.plot(da["mean"][censored], "^", color=curve.get_color())
        if few:
            axis.fill_between(
                da.index, da["min"], da["max"], color=curve.get_color(), alpha=0.15, linewidth=0
            )
    if rays["censored"].any():
        axis.plot([], "^", color="grey", label="A lower bound: some rays are censored")
    axis.set(xscale="log", xlabel="Turns", ylabel=f"Aperture within {name} (σ)", ylim=(0, None))
    if few or rays["censored"].any():
        axis.legend(fontsize="small")
