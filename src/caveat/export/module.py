"""A surrogate as a torch module, in the user's units."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from caveat._util.pieces import ROWS_AT_ONCE, in_pieces
from caveat.errors import CaveatError
from caveat.estimate import VERDICTS
from caveat.export.codes import Matrix
from caveat.io.frames import listing
from caveat.methods.published.custom import Custom
from caveat.model.state import Model
from caveat.model.tolerance import measure_width, read_tolerance
from caveat.model.verdicts import unreliable, verdict_codes
from caveat.options import Tolerance
from caveat.training.network import Network
from caveat.uncertainty.student_t import check_level, warn_if_infinite


class Outputs(NamedTuple):
    """As in an `Estimate`, but always (..., targets)."""

    mean: Tensor
    std: Tensor
    lower: Tensor
    upper: Tensor
    trust: Tensor
    """For each row, its verdict's position in `verdicts`."""


class SurrogateModule(nn.Module):
    """Maps (..., `inputs`) to an `Outputs`, with gradients. It has no parameters, and computes on the CPU."""

    verdicts = VERDICTS

    def __init__(self, model: Model, inputs: list[str], tolerance: Tolerance, level: float) -> None:
        super().__init__()
        check_level(level)
        self.inputs, self.targets, self.level = inputs, model.targets.names, level
        self.model, self.matrix = model, Matrix(inputs, model.inputs.columns)
        self.categories = self.matrix.categories
        self.limits = read_tolerance(tolerance, self.targets)
        warn_if_infinite(level, model.calibration.group_count)
        model.warm_up()

    def forward(self, inputs: Tensor) -> Outputs:
        if not isinstance(inputs, Tensor) or inputs.shape[-1:] != (len(self.inputs),):
            found = (
                f"the shape {tuple(inputs.shape)}" if isinstance(inputs, Tensor) else type(inputs).__name__
            )
            raise CaveatError(
                f"The module takes a tensor with a last axis of {len(self.inputs)} inputs "
                f"({listing(self.inputs)}); got {found}."
            )
        rows = inputs.to("cpu", torch.float64).reshape(-1, len(self.inputs))
        fields = in_pieces(self.answer, rows, rows=ROWS_AT_ONCE)
        return Outputs(*(f.reshape(inputs.shape[:-1] + f.shape[1:]).to(inputs.device) for f in fields))

    def answer(self, rows: Tensor) -> Outputs:
        """For a float64 matrix, all at once."""
        distribution, _, findings = self.model.forecast(self.matrix.block(rows))
        if np.isfinite(self.limits[0]).any():
            error, allowed = measure_width(distribution, self.limits, self.level)
            findings.append(unreliable((error > allowed).any(dim=1), "wider than the tolerance"))
        return Outputs(
            distribution.mean, distribution.std, *distribution.bounds(self.level), verdict_codes(findings)
        )

    def of(self, model: Model) -> Self:
        """The same, with another form of the model."""
        other = copy.copy(self)
        other.model = model
        model.warm_up()
        return other

    def extra_repr(self) -> str:
        return f"{listing(self.inputs)} -> {listing(self.targets)}, level={self.level:g}"


def as_module(model: Model, inputs: list[str], tolerance: Tolerance, level: float) -> SurrogateModule:
    """In float64 throughout, or round-off would swamp finite differences and stall line searches."""
    return SurrogateModule(with_networks(model, _in_float64), inputs, tolerance, level)


def with_networks(model: Model, change: Callable[[Network], Network]) -> Model:
    """A model with changed copies of the networks, and with none of `model`'s cached constants."""
    with torch.inference_mode(False):
        networks = [change(_fresh(network)).requires_grad_(False) for network in model.ensemble.networks]
    fields = {name: getattr(model, name) for name in Model.model_fields}
    fields["ensemble"] = model.ensemble.model_copy(update={"networks": networks})
    return Model(**fields)


def _in_float64(network: Network) -> Network:
    # The code of a user's module may rest on its type.
    return network if isinstance(network, Custom) else network.double()


def _fresh(network: Network) -> Network:
    bare = copy.copy(network)
    for name in [name for name in vars(bare) if isinstance(getattr(type(bare), name, None), cached_property)]:
        delattr(bare, name)
    return copy.deepcopy(bare)
