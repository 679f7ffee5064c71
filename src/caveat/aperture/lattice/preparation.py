"""Turns a study's lattice into a beam for the kernel or, failing that, for xtrack."""

from math import inf

import numpy as np
import xtrack as xt

from caveat.aperture.lattice.beams import Beam, Controls, XtrackBeam
from caveat.aperture.lattice.field_errors import corrections, relative_errors, separate_placements
from caveat.aperture.lattice.knobs import kernel_beam
from caveat.aperture.lattice.loading import SLICES, driven_by, load_line, quietly, slice_line, variable
from caveat.aperture.lattice.names import for_beam, known
from caveat.aperture.study.file import Study
from caveat.aperture.tracking.elements import Unsupported, resolve
from caveat.errors import CaveatError


def prepare(study: Study, beam: int) -> Beam:
    lack = ""
    if study.scan.backend != "xtrack":
        try:
            return kernel_beam(*_set_up(study, beam, room_for_errors=False))
        except Unsupported as unsupported:
            lack = str(unsupported)
    if study.scan.backend == "kernel" or study.scan.device == "cuda":
        choice = "device = 'cuda'" if study.scan.device == "cuda" else "backend = 'kernel'"
        raise CaveatError(f"{choice} needs a lattice that the kernel covers; got {lack}.")
    line, controls, variables, magnets = _set_up(study, beam, room_for_errors=True)
    with quietly("track the lattice"):
        line.build_tracker()
    own = np.zeros(controls.errors.shape[1:])
    for shares, name in zip(own, magnets, strict=True):
        shares[:] = np.column_stack([line.get(name).knl_rel, line.get(name).ksl_rel]).ravel()[: len(shares)]
    return XtrackBeam(controls, line, variables, magnets, own, lack)


def _set_up(study: Study, beam: int, room_for_errors: bool) -> tuple[xt.Line, Controls, list[str], list[str]]:
    """The sliced line, its controls, its own names for the knobs, and its magnets with errors."""
    line, remarks = load_line(study.lattice, beam)
    separated = separate_placements(line, study.errors, beam) if study.errors and study.errors.random else []
    knobs = [for_beam(name, beam) for name in study.variables]
    variables = [variable(line, name, beam) for name in knobs]
    magnets: list[str] = []
    errors, changes = np.zeros((0, 0, 0)), {}
    if study.errors:
        magnets, errors = relative_errors(line, study.errors, beam)
        changes = corrections(line, study.errors, beam, magnets, errors)
        if room_for_errors:
            line.extend_knl_rel_ksl_rel(study.errors.orders[1] - 1, magnets)
    correctors = [name for name in changes if name not in variables]
    knobs, variables = knobs + correctors, variables + correctors

    present, powered = {resolve(line, name)[1] for name in line.element_names}, set()
    for name in variables:
        if not (driven := driven_by(line, name) & present):
            raise CaveatError(f"A knob must act on an element of beam {beam}; {name!r} acts on none.")
        powered |= driven
    named = [
        known(for_beam(name, beam), line.element_names, "element")
        for name in study.lattice.phase_between or ()
    ]
    unsliced = np.zeros(0)
    if study.lattice.thin:
        if any(type(each) in SLICES and each.isthick and each.length for each in map(line.get, present)):
            unsliced = _twiss(line)
        slice_line(line, study.lattice, beam, powered)

    controls = Controls(
        beta0=float(line.particle_ref.beta0[0]),
        limit=line.config.get("XTRACK_GLOBAL_XY_LIMIT") or inf,
        knobs=knobs,
        loaded=np.array([line.vars[name]._value for name in variables], dtype=float),
        points=np.array([_end_of(line, name) for name in named], dtype=int),
        seeds=study.errors.available if study.errors else [],
        errors=errors,
        corrections=np.array([changes.get(name, np.zeros(len(errors))) for name in variables])
        .reshape(len(variables), len(errors))
        .T,
        unsliced=unsliced,
        separated=separated,
        remarks=remarks,
    )
    return line, controls, variables, magnets


def _twiss(line: xt.Line) -> np.ndarray:
    """The tunes and chromaticities, or NaN where there are no optics."""
    try:
        with quietly("find the optics"):
            twiss = line.twiss4d(strengths=False)
    except CaveatError:
        return np.full(4, np.nan)
    return np.array([twiss.qx, twiss.qy, twiss.dqx, twiss.dqy])


def _end_of(line: xt.Line, name: str) -> int:
    """Slicing leaves a marker where an element ended."""
    names = list(line.element_names)
    return names.index(name if name in names else known(f"{name}_exit", names, "marker"))
