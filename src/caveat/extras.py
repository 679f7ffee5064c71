"""Names the extra to install, where a feature's library is missing."""

from importlib.util import find_spec

from caveat.errors import CaveatError


def require(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise CaveatError(
                f"This needs {module}, from the extra {extra!r}. In caveat's folder, run: "
                f'pip install ".[{extra}]"'
            )
