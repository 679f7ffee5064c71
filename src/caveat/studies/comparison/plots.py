"""The paper's figures of its comparison. Each draws on the axis that it is given."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from scipy import special, stats

from caveat.report.drawing import PALETTE, plain
from caveat.studies.comparison.scores import NAMES

BOXES = 6
KL_BINS = 16
DECADES = 6


def site_numbers(landscape: pd.DataFrame) -> dict[str, str]:
    return {site: str(index + 1) for index, site in enumerate(dict.fromkeys(landscape.sites.explode()))}


def plot_landscape(axis: Axes, landscape: pd.DataFrame, measure: str, chosen: pd.Series) -> None:
    """A placement is named by the numbers of its sites. The cross is the `chosen` one."""
    numbers = site_numbers(landscape)

    def code(sites: list[str]) -> str:
        return " ".join(map(numbers.__getitem__, sites))

    grid = landscape.assign(code=landscape.sites.map(code))
    grid = grid.pivot_table(measure, "code", "rate", sort=False, dropna=False)
    # Rates too low to drop anything have a log-RMSE that would leave no colours for the rest.
    style: dict[str, Any] = (
        {"cmap": "viridis_r", "vmax": 2 * grid.min(axis=None)} if measure == "rmse" else {}
    )
    mesh = axis.pcolormesh(np.log10(grid.columns), np.arange(len(grid)), grid, shading="nearest", **style)
    axis.figure.colorbar(mesh, label=NAMES[measure], aspect=40, extend="max" if style else "neither")
    axis.plot(np.log10(chosen.rate), grid.index.get_loc(code(chosen.sites)), "rx", markersize=9, mew=2)
    axis.set_yticks(np.arange(len(grid)), grid.index, fontsize=6)
    axis.set(xlabel="log₁₀ of the rate", ylabel="sites")


def plot_trade_off(axis: Axes, landscape: pd.DataFrame, methods: pd.DataFrame) -> None:
    """`methods` are the lines of Table 1 for the validation rows."""
    axis.plot(landscape.rmse, landscape.pearson, ".", color="lightgrey", markersize=3, label="search, rough")
    for method, rmse, pearson in zip(methods.method, methods["log-RMSE"], methods.Pearson, strict=True):
        axis.plot(rmse, pearson, "o", label=method)
    axis.set(xscale="log", xlabel="log-RMSE", ylabel="Pearson")
    axis.legend(fontsize=7, loc="center left", bbox_to_anchor=(1, 0.5))


def plot_density(axis: Axes, true: np.ndarray, predicted: np.ndarray, name: str, log: bool) -> None:
    """Predicted against true, as counts."""
    pair = np.array([true, predicted])
    pair = pair[:, np.isfinite(pair).all(axis=0)]
    if log:
        pair = np.log10(pair.clip(min=10.0**-DECADES * pair[0].max(initial=1e-100)))
        name = f"log₁₀ {name}"
    limits = np.quantile(pair, [0.001, 0.999]) if pair.size else np.array([0, 1])
    axis.axline((limits[0], limits[0]), slope=1, color="red", linewidth=0.8)
    if pair.size:
        x, y = pair.clip(*limits)
        mesh = axis.hist2d(x, y, bins=50, range=[limits, limits], norm=LogNorm(), rasterized=True)[-1]
        axis.figure.colorbar(mesh, label="rows")
    axis.set(xlabel=f"true {name}", ylabel=f"predicted {name}")


def plot_boxes(axis: Axes, errors: Mapping[str, np.ndarray], by: pd.Series) -> None:
    """For each range of `by`, a box of each of `errors`."""
    numeric = pd.api.types.is_any_real_numeric_dtype(by)
    if numeric and by.nunique() > BOXES:
        bins = pd.qcut(by, BOXES, labels=False, duplicates="drop")
        labels = [
            f"{low:.3g} to\n{high:.3g}" for low, high in by.groupby(bins).agg(["min", "max"]).to_numpy()
        ]
        bins = pd.factorize(bins, sort=True)[0]
    else:
        bins, values = pd.factorize(by.where(by.isin(by.value_counts().index[:BOXES])), sort=numeric)
        labels = [plain(value, 14) for value in values]
    width = 0.85 / len(errors)
    for index, (name, error) in enumerate(errors.items()):
        colour = ("lightgrey", *PALETTE * 2)[index]
        axis.boxplot(
            [error[(bins == place) & (error > 0)] for place in range(len(labels))],
            positions=np.arange(len(labels)) + width * (index - (len(errors) - 1) / 2),
            widths=0.8 * width,
            whis=(5, 95),
            showfliers=False,
            patch_artist=True,
            boxprops={"facecolor": colour, "linewidth": 0.4},
            medianprops={"color": "white"},
            whiskerprops={"linewidth": 0.4},
            label=name,
        )
    axis.set_xticks(np.arange(len(labels)), labels, fontsize=8)
    axis.set(yscale="log", xlabel=plain(by.name), ylabel="error, or bar")
    axis.legend(fontsize=7, loc="center left", bbox_to_anchor=(1, 0.5))


def plot_convergence(axis: Axes, passes: np.ndarray) -> None:
    """From (passes, rows): how far the mean and σ of the first passes are from those of all."""
    passes = passes[:, passes.std(axis=0) > 0]
    counts = np.unique(np.geomspace(2, len(passes) / 2, 16).astype(int))
    figures: dict[str, Callable] = {"mean": np.mean, "σ": np.std} if passes.size else {}
    for name, figure in figures.items():
        misses = [
            np.abs(figure(passes[:count], 0) - figure(passes, 0)) / passes.std(axis=0) for count in counts
        ]
        low, middle, high = np.quantile(misses, [0.16, 0.5, 0.84], axis=1)
        axis.fill_between(counts, low, high, alpha=0.25, linewidth=0)
        axis.semilogx(counts, middle, label=name)
        axis.legend()
    axis.set(xlabel="passes", ylabel=f"distance from {len(passes)} passes, in σ")


def divergence_from_gaussian(passes: np.ndarray) -> np.ndarray:
    """Kullback–Leibler's, in nats, for each row of (passes, rows), on bins of equal Gaussian probability."""
    spread = passes.std(axis=0)
    standard = (passes - passes.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    bins = np.minimum(special.ndtr(standard) * KL_BINS, KL_BINS - 1).astype(int)
    shares = (bins[..., None] == np.arange(KL_BINS)).mean(axis=0)
    return special.rel_entr(shares, 1 / KL_BINS).sum(axis=1)


def plot_divergence(axis: Axes, passes: np.ndarray) -> None:
    axis.plot(passes.std(axis=0), divergence_from_gaussian(passes), ".", markersize=3)
    # The count's own noise: χ² with three parameters fitted.
    axis.axhline((KL_BINS - 3) / 2 / len(passes), color="grey", linestyle="--", label="a true Gaussian")
    axis.set(xlabel="σ", ylabel="KL divergence from a Gaussian")
    axis.legend()


def plot_passes(axis: Axes, values: np.ndarray, target: str) -> None:
    """One row's passes, with the Gaussian of their mean and σ."""
    if np.ptp(values) > 1e-9 * np.abs(values).max():
        edges = axis.hist(values, 30, density=True, alpha=0.6)[1]
        grid = np.linspace(edges[0], edges[-1], 100)
        axis.plot(grid, stats.norm.pdf(grid, values.mean(), values.std()))
    axis.set(
        xlabel=plain(target),
        ylabel="density",
        title=f"KL = {divergence_from_gaussian(values[:, None])[0]:.3f}",
    )
