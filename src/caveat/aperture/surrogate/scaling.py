"""Beyond the tracked turns: D(N) = b / ln(N/N₀)^κ, of Bazzani et al., PRAB 22, 104003."""

from typing import Self

import numpy as np

from caveat.io import Record

WINDOW = 10.001
"""The law is fitted on this ratio of turns, up to the last. Earlier losses follow other rules."""
MIN_LOG_ONSET = -14.0
"""Below this ln N₀ the law is a power of N to within the data's noise."""
MIN_RELATIVE_ERROR = 0.25


class ScalingLaw(Record):
    """N₀ is one for the machine, as a single configuration cannot fix it. Each has its own b and κ."""

    turns: list[int]
    log_onset: float
    doubt: float = MIN_RELATIVE_ERROR
    """The law's error, as a share of the fall that it predicts."""
    reach: float = 1.0
    """The ratio of turns over which that was rehearsed."""

    @classmethod
    def fit(cls, turns: np.ndarray, means: np.ndarray) -> Self | None:
        """From the mean apertures, (configurations, turns), with NaN where they were not tracked."""
        window = np.flatnonzero(turns * WINDOW >= turns[-1])
        window = window if len(window) > 1 else np.arange(len(turns))[-2:]
        curves = means[:, window][np.isfinite(means[:, window]).all(axis=1)]
        if len(window) < 2 or not len(curves) or not (curve := curves.mean(axis=0)).all():
            return None
        logs = np.log(turns[window])
        onsets = np.linspace(MIN_LOG_ONSET, logs[0] - 1, 100)

        def misfit(onset: float) -> float:
            x = np.log(logs - onset)
            return float(np.sum((np.polyval(np.polyfit(x, np.log(curve), 1), x) - np.log(curve)) ** 2))

        # Two bins fit any onset; the earliest predicts the fastest fall, which is the safe side.
        return cls(
            turns=turns[window].tolist(), log_onset=min(onsets, key=misfit) if len(window) > 2 else onsets[0]
        )

    def ratios(self, means: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """The aperture at `turns` over that at the last tracked, from the `means` at `self.turns`."""
        own, asked = (np.log(np.log(each) - self.log_onset) for each in (self.turns, turns))
        kappa = -np.log(np.maximum(means, 1e-9)) @ (own - own.mean()) / np.sum((own - own.mean()) ** 2)
        return np.exp(-kappa.clip(min=0)[:, None] * (asked - own[-1]))

    def rehearsed(self, turns: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> Self:
        """Applies the law a decade early, to held-out mean apertures, and sees how much worse it does."""
        anchor = max(int(np.abs(np.log(turns * 10 / turns[-1])).argmin()), 1)
        early = self.fit(turns[: anchor + 1], true[:, : anchor + 1]) if anchor < len(turns) - 1 else None
        rows = np.isfinite(true[:, -1])
        if early is None or not rows.any():
            return self
        predicted, last = predicted[rows], true[rows, -1]
        by_law = (
            predicted[:, anchor] * early.ratios(predicted[:, np.isin(turns, early.turns)], turns[-1:])[:, 0]
        )
        added = max(
            np.mean((by_law - last) ** 2) - np.mean((predicted[:, -1] - last) ** 2),
            np.mean(by_law - last) ** 2,
        )
        error = np.sqrt(added / (np.mean((predicted[:, anchor] - by_law) ** 2) + 1e-12))
        return self.model_copy(
            update={
                "doubt": float(np.clip(error, MIN_RELATIVE_ERROR, 10)),
                "reach": float(turns[-1] / turns[anchor]),
            }
        )
