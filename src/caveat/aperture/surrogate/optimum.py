"""The settings with the best lower bound on the aperture, and their confirmation by tracking."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from caveat.aperture.rays import threshold_names
from caveat.aperture.surrogate.data import ONLY_THRESHOLD, TUNES
from caveat.aperture.surrogate.maps import Where, add_tune_map, check_where, tune_map
from caveat.aperture.surrogate.model import ApertureModel
from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL
from caveat.files import PathLike
from caveat.report.page import Page
from caveat.tables.frames import listing
from caveat.verdicts import UNRELIABLE, VERDICTS

if TYPE_CHECKING:
    from caveat.aperture.study import Study

QUANTITIES = {"mean": "da_mean", "smallest": "da_min"}
SOBOL_POWER = 11
LEADERS, TRIALS = 24, 24
APART = 0.04
"""Of a setting's range. Finalists that are nearer would only confirm each other."""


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
) -> pd.DataFrame:
    """The best distinct settings, in order of `lower`: the interval's lower end for the worst beam and seed.

    Settings that `at` does not fix are searched. `quantity` is "mean" or "smallest", over the angles.
    `seeds` are by default all that were trained on.
    """
    at, state = dict(at or {}), model.state
    check_where(model, at)
    if finalists < 1:
        raise CaveatError(f"finalists must be 1 or more; got {finalists}.")
    if quantity not in QUANTITIES:
        raise CaveatError(f"quantity must be mean or smallest; got {quantity!r}.")
    free = {name: each for name, each in (state.ranges | at).items() if np.ndim(each)}
    if not free:
        raise CaveatError("An optimisation needs a setting that is free; got all fixed.")
    fixed = {name: value for name, value in at.items() if name not in (*free, "beam", "seed")}
    low, high = np.array(list(free.values())).T
    turns, rng = turns or int(state.turns[-1]), np.random.default_rng(random_state)
    beams = pd.DataFrame({"beam": [at["beam"]] if "beam" in at else state.encoding.beams})
    seeds = (
        [at["seed"]]
        if "seed" in at
        else sorted({seed for _, seed in state.encoding.seeds})
        if seeds is None
        else list(seeds)
    )

    def judged(shares: np.ndarray, cases: pd.DataFrame, rough: bool) -> pd.DataFrame:
        """Sorted, with each point's position in `shares` as the index. Unreliable ones are left out."""
        points = pd.DataFrame((low + shares * (high - low)).round(6), columns=list(free)).assign(**fixed)
        table = model.predict(points.merge(cases, how="cross"), turns, rough=rough).to_frame(level)
        name, by_point = QUANTITIES["mean" if rough else quantity], table.groupby(table.index // len(cases))
        worst = table.loc[table.trust.map(VERDICTS.index).groupby(table.index // len(cases)).idxmax()]
        points = points.assign(
            predicted=by_point[f"{name}_pred"].mean(),
            lower=by_point[f"{name}_lower"].min(),
            trust=worst.trust.to_numpy(),
        )
        if (points.trust == UNRELIABLE).all():
            raise CaveatError(
                f"The model can vouch for none of these settings: {worst.trust_reason.iloc[0]}."
            )
        return points[points.trust != UNRELIABLE].sort_values("lower", ascending=False, kind="stable")

    shares = qmc.Sobol(len(free), seed=rng).random_base2(SOBOL_POWER + (len(free) > 2))
    # Each round looks more closely around the leaders; the seeds come in only at the end.
    for reach in (APART, APART / 3):
        leaders = _distinct(shares[judged(shares, beams, rough=True).index], LEADERS)
        trials = leaders + reach * rng.standard_normal((TRIALS, *leaders.shape))
        shares = np.vstack([leaders, *trials.clip(0, 1)])
    leaders = _distinct(shares[judged(shares, beams, rough=True).index], max(LEADERS, finalists))
    cases = beams.merge(pd.DataFrame({"seed": seeds}), how="cross") if len(seeds) else beams
    return judged(leaders, cases, rough=False).head(finalists).assign(turns=turns).reset_index(drop=True)


def confirm(
    model: ApertureModel,
    finalists: pd.DataFrame,
    study: "Study | PathLike",
    folder: PathLike,
    *,
    seeds: Sequence[int] | int = 4,
    beams: Sequence[int] | None = None,
    quantity: str = "mean",
    **running: Any,
) -> pd.DataFrame:
    """Tracks each finalist into `folder`, for each beam and for `seeds`, or that many.

    Adds their average, `tracked`, and the least, `tracked_worst`. A ring that cannot be matched has 0.
    The order is by the average less one standard deviation. `running` are the options of `scan`.
    """
    from caveat.aperture.scanning import scan
    from caveat.aperture.study import Study

    study = study if isinstance(study, Study) else Study.read(study)
    if study.scan.emittance != model.state.emittance:
        raise CaveatError(
            f"The study's emittance must be {model.state.emittance:g}; got {study.scan.emittance:g}."
        )
    if lacking := [name for name in model.settings if name not in study.space]:
        raise CaveatError(f"The study must have the model's settings; got no {listing(lacking)}.")
    threshold = model.state.threshold
    if threshold.endswith("sigma") and threshold not in threshold_names(study.scan, 1.0):
        raise CaveatError(
            f"The study must have the model's threshold, {threshold}; got {study.scan.thresholds}."
        )
    available: Any = study.space["seed"]
    labels = {
        "beam": beams or study.space["beam"],
        "seed": available[:seeds] if isinstance(seeds, int) else seeds,
    }
    cases = pd.MultiIndex.from_product(labels.values(), names=list(labels)).to_frame(index=False)
    settings = finalists[[*(name for name in finalists if name in study.space), "turns"]]
    result = scan(study, folder, configurations=settings.merge(cases, how="cross"), **running)
    if len(lost := result.unfinished):
        raise CaveatError(
            f"Every finalist must be tracked; {len(lost)} runs did not finish. Run again to retry."
        )
    threshold = result.threshold(None if threshold == ONLY_THRESHOLD else threshold)
    rays = result.apertures(thresholds=threshold, turns=int(finalists.turns.iloc[0])).groupby("config").da
    tracked = (rays.mean() if quantity == "mean" else rays.min()).reindex(
        result.planned.config, fill_value=0.0
    )
    tracked = tracked.to_numpy().reshape(len(finalists), -1)
    table = finalists.assign(tracked=tracked.mean(axis=1), tracked_worst=tracked.min(axis=1))
    return table.iloc[np.argsort(tracked.std(axis=1) - tracked.mean(axis=1), kind="stable")].reset_index(
        drop=True
    )


def add_optimum(page: Page, model: ApertureModel, finalists: pd.DataFrame, at: Where) -> None:
    """The finalists, and the tune maps at the best one's other settings."""
    best, names = finalists.iloc[0], [name for name in model.settings if name in finalists]
    detail = "Not confirmed: these are the model's figures alone."
    if "tracked" in finalists:
        detail = (
            f"Tracking gave {best.tracked:.1f} σ on average, and {best.tracked_worst:.1f} σ at the least."
        )
    page.notice(
        ", ".join(f"{name} = {best[name]:g}" for name in names),
        f"Predicted at {best.turns:,} turns: {best.predicted:.1f} σ, and at least {best.lower:.1f} σ.",
        detail,
        tone="good" if "tracked" in finalists and best.tracked_worst >= best.lower else "caution",
    )
    page.table(finalists, "Apertures are in σ.", dict.fromkeys(names, ".6g"))
    where = {name: best[name] for name in names if name not in TUNES}
    where |= {name: value for name, value in at.items() if name in (*TUNES, "seed")}
    if all(name in model.state.ranges and np.ndim(where.get(name, ())) for name in TUNES):
        for beam in [at["beam"]] if "beam" in at else model.state.encoding.beams:
            beam_only = {"beam": beam} if "beam" in (*model.settings, *model.state.fixed) else {}
            add_tune_map(page, tune_map(model, where | beam_only, int(best.turns)), finalists)


def _distinct(ranked: np.ndarray, count: int) -> np.ndarray:
    """The first points, each `APART` from those before it."""
    chosen: list[np.ndarray] = []
    while len(ranked) and len(chosen) < count:
        chosen.append(ranked[0])
        ranked = ranked[np.abs(ranked - ranked[0]).max(axis=1) >= APART]
    return np.array(chosen)
