"""The ensemble of gradient-trained networks, sized to the table."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from caveat.io.progress import Advance, part
from caveat.methods.learner import AskedRows, Cut, Fitted, Task, cut_masks
from caveat.methods.mlp.network import Perceptrons
from caveat.methods.pooled import Pooled
from caveat.methods.race import Outrun, Race, is_hopeless
from caveat.training.body import Body
from caveat.training.loop import Schedule, train
from caveat.training.losses import residual, stopping_score
from caveat.training.streams import Stream, torch_generator
from caveat.training.transplant import transplant

PILOT_ABOVE_ROWS = 3000
PILOT_SHARE = 0.1
PILOT_STEPS = 250
PRECISE = 0.03
"""A pilot's error, in units of the target's spread."""
REHEARSAL_WIDTH = 32
CURVE_ROWS = 500
ALLOWED_LAGS = {0.05: 55.0, 0.1: 20.0, 0.2: 6.0, 0.3: 4.0, 0.5: 2.5}


@dataclass(frozen=True)
class GradientSettings:
    """The user's choices; None follows the data."""

    members: int | None = None
    width: int | None = None
    depth: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    optimizer: str = "soap"
    loss: str = "likelihood"
    device: str = "cpu"


class PerceptronLearner:
    label = "gradient-trained networks"

    def __init__(self, task: Task, settings: GradientSettings) -> None:
        self.task, self.settings = task, settings
        rows, targets = task.data.y.shape

        def by_size(*values: float) -> float:
            sizes = np.log([100, 1000, 10_000, 40_000, 5_000_000])
            return float(np.exp(np.interp(math.log(rows), sizes, np.log(values))))

        previous = task.previous.get(self.label)
        self.previous = previous if isinstance(previous, Perceptrons) else None
        # Keeping the number of members keeps every row in its fold.
        usual = self.previous.count if self.previous else 12 if rows <= PILOT_ABOVE_ROWS else 8
        self.fold_count = (settings.members or usual) // 2
        self.width = settings.width or 16 * round(max(by_size(32, 48, 64, 96, 128), min(targets, 128)) / 16)
        self.frequencies = min(8, 128 // max(task.data.numbers, 1))
        rate = {"soap": by_size(0.025, 0.025, 0.01, 0.01, 0.003), "adam": 0.005, "sgd": 0.03}[
            settings.optimizer
        ]
        self.schedule = Schedule(
            steps=settings.steps or round(by_size(250, 500, 1400, 1500, 15_000)),
            batch_size=min(rows, settings.batch_size or 16 * round(by_size(48, 96, 256, 384, 1024) / 16)),
            learning_rate=settings.learning_rate or rate,
            optimizer=settings.optimizer,
            loss=settings.loss,
        )
        self.cost = self.schedule.steps * self.width * self.schedule.batch_size / 1.3e6

    def fit(self, advance: Advance, race: Race) -> Fitted:
        left_out = self.task.folds.left_out(self.fold_count, repeats=2)
        if len(self.task.data.y) > PILOT_ABOVE_ROWS and self.frequencies:
            self._pilot(left_out[:2], part(advance, PILOT_SHARE), race)
            advance = part(advance, 1 - PILOT_SHARE)
        rng = self.task.rng(Stream.MLP)
        network = self._initial(len(left_out), self.width, rng)
        warm = self._resume(network)
        held_out, history, curve = self._train_and_score(
            network, left_out, self.task.folds.rows, self.schedule, rng, advance, race
        )
        # Rehearsals start afresh, since the earlier weights saw the rows that they remove.
        self.best_step = self.schedule.steps if warm else min(history, key=lambda check: check[1])[0]
        return Fitted(network.cpu(), held_out, 1 / 2 - 1 / len(left_out), curve)

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Pooled:
        used, asked = cut_masks(cuts, 2, self.task.data.x)
        schedule, width = replace(self.schedule, steps=self.best_step), self.width
        if not thorough:
            steps = min(self.best_step, math.ceil(self.schedule.steps / 3))
            schedule = replace(schedule, steps=steps, batch_size=math.ceil(schedule.batch_size / 2))
            width = min(width, REHEARSAL_WIDTH)
        rng = self.task.rng(Stream.MLP_REHEARSAL)
        network = self._initial(len(used), width, rng)
        train(network, self.task.data.unaugmented, torch.from_numpy(used), schedule, rng, advance=advance)
        return asked.predict(network)

    def _pilot(self, left_out: np.ndarray, advance: Advance, race: Race) -> None:
        """Periodic embeddings resolve rough targets but let smooth ones overfit; a short run tells which.

        It also shows a target with little noise, which goes on gaining from longer training.
        """
        asked = left_out[:, self.task.folds.rows].any(axis=0)
        rows = self.task.folds.rows[asked]
        schedule = replace(self.schedule, steps=min(PILOT_STEPS, self.schedule.steps))
        scores, lags = {}, []
        for frequencies in (self.frequencies, 0):
            self.frequencies = frequencies
            rng = self.task.rng(Stream.MLP)
            network = self._initial(len(left_out), self.width, rng)
            held_out, history, curve = self._train_and_score(
                network, left_out, rows, schedule, rng, part(advance, 0.5), Race()
            )
            scores[frequencies] = min(score for _, score in history)
            lags.append(float(race.lag(self.task.data.y[rows] - held_out.mean, asked).min()))
        if is_hopeless(min(lags), PILOT_SHARE, ALLOWED_LAGS):
            raise Outrun(curve)
        self.frequencies = min(scores, key=scores.__getitem__)
        if scores[self.frequencies] < math.log(PRECISE) and self.settings.steps is None:
            # A step with embeddings costs more, and gains more.
            longer = 1.3 if self.frequencies else 2.0
            self.schedule = replace(self.schedule, steps=round(longer * self.schedule.steps))

    def _train_and_score(
        self,
        network: Body,
        left_out: np.ndarray,
        rows: np.ndarray,
        schedule: Schedule,
        rng: np.random.Generator,
        advance: Advance,
        race: Race,
    ) -> tuple[Pooled, list[tuple[int, float]], np.ndarray]:
        sample = self.task.data.rows(rows)
        asked = AskedRows(sample.x, left_out[:, rows])
        seen = rows[:: 1 + len(rows) // CURVE_ROWS]
        # The first two members that trained on each row, to match the two that left it out.
        trained, known = ~left_out[:, seen], self.task.data.rows(seen)
        recalled = AskedRows(known.x, trained & (trained.cumsum(axis=0) <= 2))
        errors, lags = list[list[float]](), list[float]()

        def curve() -> np.ndarray:
            steps = np.minimum(schedule.check_every * np.arange(1, len(errors) + 1), schedule.steps)
            epochs = steps * schedule.batch_size / np.mean(np.count_nonzero(~left_out, axis=1))
            return np.column_stack([steps, epochs, errors])

        def score(members: Body) -> float:
            error = residual(asked.predict(members).mean, sample.y, sample.censored)
            misfit = residual(recalled.predict(members).mean, known.y, known.censored)
            errors.append([float(each.square().nanmean().sqrt()) for each in (misfit, error)])
            lags.append(float(race.lag(error).min()))
            if is_hopeless(min(lags), len(errors) * schedule.check_every / schedule.steps, ALLOWED_LAGS):
                raise Outrun(curve())
            return stopping_score(sample.weighed(error))

        history = train(network, self.task.data, torch.from_numpy(~left_out), schedule, rng, score, advance)
        return asked.predict(network), history, curve()

    def _resume(self, network: Perceptrons) -> bool:
        """Gives each member the weights of the one that left out the same fold, if they fit."""
        if self.previous is None or self.previous.phase.shape != network.phase.shape:
            return False
        old, fresh = (
            [tensor for name, tensor in each.named_buffers() if name.startswith("layer")]
            for each in (self.previous, network)
        )
        if not transplant(old, fresh):
            return False
        network.frequency.copy_(self.previous.frequency)
        network.phase.copy_(self.previous.phase)
        return True

    def _initial(self, members: int, width: int, rng: np.random.Generator) -> Perceptrons:
        data = self.task.data
        sizes = [data.x.shape[1], *[width] * (self.settings.depth or 3), data.y.shape[1]]
        network = Perceptrons.initial(members, sizes, data.numbers, self.frequencies, torch_generator(rng))
        return network.to(self.settings.device)
