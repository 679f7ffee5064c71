"""What every kind of network has in common: members along a leading axis, and a name to load it by."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from pydantic import GetPydanticSchema, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo
from torch import Tensor, nn

from caveat.io.records import fetch, set_aside


class Members(NamedTuple):
    """Predictions of standardised targets. Each field broadcasts to (members, rows, targets)."""

    mean: Tensor
    noise: Tensor
    """Variance of the data about the true function."""
    variance: Tensor
    """A member's own variance about the true function; zero for a point estimate."""


class Network(nn.Module):
    """A set of members that is rebuilt from its state dictionary alone, so that loading needs no pickle."""

    kind: ClassVar[str]
    """Its name in a file."""

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name, tensor in state.items():
            self.register_buffer(name, tensor)

    def forward(self, x: Tensor) -> Members:
        """Maps (rows, inputs), or (members, rows, inputs) for a member's own rows, to `Members`."""
        raise NotImplementedError

    def means(self, x: Tensor) -> Tensor:
        """The members' means alone, for a kind whose variances are most of its cost."""
        return self(x).mean

    def covariance(self, x: Tensor, other: Tensor) -> Tensor:
        """Covariance of the model's errors between paired rows of `x` and `other`: (rows, targets)."""
        first, second = self.means(x), self.means(other)
        return torch.mean((first - first.mean(0)) * (second - second.mean(0)), dim=0)


def stored_as(*classes: type[Network]) -> GetPydanticSchema:
    """Annotates a field of a `Record` that holds a network of one of these classes."""
    kinds = {each.kind: each for each in classes}

    def restore(value: Any, info: ValidationInfo) -> Network:
        if isinstance(value, Network):
            return value
        if value["kind"] not in kinds:
            raise ValueError(f"a network must be one of {', '.join(kinds)}; got {value['kind']!r}")
        state = {name: torch.from_numpy(fetch(key, info)) for name, key in value["state"].items()}
        return kinds[value["kind"]](state)

    def describe(network: Network, info: SerializationInfo) -> dict[str, Any]:
        state = {name: set_aside(each.cpu().numpy(), info) for name, each in network.state_dict().items()}
        return {"kind": network.kind, "state": state}

    return GetPydanticSchema(
        lambda _, handler: handler(Annotated[Any, PlainValidator(restore), PlainSerializer(describe)])
    )
