"""Records once what each knob does to the kernel's table, so that no configuration needs xtrack."""

from collections import defaultdict

import numpy as np
import xtrack as xt

from caveat.aperture.kernel.lattice import DRIFT, FIELD, MAIN
from caveat.aperture.lattice.beams import Controls, KernelBeam
from caveat.aperture.lattice.loading import driven_by
from caveat.aperture.tracking.elements import Unsupported, read_element, read_line, resolve

Cells = dict[tuple[int, int], float]
"""Values by row and column."""


def kernel_beam(line: xt.Line, controls: Controls, variables: list[str], magnets: list[str]) -> KernelBeam:
    p0c, charge = float(line.particle_ref.p0c[0]), float(line.particle_ref.q0)
    lattice = read_line(line, controls.beta0, p0c, charge, order=controls.errors.shape[2] // 2 - 1)
    rows_of = defaultdict(list)
    for row, name in enumerate(line.element_names):
        rows_of[resolve(line, name)[1]].append(row)
    effects = [_effect(line, {name: 1.0}, rows_of) for name in variables]
    _check_linear(line, dict(zip(variables, effects, strict=True)), rows_of)
    cells = [(knob, *cell) for knob, effect in enumerate(effects) for cell in effect]
    knob_of, rows, columns = np.array(cells, dtype=int).reshape(-1, 3).T

    width = max(lattice.table.shape[1], FIELD + (columns.max(initial=0) - FIELD) // 2 * 2 + 2)
    table = np.pad(lattice.table, ((0, 0), (0, width - lattice.table.shape[1])))
    powered = {*np.flatnonzero(table[:, MAIN]), *rows[columns == MAIN]}
    erring = [(row, k) for k, magnet in enumerate(magnets) for row in rows_of[magnet] if row in powered]
    error_rows, magnet_of = np.array(erring, dtype=int).reshape(-1, 2).T

    # Most rows are bare drifts and markers. Each joins the next row that can ever kick.
    matters = np.asarray(table[:, DRIFT + 1 :].any(axis=1))
    matters[np.r_[rows, controls.points, -1]] = True
    kept = np.flatnonzero(matters)
    merged = table[kept]
    merged[:, DRIFT] = np.add.reduceat(table[:, DRIFT], np.r_[0, kept[:-1] + 1])
    return KernelBeam(
        controls=controls.model_copy(update={"points": np.searchsorted(kept, controls.points)}),
        table=merged,
        p0c=p0c,
        charge=charge,
        knob_of=knob_of,
        cells=np.searchsorted(kept, rows) * width + columns,
        slopes=np.array([slope for effect in effects for slope in effect.values()], dtype=float),
        error_rows=np.asarray(np.searchsorted(kept, error_rows)),
        magnet_of=magnet_of,
    )


def _effect(line: xt.Line, turns: dict[str, float], rows_of: dict[str, list[int]]) -> Cells:
    """The change of the table when variables are turned by these amounts."""
    rows = sorted({row for name in turns for element in driven_by(line, name) for row in rows_of[element]})
    loaded = {name: line.vars[name]._value for name in turns}

    def read(share: float) -> Cells:
        for name, turn in turns.items():
            line.vars[name] = loaded[name] + share * turn
        elements = {row: read_element(line, line.element_names[row]) for row in rows}
        return {(row, column): value for row in rows for column, value in elements[row].items()}

    after, before = read(1.0), read(0.0)
    return {cell: change for cell in after | before if (change := after.get(cell, 0) - before.get(cell, 0))}


def _check_linear(line: xt.Line, effects: dict[str, Cells], rows_of: dict[str, list[int]]) -> None:
    """Turning all knobs at once, the other way and by odd amounts, shows up powers and products of them."""
    turns = dict(
        zip(effects, np.random.default_rng(0).uniform(-0.7, -0.3, len(effects)).tolist(), strict=True)
    )
    rest: Cells = defaultdict(float, _effect(line, turns, rows_of))
    size: Cells = defaultdict(float)
    for name, effect in effects.items():
        for cell, slope in effect.items():
            rest[cell] -= turns[name] * slope
            size[cell] += abs(slope)
    for (row, column), unexplained in rest.items():
        if abs(unexplained) > 1e-8 * size[row, column] + 1e-15:
            raise Unsupported(f"a knob that does not act linearly (element {line.element_names[row]!r})")
