"""A ring that needs no files: 16 thin FODO cells like those of the LHC's arcs. It is a test bed, not the LHC.

Each cell keeps the LHC's bending angle, and so its dispersion; the maps do not need the ring to close.
"""

from collections.abc import Mapping
from typing import Any

from caveat.aperture.study.presets.lhc import MOMENTUM, paper_space

CELLS = 16
CELL_LENGTH = 106.9
BEND_ANGLE = 0.0153
"""Of the three dipoles in half a cell, which are lumped into one."""
BEND_LENGTH = 42.9
OCTUPOLE_PER_AMPERE = 0.77
"""Integrated strength in m⁻³: the LHC's 168 Landau octupoles, shared among 32."""


def defaults(content: Mapping[str, Any]) -> dict[str, Any]:
    # The LHC dipoles' statistics at injection.
    statistics = {
        "b3": [-4.51, 1.48, 0.31],
        "a3": [-0.13, 0.40, 0.07],
        "b4": [-0.01, 0.11, 0.03],
        "a4": [0.02, 0.28, 0.08],
        "b5": [1.14, 0.55, 0.08],
        "b7": [0.32, 0.16, 0.03],
    }
    return {
        "lattice": {"lines": ["ring", "ring"], "phase_between": ["start", "middle"]},
        "knobs": {
            "tunes": ["kqf", "kqd"],
            "chromaticities": ["ksf", "ksd"],
            "parameters": {"octupole_current": {"ko": OCTUPOLE_PER_AMPERE}},
        },
        "errors": {
            "magnets": {r"mb\..*": 1},
            # Well inside the LHC's 17 mm, so that 32 dipoles do about as much harm as its 1,232.
            "radius": 0.010,
            "random": statistics,
            "corrections": [{"knob": "kcs", "order": 3, "magnets": r"mb\..*"}],
        },
        "parameters": paper_space(4, 4),
    }


def build() -> Any:
    """An `xtrack.Environment` with the line "ring". Its knobs are integrated strengths."""
    import xtrack as xt

    env = xt.Environment()
    env.vars.update({"kqf": 0.0278, "kqd": -0.0280, "ksf": 0.025, "ksd": -0.045, "ko": 0.0, "kcs": 0.0})
    env.new("gap", xt.Drift, length=CELL_LENGTH / 4)
    env.new("cavity", xt.Cavity, voltage=100e6, harmonic=2280, phase=3.141592653589793)
    names = []
    for half in range(2 * CELLS):
        if half % CELLS == 0:
            names.append(env.new("middle" if half else "start", xt.Marker))
        kind = "fd"[half % 2]
        lens = env.new(f"mq{kind}.{half}", xt.Multipole, knl=[0, f"kq{kind}", f"ks{kind}", "ko"])
        bend = env.new(
            f"mb.{half}", xt.Multipole, knl=[BEND_ANGLE, 0, "kcs"], hxl=BEND_ANGLE, length=BEND_LENGTH
        )
        names += [lens, "gap", bend, "gap"]
    env.new_line(name="ring", components=[*names, "cavity"]).particle_ref = xt.Particles(
        "proton", p0c=MOMENTUM
    )
    return env
