"""The polar grid of starting points, and the apertures that its stability times give."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from caveat.aperture.study.sections import Grid

EARLY_BINS = (30, 55, 100, 175, 300, 550)
"""Four to a decade."""
PAPER_BINS = tuple(1000 * each for each in (1, 5, *range(10, 101, 10), *range(150, 501, 50)))


def angles(grid: Grid) -> np.ndarray:
    """From the x axis, in radians. The axes themselves are left out."""
    return np.arange(1, grid.angles + 1) * (np.pi / 2) / (grid.angles + 1)


def radii(grid: Grid) -> np.ndarray:
    return np.round(grid.step * np.arange(1, int(grid.max_radius / grid.step + 1e-9) + 1), 12)


def polar_grid(grid: Grid) -> pd.DataFrame:
    """Ray by ray, each from the inside out."""
    angle, radius = np.meshgrid(angles(grid), radii(grid), indexing="ij")
    return pd.DataFrame({"angle": angle.ravel(), "radius": radius.ravel()})


def turn_bins(grid: Grid, tracked: int) -> list[int]:
    return sorted({each for each in grid.turn_bins or EARLY_BINS + PAPER_BINS if each < tracked} | {tracked})


def threshold_names(grid: Grid, limit: float) -> list[str]:
    """The last is the lattice's own limit, at which a particle is lost."""
    return [*(f"{each:g} sigma" for each in grid.thresholds), f"{limit:g} m"]


def apertures(particles: pd.DataFrame, turns: Sequence[int], thresholds: Sequence[str]) -> pd.DataFrame:
    """One row for each threshold, turn count and angle, from one configuration's stability times.

    `da` is the last radius before the ray's first particle that does not last. Where all of them last, it
    is the grid's edge, which is only a lower bound, and the ray is `censored`.
    """
    angle, radius = particles["angle"].unique(), particles["radius"].unique()
    times = particles[list(thresholds)].to_numpy().T.reshape(len(thresholds), 1, len(angle), len(radius))
    lasting = (np.minimum.accumulate(times, axis=-1) >= np.reshape(turns, (-1, 1, 1))).sum(axis=-1)
    threshold, turn, ray = np.indices(lasting.shape).reshape(3, -1)
    return pd.DataFrame(
        {
            "threshold": pd.Categorical.from_codes(threshold, list(thresholds)),
            "turns": np.array(turns, dtype="int64")[turn],
            "angle": angle[ray],
            "da": np.r_[0.0, radius][lasting.ravel()],
            "censored": lasting.ravel() == len(radius),
        }
    )
