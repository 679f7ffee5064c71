"""Dynamic aperture: a fast thin-lens tracker, scans over an accelerator's settings, and surrogates."""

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
    from caveat.aperture.surrogate.confirmation import confirm
    from caveat.aperture.surrogate.data import ApertureData
    from caveat.aperture.surrogate.maps import plot_tune_map, tune_map
    from caveat.aperture.surrogate.model import ApertureModel
    from caveat.aperture.surrogate.optimum import optimise
    from caveat.aperture.surrogate.paper import PaperRows, fit_paper_model
    from caveat.aperture.surrogate.paper_study import read_study, run_study
    from caveat.aperture.surrogate.surface import Surface
    from caveat.aperture.tracker import Tracker

__all__ = [
    "ApertureData",
    "ApertureModel",
    "Machine",
    "NoOptics",
    "PaperRows",
    "Scan",
    "Simulator",
    "Study",
    "Surface",
    "Tracker",
    "configurations",
    "confirm",
    "estimate_cost",
    "fit_paper_model",
    "optimise",
    "plot_aperture",
    "plot_stability",
    "plot_tune_map",
    "read_study",
    "run_study",
    "scan",
    "tune_map",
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
    "ApertureData": "surrogate.data",
    "ApertureModel": "surrogate.model",
    "PaperRows": "surrogate.paper",
    "Surface": "surrogate.surface",
    "confirm": "surrogate.confirmation",
    "fit_paper_model": "surrogate.paper",
    "optimise": "surrogate.optimum",
    "plot_tune_map": "surrogate.maps",
    "read_study": "surrogate.paper_study",
    "run_study": "surrogate.paper_study",
    "tune_map": "surrogate.maps",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'caveat.aperture' has no attribute {name!r}")
    require("aperture", "numba", "xtrack", "platformdirs")
    return getattr(import_module(f"caveat.aperture.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
