"""The settings with the best lower bound on the aperture: by the model, and then by tracking."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from caveat.aperture.search.confirmation import confirm, ranked
from caveat.aperture.search.maps import Where, check_where
from caveat.aperture.surrogate.model import ApertureModel
from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL, UNRELIABLE, VERDICTS
from caveat.io import PathLike

if TYPE_CHECKING:
    from caveat.aperture.study.file import Study

QUANTITIES = {"mean": "da_mean", "smallest": "da_min"}
SOBOL_POWER = 11
LEADERS, TRIALS = 24, 24
APART = 0.04
"""Of a setting's range. Finalists that are nearer would only confirm each other."""
SCREENED, NEIGHBOURS = 3, 6
"""Settings tracked for one seed: for each finalist, and then around each of the best."""


def optimise(
    model: ApertureModel,
    at: Where | None = None,
    *,
    turns: int | None = None,
    quantity: str = "mean",
    seeds: Sequence[float] | None = None,
    level: float = DEFAULT_LEVEL,
    finalists: int = 8,
    random_state: int = 0,
    study: Study | PathLike | None = None,
    folder: PathLike | None = None,
    tracked_seeds: int = 4,
    **running: Any,
) -> pd.DataFrame:
    """The best distinct settings, in order of `lower`: the interval's lower end for the worst beam and seed.

    Settings that `at` does not fix are searched. `quantity` is "mean" or "smallest", over the angles.
    `seeds` are by default all that were trained on. With a `study`, tracking into `folder` finishes the
    search and sets the order, as in `confirm`. `running` are the options of `scan`.
    """
    at = dict(at or {})
    if min(finalists, tracked_seeds) < 1:
        raise CaveatError(f"finalists and tracked_seeds must be 1 or more; got {finalists}, {tracked_seeds}.")
    search = _Search(model, at, turns, quantity, seeds, level, np.random.default_rng(random_state))
    if study is None:
        return search.best(finalists, APART)
    if folder is None:
        raise CaveatError("Tracking needs a folder; got none.")
    beams = [int(search.labels["beam"][0])] if "beam" in at else None
    one, every = ([int(search.labels["seed"][0])],) * 2 if "seed" in at else (1, tracked_seeds)

    def track(table: pd.DataFrame, name: str, seeds: list[int] | int) -> pd.DataFrame:
        place = Path(folder, name)
        return confirm(model, table, study, place, seeds=seeds, beams=beams, quantity=quantity, **running)

    # The best settings differ by less than the model's error, so it only says where tracking should look.
    wide = track(search.best(SCREENED * finalists, 2 * APART), "wide", one)
    near = search.around(wide.head(max(finalists // 2, 1)))
    both = ranked(pd.concat([wide, track(near, "near", one)]))
    chosen = both.iloc[_distinct(search.shares(both), finalists, APART / 2)]
    return track(chosen, "final", every)


class _Search:
    """A point is held as its share of each free setting's range."""

    def __init__(
        self,
        model: ApertureModel,
        at: dict[str, Any],
        turns: int | None,
        quantity: str,
        seeds: Sequence[float] | None,
        level: float,
        rng: np.random.Generator,
    ) -> None:
        check_where(model, at)
        if quantity not in QUANTITIES:
            raise CaveatError(f"quantity must be mean or smallest; got {quantity!r}.")
        state = model.state
        self.free = {name: each for name, each in (state.ranges | at).items() if np.ndim(each)}
        if not self.free:
            raise CaveatError("An optimisation needs a setting that is free; got all fixed.")
        self.low, self.high = np.array(list(self.free.values())).T
        trained = sorted({seed for _, seed in state.encoding.seeds})
        labels = {"beam": state.encoding.beams, "seed": trained if seeds is None else list(seeds)}
        self.labels = {name: [at[name]] if name in at else each for name, each in labels.items()}
        self.fixed = {name: value for name, value in at.items() if name not in (*self.free, *labels)}
        self.model, self.quantity, self.level, self.rng = model, quantity, level, rng
        self.turns = turns or int(state.turns[-1])

    def best(self, count: int, apart: float) -> pd.DataFrame:
        def leaders(shares: np.ndarray) -> np.ndarray:
            shares = self.shares(self._judged(shares, rough=True))
            return shares[_distinct(shares, max(LEADERS, count), apart)]

        shares = qmc.Sobol(len(self.free), seed=self.rng).random_base2(SOBOL_POWER + (len(self.free) > 2))
        # Each round looks more closely around the leaders; the seeds come in only at the end.
        for reach in (APART, APART / 3):
            shares = leaders(shares)
            shares = np.vstack([shares, self._scattered(shares, TRIALS, reach)])
        return self._judged(leaders(shares), rough=False).head(count)

    def around(self, table: pd.DataFrame) -> pd.DataFrame:
        """Random settings near those of `table`, but for any that are unreliable."""
        return self._judged(self._scattered(self.shares(table), NEIGHBOURS, APART), rough=False)

    def shares(self, table: pd.DataFrame) -> np.ndarray:
        return (table[list(self.free)].to_numpy() - self.low) / (self.high - self.low)

    def _scattered(self, shares: np.ndarray, count: int, reach: float) -> np.ndarray:
        steps = reach * self.rng.standard_normal((count, *shares.shape))
        return np.unique(np.vstack((shares + steps).clip(0, 1)), axis=0)

    def _judged(self, shares: np.ndarray, rough: bool) -> pd.DataFrame:
        """In order of `lower`, without those that are unreliable."""
        values = (self.low + shares * (self.high - self.low)).round(6)
        points, cases = (
            pd.DataFrame(values, columns=list(self.free)),
            pd.DataFrame({"beam": self.labels["beam"]}),
        )
        if self.labels["seed"] and not rough:
            cases = cases.merge(pd.DataFrame({"seed": self.labels["seed"]}), how="cross")
        points = points.assign(**self.fixed)
        table = self.model.predict(points.merge(cases, how="cross"), self.turns, rough=rough).to_frame(
            self.level
        )
        name, point = QUANTITIES["mean" if rough else self.quantity], table.index // len(cases)
        worst = table.loc[table.trust.map(VERDICTS.index).groupby(point).idxmax()]
        points = points.assign(
            predicted=table[f"{name}_pred"].groupby(point).mean(),
            lower=table[f"{name}_lower"].groupby(point).min(),
            trust=worst.trust.to_numpy(),
            turns=self.turns,
        )
        if (points.trust == UNRELIABLE).all():
            raise CaveatError(
                f"The model can vouch for none of these settings: {worst.trust_reason.iloc[0]}."
            )
        reliable = points[points.trust != UNRELIABLE]
        return reliable.sort_values("lower", ascending=False, kind="stable", ignore_index=True)


def _distinct(shares: np.ndarray, count: int, apart: float) -> list[int]:
    """The positions of the first points that are each `apart` from those before."""
    chosen: list[int] = []
    left = np.arange(len(shares))
    while len(left) and len(chosen) < count:
        chosen.append(int(left[0]))
        left = left[np.abs(shares[left] - shares[left[0]]).max(axis=1) >= apart]
    return chosen
