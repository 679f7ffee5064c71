"""Has Xsuite load a study's lattice, set it up and slice it."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from difflib import get_close_matches
from typing import Any

import xtrack as xt

from caveat.aperture.error_tables import read_text
from caveat.aperture.madx import read_madx
from caveat.aperture.presets import small_ring
from caveat.aperture.sections import Source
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


def load_line(source: Source, beam: int) -> xt.Line:
    """The beam's line, still thick, with the study's particle, variables and attributes."""
    with quietly(f"load {', '.join(path.name for path in source.files)}"):
        line = _choose(_read(source), source, beam)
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
    return line


def _read(source: Source) -> Any:
    if source.preset == "small_ring":
        return small_ring.build()
    texts = [read_text(path) for path in source.files]
    if not any(text.lstrip().startswith("{") for text in texts):
        return read_madx(texts, source.reverse)
    if len(texts) > 1:
        raise CaveatError(f"An xtrack JSON lattice must be the only file; got {len(texts)} files.")
    return xt.load(string=texts[0], format="json")


def _choose(loaded: Any, source: Source, beam: int) -> xt.Line:
    if isinstance(loaded, xt.Line):
        if len(source.lines) > 1:
            raise CaveatError(f"The file must hold the lines {source.lines}; got one unnamed line.")
        return loaded
    if not source.lines and len(loaded.lines) != 1:
        raise CaveatError(
            f"lattice.lines must choose among the lattice's lines {list(loaded.lines)}; got none."
        )
    return loaded.lines[
        known(source.lines[beam - 1] if source.lines else next(iter(loaded.lines)), loaded.lines, "line")
    ]


def slice_line(line: xt.Line, source: Source, beam: int, powered: set[str]) -> None:
    """Makes the magnets and cavities thin. `powered` are the elements that the study's knobs act on."""
    strategies = [xt.Strategy(None)] + [
        xt.Strategy(xt.Teapot(n), element_type=kind) for kind, n in SLICES.items()
    ]
    for pattern, count in source.slices.items():
        matching(line.element_names, pattern, beam)
        whole = f"(?i:{for_beam(pattern, beam)})$"
        strategies += [xt.Strategy(xt.Teapot(count), name=whole, element_type=tuple(SLICES))]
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


def known(name: str, names: Iterable[str], kind: str) -> str:
    """The name as the lattice spells it: MAD-X's names arrive in lower case."""
    names = list(names)
    for spelling in (name, name.lower()):
        if spelling in names:
            return spelling
    close = get_close_matches(name.lower(), names, n=3)
    raise CaveatError(
        f"The lattice has no {kind} {name!r}" + (f"; it has {', '.join(close)}." if close else ".")
    )


def matching(names: Iterable[str], pattern: str, beam: int) -> list[str]:
    fits = re.compile(for_beam(pattern, beam), re.IGNORECASE).fullmatch
    if found := list(filter(fits, dict.fromkeys(names))):
        return found
    raise CaveatError(f"A pattern must match the whole name of an element; '{pattern}' matches none.")


def for_beam(text: str, beam: int) -> str:
    return text.replace("{beam}", str(beam))
