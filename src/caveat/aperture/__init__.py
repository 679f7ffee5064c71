"""Dynamic aperture: a fast thin-lens tracker, and scans over an accelerator's settings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from caveat.extras import require

if TYPE_CHECKING:
    from caveat.aperture.machine import Machine
    from caveat.aperture.optics import NoOptics
    from caveat.aperture.plots import plot_aperture, plot_stability
    from caveat.aperture.results import Scan
    from caveat.aperture.sampling import configurations
    from caveat.aperture.scanning import estimate_cost, scan
    from caveat.aperture.simulation import Simulator
    from caveat.aperture.study import Study
    from caveat.aperture.tracker import Tracker

__all__ = [
    "Machine",
    "NoOptics",
    "Scan",
    "Simulator",
    "Study",
    "Tracker",
    "configurations",
    "estimate_cost",
    "plot_aperture",
    "plot_stability",
    "scan",
]

# Imported on first use: a scan's workers have no need of xtrack, and `Tracker` none of pandas.
_HOMES = {
    "Machine": "machine",
    "NoOptics": "optics",
    "Scan": "results",
    "Simulator": "simulation",
    "Study": "study",
    "Tracker": "tracker",
    "configurations": "sampling",
    "estimate_cost": "scanning",
    "plot_aperture": "plots",
    "plot_stability": "plots",
    "scan": "scanning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'caveat.aperture' has no attribute {name!r}")
    require("aperture", "numba", "xtrack", "platformdirs")
    return getattr(import_module(f"caveat.aperture.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
