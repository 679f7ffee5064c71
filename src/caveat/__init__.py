"""Fast surrogates of simulations, with calibrated error bars and a verdict on every prediction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from caveat.errors import CaveatError, CaveatWarning

if TYPE_CHECKING:
    from caveat.estimate import Estimate
    from caveat.learning.campaign import Campaign
    from caveat.learning.command import Command
    from caveat.learning.status import read_status
    from caveat.report.model_page import make_report
    from caveat.studies.comparison.run import compare
    from caveat.studies.tuning import tune
    from caveat.surrogate import Surrogate, load
    from caveat.tables.reading import read_table

__all__ = [
    "Campaign",
    "CaveatError",
    "CaveatWarning",
    "Command",
    "Estimate",
    "Surrogate",
    "compare",
    "load",
    "make_report",
    "read_status",
    "read_table",
    "tune",
]

# Imported on first use, so that `caveat --help` does not wait for torch.
_HOMES = {
    "Campaign": "learning.campaign",
    "Command": "learning.command",
    "read_status": "learning.status",
    "Estimate": "estimate",
    "Surrogate": "surrogate",
    "compare": "studies.comparison.run",
    "tune": "studies.tuning",
    "make_report": "report.model_page",
    "load": "surrogate",
    "read_table": "tables.reading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'caveat' has no attribute {name!r}")
    return getattr(import_module(f"caveat.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
