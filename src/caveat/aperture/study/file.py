"""The study file: a lattice, its knobs and field errors, the settings to visit, and the scan at each."""

import hashlib
import json
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Self, cast

from pydantic import Field, ValidationError, model_validator

from caveat.aperture.optics.matching import TARGETS
from caveat.aperture.study.columns import COLUMNS
from caveat.aperture.study.madx_text import called_files
from caveat.aperture.study.presets import with_preset
from caveat.aperture.study.ranges import Parameter, Range
from caveat.aperture.study.sections import Configurations, Errors, Grid, Knobs, Paper, Section, Source
from caveat.errors import CaveatError
from caveat.io import PathLike, read_toml

PER_CONFIGURATION = ("turns", "shift")
"""Keys of [scan] that a configuration may set for itself."""
SECTIONS: dict[str, type[Section]] = {
    "lattice": Source,
    "knobs": Knobs,
    "errors": Errors,
    "parameters": Range,
}
SECTIONS |= {"configurations": Configurations, "scan": Grid, "paper": Paper}


class Study(Section):
    lattice: Source
    knobs: Knobs = Knobs()
    errors: Errors | None = None
    parameters: dict[str, Parameter] = Field(default_factory=dict)
    configurations: Configurations = Configurations()
    scan: Grid = Grid()
    paper: Paper | None = None

    @classmethod
    def read(cls, path: PathLike) -> Study:
        """Files that the study names are found from its own folder."""
        return cls.from_dict(read_toml(path), Path(path).parent)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any], folder: PathLike = ".") -> Study:
        """`content` has the layout of the file."""
        try:
            return cls.model_validate(with_preset(content), context=Path(folder))
        except ValidationError as error:
            mistakes = dict.fromkeys(map(_describe, error.errors()))
            raise CaveatError(f"The study is not valid. {' '.join(mistakes)}") from None

    def changed(self, **sections: Mapping[str, Any]) -> Study:
        """A copy with some keys replaced: `study.changed(scan={"turns": 100})`."""
        content = self.model_dump()
        return self.from_dict(
            content | {key: {**(content.get(key) or {}), **new} for key, new in sections.items()}
        )

    @classmethod
    def of(cls, study: Study | PathLike) -> Study:
        return study if isinstance(study, Study) else cls.read(study)

    @property
    def beams(self) -> list[int]:
        """Those that the configurations visit."""
        return cast(list[int], self.space["beam"])

    @property
    def space(self) -> dict[str, Range | list[float]]:
        """Every parameter: a range or a list of values. `beam` and `seed` are labels, and come first."""
        beams = list(range(1, max(len(self.lattice.lines), 1) + 1))
        given: dict[str, Any] = {
            "beam": beams,
            "seed": self.errors.available if self.errors else [0],
        } | self.parameters
        return {
            name: [int(value) for value in (each.values() if isinstance(each, Range) else each)]
            if name in ("beam", "seed")
            else each
            for name, each in given.items()
        }

    @property
    def matched(self) -> list[str]:
        """Those of `TARGETS` that the parameters set."""
        both = "chromaticity" in self.parameters
        return [name for name in TARGETS if name in self.parameters or (both and name.startswith("chroma"))]

    @property
    def matching_knobs(self) -> list[str]:
        """One variable for each of `matched`."""
        knobs = [*(self.knobs.tunes or ("", "")), *(self.knobs.chromaticities or ("", ""))]
        return [knobs[TARGETS.index(name)] for name in self.matched]

    @property
    def variables(self) -> list[str]:
        """All that a configuration sets: the matching knobs, and then those of the other parameters."""
        used = (factors for name, factors in self.knobs.parameters.items() if name in self.parameters)
        return [*self.matching_knobs, *dict.fromkeys(variable for factors in used for variable in factors)]

    def fingerprint(self, *sections: str) -> dict[str, Any]:
        """JSON of the sections, or of all that a scan uses. Each file stands as a hash of its content.

        The device is left out: like the type of CPU, it changes only the rounding.
        """
        content = self.model_dump(include=set(sections) or None, exclude={"paper": True, "scan": {"device"}})
        # With no key where nothing is called, the fingerprints in older folders still fit.
        if "lattice" in content and (called := called_files(self.lattice.files)):
            content["lattice"]["called"] = called
        return json.loads(json.dumps(content, default=cache(_digest)))

    @model_validator(mode="after")
    def _check(self) -> Self:
        own = ["beam", "seed", "chromaticity", *TARGETS]
        if taken := set(self.knobs.parameters) & {*own, *COLUMNS}:
            raise ValueError(
                f"knobs.parameters must not have the name of another column; got {sorted(taken)}"
            )
        known = [*own, *self.knobs.parameters]
        for name in self.parameters:
            if name not in known:
                raise ValueError(f"A parameter must be one of {', '.join(known)}; got {name!r}")
        if "chromaticity" in self.parameters and set(TARGETS[2:]) & set(self.parameters):
            raise ValueError("Give chromaticity, which sets both planes, or one for each plane; got both")
        for kind, pair in (("tunes", TARGETS[:2]), ("chromaticities", TARGETS[2:])):
            given = [name for name in pair if name in self.matched]
            if len(given) == 1:
                raise ValueError(f"{' and '.join(pair)} are matched together; got only {given[0]}")
            if given and not getattr(self.knobs, kind):
                raise ValueError(f"Matching the {kind} needs two variables in knobs.{kind}; got none")
        if len({name.lower() for name in self.variables}) < len(self.variables):
            raise ValueError(f"A matching knob must have no other use; got {self.variables}")
        for name in ("beam", "seed"):
            labels = self.parameters.get(name, [])
            for value in labels.values() if isinstance(labels, Range) else labels:
                self.check_label(name, value)
        return self

    def check_label(self, name: str, value: float) -> None:
        """Refuses a beam or a seed that the study does not have."""
        seeds = [0, *(self.errors.available if self.errors else [])]
        allowed = seeds if name == "seed" else range(1, max(len(self.lattice.lines), 1) + 1)
        if value not in allowed:
            shown = [*allowed[:3], "…", allowed[-1]] if len(allowed) > 8 else allowed
            raise CaveatError(f"{name} must be one of {', '.join(map(str, shown))}; got {value:g}.")


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return f"sha256 {hashlib.file_digest(file, 'sha256').hexdigest()[:32]}"
    except OSError as error:
        raise CaveatError(f"Cannot read {path}: {error.strerror or error}.") from None


def _describe(error: Any) -> str:
    where = ".".join(str(part) for part in error["loc"] if not str(part).startswith("<"))
    if error["type"] == "extra_forbidden":
        keys = list((SECTIONS[error["loc"][0]] if len(error["loc"]) > 1 else Study).model_fields)
        close = get_close_matches(error["loc"][-1], keys, n=1)
        return f"{where} is unknown; " + (
            f"did you mean {close[0]}?" if close else f"known are {', '.join(keys)}."
        )
    if error["type"] == "missing":
        return f"{where} is missing."
    if error["type"] == "value_error":
        return f"{where}{': ' * bool(where)}{str(error['ctx']['error']).rstrip('.')}."
    return f"{where}: {error['msg']}; got {error['input']!r:.60}."
