"""The LHC at injection: its knobs, slicing and correctors, and how WISE names and orients its magnets."""

import re
from collections.abc import Mapping
from typing import Any

from caveat.aperture.kernel.lattice import SPEED_OF_LIGHT

MOMENTUM = 450e9
OCTUPOLE_PER_AMPERE = 378_600 / 550
"""∂³B/∂x³ of a Landau octupole in T/m³: its rated field over its rated current."""
ARC_MAGNETS = {r"mb\..*": 1, r"mq\..*": 2}


def paper_space(integer_x: int, integer_y: int) -> dict[str, Any]:
    return {
        "qx": {"low": integer_x + 0.1, "high": integer_x + 0.5, "step": 0.005},
        "qy": {"low": integer_y + 0.1, "high": integer_y + 0.5, "step": 0.005},
        "chromaticity": {"low": 0, "high": 30, "step": 2},
        "octupole_current": {"low": -40, "high": 40, "step": 5},
    }


def defaults(content: Mapping[str, Any]) -> dict[str, Any]:
    momentum = content["lattice"].get("momentum")
    momentum = momentum if isinstance(momentum, int | float) and momentum > 0 else MOMENTUM
    k3 = OCTUPOLE_PER_AMPERE * SPEED_OF_LIGHT / momentum
    filled: dict[str, Any] = {
        "lattice": {
            "lines": ["lhcb1", "lhcb2"],
            "reverse": ["lhcb2"],
            "particle": "proton",
            "momentum": MOMENTUM,
            "variables": {"vrf400": 8.0, "lagrf400.b1": 0.5, "lagrf400.b2": 0.0},
            "slices": {".*": 1, "mb.*": 2, "mq([wym]|tl).*": 4, r"mq\..*": 2, "mqx.*": 16},
            "phase_between": ["ip1", "ip5"],
        },
        "knobs": {
            "tunes": ["dqx.b{beam}", "dqy.b{beam}"],
            "chromaticities": ["dqpx.b{beam}", "dqpy.b{beam}"],
            "parameters": {"octupole_current": {"kof.b{beam}": k3, "kod.b{beam}": k3}},
        },
        "parameters": paper_space(62, 60),
        "scan": {"step": 1.0},
    }
    if "errors" in content:
        sectors = [(point, point % 8 + 1) for point in range(1, 9)]
        corrections = [
            {"knob": f"{family}.a{a}{b}b{{beam}}", "order": order, "magnets": rf"mb\.\w+(r{a}|l{b})\..*"}
            for a, b in sectors
            for family, order in (("kcs", 3), ("kcd", 5))
        ]
        filled["errors"] = {"magnets": ARC_MAGNETS, "naming": "lhc", "corrections": corrections}
    return filled


def plain_name(name: str) -> str:
    """A magnet's name without its beam (mb.a8r1.b1, mqxa.1r1/lhcb1) or, in WISE, its aperture (mb.a8r1.v1).

    The beams swap apertures at each experiment, so only WISE's column `beam` tells which is whose.
    """
    return re.sub(r"(\.[bv][12]|/.*)$", "", name)


def orientation(beam: int) -> int:
    """WISE measures a magnet from the end at which beam 2 enters it."""
    return -1 if beam == 1 else 1
