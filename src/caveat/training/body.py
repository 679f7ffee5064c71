"""Networks that the gradient loop can train, and that have named sites for dropout."""

from collections.abc import Mapping
from typing import ClassVar, Protocol, Self

import torch
from torch import Tensor
from torch.nn import functional

from caveat.training.network import Members, Network


class Dropout(Protocol):
    def __call__(self, site: str, shape: tuple[int, ...], layer: int = 0) -> Tensor | None:
        """The factors for one row's activations of `shape`, or None where the site is off.

        In training they are (members, rows, *shape). At prediction they are (passes, 1, *shape), and the
        network has one member, which they broadcast: so the layers before the first site run once.
        """


def no_dropout(site: str, shape: tuple[int, ...], layer: int = 0) -> None:
    return None


class Body(Network):
    """Every floating-point buffer has a leading axis of members."""

    batches_passes: ClassVar[bool] = True
    """Whether dropout passes run together, and not one after another."""

    @property
    def sites(self) -> list[str]:
        raise NotImplementedError

    @property
    def usual_sites(self) -> list[str]:
        """Where dropout acts unless the user says otherwise."""
        return [site for site in self.sites if site != "input"]

    @property
    def activations(self) -> int:
        """How many numbers one row takes in the widest layer."""
        return max(tensor.shape[-1] for tensor in self.weights().values())

    def forward(self, x: Tensor, dropout: Dropout = no_dropout) -> Members:
        raise NotImplementedError

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.named_buffers() if tensor.is_floating_point()}

    def trainable(self) -> dict[str, Tensor]:
        """In order from the inputs to the outputs."""
        return self.weights()

    def with_weights(self, weights: Mapping[str, Tensor]) -> Self:
        return type(self)({**dict(self.named_buffers()), **weights})

    def member(self, index: int) -> Self:
        return self.with_weights({name: tensor[index : index + 1] for name, tensor in self.weights().items()})

    def snapshot(self) -> Self:
        return self.with_weights({name: tensor.detach().clone() for name, tensor in self.weights().items()})

    def joined(self, parts: list[Self]) -> Self:
        """The members of all `parts`, in turn."""
        weights = [part.weights() for part in parts]
        return self.with_weights({name: torch.cat([each[name] for each in weights]) for name in weights[0]})

    @property
    def count(self) -> int:
        return len(next(iter(self.weights().values())))


def point_estimates(mean: Tensor) -> Members:
    """For a network with no noise output. The losses know it by a noise with no axes."""
    zero = mean.new_zeros(())
    return Members(mean, zero, zero)


def product(bias: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """bias + left @ right, where either side may have one member for all of the other's."""
    if left.shape[0] != right.shape[0]:
        count = max(left.shape[0], right.shape[0])
        left, right = left.expand(count, -1, -1), right.expand(count, -1, -1)
    return torch.baddbmm(bias, left, right)


def few_rows(mask: Tensor, rows: int, weights: Tensor) -> bool:
    """Whether passes cost less as more rows for one member's `weights`, than as a masked copy each."""
    alone = not torch.compiler.is_exporting() and len(weights) == mask.shape[1] == 1
    return alone and rows * mask.shape[2] < weights.numel()


def affine(x: Tensor, layer: Tensor, mask: Tensor | None = None) -> Tensor:
    """`layer` is (members, fan-in + 1, fan-out). A mask that all rows share is folded into it."""
    weights, bias = layer.split([layer.shape[1] - 1, 1], dim=1)
    if mask is not None and few_rows(mask, x.shape[1], weights):
        return functional.linear(x * mask, weights[0].mT, bias.flatten())
    if mask is not None:
        x, weights = (x, weights * mask.mT) if mask.shape[1] == 1 else (x * mask, weights)
    return product(bias, x, weights)


def glorot(members: int, fan_in: int, fan_out: int, generator: torch.Generator) -> Tensor:
    """Glorot's uniform weights, (members, fan-in, fan-out)."""
    limit = (6 / (fan_in + fan_out)) ** 0.5
    return torch.empty(members, fan_in, fan_out).uniform_(-limit, limit, generator=generator)


def layer_sites(hidden_layers: int) -> list[str]:
    return ["input", *(f"hidden{index + 1}" for index in range(hidden_layers))]
