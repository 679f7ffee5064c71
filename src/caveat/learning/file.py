"""The campaign file."""

import tomllib
from pathlib import Path
from typing import Any

from caveat.errors import CaveatError
from caveat.files import PathLike


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CaveatError(f"Cannot read {path}: {error.strerror or error}.") from None
    except ValueError as error:
        raise CaveatError(f"{path} must be a TOML file; got: {error}.") from None
