"""The gradient-trained network: a perceptron on each input and a learned periodic embedding of it."""

import math
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from caveat.training.body import Body, Dropout, affine, layer_sites, no_dropout
from caveat.training.network import Members

MIN_NOISE_SCALE = 1e-4
MAX_FREQUENCY = 20.0
"""In radians per standard deviation of an input."""
SOFT_LIMIT = 4.0
"""Standard deviations beyond which an input is compressed, so that one wild row cannot swamp a batch."""


class Perceptrons(Body):
    """`layer0`, `layer1`, … are (members, fan-in + 1, fan-out), with the bias as the last row.

    `frequency` and `phase` are (members, 1, frequencies, number inputs); those inputs come first.
    """

    kind = "mlp"
    frequency: Tensor
    phase: Tensor

    @classmethod
    def initial(
        cls, members: int, sizes: list[int], numbers: int, frequencies: int, generator: torch.Generator
    ) -> Self:
        """Random members; `sizes` lists the inputs, the width of each hidden layer, and the targets."""
        shape = (members, 1, frequencies, numbers)
        state = {
            "frequency": _band(frequencies, torch.rand(shape, generator=generator)),
            "phase": 2 * math.pi * torch.rand(shape, generator=generator),
        }
        widths = [sizes[0] + frequencies * numbers, *sizes[1:-1], 2 * sizes[-1]]
        for index, (fan_in, fan_out) in enumerate(pairwise(widths)):
            gain = 0.1 if index == len(widths) - 2 else 1.0
            weights = torch.randn(members, fan_in + 1, fan_out, generator=generator)
            state[f"layer{index}"] = gain / math.sqrt(fan_in) * weights
        return cls(state)

    @property
    def sites(self) -> list[str]:
        return layer_sites(len(self.weights()) - 3)

    def forward(self, x: Tensor, dropout: Dropout = no_dropout) -> Members:
        *hidden_layers, last = (tensor for name, tensor in self.named_buffers() if name.startswith("layer"))
        x = x.to(last.dtype)
        x = x * (1 + (x / SOFT_LIMIT).square()).sqrt().rsqrt()
        numbers = x[..., None, : self.phase.shape[-1]]
        # High frequencies are faint, so that the network takes them up only where the data insist.
        amplitude = _band(self.phase.shape[2], x.new_tensor(0.5)) ** -0.7
        periodic = torch.addcmul(self.phase, self.frequency, numbers).sin() * amplitude
        hidden = torch.cat([x.expand(len(last), -1, -1), periodic.flatten(2)], dim=2)
        *sites, last_site = layer_sites(len(hidden_layers))
        for site, layer in zip(sites, hidden_layers, strict=True):
            hidden = functional.silu(affine(hidden, layer, dropout(site, hidden.shape[2:])))
        mean, raw_scale = affine(hidden, last, dropout(last_site, hidden.shape[2:])).chunk(2, dim=2)
        scale = functional.softplus(raw_scale) + MIN_NOISE_SCALE
        return Members(mean, scale.square(), mean.new_zeros(()))


def _band(frequencies: int, place: Tensor) -> Tensor:
    """The frequency at `place`, from 0 to 1, in each band of a logarithmic range: (..., frequencies, ·)."""
    return MAX_FREQUENCY ** (
        (torch.arange(frequencies, device=place.device)[:, None] + place) / max(frequencies, 1)
    )
