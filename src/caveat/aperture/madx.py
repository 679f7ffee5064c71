"""Has Xsuite read MAD-X text, and refuses what Xsuite would pass over although it changes the ring."""

import io
import re
from contextlib import redirect_stdout

import xtrack as xt

from caveat.errors import CaveatError

COMMENT = re.compile(r"/\*.*?\*/|(?:!|//)[^\n]*", re.DOTALL)
COMMAND = re.compile(r"\s*(call|exec|seqedit|ealign|efcomp|seterr|readtable|match)\s*(,|$)", re.IGNORECASE)
MISALIGNMENT = re.compile(r",\s*d(x|y|s|theta|phi|psi)\s*:?=", re.IGNORECASE)
SKIPPED = re.compile(r"Ignoring statement: `(.*?)`", re.DOTALL)
HARMLESS = re.compile(r"if\s*\([^{]*\{|\b(use|option|select|assign)\b[^;}]*|[;}\s]", re.IGNORECASE)


def read_madx(text: str, reverse: list[str]) -> xt.Environment:
    for statement in COMMENT.sub("", text).split(";"):
        if COMMAND.match(statement) or (
            MISALIGNMENT.search(statement) and "translation" not in statement.lower()
        ):
            raise _refusal(statement)
    with redirect_stdout(io.StringIO()) as report:
        env = xt.load(string=text, format="madx", reverse_lines=reverse or None)
    for statement in SKIPPED.findall(report.getvalue()):
        if HARMLESS.sub("", COMMENT.sub("", statement)):
            raise _refusal(statement)
    return env


def _refusal(statement: str) -> CaveatError:
    return CaveatError(
        "MAD-X files must hold only variables, aligned elements and sequences; "
        f"got `{' '.join(statement.split()):.80}`, which Xsuite would not apply. "
        "List called files in lattice.files, or give the finished lattice as xtrack JSON."
    )
