"""Has MAD-X itself read a study's files, and builds the xtrack line of the sequence that it then holds."""

from collections import Counter
from functools import cache
from typing import Any

import xtrack as xt

from caveat.aperture.lattice.madx.elements import (
    Definition,
    Node,
    aperture,
    element,
    is_set,
    reversed_element,
)
from caveat.aperture.lattice.madx.expressions import Expressions
from caveat.aperture.lattice.madx.process import Madx, started
from caveat.aperture.lattice.names import chosen_line, for_beam, known, placement
from caveat.aperture.study.madx_text import Script
from caveat.aperture.study.sections import Source
from caveat.errors import CaveatError

UNSET_BEAM = ("positron", 1.0)
"""What MAD-X holds where no BEAM statement has said otherwise; the energy is in GeV."""


def read_madx(source: Source, beam: int) -> tuple[xt.Line, list[str]]:
    """The line, and what the user must be told about it."""
    script = Script(source.files)
    with started() as madx:
        library = madx.library
        madx.read(script)
        sequences, variables = library.get_sequence_names(), library.get_globals()
        # A LINE becomes a sequence only when it is used.
        sequences += [name for name in script.lines if name not in sequences]
        name = chosen_line(source.lines, sequences, beam)
        # Lengths and positions can depend on these, and MAD-X works those out.
        for variable, value in source.variables.items():
            variable = for_beam(variable, beam).lower()
            # MAD-X lists a variable that was never set only once an expression with it has been evaluated.
            if variable in variables or (
                script.reads(variable) and library.get_global_element_index(variable) < 0
            ):
                madx.run(f"{variable} = {value!r};")
        particle, backwards = _beam(madx, name)
        if source.particle:
            particle = xt.Particles(source.particle, p0c=source.momentum)
        # Another `use` would clear the errors that the file has given.
        if name not in library.get_sequence_names() or not library.is_sequence_expanded(name):
            madx.run(f"use, sequence={name};")
        backwards |= name in [known(each, sequences, "line") for each in source.reverse]
        line, jaws = build_line(library, name, backwards, float(particle.q0) if particle else 1.0)
        line.particle_ref = particle
    said = madx.warnings
    remarks = [f"MAD-X gave {len(said)} warning(s), of which the first is: {first}." for first in said[:1]]
    return line, remarks + [
        f"As in MAD-X, xsize and ysize stop no particle; {len(jaws)} collimator(s) have them, such as "
        f"{first!r}. Give apertype and aperture instead."
        for first in jaws[:1]
    ]


def _beam(madx: Madx, sequence: str) -> tuple[xt.Particles | None, bool]:
    """The particle, if a BEAM statement gives one, and whether it goes against the sequence."""
    names = madx.library.get_beam_names()
    beam = madx.library.get_beam(sequence if sequence in names else "default_beam")["data"]
    if beam["radiate"].value:
        raise CaveatError("A MAD-X lattice must not radiate; got `beam, radiate`.")
    if sequence not in names:
        madx.run("beam;")
    backwards = beam["bv"].value < 0
    if (beam["particle"].value, beam["energy"].value) == UNSET_BEAM:
        return None, backwards
    mass, charge, momentum = (beam[key].value for key in ("mass", "charge", "pc"))
    return xt.Particles(mass0=mass * 1e9, q0=charge, p0c=momentum * 1e9), backwards


def build_line(library: Any, sequence: str, backwards: bool, charge: float) -> tuple[xt.Line, list[str]]:
    """The line, and its collimators whose jaws are given in the way that MAD-X no longer reads."""
    env = xt.Environment()
    expressions, rbarc = Expressions(library, env), library.get_options()["data"]["rbarc"].value
    defaults = cache(lambda kind: library.get_defined_command(kind)["data"])
    places, jaws, made, passes = [], [], {}, Counter[str]()

    def define(node: Node, name: str, definition: Definition) -> str:
        kind, attributes = reversed_element(node, definition) if backwards else definition
        return env.new(name, kind, **attributes)

    for index in range(1, library.get_expanded_element_count(sequence) - 1):
        found = library.get_expanded_element(sequence, index)
        passes[found["name"]] += 1
        # Placements share an element, unless they have errors or corrections of their own.
        key = repr([found[x] for x in ("name", "align_errors", "field_errors", "chkick", "cvkick")])
        if key not in made:
            node = Node(found, defaults(found["base_type"]), expressions)
            name = placement(node.name, passes[node.name])
            body, limit = element(node, rbarc, charge), aperture(node)
            if is_set([node["xsize"], node["ysize"]]) and not limit:
                jaws.append(name)
            node.finish()
            made[key] = [define(node, name, body)]
            if limit:
                made[key].insert(0, define(node, f"{name}_aper", limit))
                env.get(name).name_associated_aperture = made[key][0]
        places.append(made[key])
    return env.new_line(
        components=[name for place in places[:: -1 if backwards else 1] for name in place]
    ), jaws
