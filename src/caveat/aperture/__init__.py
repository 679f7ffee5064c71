"""Dynamic aperture: a fast thin-lens tracker, scans over an accelerator's settings, and surrogates."""

from typing import Any

import lazy_loader

from caveat.extras import require

# Imported on first use: a scan's workers have no need of xtrack, and `Tracker` none of pandas.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__:
        require("aperture", "numba", "xtrack", "cpymad", "platformdirs")
    return _load(name)
