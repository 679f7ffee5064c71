"""The sections of a study file. In a variable's name or a pattern, `{beam}` stands for the beam's number."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from caveat.aperture.study.error_tables import seeds_in

HIGHEST_ORDER = 20
MOST_PARTICLES = 1_000_000
MOST_CONFIGURATIONS = 1_000_000


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple | range) else [value]


def _located(path: Path, info: ValidationInfo) -> Path:
    return (Path(info.context or ".") / path.expanduser()).resolve()


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"The file must exist; got {path}")
    return path


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"A pattern must be a regular expression; got {text!r}: {error}") from None
    return text


File = Annotated[Path, AfterValidator(_located), AfterValidator(_existing)]
Pattern = Annotated[str, AfterValidator(_pattern)]
"""Must match the whole of an element's name, in any letter case."""
Order = Annotated[int, Field(ge=2, le=HIGHEST_ORDER)]
"""As in b3 for a sextupole."""
Turns = Annotated[int, Field(ge=1, le=10**9)]


class Source(Section):
    preset: Literal["lhc", "small_ring"] | None = None
    files: Annotated[list[File], BeforeValidator(listed)] = []
    """MAD-X files, read in order, or one xtrack JSON file."""
    lines: Annotated[list[str], BeforeValidator(listed)] = []
    """Beam 1's, beam 2's and so on."""
    reverse: list[str] = []
    particle: str | None = None
    momentum: PositiveFloat | None = None
    """In eV/c."""
    variables: dict[str, float] = {}
    elements: dict[Pattern, dict[str, float]] = {}
    """Attributes to set, such as a cavity's voltage."""
    thin: bool = True
    slices: dict[Pattern, Annotated[int, Field(ge=1, le=1000)]] = {}
    """A later pattern overrides an earlier one."""
    phase_between: tuple[str, str] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.preset == "small_ring") == bool(self.files):
            raise ValueError(
                f"Give either files or preset = 'small_ring'; got {'both' if self.files else 'neither'}"
            )
        if self.particle and not self.momentum:
            raise ValueError("A particle needs its momentum, in eV/c; got none")
        return self


class Knobs(Section):
    tunes: tuple[str, str] | None = None
    chromaticities: tuple[str, str] | None = None
    parameters: dict[str, dict[str, float]] = {}
    """For each further parameter, the variables that it sets and their values for one unit of it."""


class Correction(Section):
    knob: str
    order: Order
    magnets: Pattern


class Errors(Section):
    magnets: Annotated[dict[Pattern, Annotated[int, Field(ge=1, le=HIGHEST_ORDER)]], Field(min_length=1)]
    """Which magnets have errors, and their main order: 1 for dipoles, 2 for quadrupoles."""
    radius: PositiveFloat = 0.017
    orders: tuple[Order, Order] = (3, 15)
    files: dict[PositiveInt, File] = {}
    """By seed. The study file gives one name, with `{seed}` in it or of an archive of many seeds."""
    rotations: File | None = None
    naming: Literal["plain", "lhc"] = "plain"
    random: dict[Annotated[str, Field(pattern=r"^[ab][0-9]+$")], tuple[float, float, float]] = {}
    """Mean, magnet-to-magnet RMS and seed-to-seed RMS."""
    seeds: Annotated[int, Field(ge=1, le=1000)] = 60
    corrections: list[Correction] = []

    @field_validator("files", mode="before")
    @classmethod
    def _by_seed(cls, value: Any, info: ValidationInfo) -> Any:
        return seeds_in(_located(Path(value), info)) if isinstance(value, str | Path) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.files) == bool(self.random):
            raise ValueError(f"Give either files or random; got {'both' if self.files else 'neither'}")
        low, high = self.orders
        if low > high:
            raise ValueError(f"orders must be the lowest and then the highest; got {low} and {high}")
        if outside := [name for name in self.random if not low <= int(name[1:]) <= high]:
            raise ValueError(f"Random errors must be of orders {low} to {high}; got {', '.join(outside)}")
        return self

    @property
    def available(self) -> list[int]:
        return sorted(self.files) or list(range(1, self.seeds + 1))


class Configurations(Section):
    sampling: Literal["grid", "random", "sobol"] = "grid"
    count: Annotated[int, Field(ge=1, le=MOST_CONFIGURATIONS)] | None = None
    seeds_per_setting: PositiveInt | None = None
    """Repeats each setting of the knobs for this many error seeds and for every beam."""
    table: File | None = None
    long_turns: Turns | None = None
    long_share: Annotated[float, Field(ge=0, le=1)] = 0.0
    random_seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.table and (self.count or self.seeds_per_setting or self.sampling != "grid"):
            raise ValueError("Give either a table, or sampling, count and seeds_per_setting; got both")
        if self.sampling != "grid" and not self.count:
            raise ValueError(f"sampling = {self.sampling!r} needs a count; got none")
        if bool(self.long_turns) != bool(self.long_share):
            raise ValueError("long_turns and long_share go together; got only one")
        return self


class Paper(Section):
    """For `caveat aperture study`; a scan ignores it."""

    chosen: Annotated[int, Field(ge=0, le=MOST_CONFIGURATIONS)] = 0
    """Configurations that active learning adds, in `rounds`, from this many `candidates` for each."""
    rounds: Annotated[int, Field(ge=1, le=1000)] = 5
    candidates: Annotated[int, Field(ge=1, le=1000)] = 20
    network: Literal["transformer", "transformer-paper", "mlp"] = "transformer"
    steps: PositiveInt | None = None
    members: Annotated[int, Field(ge=2, le=256)] = 16
    passes: Annotated[int, Field(ge=2, le=1024)] = 16
    rows: Annotated[int, Field(ge=1000, le=10**7)] = 100_000
    """The sample of augmented rows that is split and scored. Training draws fresh ones."""
    search_rows: PositiveInt = 1000


class Grid(Section):
    turns: Turns = 1000
    angles: PositiveInt = 44
    step: PositiveFloat = 0.5
    """In σ, like `max_radius`, `shift` and `thresholds`."""
    max_radius: PositiveFloat = 30.0
    shift: float = 0.0
    """Added to every starting radius."""
    thresholds: list[PositiveFloat] = [5.0, 5.7, 6.7, 11.0]
    turn_bins: list[Turns] | None = None
    emittance: Annotated[float, Field(gt=0, lt=0.1)] = 2.5e-6
    """Normalised, in metres."""
    delta: Annotated[float, Field(gt=-0.5, lt=0.5)] = 2.7e-4
    backend: Literal["auto", "kernel", "xtrack"] = "auto"
    device: Literal["cpu", "cuda"] = "cpu"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.device == "cuda" and self.backend == "xtrack":
            raise ValueError("device = 'cuda' needs the kernel; got backend = 'xtrack'")
        if self.step > self.max_radius:
            raise ValueError(f"step must not exceed max_radius; got {self.step:g} and {self.max_radius:g}")
        if (particles := self.angles * self.max_radius / self.step) > MOST_PARTICLES:
            raise ValueError(f"A grid must have at most {MOST_PARTICLES:,} particles; got {particles:,.0f}")
        if len({f"{each:g}" for each in self.thresholds}) < len(self.thresholds):
            raise ValueError(f"thresholds must differ; got {self.thresholds}")
        return self
