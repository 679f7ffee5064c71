"""Names what to install, and on which Python, where a feature's library is missing."""

import sys
from importlib.util import find_spec

from caveat.errors import CaveatError

ONLY_ON_3_14 = {"h5py", "numba_cuda", "onnxruntime", "xdeps", "xobjects", "xsuite", "xtrack"}
"""They have no build for a later Python, so pyproject.toml leaves them out there."""


def require(extra: str | None, *modules: str) -> None:
    """With no `extra`, the modules come with a plain install."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise CaveatError(f"This needs {how_to_get(extra, *missing)}")


def how_to_get(extra: str | None, *modules: str) -> str:
    """The end of a sentence, such as "This needs"."""
    command = f'pip install ".[{extra}]"' if extra else "pip install ."
    unbuilt = [module for module in modules if module in ONLY_ON_3_14]
    if unbuilt and sys.version_info[:2] > (3, 14):
        return (
            f"{unbuilt[0]}, which has no build for Python {sys.version_info[0]}.{sys.version_info[1]} yet. "
            f"With Python 3.14, in caveat's folder, run: {command}"
        )
    origin = f", from the extra {extra!r}" if extra else ""
    return f"{modules[0]}{origin}. In caveat's folder, run: {command}"
