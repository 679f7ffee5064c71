"""What an aperture model predicts. Apertures are in σ."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL, Estimate


@dataclass(frozen=True)
class Band:
    """One quantity with its error bars. The arrays' last axis is the turns."""

    estimate: Estimate
    """With every other axis flattened into its rows."""
    shape: tuple[int, ...]

    @property
    def value(self) -> np.ndarray:
        return self.estimate.mean.reshape(self.shape)

    @property
    def std(self) -> np.ndarray:
        return self.estimate.std.reshape(self.shape)

    def interval(self, level: float = DEFAULT_LEVEL) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = self.estimate.interval(level)
        return lower.clip(min=0).reshape(self.shape), upper.reshape(self.shape)

    def columns(self, name: str, level: float) -> dict[str, np.ndarray]:
        arrays = zip(
            ("pred", "std", "lower", "upper"), (self.value, self.std, *self.interval(level)), strict=True
        )
        return {f"{name}_{suffix}": values.ravel() for suffix, values in arrays}


@dataclass(frozen=True, repr=False)
class Surface:
    settings: pd.DataFrame
    angles: np.ndarray
    turns: np.ndarray
    mean: Band
    """(configurations, turns), over the angles; like `smallest`, `trust` and `trust_reason`."""
    smallest: Band | None
    rays: Band | None
    """(configurations, angles, turns). A rough prediction has only the mean."""
    trust: np.ndarray
    trust_reason: np.ndarray

    def to_frame(self, level: float = DEFAULT_LEVEL) -> pd.DataFrame:
        """A row for each configuration and turn count, with `da_mean_…` and `da_min_…`."""
        smallest = {} if self.smallest is None else self.smallest.columns("da_min", level)
        return self._frame(
            1,
            {"turns": np.tile(self.turns, len(self.settings))},
            self.mean.columns("da_mean", level) | smallest,
        )

    def rays_frame(self, level: float = DEFAULT_LEVEL) -> pd.DataFrame:
        """A row for each configuration, angle and turn count, with `da_…`."""
        if self.rays is None:
            raise CaveatError("Rays need a full prediction; got a rough one.")
        _, angle, turn = np.indices(self.rays.shape).reshape(3, -1)
        return self._frame(
            len(self.angles),
            {"angle": self.angles[angle], "turns": self.turns[turn]},
            self.rays.columns("da", level),
        )

    def __repr__(self) -> str:
        counts = pd.Series(self.trust.ravel()).value_counts()
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        return (
            f"<Surface of {len(self.settings)} configurations at {len(self.turns)} turn counts: {verdicts}>"
        )

    def _frame(
        self, copies: int, places: dict[str, np.ndarray], figures: dict[str, np.ndarray]
    ) -> pd.DataFrame:
        rows = self.settings.iloc[np.arange(len(self.settings)).repeat(copies * len(self.turns))]
        verdicts = {
            name: getattr(self, name).repeat(copies, axis=0).ravel() for name in ("trust", "trust_reason")
        }
        return rows.reset_index(drop=True).assign(**places, **figures, **verdicts)
