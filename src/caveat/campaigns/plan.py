"""How a campaign spends its simulations, checked."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from caveat.design.rules import MAX_CHOSEN, Rule
from caveat.errors import CaveatError

MIN_ROWS = 5
"""With a value of each target, before anything is learned."""
CHECK_SHARE = 0.2
CHECK_LIMITS = (10, 200)
MIN_CHECKS = 3
ROUNDS = 8

Count = Annotated[int, Field(ge=0, le=1_000_000)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def check(cls, given: Mapping[str, Any], section: str = "") -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            # A misspelt key also goes missing, and the spelling is the better hint.
            problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        if not problem["loc"]:
            raise CaveatError(f"{section.rstrip('.')} must be a table of keys; got {given!r:.80}.")
        name = str(problem["loc"][0])
        if problem["type"] == "missing":
            raise CaveatError(f"A campaign needs {section}{name}; got none.")
        if problem["type"] == "extra_forbidden":
            raise unknown_key(name, list(cls.model_fields), section)
        requirement = problem["msg"].removeprefix("Input ")
        raise CaveatError(f"{section}{name} {requirement}; got {problem['input']!r:.80}.")


def unknown_key(name: str, known: list[str], section: str) -> CaveatError:
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"Known are {', '.join(known)}."
    return CaveatError(f"{section}{name} is not a setting. {hint}")


class Plan(Settings):
    """`Campaign` documents each one."""

    targets: Annotated[list[str], Field(min_length=1)]
    budget: Count
    batch: Annotated[int, Field(ge=1, le=MAX_CHOSEN)] | None = None
    initial: Count | None = None
    checks: Annotated[Count, Field(ge=MIN_CHECKS)] | None = None
    target_error: Positive | dict[str, Positive] | None = None
    rule: Rule = "diverse"
    seed: Annotated[int, Field(ge=0)] = 0
    version: str | int | None = None
    workers: Annotated[int, Field(ge=1, le=4096)] | None = None
    timeout: Positive | None = None

    @field_validator("targets", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @property
    def check_count(self) -> int:
        fewest = min(CHECK_LIMITS[0], self.budget // 3)
        return self.checks or min(max(round(CHECK_SHARE * self.budget), fewest), CHECK_LIMITS[1])

    def initial_count(self, inputs: int, existing: int) -> int:
        """Ten for each input is the usual rule; no more than a third of what can be spent, though."""
        if self.initial is not None:
            return self.initial
        usual = min(10 * inputs, (self.budget - self.check_count) // 3)
        return max(max(usual, MIN_ROWS) - existing, 0)

    def batch_size(self, rows: int, workers: int) -> int:
        """Small while the model knows little, since a target error may be near, and a job for each worker."""
        return self.batch or max(min(-(-self.budget // ROUNDS), max(rows // 2, MIN_ROWS)), workers)

    def target_errors(self) -> dict[str, float]:
        if not isinstance(self.target_error, dict):
            return dict.fromkeys(self.targets, self.target_error) if self.target_error else {}
        if unknown := set(self.target_error) - set(self.targets):
            raise CaveatError(
                f"target_error must name targets ({', '.join(self.targets)}); got {unknown.pop()!r}."
            )
        return self.target_error
