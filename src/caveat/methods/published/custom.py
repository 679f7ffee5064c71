"""The user's own torch module as members. A model file holds its weights, and the user supplies its code."""

import copy
from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from caveat.errors import CaveatError
from caveat.methods.published.harness import Harness
from caveat.training.body import Body, Dropout, no_dropout, point_estimates
from caveat.training.network import Members

OWN = "own/"
"""Marks the module's tensors among the buffers, whose names can hold no dot."""
FEW_WEIGHTS = 16
"""So few, such as a formula's constants, cannot remember rows, and keep their starting values."""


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
        """Each member starts afresh, as the module's own weights may have seen the held-out rows."""
        if not any(each.requires_grad for each in module.parameters()):
            raise CaveatError(
                "network needs weights to train, or else trained=True; got none that can change."
            )
        states = []
        for seed in torch.randint(2**62, (members,), generator=generator).tolist():
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                torch.default_generator.manual_seed(seed)
                states.append(_afresh(module))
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


def _afresh(module: nn.Module) -> dict[str, Tensor]:
    """Frozen weights stay. Those that no layer resets are drawn with their own mean and spread."""
    fresh = copy.deepcopy(module).cpu()
    for layer in fresh.modules():
        for name in ("reset_parameters", "_reset_parameters"):
            if callable(reset := getattr(layer, name, None)):
                reset()
    for given, new in zip(module.parameters(), fresh.parameters(), strict=True):
        if not given.requires_grad:
            new.copy_(given)
        elif new.numel() > FEW_WEIGHTS and torch.equal(new, given.cpu()):
            new.normal_(float(new.mean()), float(new.std()))
    return _tensors(fresh)


def check_module(module: nn.Module) -> None:
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise CaveatError("network must know its sizes; got lazy layers. Call it once on a row first.")
    try:
        copy.deepcopy(module)
    except (RuntimeError, TypeError) as error:
        raise CaveatError(f"network must be a module that can be copied; it failed: {error}") from error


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
