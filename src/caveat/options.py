"""The settings of a fit, checked."""

from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, ValidationError, field_validator

from caveat.errors import CaveatError
from caveat.records import Record

Limit = float | str | None


class Options(Record):
    """`Surrogate` documents each one."""

    method: Literal["ensemble"]
    network: Literal["auto", "mlp", "small", "gp"]
    calibrate: bool
    rehearse: bool
    tolerance: Limit | list[Limit] | dict[str, Limit]
    features: dict[str, str] | None
    baseline: list[str] | None
    inputs: list[str] | None
    categorical: list[str] | None
    log_target: bool | list[bool | None] | dict[str, bool | None] | None
    members: Annotated[int, Field(ge=4, le=256, multiple_of=2)] | None
    width: Annotated[int, Field(ge=1, le=4096)] | None
    depth: Annotated[int, Field(ge=1, le=32)] | None
    steps: Annotated[int, Field(ge=1)] | None
    batch_size: Annotated[int, Field(ge=1)] | None
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None
    optimizer: Literal["soap", "adam", "sgd"]
    loss: Literal["likelihood", "mse", "mae"]
    device: str
    random_state: Annotated[int, Field(ge=0)] | None
    progress: bool
    warm_start: bool = False

    @field_validator("random_state", mode="before")
    @classmethod
    def _draw_seed(cls, value: Any) -> Any:
        return int(value.randint(2**31)) if isinstance(value, np.random.RandomState) else value

    @classmethod
    def check(cls, parameters: dict[str, Any]) -> Self:
        try:
            options = cls(**{**parameters, "device": str(parameters["device"])})
        except ValidationError as error:
            problem = error.errors()[0]
            requirement = problem["msg"].removeprefix("Input ")
            raise CaveatError(f"{problem['loc'][0]} {requirement}; got {problem['input']!r}.") from None
        present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        if options.device not in present and f"{options.device}:0" not in present:
            raise CaveatError(
                f"device must be one that this machine has ({', '.join(present)}); got {options.device!r}."
            )
        return options
