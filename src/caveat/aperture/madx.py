"""Has Xsuite read MAD-X text, and refuses what Xsuite would pass over although it changes the ring."""

import io
import re
from collections.abc import Iterator
from contextlib import redirect_stdout

import xtrack as xt

from caveat.errors import CaveatError

COMMENT = re.compile(r"/\*.*?\*/|(?:!|//)[^\n]*", re.DOTALL)
RETURN = re.compile(r"(?:\A|;)(?=\s*return\s*;)", re.IGNORECASE)
COMMAND = re.compile(
    r"(call|exec|seqedit|ealign|efcomp|seterr|readtable|match|makethin|twiss)\s*(,|$)|use\s*,.*\brange\s*=",
    re.IGNORECASE,
)
MISALIGNMENT = re.compile(r",\s*d(x|y|s|theta|phi|psi)\s*:?=", re.IGNORECASE)
JAW = re.compile(r",\s*[xy]size\s*:?=", re.IGNORECASE)
APERTURE = re.compile(r",\s*aper(ture|type|_v[xy])\s*:?=", re.IGNORECASE)
DEFINITION = re.compile(r"[\w.]+\s*:\s*([\w.]+)")
"""An element, and its class."""
CHANGE = re.compile(r"([\w.]+)\s*,(?!(.*,)?\s*at\s*:?=)", re.IGNORECASE)
"""New attributes for an element, which is not being placed."""
SKIPPED = re.compile(r"Ignoring statement: `(.*?)`", re.DOTALL)
HARMLESS = re.compile(r"if\s*\([^{]*\{|\b(use|option|select|assign)\b[^;}]*|[;}\s]", re.IGNORECASE)


def read_madx(texts: list[str], reverse: list[str]) -> xt.Environment:
    text = "\n".join(map(_before_return, texts))
    if statement := next(_passed_over(text), None):
        raise _refusal(statement)
    with redirect_stdout(io.StringIO()) as report:
        env = xt.load(string=text, format="madx", reverse_lines=reverse or None)
    for statement in SKIPPED.findall(report.getvalue()):
        if HARMLESS.sub("", COMMENT.sub("", statement)):
            raise _refusal(statement)
    return env


def _before_return(text: str) -> str:
    """MAD-X leaves a file at `return`, where Xsuite would read on."""
    code = COMMENT.sub(lambda comment: " " * len(comment[0]), text)
    for found in RETURN.finditer(code):
        if code.count("{", 0, found.start()) == code.count("}", 0, found.start()):
            return text[: found.end()]
    return text


def _passed_over(text: str) -> Iterator[str]:
    """Xsuite makes changes last: too late to place an aperture, or for a class to pass them on."""
    changes: dict[str, str] = {}
    for statement in (" ".join(each.split()) for each in COMMENT.sub("", text).split(";")):
        misaligned = MISALIGNMENT.search(statement) and "translation" not in statement.lower()
        if COMMAND.match(statement) or misaligned or JAW.search(statement):
            yield statement
        elif change := CHANGE.match(statement):
            changes[change[1].lower()] = statement
            if APERTURE.search(statement):
                yield statement
        elif (definition := DEFINITION.match(statement)) and definition[1].lower() in changes:
            yield changes[definition[1].lower()]


def _refusal(statement: str) -> CaveatError:
    return CaveatError(
        "MAD-X files must hold only variables, aligned elements and sequences; "
        f"got `{' '.join(statement.split()):.80}`, which Xsuite would not apply. "
        "List called files in lattice.files, give apertures and a class's attributes where they are defined, "
        "or give the finished lattice as xtrack JSON."
    )
