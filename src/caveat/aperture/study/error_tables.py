"""Reads tables of field errors: a TFS file for each seed, as WISE writes them, or an archive of seeds."""

import glob
import gzip
import re
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from caveat.errors import CaveatError


def seeds_in(name: Path) -> dict[int, Path]:
    """The file of each seed, from a name with `{seed}` in it, from an archive, or from one seed's file."""
    if name.suffix == ".npz":
        return dict.fromkeys(range(1, _archive(name)["milliunits"].shape[2] + 1), name)
    if "{seed}" not in str(name):
        return {1: name}
    parts = str(name).split("{seed}")
    pattern = re.compile("([0-9]+)".join(map(re.escape, parts)))
    found = filter(None, map(pattern.fullmatch, glob.glob("*".join(map(glob.escape, parts)))))
    if files := dict(sorted((int(match[1]), Path(match[0])) for match in found)):
        return files
    raise CaveatError(f"At least one file must fit {name}; got none.")


def read_errors(path: Path, seed: int) -> pd.DataFrame:
    """Columns b1, a1, b2… in units of 10⁻⁴, by lower-case name; and perhaps `beam`, which is 0 for both."""
    if path.suffix != ".npz":
        return read_tfs(path)
    archive = _archive(path)
    units = archive["milliunits"][..., seed - 1].T / 1000
    table = pd.DataFrame(units, index=np.char.lower(archive["name"]), columns=archive["column"])
    return table.assign(beam=archive["beam"])


def read_tfs(path: Path) -> pd.DataFrame:
    """A table of numbers by NAME. WISE leaves names unquoted even where they hold a space."""
    lines = [line.strip() for line in read_text(path).lower().splitlines()]
    header = next((line[1:].split() for line in lines if line.startswith("*")), [])
    if header[:1] != ["name"]:
        raise CaveatError(
            f"{path} must be a TFS table whose first column is NAME; got {header[:1] or 'no header'}."
        )
    rows = [line.rsplit(maxsplit=len(header) - 1) for line in lines if line and line[0] not in "@*$#!"]
    table = pd.DataFrame(rows).reindex(columns=range(len(header))).set_axis(header, axis=1).set_index("name")
    table = table.apply(pd.to_numeric, errors="coerce").rename(index=lambda name: name.strip('"'))
    if len(broken := table.index[~np.isfinite(table.to_numpy(float)).all(axis=1)]):
        raise CaveatError(f"Each row of {path} must have {len(header) - 1} numbers; {broken[0]!r} does not.")
    return table


def read_text(path: Path) -> str:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise CaveatError(f"Cannot read {path}: {error}.") from None
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _archive(path: Path) -> dict[str, np.ndarray]:
    try:
        return _arrays(path, path.stat().st_mtime_ns)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        wanted = "name, beam, column and milliunits[column, magnet, seed]"
        raise CaveatError(f"{path} must be an archive of {wanted}; got: {error}.") from None


@lru_cache(maxsize=1)
def _arrays(path: Path, modified: int) -> dict[str, np.ndarray]:
    with np.load(path) as archive:
        arrays = {key: archive[key] for key in ("name", "beam", "column", "milliunits")}
    if arrays["milliunits"].shape[:-1] != (len(arrays["column"]), len(arrays["name"])):
        raise ValueError(f"the shape {arrays['milliunits'].shape}")
    return arrays
