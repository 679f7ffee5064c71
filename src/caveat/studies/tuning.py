"""A search of the networks' settings by Optuna, judged on held-out rows, within a time budget."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from caveat.errors import CaveatError
from caveat.extras import require
from caveat.io.progress import OutOfTime, deadline, stage
from caveat.options import Options
from caveat.surrogate import Surrogate

if TYPE_CHECKING:
    import optuna

SAMPLERS = ("tpe", "random")
FINAL_FIT = 1.5
"""Its time over that of a trial, which does not rehearse."""
LONGEST_SHARE = 0.25
"""Of the budget, for one trial; but any may take twice as long as the first."""
STEPS = (100, 20_000)


@dataclass(frozen=True)
class Tuned:
    model: Surrogate
    settings: dict[str, Any]
    """Those of the best trial. Empty if none beat the defaults."""
    trials: pd.DataFrame
    """The first has the defaults. `score` is the held-out RMSE; of many targets, the geometric mean."""


def tune(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    censored: Any = None,
    noise: Any = None,
    seconds: float = 300,
    trials: int | None = None,
    sampler: str = "tpe",
    **options: Any,
) -> Tuned:
    """Searches width, depth, steps, batch size, learning rate and loss, except those given in `options`.

    `seconds` includes the final fit, but the defaults and the best settings are always fitted in full.
    """
    require("tune", "optuna")
    if sampler not in SAMPLERS:
        raise CaveatError(f"sampler must be tpe or random; got {sampler!r}.")
    if not seconds > 0 or (trials is not None and trials < 1):
        raise CaveatError(f"The budget must be positive; got {seconds} seconds and {trials} trials.")
    template = Surrogate(**options)
    checked = Options.check(template.get_params(deep=False))
    if checked.trained or checked.network in ("gp", "small"):
        raise CaveatError(f"tune needs networks that it can train by gradient; got {checked.network!r}.")
    seed = np.random.SeedSequence(checked.random_state).generate_state(1).item() % 2**31
    start, lines = time.monotonic(), list[dict[str, Any]]()

    def attempt(settings: dict[str, Any], limit: float) -> float:
        """Every trial has the same folds, so that they differ only by their settings."""
        model = clone(template).set_params(**settings, rehearse=False, progress=False, random_state=seed)
        began, score, state = time.monotonic(), math.nan, "done"
        try:
            with deadline(began + limit):
                errors = [
                    target.rmse for target in model.fit(X, y, groups, censored, noise=noise).summary_.targets
                ]
            score = math.exp(np.mean([math.log(error + 1e-300) for error in errors if error is not None]))
        except OutOfTime:
            state = "out of time"
        except CaveatError as error:
            if not lines:
                raise
            state = str(error)
        lines.append(
            {"score": score, "seconds": time.monotonic() - began, "settings": settings, "state": state}
        )
        return score

    def leader() -> dict[str, Any]:
        return min((line for line in lines if line["state"] == "done"), key=lambda line: line["score"])

    with stage("Tuning", checked.progress) as advance, _study(sampler, seed) as study:
        first = attempt({}, math.inf)
        advance(min(lines[0]["seconds"] / seconds, 1))
        while trials is None or len(lines) < trials:
            left = seconds - (time.monotonic() - start)
            # There must be time to fit again whichever is then the best.
            limit = min(left - FINAL_FIT * leader()["seconds"], left / (1 + FINAL_FIT))
            if limit < lines[0]["seconds"] / 4:
                break
            trial = study.ask()
            settings = _suggest(trial, checked, "loss" in options, lines[0]["seconds"] / seconds)
            if not settings:
                break
            score = attempt(settings, min(limit, max(LONGEST_SHARE * seconds, 2 * lines[0]["seconds"])))
            # The sampler learns to keep away from what fails or takes too long.
            study.tell(trial, math.log(100 * first if math.isnan(score) else score))
            advance(max(lines[-1]["seconds"] / seconds, 1 / (trials or math.inf)))

    # New folds and new members: the winner's held-out errors are flattered by its having won.
    settings = leader()["settings"]
    model = (
        clone(template).set_params(**settings, random_state=seed + 1).fit(X, y, groups, censored, noise=noise)
    )
    table = pd.DataFrame([{**line, **line["settings"]} for line in lines]).drop(columns="settings")
    return Tuned(model, settings, table.rename_axis("trial"))


@contextmanager
def _study(sampler: str, seed: int) -> Iterator[optuna.Study]:
    import optuna

    kind = optuna.samplers.TPESampler if sampler == "tpe" else optuna.samplers.RandomSampler
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield optuna.create_study(sampler=kind(seed=seed))
    finally:
        optuna.logging.set_verbosity(verbosity)


def _suggest(trial: optuna.Trial, given: Options, loss_given: bool, first_share: float) -> dict[str, Any]:
    """`first_share` is the defaults' part of the budget: the larger, the smaller the sizes worth a try."""
    roomy = first_share < 0.01
    own_shape = given.network == "module"
    fixed = {
        "width": own_shape,
        "depth": own_shape or isinstance(given.width, list),
        "steps": given.epochs is not None,
    }
    choices = {
        "width": lambda: 8 * trial.suggest_int("width", 2, 32 if roomy else 16, log=True),
        "depth": lambda: trial.suggest_int("depth", 1, 5),
        "steps": lambda: trial.suggest_int("steps", STEPS[0], STEPS[1] if roomy else STEPS[1] // 5, log=True),
        "batch_size": lambda: 16 * trial.suggest_int("batch_size", 1, 64 if roomy else 32, log=True),
        "learning_rate": lambda: float(f"{trial.suggest_float('learning_rate', 5e-4, 0.05, log=True):.2g}"),
    }
    settings: dict[str, Any] = {
        name: choose()
        for name, choose in choices.items()
        if getattr(given, name) is None and not fixed.get(name)
    }
    if not loss_given:
        settings["loss"] = trial.suggest_categorical("loss", ["likelihood", "mse", "mae"])
    return settings
