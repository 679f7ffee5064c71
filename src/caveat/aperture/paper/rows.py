"""The paper's data set, drawn as it is needed, and the paper's kind of model: one prediction for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from caveat.aperture.surrogate.data import EMITTANCE, LABELS, ApertureData
from caveat.aperture.surrogate.emittance import emittance_factor
from caveat.surrogate import Surrogate

TRAINING_EMITTANCES = np.geomspace(0.25e-6, 50e-6, 12)
"""Evenly spaced on a log scale; on a linear one, no value would lie near the nominal 2.5 µm."""
PLANE_SPREAD = 0.1
CANDIDATES = 16
HISTOGRAM_DRAWS, HISTOGRAM_BINS = 100_000, 40
MAX_BOOST = 50.0
HELD_ROWS = 200_000
"""The sample that fixes the scaling and calibrates. Training draws fresh rows in its place."""


@dataclass(frozen=True)
class PaperRows:
    """Tables of `config`, the settings, the optics, `threshold`, `angle`, `turns`, the emittances, `da` and
    `censored`. `config` is the position in `data`.
    """

    data: ApertureData
    augmented: bool = True
    """Whether rows have other emittances, and are drawn so as to flatten the aperture's distribution."""

    def table(self) -> pd.DataFrame:
        """One row for each configuration, threshold, angle and turn bin, at the tracked emittance."""
        cells = np.nonzero(np.isfinite(self.data.da))
        return self._rows(cells, np.full((2, len(cells[0])), self.data.emittance), self.data.da[cells])

    def draw(self, configs: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """A random row of each of `configs`."""
        cells, emittances, da = self._candidates(configs, CANDIDATES if self.augmented else 1, rng)
        # Each candidate wins in proportion to how rare its aperture is.
        weights = (
            np.where(np.isnan(da), 0, np.interp(da, *self._rarity)) if self.augmented else np.ones(da.shape)
        )
        chosen = (weights / rng.exponential(size=da.shape)).argmax(axis=0), np.arange(len(configs))
        return self._rows([each[chosen] for each in cells], emittances[:, *chosen], da[chosen])

    def for_fit(self, rows: int, rng: np.random.Generator) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments of `Surrogate.fit` or `compare` with a sample of `rows`, and then the options."""
        data = self.data
        whole = not self.augmented and np.isfinite(data.da).sum() <= rows
        table = self.table() if whole else self.draw(np.sort(np.arange(rows) % len(data)), rng)
        configs = table.config.to_numpy()
        # Even what never varies, so that a prediction for another value is not trusted.
        inputs = list(table.columns.drop(["config", "da", "censored"]))

        def augment(positions: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any, Any]:
            fresh = self.draw(configs[positions], rng)
            return fresh[inputs], fresh.da, fresh.censored

        arguments = {
            "X": table[inputs],
            "y": table.da,
            "groups": pd.Series(data.groups[configs], name="settings"),
            "censored": table.censored,
            "representative": data.representative[configs],
            "augment": None if whole else augment,
        }
        categorical = [name for name in (*LABELS, "threshold") if name in inputs]
        return arguments, {"inputs": inputs, "categorical": categorical, "log_target": False, "loss": "mae"}

    def _candidates(
        self, configs: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        data, shape = self.data, (count, len(configs))
        configs, (bins, lengths) = np.broadcast_to(configs, shape), self._tracked_bins
        thresholds, angles = (rng.integers(size, size=shape) for size in data.da.shape[1:3])
        cells = [
            configs,
            thresholds,
            angles,
            bins[configs, (rng.random(shape) * lengths[configs]).astype(int)],
        ]
        if not self.augmented:
            return cells, np.full((2, *shape), data.emittance), data.da[*cells]
        horizontal = rng.choice(TRAINING_EMITTANCES, shape)
        emittances = np.array([horizontal, horizontal * rng.normal(1, PLANE_SPREAD, shape).clip(0.5, 1.5)])
        return (
            cells,
            emittances,
            data.da[*cells] * emittance_factor(data.angles[angles], data.emittance, *emittances),
        )

    @cached_property
    def _tracked_bins(self) -> tuple[np.ndarray, np.ndarray]:
        """For each configuration, its own bins first, and how many those are."""
        tracked = np.isfinite(self.data.da).any(axis=(1, 2))
        return np.argsort(~tracked, axis=1, kind="stable"), tracked.sum(axis=1)

    @cached_property
    def _rarity(self) -> tuple[np.ndarray, np.ndarray]:
        """Apertures, and the inverse of their density."""
        rng = np.random.default_rng(0)
        da = self._candidates(rng.integers(len(self.data), size=HISTOGRAM_DRAWS), 1, rng)[2]
        counts, edges = np.histogram(da[np.isfinite(da)], HISTOGRAM_BINS)
        return (edges[1:] + edges[:-1]) / 2, 1 / np.maximum(counts, counts.max() / MAX_BOOST)

    def _rows(self, cells: Sequence[np.ndarray], emittances: np.ndarray, da: np.ndarray) -> pd.DataFrame:
        data, (configs, thresholds, angles, bins) = self.data, cells
        machine = data.settings.join(data.optics.drop(columns=EMITTANCE, errors="ignore"))
        rows = machine.iloc[configs].reset_index(drop=True)
        rows.insert(0, "config", configs)
        return rows.assign(
            threshold=pd.Categorical.from_codes(thresholds, data.thresholds),
            angle=data.angles[angles],
            turns=data.turns[bins],
            emittance_x=emittances[0],
            emittance_y=emittances[1],
            da=da.astype(float),
            censored=data.censored[*cells],
        )


def fit_paper_model(
    data: ApertureData,
    network: str = "transformer",
    *,
    augment: bool = True,
    random_state: int = 0,
    **options: Any,
) -> Surrogate:
    """The paper's regressor with dropout's error bars. `options` are those of `Surrogate`."""
    arguments, usual = PaperRows(data, augment).for_fit(HELD_ROWS, np.random.default_rng(random_state))
    usual |= {"method": "dropout", "passes": 16, "network": network, "random_state": random_state}
    return Surrogate(**usual | options).fit(**arguments)


def ray_rows(settings: pd.DataFrame, angles: np.ndarray, turns: Sequence[int], **others: Any) -> pd.DataFrame:
    """What a model of single rows must be asked, for each configuration's whole surface."""
    grid = pd.MultiIndex.from_product([angles, turns], names=["angle", "turns"]).to_frame(index=False)
    return settings.drop(columns=[*grid, *others], errors="ignore").merge(grid, how="cross").assign(**others)
