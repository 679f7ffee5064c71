"""Loads a study's lattice as an xtrack line, sets it up and slices it."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import xtrack as xt

from caveat.aperture.lattice.madx.sequence import read_madx
from caveat.aperture.lattice.names import chosen_line, defined_name, for_beam, known, matching
from caveat.aperture.study.error_tables import read_text
from caveat.aperture.study.madx_text import is_json
from caveat.aperture.study.presets import small_ring
from caveat.aperture.study.sections import Source
from caveat.aperture.tracking.elements import resolve
from caveat.errors import CaveatError

SLICES = {
    xt.Bend: 2,
    xt.RBend: 2,
    xt.Quadrupole: 4,
    xt.Sextupole: 1,
    xt.Octupole: 1,
    xt.Multipole: 1,
    xt.Cavity: 1,
}
"""Teapot slices where no pattern says otherwise."""


@contextmanager
def quietly(task: str) -> Iterator[None]:
    """Xsuite prints its progress, and raises errors of every type for a bad file. Its warnings pass."""
    try:
        with (
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(record=True) as caught,
        ):
            yield
    except CaveatError, MemoryError:
        raise
    except Exception as error:
        raise CaveatError(f"Xsuite cannot {task}: {type(error).__name__}: {error!s:.300}") from error
    for each in caught:
        warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


def load_line(source: Source, beam: int) -> tuple[xt.Line, list[str]]:
    """The beam's line, still thick, with the study's particle, variables and attributes; and any warnings."""
    with quietly(f"load {', '.join(path.name for path in source.files)}"):
        line, remarks = _read(source, beam)
        if source.particle:
            line.particle_ref = xt.Particles(source.particle, p0c=source.momentum)
        if line.particle_ref is None:
            raise CaveatError("This lattice needs lattice.particle and lattice.momentum; got none.")
        if source.momentum and not source.particle:
            line.particle_ref.p0c = source.momentum
        for name, value in source.variables.items():
            line.vars[variable(line, name, beam)] = value
        for pattern, attributes in source.elements.items():
            for name in matching(line.element_names, pattern, beam):
                for attribute, value in attributes.items():
                    if not hasattr(line.get(name), attribute):
                        raise CaveatError(f"lattice.elements must set what {name!r} has; got {attribute!r}.")
                    setattr(line[name], attribute, value)
        _check_numbers(line)
    return line, remarks


def _read(source: Source, beam: int) -> tuple[xt.Line, list[str]]:
    if source.preset == "small_ring":
        loaded = small_ring.build()
    elif not any(map(is_json, source.files)):
        return read_madx(source, beam)
    elif len(source.files) > 1:
        raise CaveatError(f"An xtrack JSON lattice must be the only file; got {len(source.files)} files.")
    else:
        loaded = xt.load(string=read_text(source.files[0]), format="json")
    if not isinstance(loaded, xt.Line):
        return loaded.lines[chosen_line(source.lines, loaded.lines, beam)], []
    if len(source.lines) > 1:
        raise CaveatError(f"The file must hold the lines {source.lines}; got one unnamed line.")
    return loaded, []


def _check_numbers(line: xt.Line) -> None:
    for name in dict.fromkeys(resolve(line, each)[1] for each in line.element_names):
        element = line.element_dict[name]
        for field in getattr(element, "_xofields", ()):
            value: Any = getattr(element._xobject, field, None)
            value = value.to_nparray().sum() if hasattr(value, "to_nparray") else value
            if isinstance(value, float) and math.isnan(value):
                raise CaveatError(
                    f"An element's {field.lstrip('_')} must be a number; got NaN for {name!r}. "
                    "Is a variable that it depends on missing?"
                )


class _ByName(xt.Strategy):
    """xtrack's own patterns see `mb::0`, `mb::1` and so on where `mb` is placed many times."""

    def __init__(self, count: int, names: list[str]) -> None:
        super().__init__(xt.Teapot(count), element_type=tuple(SLICES))
        self.names = set(map(defined_name, names))

    def match_element(self, name: str, element: Any, line: xt.Line) -> bool:
        return defined_name(name) in self.names and super().match_element(name, element, line)


def slice_line(line: xt.Line, source: Source, beam: int, powered: set[str]) -> None:
    """Makes the magnets and cavities thin. `powered` are the elements that the study's knobs act on."""
    strategies = [
        xt.Strategy(None),
        *(xt.Strategy(xt.Teapot(n), element_type=kind) for kind, n in SLICES.items()),
        *(_ByName(n, matching(line.element_names, pattern, beam)) for pattern, n in source.slices.items()),
    ]
    with quietly("slice the lattice"):
        line.discard_tracker()
        for name in set(line.element_names) - powered:
            element = line.get(name)
            idle = isinstance(element, xt.UniformSolenoid) and not (
                element.ks or any(element.knl) or any(element.ksl)
            )
            if idle:
                drift = line.env.new(f"{name}..drift", xt.Drift, length=element.length)
                line.element_names = [drift if each == name else each for each in line.element_names]
        line.slice_thick_elements(strategies)


def driven_by(line: xt.Line, name: str) -> set[str]:
    """The elements that depend on a variable."""
    dependents = line.env.ref_manager.find_deps([line.env.ref[name]])
    return {match[1] for each in dependents if (match := re.match(r"element_refs\['(.+?)'\]", str(each)))}


def variable(line: xt.Line, name: str, beam: int) -> str:
    return known(for_beam(name, beam), line.vars.keys(), "variable")
