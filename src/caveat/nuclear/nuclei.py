"""Lists of nuclei, as tables of N and Z: by name, by chain, or the whole chart."""

import re
import warnings
from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
import periodictable

from caveat.errors import CaveatError, CaveatWarning
from caveat.io import listing
from caveat.nuclear.formulas import LAST_CLOSURE
from caveat.nuclear.liquid_drop import LiquidDrop
from caveat.nuclear.model import MassModel
from caveat.nuclear.reading import read_masses

SYMBOLS = {element.number: element.symbol for element in periodictable.elements if element.number} | {
    119: "Uue",
    120: "Ubn",
}
_PROTONS = {symbol.lower(): z for z, symbol in SYMBOLS.items()}
PAST_DRIP_LINE = 6
"""Neutrons. A drip line is only roughly known."""


def nucleus_name(n: int, z: int) -> str:
    return f"{SYMBOLS[z]}{n + z}" if z in SYMBOLS else f"Z{z}N{n}"


def named(names: Iterable[str] | str) -> pd.DataFrame:
    """From names such as Ca54, 54Ca or ca-54."""
    pairs = []
    for name in [names] if isinstance(names, str) else names:
        match = re.fullmatch(r"(?P<symbol>[A-Za-z]+)-?(?P<a>\d{1,3})", name.strip()) or re.fullmatch(
            r"(?P<a>\d{1,3})-?(?P<symbol>[A-Za-z]+)", name.strip()
        )
        if match is None:
            raise CaveatError(f"A nucleus must be named like Ca54 or 54Ca; got {name!r}.")
        z = _protons(match["symbol"])
        pairs.append((_neutrons(int(match["a"]), z), z))
    return _table(pairs)


def chain(text: str, model: MassModel | None = None) -> pd.DataFrame:
    """The isotopes of an element: "Ca" from one drip line to the other, or "Ca40-60" by mass number.

    The chain reaches past the drip lines of a liquid drop, and past those of `model` if one is given.
    """
    match = re.fullmatch(r"([A-Za-z]+)(?:-?(\d{1,3})-(\d{1,3}))?", text.strip())
    if match is None or (match[2] and int(match[2]) > int(match[3])):
        raise CaveatError(f"A chain must be an element or a rising range, like Ca or Ca40-60; got {text!r}.")
    z = _protons(match[1])
    if not match[2]:
        return _whole_chains([z], model)
    first, last = (_neutrons(int(a), z) for a in match.group(2, 3))
    return _table([(n, z) for n in range(first, last + 1)])


def chart(model: MassModel | None = None) -> pd.DataFrame:
    """The chain of every element."""
    return _whole_chains(list(SYMBOLS), model)


def _table(pairs: list[tuple[int, int]]) -> pd.DataFrame:
    return pd.DataFrame([(nucleus_name(n, z), n, z) for n, z in pairs], columns=["nucleus", "N", "Z"])


def _protons(symbol: str) -> int:
    if symbol.lower() not in _PROTONS:
        raise CaveatError(f"An element must be given by its symbol, such as Ca; got {symbol!r}.")
    return _PROTONS[symbol.lower()]


def _neutrons(a: int, z: int) -> int:
    if a < z:
        raise CaveatError(f"A mass number of {SYMBOLS[z]} must be at least its {z} protons; got {a}.")
    return a - z


def _most_neutrons(z: int) -> int:
    """Where the search for a drip line ends. A model fitted to few nuclei may have none."""
    return min(3 * z + 30, LAST_CLOSURE)


def _whole_chains(elements: list[int], model: MassModel | None) -> pd.DataFrame:
    ends = [_drop_drip_lines(z) for z in elements]
    if model is not None:
        own = _model_drip_lines(elements, model)
        ends = [(min(*a, *b), max(*a, *b)) for a, b in zip(ends, own, strict=True)]
    spans = dict(zip(elements, ends, strict=True))
    if endless := [SYMBOLS[z] for z, (_, last) in spans.items() if last >= _most_neutrons(z) - 1]:
        message = (
            f"The model has no drip line up to N = 3 Z + 30 or {LAST_CLOSURE}, where the chain ends, "
            f"for {listing(endless)}."
        )
        warnings.warn(message, CaveatWarning, stacklevel=3)
    return _table(
        [
            (n, z)
            for z, (first, last) in spans.items()
            for n in range(max(first - PAST_DRIP_LINE, 1), min(last + PAST_DRIP_LINE, _most_neutrons(z)) + 1)
        ]
    )


def _drop_drip_lines(z: int) -> tuple[int, int]:
    """The least N at which the drop holds its last two protons, and the least at which it drips neutrons."""
    binding, n = bundled_drop().binding_energy, np.arange(3, _most_neutrons(z))
    holds_protons = binding(n, z) > binding(n, max(z - 2, 0))
    holds_neutrons = binding(n, z) > binding(n - 2, z)
    return int(n[holds_protons.argmax()]), int(n[holds_neutrons.argmin()])


def _model_drip_lines(elements: list[int], model: MassModel) -> list[list[int]]:
    """For each element, the least N with a positive S_2p and the greatest with a positive S_2n, if any.

    A closed shell can bind nuclei again beyond the first that is unbound, so the whole range is searched.
    """
    pairs = {(n, z - less) for z in elements for less in (0, 2) for n in range(1, _most_neutrons(z) + 1)}
    nuclei = pd.DataFrame(sorted(pair for pair in pairs if pair[1] > 0), columns=["N", "Z"])
    binding = pd.Series(model.estimate(nuclei).mean, pd.MultiIndex.from_frame(nuclei)).unstack()
    ends = []
    for z in elements:
        own = binding[z].loc[: _most_neutrons(z)]
        holds_protons, holds_neutrons = own.sub(binding.get(z - 2, 0)).dropna() > 0, own.diff(2) > 0
        ends.append([*holds_protons.index[holds_protons][:1], *holds_neutrons.index[holds_neutrons][-1:]])
    return ends


@cache
def bundled_drop() -> LiquidDrop:
    return LiquidDrop.fit(read_masses())
