"""Finds what a study names in a lattice: lines, variables, and elements by pattern."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from caveat.errors import CaveatError

COPY = re.compile(r"(\[\d+\])?(::\d+)?$")
"""How MAD-X, and xtrack's tables, number the placements of one element."""


def placement(name: str, count: int) -> str:
    """A name of its own for an element where it is placed for the second time or later: `mb[2]`."""
    return f"{name}[{count}]" if count > 1 else name


def defined_name(name: str) -> str:
    """Without the number of its placement."""
    return COPY.sub("", name, count=1)


def chosen_line(lines: list[str], available: Iterable[str], beam: int) -> str:
    available = list(available)
    if not available:
        raise CaveatError("lattice.files must define a sequence or a line; got none.")
    if not lines and len(available) != 1:
        raise CaveatError(f"lattice.lines must choose among the lattice's lines {available}; got none.")
    return known(lines[beam - 1] if lines else available[0], available, "line")


def known(name: str, names: Iterable[str], kind: str) -> str:
    """The name as the lattice spells it: MAD-X's names arrive in lower case."""
    names = list(names)
    for spelling in (name, name.lower()):
        if spelling in names:
            return spelling
    close = get_close_matches(name.lower(), names, n=3)
    raise CaveatError(
        f"The lattice has no {kind} {name!r}" + (f"; it has {', '.join(close)}." if close else ".")
    )


def matching(names: Iterable[str], pattern: str, beam: int) -> list[str]:
    fits = re.compile(for_beam(pattern, beam), re.IGNORECASE).fullmatch
    if found := [name for name in dict.fromkeys(names) if fits(defined_name(name))]:
        return found
    raise CaveatError(f"A pattern must match the whole name of an element; '{pattern}' matches none.")


def for_beam(text: str, beam: int) -> str:
    return text.replace("{beam}", str(beam))
