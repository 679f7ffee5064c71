"""How the members of a published method are drawn from a network, and reduced to a mean and a spread."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from caveat.io.records import Array, Record
from caveat.methods.laplace import Curvature
from caveat.methods.pooled import Pooled
from caveat.training.body import Body
from caveat.training.masks import PassMasks
from caveat.training.network import Members

CACHED_NUMBERS = 2**18
"""Activations that are worked on at once: about a core's cache."""
MIN_ROWS = 256
"""Fewer would not repay folding a mask into the weights."""
HELD_NUMBERS = 2**22
"""Members' predictions that are held before they are reduced."""
CENTRAL = (0.16, 0.84)

Spread = Literal["std", "central68"]


class Sampling(Record):
    targets: int
    spread: Spread = "std"
    passes: int = 1
    rates: dict[str, float] | None = None
    """Of dropout at prediction, by site."""
    exact: bool = False
    seed: int = 0
    noise: Array | None = None
    """For each target, in place of a noise output."""
    variance: Array | None = None
    """For each target, where the error bar is constant."""
    curvature: Curvature | None = None

    def members(self, network: Body, x: Tensor) -> Members:
        """The means are (networks · passes, rows, targets), and the noise is one for each network."""
        if self.rates:
            return _joined([self._passes(network, index, x) for index in range(network.count)], dim=0)
        rows = max(CACHED_NUMBERS // network.activations // network.count, 32)
        return _joined([network(block) for block in _blocks(x, rows)], dim=1)

    def stream(self, network: Body, x: Tensor) -> Iterator[Members]:
        """The members for one block of rows after another, so that memory stays bounded."""
        rows = max(HELD_NUMBERS // (network.count * self.passes * self.targets), 1)
        return (self.members(network, block) for block in _blocks(x, rows))

    def predict(self, network: Body, x: Tensor, asked: Tensor | None = None) -> Pooled:
        """`asked`, (networks, rows), lets only some networks answer each row."""
        pieces, start = [], 0
        for members in self.stream(network, x):
            own = None if asked is None else asked[:, start : (start := start + members.mean.shape[1])]
            pieces.append(self._reduce(members, own))
        mean, noise, spread, variance = Pooled.join(pieces)
        if self.noise is not None:
            noise = torch.from_numpy(self.noise).expand_as(mean)
        if self.variance is not None:
            variance = torch.from_numpy(self.variance).expand_as(mean)
        if self.curvature is not None:
            variance = torch.cat([each.square().sum(dim=2) for each in self.curvature.whitened(network, x)])
        return Pooled(mean, noise, spread, variance.double())

    def covariance(self, network: Body, x: Tensor, other: Tensor) -> Tensor:
        """Of the model's errors between paired rows: (rows, targets).

        Dropout's spread stands in for noise too, so between different rows only the networks' counts.
        """
        if self.curvature is not None:
            pairs = zip(*(self.curvature.whitened(network, side) for side in (x, other)), strict=True)
            return torch.cat([(first * second).sum(dim=2) for first, second in pairs])
        passes = 1 if x is other else self.passes
        streams = zip(self.stream(network, x), self.stream(network, other), strict=True)
        return torch.cat(
            [
                (_about_mean(one.mean, passes) * _about_mean(two.mean, passes)).mean(dim=0)
                for one, two in streams
            ]
        )

    def _passes(self, network: Body, index: int, x: Tensor) -> Members:
        member, masks = (
            network.member(index),
            PassMasks(self.rates or {}, self.exact, self.passes, (self.seed, index)),
        )
        at_once = max(CACHED_NUMBERS // member.activations, 1)
        rows = max(at_once // self.passes, min(MIN_ROWS, at_once // 8), 1) if member.batches_passes else 2048
        together = not member.batches_passes or torch.compiler.is_exporting()
        step = self.passes if together else max(at_once // min(rows, max(len(x), 1)), 1)
        chunks = [partial(masks.of, slice(start, start + step)) for start in range(0, self.passes, step)]
        mean, noise, variance = _joined(
            [_joined([member(block, chunk) for chunk in chunks], dim=0) for block in _blocks(x, rows)], dim=1
        )
        return Members(mean, noise.mean(dim=0, keepdim=True) if noise.ndim else noise, variance)

    def _reduce(self, members: Members, asked: Tensor | None) -> Pooled:
        means = members.mean.unflatten(0, (-1, self.passes))
        # Passes are summed as offsets from the first, so that their own precision is enough.
        offsets = means - means[:, :1]
        shift = offsets.mean(dim=1)
        own, count = means[:, 0].double() + shift, len(means)
        answers = torch.ones_like(own[..., :1]) if asked is None else asked[..., None].double()
        share = answers / answers.sum(dim=0)
        mean = (share * own).sum(dim=0)
        if self.spread == "central68":
            ordered = means.where(answers[:, None] > 0, torch.inf).flatten(0, 1).sort(dim=0).values.double()
            low, high = (_at(ordered, level * (self.passes * answers.sum(dim=0) - 1)) for level in CENTRAL)
            spread = ((high - low) / 2).square()
        else:
            # The papers divide by the count. A few networks are scaled to what all of them would show.
            few = answers.sum(dim=0)
            between = (own - mean).square() * few / (few - 1).clamp(min=1) * (count - 1) / count
            spread = (share * (between + (offsets - shift[:, None]).square().mean(dim=1))).sum(dim=0)
        return Pooled(mean, (share * members.noise).sum(dim=0).expand_as(mean), spread, 0 * spread)


def _at(ordered: Tensor, place: Tensor) -> Tensor:
    """Interpolates along the first axis at `place`, (rows, 1). Unlike `nanquantile`, it can be exported."""
    below, above = (
        ordered.gather(0, end.long().expand_as(ordered[:1]))[0] for end in (place.floor(), place.ceil())
    )
    return below + (place - place.floor()) * (above - below)


def _blocks(x: Tensor, rows: int) -> tuple[Tensor, ...]:
    """An exported graph must take any number of rows, and cannot count its blocks."""
    return (x,) if torch.compiler.is_exporting() else x.split(rows)


def _joined(parts: list[Members], dim: int) -> Members:
    if len(parts) == 1:
        return parts[0]
    return Members(*(torch.cat(each, dim) if each[0].ndim else each[0] for each in zip(*parts, strict=True)))


def _about_mean(values: Tensor, averaged: int) -> Tensor:
    values = values.double().unflatten(0, (-1, averaged)).mean(dim=1)
    return values - values.mean(dim=0)
