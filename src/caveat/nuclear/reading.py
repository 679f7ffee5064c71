"""One reader for every kind of mass table."""

from pathlib import Path

import pandas as pd

from caveat.errors import CaveatError
from caveat.io import PathLike
from caveat.nuclear.ame import is_ame, parse_ame
from caveat.nuclear.bundled import bundled_masses
from caveat.nuclear.mass_explorer import is_mass_explorer, parse_mass_explorer

MAX_BYTES = 2**24
"""Some ten times the largest mass table, so that a wrong file is refused without being read whole."""


def read_masses(path: PathLike | None = None) -> pd.DataFrame:
    """An AME or MassExplorer table, told apart by content; with no path, the masses in `periodictable`.

    Gives `N`, `Z`, the total `binding_energy` and its `uncertainty` in MeV, and `origin`: "measured",
    "estimated" (AME's `#`) or "calculated". Rows are in order of Z, then N.
    """
    if path is None:
        return bundled_masses()
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CaveatError(f"Cannot read {path}: {error.strerror or error}.") from error
    if len(content) > MAX_BYTES:
        raise CaveatError(f"A mass table must be at most {MAX_BYTES // 2**20} MiB; got more in {path}.")
    lines = [line.decode("utf-8-sig", "replace") for line in content.splitlines()]
    if is_ame(lines):
        return parse_ame(lines, str(path))
    if is_mass_explorer(lines):
        return parse_mass_explorer(lines, str(path))
    first = next((line.strip() for line in lines if line.strip()), None)
    found = "is empty" if first is None else f"starts with {first[:40]!r}"
    raise CaveatError(
        f"A mass table must be an AME or MassExplorer text file with its header; got {path}, which {found}."
    )
