"""Builds the network that a recipe names, and sizes its training to the table."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from caveat.errors import CaveatError
from caveat.io.frames import listing
from caveat.methods.learner import Task
from caveat.methods.mlp.learner import GradientSettings, PerceptronLearner
from caveat.methods.mlp.network import Perceptrons
from caveat.methods.published.custom import Custom, check_module
from caveat.methods.published.relu import Rectifiers
from caveat.methods.published.transformer import Transformers, TransformerSize
from caveat.methods.recipe import DROPPED, Recipe
from caveat.training.body import Body
from caveat.training.loop import Schedule
from caveat.training.streams import torch_generator

TRANSFORMERS = {
    "transformer": TransformerSize(2, 2, 32, 64),
    "transformer-paper": TransformerSize(12, 8, 128, 512),
}
MAX_TOKENS = 256
MAX_WEIGHTS = 500_000_000
MAX_RATES = {"transformer": 0.005, "transformer-paper": 2e-4, "module": 0.01}
"""These networks do not bear the perceptrons' learning rates."""
USUAL_DROPOUT = 0.05
PAPER_DROPOUT = 0.5
LAPLACE_WIDTH = 24
"""With no periodic embedding, this keeps every weight in the covariance matrix of a usual table."""


@dataclass(frozen=True)
class Supplied:
    """What building a network needs to know beyond the task and the recipe."""

    tokens: list[int]
    """For each encoded column, the input or feature that it stands for."""
    module: nn.Module | None
    units: dict[str, Tensor]
    """For a module that came trained."""


def gradient_settings(recipe: Recipe) -> GradientSettings:
    settings = recipe.model_dump(include=set(GradientSettings.__dataclass_fields__))
    settings["width"] = None if isinstance(recipe.width, list) else recipe.width
    # "cuda" means the calling thread's current GPU, and training may run in another thread.
    settings["device"] = str(torch.empty(0, device=recipe.device).device)
    return GradientSettings(**settings)


class Architecture:
    def __init__(self, task: Task, recipe: Recipe, supplied: Supplied) -> None:
        self.data, self.recipe, self.supplied = task.data, recipe, supplied
        if supplied.module is not None:
            check_module(supplied.module)
        self.usual = PerceptronLearner(task, gradient_settings(recipe))

    def build(self, members: int, rng: np.random.Generator) -> Body:
        recipe, generator = self.recipe, torch_generator(rng)
        inputs, targets = self.data.x.shape[1], self.data.y.shape[1]
        if (module := self.supplied.module) is not None:
            if recipe.trained:
                return Custom.trained(module, self.supplied.units)
            _check_size(members, sum(each.numel() for each in module.parameters()))
            return Custom.initial(module, members, inputs, targets, generator)
        if recipe.network in TRANSFORMERS:
            size = self._transformer_size()
            _check_size(members, size.blocks * size.width * (4 * size.width + 2 * size.feedforward))
            return Transformers.initial(members, self.supplied.tokens, targets, size, generator)
        laplace = recipe.method == "laplace"
        width = recipe.width or (LAPLACE_WIDTH if laplace else self.usual.width)
        sizes = [inputs, *(width if isinstance(width, list) else [width] * (recipe.depth or 3)), targets]
        _check_size(members, int(np.dot(sizes[:-1], sizes[1:])))
        if recipe.network == "relu":
            return Rectifiers.initial(members, sizes, generator)
        return Perceptrons.initial(
            members, sizes, self.data.numbers, self.usual.frequencies * (not laplace), generator
        )

    def schedule(self, rows: float) -> Schedule:
        """For networks that each have about this many rows."""
        recipe, usual = self.recipe, self.usual.schedule
        batch_size = min(usual.batch_size, max(round(rows), 1))
        return replace(
            usual,
            steps=recipe.epochs * math.ceil(rows / batch_size) if recipe.epochs else usual.steps,
            batch_size=batch_size,
            learning_rate=recipe.learning_rate or min(usual.learning_rate, MAX_RATES.get(recipe.network, 1)),
            anneal=recipe.anneal,
        )

    def training_rates(self, network: Body) -> dict[str, float]:
        """Of dropout, at each chosen site."""
        recipe = self.recipe
        sites = check_sites(network, recipe.dropout_sites)
        if recipe.dropout_rate is not None:
            return dict.fromkeys(sites, recipe.dropout_rate)
        if isinstance(network, Custom):
            return {site: network.harness.rates[site] for site in sites}
        if recipe.network == "transformer-paper":
            return dict.fromkeys(sites, PAPER_DROPOUT)
        return dict.fromkeys(sites, USUAL_DROPOUT * (recipe.method in DROPPED or bool(recipe.dropout_sites)))

    def _transformer_size(self) -> TransformerSize:
        preset, width = TRANSFORMERS[self.recipe.network], self.recipe.width
        if (tokens := max(self.supplied.tokens) + 1) > MAX_TOKENS:
            raise CaveatError(f"The transformer takes {MAX_TOKENS} inputs; got {tokens:,}.")
        if not isinstance(width, int):
            width = preset.width
        if width % preset.heads:
            raise CaveatError(f"width must be a multiple of the {preset.heads} heads; got {width}.")
        feedforward = preset.feedforward * width // preset.width
        return TransformerSize(self.recipe.depth or preset.blocks, preset.heads, width, feedforward)


def check_sites(network: Body, sites: list[str] | None) -> list[str]:
    if unknown := [site for site in sites or [] if site not in network.sites]:
        raise CaveatError(
            f"A dropout site must be one of this network's ({listing(network.sites) or 'none'}); "
            f"got {unknown[0]!r}."
        )
    return sites or network.usual_sites


def _check_size(members: int, weights: int) -> None:
    if members * weights > MAX_WEIGHTS:
        raise CaveatError(f"All members may have {MAX_WEIGHTS:,} weights; got {members} × {weights:,}.")
