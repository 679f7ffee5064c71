"""The settings of a fit, checked."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field, ValidationError, field_validator, model_validator
from torch import nn

from caveat.errors import CaveatError
from caveat.methods.recipe import Recipe

Limit = float | str | None
Tolerance = Limit | Sequence[Limit] | Mapping[str, Limit]


class Options(Recipe):
    """`Surrogate` documents each one."""

    rehearse: bool | None
    tolerance: Limit | list[Limit] | dict[str, Limit]
    features: dict[str, str] | None
    baseline: list[str] | None
    inputs: list[str] | None
    categorical: list[str] | None
    log_target: bool | list[bool | None] | dict[str, bool | None] | None
    random_state: Annotated[int, Field(ge=0)] | None
    progress: bool
    warm_start: bool = False

    @property
    def rehearses(self) -> bool:
        """By default, but not where that would change a paper's raw bars, or nothing can be trained."""
        if self.rehearse is None:
            return (self.calibrate or self.method == "ensemble") and not self.trained
        return self.rehearse

    @model_validator(mode="after")
    def _leave_a_trained_module_its_units(self) -> Self:
        for name in ("rehearse", "features", "baseline", "categorical", "log_target") * self.trained:
            if value := getattr(self, name):
                raise ValueError(
                    f"{name} has no meaning with a module that is trained already; got {value!r}"
                )
        return self

    @field_validator("random_state", mode="before")
    @classmethod
    def _draw_seed(cls, value: Any) -> Any:
        return int(value.randint(2**31)) if isinstance(value, np.random.RandomState) else value

    @classmethod
    def check(cls, parameters: dict[str, Any]) -> Self:
        network = "module" if isinstance(parameters["network"], nn.Module) else parameters["network"]
        try:
            options = cls(**{**parameters, "network": network, "device": str(parameters["device"])})
        except ValidationError as error:
            problem = error.errors()[0]
            if not problem["loc"]:
                raise CaveatError(f"{problem['ctx']['error']}.") from None
            requirement = problem["msg"].removeprefix("Input ")
            raise CaveatError(f"{problem['loc'][0]} {requirement}; got {problem['input']!r}.") from None
        present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        if options.device not in present and f"{options.device}:0" not in present:
            raise CaveatError(
                f"device must be one that this machine has ({', '.join(present)}); got {options.device!r}."
            )
        return options


def for_each_target(option: Any, targets: list[str], name: str, default: Any = None) -> list[Any]:
    """An option given once, in the targets' order, or by their names."""
    if isinstance(option, Mapping):
        if unknown := set(option) - set(targets):
            raise CaveatError(f"{name} must name targets ({', '.join(targets)}); got {unknown.pop()!r}.")
        return [option.get(target, default) for target in targets]
    if np.ndim(option) == 0:
        return [option] * len(targets)
    if len(option) != len(targets):
        raise CaveatError(f"{name} needs a value for each of the {len(targets)} targets; got {len(option)}.")
    return list(option)
