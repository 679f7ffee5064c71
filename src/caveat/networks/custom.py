"""The user's own torch module as members. A model file holds its weights, and the user supplies its code."""

import copy
from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from caveat.errors import CaveatError
from caveat.networks.base import Members
from caveat.networks.body import Body, Dropout, no_dropout, point_estimates
from caveat.networks.harness import Harness

OWN = "own/"
"""Marks the module's tensors among the buffers, whose names can hold no dot."""


class Custom(Body):
    """A module that came trained works in the user's units, and has buffers that convert to and from them."""

    kind = "module"
    batches_passes = False
    sizes: Tensor
    """The module's inputs and outputs."""

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__(state)
        self.harnesses: list[Harness] = []
        """One, once bound. In a list, torch does not take its weights for ours."""
        self.eval()

    @classmethod
    def initial(
        cls, module: nn.Module, members: int, inputs: int, targets: int, generator: torch.Generator
    ) -> Self:
        """Each member resets the layers that can be reset. Frozen weights keep their values."""
        frozen = {name: value for name, value in module.named_parameters() if not value.requires_grad}
        states = []
        for seed in torch.randint(2**62, (members,), generator=generator).tolist():
            fresh = copy.deepcopy(module).cpu()
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                for layer in fresh.modules():
                    if callable(reset := getattr(layer, "reset_parameters", None)):
                        reset()
            states.append(_tensors(fresh) | frozen)
        return cls._of(module, states, inputs, targets, {})

    @classmethod
    def trained(cls, module: nn.Module, units: Mapping[str, Tensor]) -> Self:
        sizes = units["fixed"].shape[-1], units["target_scale"].shape[-1]
        return cls._of(module, [_tensors(module)], *sizes, {name: each[None] for name, each in units.items()})

    @classmethod
    def _of(
        cls, module: nn.Module, states: list[dict[str, Tensor]], inputs: int, targets: int, units: dict
    ) -> Self:
        stacked = {
            _buffer_name(name): torch.stack([state[name].detach().cpu() for state in states])
            for name in states[0]
        }
        return cls({"sizes": torch.tensor([inputs, targets]), **units, **stacked}).bind(module)

    def bind(self, module: nn.Module) -> Self:
        given = {_buffer_name(name): tuple(tensor.shape) for name, tensor in _tensors(module).items()}
        stored = {name: tuple(each.shape[1:]) for name, each in self.named_buffers() if name.startswith(OWN)}
        if differing := [name for name in given | stored if given.get(name) != stored.get(name)]:
            name = differing[0]
            raise CaveatError(
                f"network must be built like the module that was fitted, whose {_module_name(name)} is "
                f"{stored.get(name, 'absent')}; got {given.get(name, 'none')}."
            )
        self.harnesses = [Harness(module, *self.sizes.tolist())]
        return self

    @property
    def harness(self) -> Harness:
        return self.harnesses[0]

    @property
    def sites(self) -> list[str]:
        return list(self.harness.rates)

    @property
    def usual_sites(self) -> list[str]:
        return self.sites

    @property
    def activations(self) -> int:
        """Unknown; but each call has its overhead, so large batches pay."""
        return 8

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.named_buffers() if name != "sizes"}

    def trainable(self) -> dict[str, Tensor]:
        names = (name for name, value in self.harness.module.named_parameters() if value.requires_grad)
        return {name: self.get_buffer(name) for name in map(_buffer_name, names)}

    def with_weights(self, weights: Mapping[str, Tensor]) -> Self:
        changed = super().with_weights(weights)
        changed.harnesses = self.harnesses
        return changed

    def forward(self, x: Tensor, dropout: Dropout = no_dropout) -> Members:
        weights = self.weights()
        own = {_module_name(name): each.unbind() for name, each in weights.items() if name.startswith(OWN)}
        x = _to_user_units(x, weights) if "fixed" in weights else x
        outputs = [
            self.harness.run({name: each[member] for name, each in own.items()}, rows, dropout, self.training)
            for member, rows in enumerate(x.expand(self.count, -1, -1))
        ]
        mean = torch.cat(outputs)
        if "fixed" in weights:
            mean = (mean - weights["target_centre"][0]) / weights["target_scale"][0]
        return point_estimates(mean)


def _to_user_units(x: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """Undoes the input encoder. `placement` puts the varying columns among the `fixed` ones."""
    centre, scale, floor, placement, fixed = (
        weights[name][0] for name in ("centre", "scale", "log_floor", "placement", "fixed")
    )
    values = x.double() * scale + centre
    above = values.clamp(min=floor.clamp(min=1e-300).log()).clamp(max=700)
    return torch.where(floor > 0, above.exp() + (values - above) * floor, values) @ placement + fixed


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def _buffer_name(name: str) -> str:
    return OWN + name.replace(".", "/")


def _module_name(name: str) -> str:
    return name.removeprefix(OWN).replace("/", ".")
