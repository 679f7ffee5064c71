"""A simulator that is another program."""

import difflib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from caveat.campaigns.running import SimulationError
from caveat.campaigns.running.process import ending
from caveat.errors import CaveatError
from caveat.io.files import PathLike

TAIL_BYTES = 2**20
"""Of the output, in which the results are looked for."""
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
FORMAT_SPEC = re.compile(r"(:\S+|![rs])$")
SHELL_WORDS = ("<", ">", ">>", "2>", "2>&1", "|", "&&")


class Command:
    """A program with its arguments, in which {name} stands for the value of an input. No shell sees them.

    Each run has an empty working folder of its own, and gets all inputs as JSON on standard input and in
    `inputs.json`. It gives its results on standard output, or in the file `output`: as a JSON object, as
    lines of `name = value`, or as a last line with a number for each target. Arguments that name files in
    `folder` are made absolute.
    """

    def __init__(self, arguments: Sequence[Any], output: str | None = None, folder: PathLike = ".") -> None:
        if isinstance(arguments, str) or not arguments:
            raise CaveatError(
                f'A command must be a list of arguments, such as ["./simulate", "{{x}}"]; got {arguments!r}.'
            )
        if output is not None and (os.path.isabs(output) or ".." in Path(output).parts):
            raise CaveatError(
                f"Runs must not share an output, so it lies in a run's own folder; got {output}."
            )
        self.given, self.output = [str(each) for each in arguments], output
        self.arguments = [
            os.path.abspath(Path(folder, each))
            if os.path.isfile(Path(folder, each)) and each != output
            else each
            for each in self.given
        ]

    def check(self, inputs: list[str], local: bool) -> None:
        if local and shutil.which(self.arguments[0]) is None:
            raise CaveatError(f"A command must begin with a program that can be run; got {self.given[0]!r}.")
        for argument in self.given:
            if argument in SHELL_WORDS:
                raise CaveatError(
                    f"No shell reads a command, so redirections and pipes belong in a script; got {argument}."
                )
            for name in set(PLACEHOLDER.findall(argument)) - set(inputs):
                # Other braces may be the program's own syntax.
                bare = FORMAT_SPEC.sub("", name).strip().lower()
                close = difflib.get_close_matches(bare, map(str.lower, inputs), cutoff=0.8)
                if close or (name.isidentifier() and argument.rpartition("=")[2] == f"{{{name}}}"):
                    raise CaveatError(
                        f"A placeholder must name an input ({', '.join(inputs)}), with no format; "
                        f"got {{{name}}}."
                    )

    def run(self, point: Mapping[str, Any], targets: list[str], place: Path) -> Mapping[str, Any]:
        # An interrupted attempt may have left results behind.
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir(parents=True)
        given, out, err = (place / name for name in ("inputs.json", "stdout.txt", "stderr.txt"))
        given.write_text(json.dumps(point))
        arguments = [
            PLACEHOLDER.sub(lambda found: str(point.get(found[1], found[0])), each) for each in self.arguments
        ]
        with given.open("rb") as stdin, out.open("wb") as stdout, err.open("wb") as stderr:
            code = subprocess.run(arguments, stdin=stdin, stdout=stdout, stderr=stderr, cwd=place).returncode
        if code:
            raise SimulationError(f"The command {ending(code)}. {_last_line(_tail(err))[:300]}".strip())
        if self.output is not None and not (place / self.output).is_file():
            raise SimulationError(f"The command wrote no {self.output}.")
        return read_results(_tail(out if self.output is None else place / self.output), targets)


def read_results(text: str, targets: list[str]) -> Mapping[str, Any]:
    # A progress line is often rewritten after a bare carriage return.
    text = text.replace("\r", "\n")
    last = _last_line(text)
    for candidate in (text, last):
        with suppress(ValueError):
            if isinstance(found := json.loads(candidate), dict):
                return found
    # A later line replaces an earlier one, as in the log of an iteration.
    named = {name: values[-1] for name in targets if (values := _values_of(name, text, targets))}
    words = named.values() if named else re.split(r"\s*[,;]\s*|\s+", last)
    try:
        # Fortran writes exponents with a D.
        numbers = [float(word.lower().replace("d", "e")) for word in words]
        return dict(zip(named or targets, numbers, strict=True))
    except ValueError:
        raise SimulationError(
            f"The output must give {', '.join(targets)} as JSON, as lines of name = value, or as a last line "
            f"of numbers; got {named or last!r:.200}."
        ) from None


def _values_of(name: str, text: str, targets: list[str]) -> list[str]:
    """Another letter case counts only where the target's own is absent, since q and Q may differ."""
    lines = re.findall(rf"^[ \t]*({re.escape(name)})[ \t]*[=:][ \t]*(\S+)", text, re.M | re.I)
    exact = [value for spelt, value in lines if spelt == name]
    return exact or [value for spelt, value in lines if spelt not in targets]


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - TAIL_BYTES, 0))
        return file.read().decode("utf-8-sig", errors="replace")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()
