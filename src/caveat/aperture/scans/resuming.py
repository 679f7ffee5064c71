"""Keeps results apart that came from the same files, but from a release that read another ring in them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from caveat.aperture.optics.linear import NoOptics
from caveat.aperture.scans import rays
from caveat.aperture.scans.results import Scan
from caveat.aperture.scans.simulation import Simulator
from caveat.aperture.study.columns import UNITS
from caveat.aperture.study.file import PER_CONFIGURATION
from caveat.errors import CaveatError

CONFIGURATIONS = 3
"""Set up again, for each beam."""
TURNS = 5
"""Too few for chaos to show another CPU's rounding."""
ACTION = 50
"""In emittances, which is 10 σ: where an anharmonicity is compared, as a shift of the tune."""


def separated_magnets(simulator: Simulator, beams: Iterable[int]) -> dict[str, list[str]]:
    """For a folder's settings. Up to 0.3.0 such magnets shared a draw, which the optics need not show."""
    names = sorted({name for beam in set(beams) for name in simulator.machine.beam(beam).controls.separated})
    return {"random_errors_for_each_placement_of": names} if names else {}


def check_scan(simulator: Simulator, stored: Scan) -> None:
    table = stored.configurations
    # One without optics shows the least, so it is used only where there is no other.
    done = table["status"] == ("done" if (table["status"] == "done").any() else "failed")
    for row in _spread(table[done]):
        settings = {name: row[name] for name in stored.planned}
        change = _changed_optics(simulator, settings, row)
        if not change and row["status"] == "done":
            change = _changed_losses(simulator, settings, stored.particles(row["config"]))
        if change:
            raise _other_ring(stored.folder, f"for config {row['config']}, {change}")


def check_results(simulator: Simulator, folder: Path, results: pd.DataFrame) -> None:
    """Of a campaign. Rows that the user gave it have no `simulation`."""
    inputs = [name for name in (*simulator.study.space, *PER_CONFIGURATION) if name in results]
    for row in _spread(results.query("status == 'done' and simulation != ''")):
        if change := _changed_optics(simulator, {name: row[name] for name in inputs}, row):
            raise _other_ring(folder, f"for simulation {row['simulation']}, {change}")


def _spread(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """A few rows of each beam, from first to last."""
    return [
        row
        for _, rows in table.groupby(table.get("beam", np.ones(len(table))))
        for row in rows.iloc[np.unique(np.linspace(0, len(rows) - 1, CONFIGURATIONS).astype(int))].to_dict(
            "records"
        )
    ]


def _other_ring(folder: object, change: str) -> CaveatError:
    return CaveatError(
        f"{folder} holds results of another ring than the study's files now give: {change}. "
        "An earlier release may have misread them. Choose a new folder."
    )


def _changed_optics(simulator: Simulator, settings: Mapping[str, Any], stored: Mapping[str, Any]) -> str:
    """The first feature that is no longer as stored, or nothing."""
    try:
        features = simulator.machine.configure(settings).features()
    except NoOptics as reason:
        return "" if stored["status"] == "failed" else str(reason)
    if stored["status"] == "failed":
        return "there were no optics, and now there are"
    action = ACTION * features["geometric_emittance"]
    for name, now in features.items():
        if name in UNITS["1/m"] + UNITS["1/m^2"]:
            allowed = 1e-2 * abs(now) + 1e-5 / action ** (1 + (name in UNITS["1/m^2"]))
        elif name.startswith(("reached_q", "phase")):
            allowed = 1e-4
        else:
            allowed = 1e-2 if "chromaticity" in name else 1e-3 * (abs(now) + name.startswith("alpha"))
        if abs(now - stored.get(name, now)) > allowed:
            return f"{name} was {stored[name]:.6g} and is now {now:.6g}"
    return ""


def _changed_losses(simulator: Simulator, settings: dict[str, Any], stored: pd.DataFrame) -> str:
    """Apertures and fields of high order do not show in the optics."""
    turns = min(TURNS, settings["turns"])
    setup, grid = simulator.machine.configure(settings), rays.polar_grid(simulator.study.scan)
    now = simulator.stability_times(setup, grid, settings | {"turns": turns})
    limit = now.columns[-1]
    count = int((now[limit].to_numpy() != np.minimum(stored[limit].to_numpy(), turns)).sum())
    return f"{count} particles fare otherwise in the first {turns} turns" if count > 0.01 * len(now) else ""
