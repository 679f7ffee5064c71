"""Reads an xtrack line into the kernel's table, or says what it has that the kernel lacks.

Tapers are left out: xtrack applies them only with radiation, which the kernel declines.
"""

from collections.abc import Iterator
from math import inf, radians
from typing import Any

import numpy as np
import xtrack as xt

from caveat.aperture.kernel import lattice as columns
from caveat.aperture.kernel.lattice import Lattice

Row = dict[int, float]
"""The columns of a row that are not zero."""

MAGNETS = ("Bend", "RBend", "Quadrupole", "Sextupole", "Octupole", "Multipole")
THIN_MAGNETS = {f"ThinSlice{magnet}" for magnet in MAGNETS}
BEND_EDGES = {f"ThinSlice{bend}{side}" for bend in ("Bend", "RBend") for side in ("Entry", "Exit")}
OTHER_EDGES = {f"ThinSlice{magnet}{side}" for magnet in MAGNETS[2:5] for side in ("Entry", "Exit")}
DRIFT_SLICES = {f"DriftSlice{each}" for each in (*MAGNETS, "Cavity", "CrabCavity")}
DRIFTS = {"Drift", "Device", "DriftSlice", "ThickSliceDevice"}
PLACEMENT = {"rot_s_rad": columns.TILT, "shift_x": columns.SHIFT_X, "shift_y": columns.SHIFT_Y}
MISALIGNMENTS = (*PLACEMENT, "shift_s", "rot_x_rad", "rot_y_rad", "rot_s_rad_no_frame")
USUAL_CONFIG = {
    "XTRACK_GLOBAL_XY_LIMIT",
    "XTRACK_MULTIPOLE_NO_SYNRAD",
    "XFIELDS_BB3D_NO_BEAMSTR",
    "XFIELDS_BB3D_NO_BHABHA",
}


class Unsupported(Exception):
    """Names what the kernel lacks."""


def read_line(line: xt.Line, beta0: float, p0c: float, charge: float, order: int = 2) -> Lattice:
    """One row for each element, with room for multipoles up to `order` at least."""
    check_settings(line)
    names = line.element_names
    rows = {name: read_element(line, name) for name in dict.fromkeys(names)}
    highest = max((max(row, default=0) for row in rows.values()), default=0)
    table = np.zeros((len(names), columns.FIELD + 2 * max(order, 2, (highest - columns.FIELD) // 2) + 2))
    for index, name in enumerate(names):
        for column, value in rows[name].items():
            table[index, column] = value
    limit = line.config.get("XTRACK_GLOBAL_XY_LIMIT") or inf
    return Lattice(table, beta0, p0c, charge, float(limit))


def check_settings(line: xt.Line) -> None:
    if unusual := next(_unusual_settings(line), None):
        raise Unsupported(unusual)


def _unusual_settings(line: xt.Line) -> Iterator[str]:
    switches = dict(line.config) | (line.tracker.track_flags.flags if line.tracker else {})
    yield from (
        f"the setting {name}" for name, value in switches.items() if value and name not in USUAL_CONFIG
    )
    if not line.config.get("XTRACK_MULTIPOLE_NO_SYNRAD"):
        yield "radiation or spin"
    if line.enable_time_dependent_vars or line.energy_program is not None:
        yield "settings that change with time"
    if line.skip_end_turn_actions or not line.reset_s_at_end_turn:
        yield "other actions at the end of a turn"
    if not line.element_names:
        yield "a line with no elements"


def resolve(line: xt.Line, name: str) -> tuple[Any, str]:
    """The element, and the name of the one that holds its strengths: for a slice, its parent."""
    element = line.element_dict[name]
    while isinstance(element, xt.Replica):
        name = element.parent_name
        element = line.element_dict[name]
    return element, getattr(element, "parent_name", None) or name


def read_element(line: xt.Line, name: str) -> Row:
    element, owner = resolve(line, name)
    try:
        return _read(element, line.element_dict[owner])
    except Unsupported as lack:
        raise Unsupported(f"{lack} (element {name!r})") from None


def _read(element: Any, owner: Any) -> Row:
    kind = type(element).__name__
    weight = element.weight if element is not owner else 1.0
    if kind == "Marker":
        return {}
    if kind.endswith(("RBend", "RBendEntry", "RBendExit")) and owner.rbend_model == "straight-body":
        raise Unsupported("a straight-body bend")
    if kind in DRIFT_SLICES:
        return {columns.DRIFT: owner.length * weight}
    if kind in DRIFTS:
        if owner.model == "exact":
            raise Unsupported("an exact drift")
        return _aligned(owner, {columns.DRIFT: owner.length * weight})
    if kind in THIN_MAGNETS or (kind == "Multipole" and not (element.isthick and element.length)):
        return _multipole(owner, weight)
    if kind == "SimpleThinQuadrupole":
        return {columns.FIELD + 2: element.knl[1]}
    if kind == "SimpleThinBend":
        return {columns.FIELD: element.knl[0]} | _curvature(element.hxl, element.length)
    if kind in BEND_EDGES | OTHER_EDGES:
        if not getattr(owner, "edge_entry_active" if kind.endswith("Entry") else "edge_exit_active"):
            return {}
        return _aligned(owner, _bend_edge(owner, "entry" if kind.endswith("Entry") else "exit"))
    if kind == "DipoleEdge" and element.model == "linear":
        return _aligned(owner, {columns.R21: element.r21, columns.R43: element.r43})
    if kind == "DipoleEdge" and element.model == "suppressed":
        return {}
    if kind == "ThinSliceCavity" or (kind == "Cavity" and element.length == 0):
        return _aligned(owner, _cavity(owner, weight))
    if kind in (*MAGNETS, "Cavity"):
        raise Unsupported(f"a thick {kind}")
    raise Unsupported("a non-linear DipoleEdge" if kind == "DipoleEdge" else f"the element type {kind}")


def _multipole(magnet: Any, weight: float) -> Row:
    if isinstance(magnet, xt.Multipole) and not 0 <= magnet.main_order <= magnet.order:
        raise Unsupported("a main_order above a multipole's own")
    knl, ksl = magnet.get_total_knl_ksl()
    field = np.column_stack([knl, ksl]).ravel() * weight
    row = {columns.FIELD + int(index): field[index] for index in np.flatnonzero(field)}
    row[columns.MAIN] = magnet.main_strength * weight
    hxl = magnet.hxl if isinstance(magnet, xt.Multipole) else getattr(magnet, "h", 0.0) * magnet.length
    if hxl:
        return _aligned(magnet, row | _curvature(hxl * weight, magnet.length * weight))
    # The field of a straight magnet is a polynomial, which stays one when it is tilted or shifted.
    row |= {column: getattr(magnet, name) for name, column in PLACEMENT.items()}
    return _aligned(magnet, row, MISALIGNMENTS[len(PLACEMENT) :])


def _curvature(hxl: float, length: float) -> Row:
    return {columns.HXL: hxl, columns.CURVATURE: hxl / length if length else 0.0}


def _bend_edge(bend: Any, side: str) -> Row:
    model = getattr(bend, f"edge_{side}_model", "full")
    if model == "suppressed":
        return {}
    if model != "linear":
        raise Unsupported("a non-linear fringe field")
    face, feed_down, fint, hgap = (
        getattr(bend, f"edge_{side}_{x}") for x in ("angle", "angle_fdown", "fint", "hgap")
    )
    if isinstance(bend, xt.RBend):
        face += (bend.angle + (-1 if side == "entry" else 1) * bend.rbend_angle_diff) / 2
    k0 = bend.get_total_knl_ksl()[0][0] / bend.length
    vertical = face + feed_down
    fringe = 2 * k0 * hgap * fint * (1 + np.sin(vertical) ** 2) / np.cos(vertical)
    return {columns.R21: k0 * np.tan(face), columns.R43: -k0 * np.tan(vertical - fringe)}


def _cavity(cavity: Any, weight: float) -> Row:
    if cavity.absolute_time:
        raise Unsupported("a cavity on absolute time")
    return {
        columns.VOLTAGE: cavity.voltage * weight,
        columns.PHASE: radians(cavity.lag) + cavity.phase,
        columns.FREQUENCY: cavity.frequency,
        columns.HARMONIC: cavity.harmonic,
    }


def _aligned(element: Any, row: Row, misalignments: tuple[str, ...] = MISALIGNMENTS) -> Row:
    for name in misalignments if element.allow_rot_and_shift else ():
        if getattr(element, name):
            raise Unsupported(f"{name} on a {type(element).__name__}")
    return row
