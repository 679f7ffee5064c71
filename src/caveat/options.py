"""The settings of a fit, checked."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import torch
from pydantic import Field, ValidationError, field_validator, model_validator
from torch import nn

from caveat.encoding.limits import Ends, as_numbers
from caveat.errors import CaveatError
from caveat.methods.recipe import Recipe

Limit = float | str | None
Tolerance = Limit | Sequence[Limit] | Mapping[str, Limit]
TargetLimits = Ends | Sequence[Ends | None] | Mapping[str, Ends | None] | None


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
    keep_outliers: bool = False
    limits: Ends | list[Ends | None] | dict[str, Ends | None] | None = None

    @property
    def rehearses(self) -> bool:
        """By default, but not where that would change a paper's raw bars, or nothing can be trained."""
        if self.rehearse is None:
            return (self.calibrate or self.method == "ensemble") and not self.trained
        return self.rehearse

    def limits_of(self, targets: list[str]) -> list[Ends | None]:
        """None leaves them to the data, but not where that would change raw bars."""
        if isinstance(self.limits, tuple):
            return [self.limits] * len(targets)
        # As arrays, lists of pairs may be ragged.
        given = pd.Series(self.limits, dtype=object) if isinstance(self.limits, list) else self.limits
        unasked = None if self.calibrate else (None, None)
        return [ends or unasked for ends in for_each_target(given, targets, "limits")]

    @field_validator("limits", mode="before")
    @classmethod
    def _read_limits(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: _read_ends(ends) for name, ends in value.items()}
        if (
            isinstance(value, list | tuple | np.ndarray)
            and any(map(np.iterable, value))
            and not any(isinstance(each, str) for each in value)
        ):
            return [_read_ends(ends) for ends in value]
        return _read_ends(value)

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
            if not problem["loc"] or isinstance(problem.get("ctx", {}).get("error"), CaveatError):
                raise CaveatError(f"{problem['ctx']['error']}.") from None
            requirement = problem["msg"].removeprefix("Input ")
            raise CaveatError(f"{problem['loc'][0]} {requirement}; got {problem['input']!r}.") from None
        present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        if options.device not in present and f"{options.device}:0" not in present:
            raise CaveatError(
                f"device must be one that this machine has ({', '.join(present)}); got {options.device!r}."
            )
        return options


def _read_ends(ends: Any) -> Ends | None:
    """An infinite end becomes None, which JSON has."""
    if ends is None:
        return None
    pair = list(ends) if isinstance(ends, list | tuple | np.ndarray) else []
    if len(pair) == 2 and all(end is None or isinstance(end, Real) for end in pair):
        low, high = as_numbers((pair[0], pair[1]))
        if low < high:
            return None if low == -np.inf else float(low), None if high == np.inf else float(high)
    raise CaveatError(f"limits must be (lower, upper), each a number or None, in that order; got {ends!r}")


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
