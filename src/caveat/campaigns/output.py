"""Finds the targets in what a program has printed. Where two readings are possible, it takes neither."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from caveat.campaigns.running import SimulationError

# Fortran writes D or Q for E, and no letter at all before an exponent of three digits.
NUMBER = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+))(?:[edq]([-+]?\d+))?|([-+]?\d*\.\d+)([-+]\d{3})", re.I)
NOT_FINITE = re.compile(r"[-+]?(nan[qs]?(\(\w*\))?|inf(inity)?|1\.#(inf|ind|[qs]nan)0*)", re.I)
WHOLE_NUMBER = re.compile(r"[-+]?\d+")
# A unit or a remark may follow a number, but not more of it: "1 234", "1.5 E-3", "2 x 10^3", "3 of 10".
CONTINUATION = re.compile(r"(?!\+/?-|1/[^\W\d])(?:[-+*/×·^=>,;\s]|x|of|[ed](?=[-+\d]))*\.?\d", re.I)
SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")


def read_results(text: str, targets: list[str]) -> Mapping[str, Any]:
    # A progress line is often rewritten after a bare carriage return.
    lines = [line.strip() for line in re.split(r"[\r\n]", text) if line.strip()] or [""]
    for candidate in (text, lines[-1]):
        with suppress(ValueError):
            if isinstance(found := json.loads(candidate), dict):
                return found
    values: dict[str, float] = {}
    mentions: dict[str, re.Match[str] | None] = {}
    for name in targets:
        own, mentions[name] = _lines_about(name, lines, targets)
        if own is not None:
            values[name] = _value(name, own)
    if not values:
        with suppress(ValueError):
            values = _last_row(lines, targets)
    for name, mention in mentions.items():
        if mention:
            _check_agrees(name, values.get(name), mention)
    if not values:
        raise SimulationError(
            f"The output must give {', '.join(targets)} as JSON, as lines of name = value, or as a last line "
            f"of numbers; got {lines[-1]!r:.200}."
        )
    return values


def read_number(word: str) -> float:
    if NOT_FINITE.fullmatch(word):
        return math.nan
    if found := NUMBER.fullmatch(word):
        return float(f"{found[1] or found[3]}e{found[2] or found[4] or 0}")
    raise ValueError(word)


def _lines_about(name: str, lines: list[str], targets: list[str]) -> tuple[str | None, re.Match[str] | None]:
    """What follows the sign in the last line of `name = value`, and the last mention from there on.

    Another letter case counts only where the target's own is absent, since q and Q may differ.
    """
    start = re.compile(rf"({re.escape(name)})\s*[=:]\s*(.*)", re.I)
    found = [(row, match[1], match[2]) for row, line in enumerate(lines) if (match := start.match(line))]
    exact = any(spelt == name for _, spelt, _ in found)

    def counts(spelt: str) -> bool:
        return spelt == name or not (exact or spelt in targets)

    own = [(row, value) for row, spelt, value in found if counts(spelt)]
    row, value = own[-1] if own else (0, None)
    if value == "" and len(own) == len(targets) == 1 and row == len(lines) - 2:
        return None, None  # MATLAB prints the number below its name.
    # A colon before a word or nothing, as in "Writing y: done", is only prose.
    mention = re.compile(
        rf"(?<![\w./])({re.escape(name)})[\"']?\s*(?:\[[^]]*\]\s*|\([^)]*\)\s*)?"
        r"(?:=|:(?=\s*(?:[-+.\d*]|(?:nan|inf|infinity|null)\b)))",
        re.I,
    )
    matches = (match for line in lines[row:] for match in mention.finditer(line) if counts(match[1]))
    return value, [None, *matches][-1]


def _value(name: str, text: str) -> float:
    try:
        return _leading_number(text)
    except ValueError:
        cause = " Stars mean that it overflowed its format." * text.startswith("**")
        raise SimulationError(
            f"The output must give {name} as one number; got {f'{name} = {text}'!r:.200}.{cause}"
        ) from None


def _leading_number(text: str) -> float:
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    if CONTINUATION.match(rest):
        raise ValueError(text)
    return read_number(word.rstrip(",;"))


def _check_agrees(name: str, value: float | None, mention: re.Match[str]) -> None:
    """After `y = 7`, `final y = 8` is the result and `error in y = 8` is not. No rule tells them apart."""
    with suppress(ValueError):
        other = _leading_number(mention.string[mention.end() :].rstrip("}"))
        if value is not None and (other == value or math.isnan(value)):
            return
    raise SimulationError(
        f"The output must give {name} last on a line that begins '{name} ='; got {mention.string!r:.200}."
    )


def _is_row(line: str) -> bool:
    first = SEPARATOR.split(line, maxsplit=1)[0]
    return bool(NUMBER.fullmatch(first) or NOT_FINITE.fullmatch(first))


def _last_row(lines: list[str], targets: list[str]) -> dict[str, float]:
    """In the order of `targets`, unless the rows of numbers have a header that names them."""
    words = SEPARATOR.split(lines[-1])
    numbers = list(map(read_number, words))
    above = next((line for line in reversed(lines) if not _is_row(line)), "")
    header = [word.strip("\"'") for word in SEPARATOR.split(above.lstrip("# "))]
    if len(header) == len(numbers) and all(header.count(name) == 1 for name in targets):
        return {name: numbers[header.index(name)] for name in targets}
    if len(lines) > 1 and len(targets) == 1 and WHOLE_NUMBER.fullmatch(lines[-1]):
        raise SimulationError(
            f"The output must give {targets[0]} by name, as in '{targets[0]} = 3', since a whole number "
            f"at the end of a log may be a counter; got {lines[-1]!r:.200}."
        )
    return dict(zip(targets, numbers, strict=True))
