"""Each seed's multipole errors as shares of the magnets' main strengths, and their correction."""

from collections import Counter
from itertools import count
from math import factorial

import numpy as np
import pandas as pd
import xtrack as xt

from caveat.aperture.lattice.loading import driven_by, variable
from caveat.aperture.lattice.names import defined_name, matching, placement
from caveat.aperture.study.error_tables import read_errors, read_tfs
from caveat.aperture.study.presets import lhc
from caveat.aperture.study.sections import Errors
from caveat.aperture.tracking.elements import resolve
from caveat.errors import CaveatError

UNIT = 1e-4


def separate_placements(line: xt.Line, errors: Errors, beam: int) -> list[str]:
    """Makes a magnet of each place where one with random errors stands again. Gives those that did."""
    chosen = {name for each in errors.magnets for name in matching(line.element_names, each, beam)}
    names, passes, seen = list(line.element_names), Counter[str](), set()
    for index, name in enumerate(names):
        element, owner = resolve(line, name)
        if owner in chosen and hasattr(element, "main_strength") and element is line.element_dict[owner]:
            passes[owner] += 1
            # A replica that the study names is left to be refused, and the original keeps its own name.
            if name not in chosen or (name == owner and name in seen):
                copy = next(
                    each
                    for k in count(max(passes[owner], 2))
                    if (each := placement(defined_name(owner), k)) not in line.element_dict
                )
                line.env.new(copy, owner, mode="clone")
                names[index] = copy
            seen.add(name)
    separated = sorted({defined_name(name) for name in set(names) - set(line.element_names)})
    line.discard_tracker()
    line.element_names = names
    return separated


def relative_errors(line: xt.Line, errors: Errors, beam: int) -> tuple[list[str], np.ndarray]:
    """The magnets, and [seeds, magnets, columns] of knl_rel[0], ksl_rel[0], knl_rel[1] and so on."""
    owners = {name: resolve(line, name)[1] for name in line.element_names}
    magnets = [name for name, owner in owners.items() if hasattr(line.get(owner), "main_strength")]
    mains = {
        name: main - 1 for each, main in errors.magnets.items() for name in matching(magnets, each, beam)
    }
    names = list(mains)
    for name, main in mains.items():
        if owners[name] != name:
            raise CaveatError(
                f"errors.magnets must be whole magnets with strengths of their own; got {name!r}, "
                f"a slice or a replica of {owners[name]!r}."
            )
        _set_main_order(line.get(name), name, main)
    low, high = errors.orders
    columns = [f"{kind}{order}" for order in range(low, high + 1) for kind in "ba"]
    units = _drawn(errors, names, columns, beam) if errors.random else _measured(errors, names, columns, beam)

    n, skew = np.divmod(np.arange(2 * (low - 1), 2 * high), 2)
    m = np.array(list(mains.values()))[:, None]
    factorials = np.array([float(factorial(order)) for order in range(max(high, m.max() + 1))])
    sign = _orientation(errors, names, beam)[:, None] ** (m + n + skew)
    relative = UNIT * units * sign * errors.radius ** (m - n) * factorials[n] / factorials[m]
    return names, np.pad(relative, ((0, 0), (0, 0), (2 * (low - 1), 0)))


def corrections(
    line: xt.Line, errors: Errors, beam: int, names: list[str], relative: np.ndarray
) -> dict[str, np.ndarray]:
    """For each corrector's knob, the change at each seed that cancels its magnets' summed normal error."""
    passes = pd.Series(line.element_names).value_counts()
    strengths = np.array([line.get(name).main_strength * passes[name] for name in names])
    changes = {}
    for each in errors.corrections:
        if each.order > errors.orders[1]:
            continue
        knob, n = variable(line, each.knob, beam), each.order - 1
        correctors = {name: passes[name] for name in sorted(driven_by(line, knob)) if name in passes}
        start, totals = line.vars[knob]._value, []
        for line.vars[knob] in (start + 1, start):
            totals.append(
                sum(
                    times * line.get(k).get_total_knl_ksl()[0][n : n + 1].sum()
                    for k, times in correctors.items()
                )
            )
        if totals[0] == totals[1]:
            raise CaveatError(f"A correction's knob must change b{each.order}; {knob!r} does not.")
        corrected = np.isin(names, matching(names, each.magnets, beam))
        changes[knob] = -(relative[:, corrected, 2 * n] * strengths[corrected]).sum(axis=1) / (
            totals[0] - totals[1]
        )
    return changes


def _set_main_order(magnet: xt.BeamElement, name: str, main: int) -> None:
    own = {xt.Bend: 0, xt.RBend: 0, xt.Quadrupole: 1, xt.Sextupole: 2, xt.Octupole: 3}.get(type(magnet))
    if isinstance(magnet, xt.Multipole) and main <= magnet.order:
        if main != magnet.main_order and (any(magnet.knl_rel) or any(magnet.ksl_rel)):
            own = magnet.main_order
        else:
            own = magnet.main_order = main
    # Errors scale with the main field, so a powered magnet that has none would lose them.
    if own != main or (not magnet.main_strength and np.any(magnet.get_total_knl_ksl())):
        raise CaveatError(
            f"errors.magnets must give each magnet's own main order; got {main + 1} for {name!r}."
        )


def _drawn(errors: Errors, names: list[str], columns: list[str], beam: int) -> np.ndarray:
    """A magnet keeps its own error in every seed, and each seed adds an error of measurement."""
    units = np.zeros((errors.seeds, len(names), len(columns)))
    for column, (mean, by_magnet, by_seed) in errors.random.items():
        order, skew = int(column[1:]), column[0] == "a"
        normal = np.random.default_rng([beam, order, skew]).standard_normal((errors.seeds + 1, len(names)))
        units[..., columns.index(f"{column[0]}{order}")] = mean + by_magnet * normal[0] + by_seed * normal[1:]
    return units


def _measured(errors: Errors, names: list[str], columns: list[str], beam: int) -> np.ndarray:
    units, keys = [], pd.Index([_key(errors, name) for name in names])
    for seed in errors.available:
        path = errors.files[seed]
        table = read_errors(path, seed).rename(index=lambda name: _key(errors, name))
        if "beam" in table:
            table = table[table["beam"].isin([0, beam])]
        if len(missing := keys.difference(table.index)):
            raise CaveatError(
                f"{path} must list every magnet with errors; {len(missing)} are missing: {missing[0]}…"
            )
        if len(twice := keys.intersection(table.index[table.index.duplicated()])):
            raise CaveatError(f"{path} must list each magnet once; got {twice[0]} again.")
        if not table.columns.isin(columns).any():
            raise CaveatError(
                f"{path} must have some of the columns {columns[0]} to {columns[-1]}; got none."
            )
        units.append(table.loc[keys].reindex(columns=columns, fill_value=0.0))
    return np.array(units)


def _orientation(errors: Errors, names: list[str], beam: int) -> np.ndarray:
    """−1 where the beam enters a magnet at the other end than the measurement did."""
    signs = np.full(len(names), lhc.orientation(beam) if errors.naming == "lhc" and errors.files else 1)
    if errors.rotations is None:
        if errors.naming == "lhc" and errors.files and not set(errors.magnets) <= set(lhc.ARC_MAGNETS):
            raise CaveatError("Errors outside the LHC's main arc magnets need errors.rotations; got none.")
        return signs
    rotations = read_tfs(errors.rotations)
    if "yrota" not in rotations:
        raise CaveatError(f"{errors.rotations} must have a column YROTA; got {list(rotations)}.")
    turned = [_key(errors, name) for name in rotations.index[rotations["yrota"] == 180]]
    return np.where(np.isin([_key(errors, name) for name in names], turned), -signs, signs)


def _key(errors: Errors, name: str) -> str:
    name = defined_name(name.lower())
    return lhc.plain_name(name) if errors.naming == "lhc" else name
