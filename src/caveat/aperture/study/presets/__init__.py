"""Ready-made parts of a study. A preset only fills in keys, and the study file may override any of them."""

from collections.abc import Mapping
from typing import Any

from caveat.aperture.study.presets import lhc, small_ring

PRESETS = {"lhc": lhc.defaults, "small_ring": small_ring.defaults}
MERGED = ("variables", "slices", "parameters")
"""Tables to which a study adds. It replaces any other value whole."""


def with_preset(content: Mapping[str, Any]) -> dict[str, Any]:
    lattice = content.get("lattice")
    name = lattice.get("preset") if isinstance(lattice, Mapping) else None
    if not isinstance(name, str) or name not in PRESETS:
        return dict(content)
    filled = PRESETS[name](content)
    for title, section in content.items():
        if not isinstance(section, Mapping):
            filled[title] = section
            continue
        preset = filled.setdefault(title, {})
        if title == "parameters" and {"chromaticity_x", "chromaticity_y"} & set(section):
            del preset["chromaticity"]
        for key, value in section.items():
            adds = key in MERGED and isinstance(value, Mapping)
            preset[key] = {**preset.get(key, {}), **value} if adds else value
    return filled
