"""The papers' methods: one choice of network, whose members differ by rows, masks, epochs or curvature."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from caveat.errors import CaveatError
from caveat.io.progress import Advance, part
from caveat.methods.laplace import Curvature
from caveat.methods.learner import Cut, Fitted, Task, cut_masks
from caveat.methods.pooled import Pooled
from caveat.methods.published import search
from caveat.methods.published.architecture import Architecture, Supplied
from caveat.methods.published.custom import Custom
from caveat.methods.published.resampling import MEMBERS
from caveat.methods.published.watch import ErrorCurve
from caveat.methods.race import Race
from caveat.methods.recipe import DROPPED, Recipe
from caveat.methods.sampling import Sampling
from caveat.training.body import Body
from caveat.training.data import TrainingSet
from caveat.training.loop import Schedule, train
from caveat.training.masks import TrainingMasks
from caveat.training.streams import Stream

PASSES = {"dropout": 128, "mixed": 16}
SNAPSHOT_RATE = 0.1
"""Of the peak learning rate, after annealed training: members must keep moving to differ."""
FIXED_RUN_CHECKS = 150
MIN_NOISE_SHARE = 0.05


class PublishedLearner:
    cost = 1.0

    def __init__(self, task: Task, recipe: Recipe, supplied: Supplied, counts: np.ndarray) -> None:
        """`counts` is how often each network has each row."""
        self.task, self.recipe, self.counts = task, recipe, counts
        self.architecture = Architecture(task, recipe, supplied)
        self.rng = task.rng(Stream.PUBLISHED)
        self.network = self.architecture.build(len(counts), self.rng)
        self.rates = self.architecture.training_rates(self.network)
        self.sampling = self._plain_sampling()
        rows = np.count_nonzero(counts) / len(counts)
        self.schedule = self.architecture.schedule(rows)
        self.epoch = max(math.ceil(rows / self.schedule.batch_size), 1)
        self.sample = task.data.rows(task.folds.rows)
        self.asked = torch.from_numpy(counts[:, task.folds.rows] == 0)

    @property
    def label(self) -> str:
        method, rates = self.recipe.method, self.sampling.rates
        parts = [
            f"{method} of {self.network.count} {self.network.kind}"
            if self.network.count > 1
            else f"{method} of one {self.network.kind}"
        ]
        if rates:
            at = " and ".join(f"{rate:.2g}" for rate in dict.fromkeys(rates.values()))
            parts.append(f"{self.sampling.passes} passes at {at} in {' + '.join(rates)}")
        if (curvature := self.sampling.curvature) is not None:
            weights = sum(each.numel() for each in self.network.trainable().values())
            parts.append(f"{len(curvature.root):,} of {weights:,} weights")
        return "; ".join(parts)

    def fit(self, advance: Advance, race: Race) -> Fitted:
        recipe, curve = self.recipe, None
        searching = 0.0 if not recipe.dropout_search else 1.0 if recipe.trained else 0.4
        if not recipe.trained:
            curve = self._train_members(part(advance, 1 - searching))
        with torch.no_grad():
            if recipe.dropout_search:
                self._search(part(advance, searching))
            self.held_out = self._complete_sampling()
        answers = self.asked.sum(dim=0).double()
        finite_ensemble = float((1 / answers - 1 / len(self.asked)).mean()) * (self.sampling.passes == 1)
        return Fitted(self.network, self.held_out, finite_ensemble, curve, self.sampling)

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Pooled:
        """One network for each cut shows how the error grows. It claims the usual held-out variances."""
        used, asked = cut_masks(cuts, 1, self.task.data.x)
        schedule = self.schedule
        steps = self.best_step if thorough else min(self.best_step, math.ceil(schedule.steps / 2))
        batch_size = schedule.batch_size if thorough else schedule.batch_size // 2 + 1
        network = self.architecture.build(len(used), self.task.rng(Stream.PUBLISHED_REHEARSAL))
        schedule = replace(schedule, steps=steps, batch_size=batch_size)
        self._train(network, self.task.data.unaugmented, used, schedule, None, advance)
        with torch.no_grad():
            mean = asked.predict(network).mean
        # Not torch's median, which reads stray memory along an expanded axis.
        usual = (torch.from_numpy(np.median(each.numpy(), axis=0)) for each in self.held_out[1:])
        return Pooled(mean, *(each.expand_as(mean) for each in usual))

    def _plain_sampling(self) -> Sampling:
        recipe, rates = self.recipe, None
        if recipe.method in DROPPED:
            rates = {site: recipe.prediction_rate or rate for site, rate in self.rates.items()}
            if not rates:
                raise CaveatError(f"{recipe.method} needs a module that uses torch.nn.Dropout; got none.")
            if not any(rates.values()) and not recipe.dropout_search:
                raise CaveatError(f"{recipe.method} needs a rate above zero at prediction; got 0.")
        return Sampling(
            targets=self.task.data.y.shape[1],
            spread=recipe.spread,
            passes=recipe.passes or PASSES.get(recipe.method, 1),
            rates=rates,
            exact=recipe.exact_dropout,
            seed=self.task.folds.seed,
        )

    def _train_members(self, advance: Advance) -> np.ndarray:
        """Gives the training curve."""
        recipe, schedule = self.recipe, self.schedule
        if recipe.epochs or not recipe.anneal:
            schedule = replace(schedule, patience=None, checks=FIXED_RUN_CHECKS)
        snapshots = (recipe.members or MEMBERS["epochs"]) * (recipe.method == "epochs")
        apart = (
            self.epoch * recipe.snapshot_every if recipe.snapshot_every else math.ceil(schedule.steps / 40)
        )
        share = schedule.steps / (schedule.steps + snapshots * apart)
        watch = ErrorCurve(self.task, self.counts, self.rng)
        history = self._train(
            self.network, self.task.data, self.counts, schedule, watch, part(advance, share)
        )
        self.best_step = min(history, key=lambda check: check[1])[0] if schedule.patience else schedule.steps
        steps = [step for step, _ in history]
        if snapshots:
            rate = schedule.learning_rate * (SNAPSHOT_RATE if recipe.anneal else 1.0)
            onward = replace(
                schedule,
                steps=snapshots * apart,
                learning_rate=rate,
                anneal=False,
                patience=None,
                checks=snapshots,
            )
            taken = []

            def keep(network: Body) -> float:
                taken.append(network.snapshot().cpu())
                return watch(network)

            history = self._train(
                self.network, self.task.data, self.counts, onward, keep, part(advance, 1 - share)
            )
            steps += [steps[-1] + step for step, _ in history]
            self.network, self.asked = self.network.joined(taken), self.asked.expand(snapshots, -1)
        return np.column_stack([steps, np.divide(steps, self.epoch), watch.errors])

    def _train(
        self,
        network: Body,
        data: TrainingSet,
        counts: np.ndarray,
        schedule: Schedule,
        score: Callable[[Body], float] | None,
        advance: Advance,
    ) -> list[tuple[int, float]]:
        device, batch = self.recipe.device, (len(counts), schedule.batch_size)
        masks = TrainingMasks(self.rates, self.recipe.exact_dropout, batch, self.rng, device)
        if isinstance(network, Custom):
            network.harness.train_with(self.rates)
        # A user's module draws from torch's global generator, which must be seeded and then left as it was.
        with torch.random.fork_rng(devices=range(torch.cuda.device_count() * (device != "cpu"))):
            (torch.default_generator if device == "cpu" else torch).manual_seed(int(self.rng.integers(2**62)))
            weights = torch.from_numpy(counts)
            history = train(network.to(device), data, weights, schedule, self.rng, score, advance, masks)
        network.cpu()
        return history

    def _search(self, advance: Advance) -> None:
        """On the first network, and the rows that it left out."""
        first, sample = self.network.member(0), self.sample.rows(self.asked[0].numpy())
        plain = Sampling(targets=self.sampling.targets).predict(first, sample.x).mean
        error = (sample.y - plain).abs().masked_fill(sample.censored, torch.nan).numpy()

        def scorer(rows: np.ndarray, passes: int) -> search.Scorer:
            def score(sites: list[str], rate: float) -> dict[str, float]:
                trial = self.sampling.model_copy(
                    update={"rates": dict.fromkeys(sites, rate), "passes": passes}
                )
                return search.agreement(
                    trial.predict(first, sample.x[rows]).between_members.sqrt().numpy(), error[rows]
                )

            return score

        rows = self.rng.permutation(len(error))
        rough = scorer(rows[: search.SEARCH_ROWS], search.SEARCH_PASSES)
        landscape = search.search(self.recipe.dropout_sites or first.sites, rough, advance)
        sites, rate = search.best(
            landscape, self.recipe.dropout_search or "rmse", scorer(rows, self.sampling.passes)
        )
        self.sampling = self.sampling.model_copy(update={"rates": dict.fromkeys(sites, rate)})

    def _complete_sampling(self) -> Pooled:
        """Adds what rests on the held-out error, and gives the held-out predictions."""
        method, sample = self.recipe.method, self.sample
        held_out = self.sampling.predict(self.network, sample.x, self.asked)
        squared = (sample.y - held_out.mean).masked_fill(sample.censored, torch.nan).square().nanmean(
            dim=0
        ) + 1e-18
        if not squared.isfinite().all() or not held_out.mean.isfinite().all():
            raise CaveatError(
                "The module must give finite answers for these rows; got NaN or infinity."
                if self.recipe.trained
                else "Training diverged. Lower the learning rate, or leave it at its default."
            )
        if method == "constant":
            self._update(variance=squared.numpy())
        if method == "laplace":
            data = self.task.data.rows(self.counts[0] > 0)
            self._update(
                curvature=Curvature.fit(
                    self.network, data.x, ~(data.y.isnan() | data.censored), squared, self.rng
                )
            )
        if method in ("constant", "laplace"):
            held_out = self.sampling.predict(self.network, sample.x)
        if not held_out.noise.any():
            # With no noise output, the error that the members do not account for stands in.
            noise = (squared - (held_out.between_members + held_out.own).mean(dim=0)).maximum(
                MIN_NOISE_SHARE * squared
            )
            self._update(noise=noise.numpy())
            held_out = held_out._replace(noise=noise.expand_as(held_out.mean))
        return held_out

    def _update(self, **fields: object) -> None:
        self.sampling = self.sampling.model_copy(update=fields)
