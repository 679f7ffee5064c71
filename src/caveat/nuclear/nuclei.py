"""Lists of nuclei, as tables of N and Z: by name, by chain, or the whole chart."""

import re
from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
import periodictable

from caveat.errors import CaveatError
from caveat.nuclear.liquid_drop import LiquidDrop
from caveat.nuclear.reading import read_masses

SYMBOLS = {element.number: element.symbol for element in periodictable.elements if element.number} | {
    119: "Uue",
    120: "Ubn",
}
_PROTONS = {symbol.lower(): z for z, symbol in SYMBOLS.items()}
MAX_NEUTRONS = 999
PAST_DRIP_LINE = 6
"""Neutrons. The liquid drop only roughly knows where a chain ends."""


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


def chain(text: str) -> pd.DataFrame:
    """The isotopes of an element: "Ca" from one drip line to the other, or "Ca40-60" by mass number."""
    match = re.fullmatch(r"([A-Za-z]+)(?:-?(\d{1,3})-(\d{1,3}))?", text.strip())
    if match is None or (match[2] and int(match[2]) > int(match[3])):
        raise CaveatError(f"A chain must be an element or a rising range, like Ca or Ca40-60; got {text!r}.")
    z = _protons(match[1])
    first, last = (_neutrons(int(a), z) for a in match.group(2, 3)) if match[2] else _drip_lines(z)
    return _table([(n, z) for n in range(first, last + 1)])


def chart() -> pd.DataFrame:
    """The chain of every element."""
    return pd.concat(map(chain, SYMBOLS.values()), ignore_index=True)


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


def _drip_lines(z: int) -> tuple[int, int]:
    """The least and the greatest N at which the drop holds its last two protons and its last two neutrons."""
    binding, n = bundled_drop().binding_energy, np.arange(3, MAX_NEUTRONS)
    holds_protons = binding(n, z) > binding(n, max(z - 2, 0))
    holds_neutrons = binding(n, z) > binding(n - 2, z)
    first, last = int(n[holds_protons.argmax()]), int(n[holds_neutrons.argmin()])
    return max(first - PAST_DRIP_LINE, 1), last + PAST_DRIP_LINE


@cache
def bundled_drop() -> LiquidDrop:
    return LiquidDrop.fit(read_masses())
