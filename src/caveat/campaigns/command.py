"""A simulator that is another program."""

import difflib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from caveat.campaigns.diagnostics import own_message
from caveat.campaigns.output import read_results
from caveat.campaigns.running import SimulationError
from caveat.campaigns.running.process import ending
from caveat.errors import CaveatError
from caveat.io.files import PathLike

TAIL_BYTES = 2**20
"""Of the output, in which the results are looked for."""
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
FORMAT_SPEC = re.compile(r"(:\S+|![rs])$")
TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
ENVIRONMENT = {"GFORTRAN_UNBUFFERED_PRECONNECTED": "y"}
"""Otherwise gfortran buffers what goes to a file, and an abort loses the program's last messages."""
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
            code = subprocess.run(
                arguments, stdin=stdin, stdout=stdout, stderr=stderr, cwd=place, env=ENVIRONMENT | os.environ
            ).returncode
        if code:
            raise _failure(f"The command {ending(code)}.", own_message(_tail(err), _tail(out)), err)
        # Fortran's STOP with a message exits with 0, so standard error may also explain a missing result.
        source = out if self.output is None else place / self.output
        if not source.is_file():
            raise _failure(f"The command wrote no {self.output}.", own_message(_tail(err), _tail(out)), err)
        try:
            return read_results(_tail(source), targets)
        except SimulationError as error:
            raise _failure(str(error), own_message(_tail(err), ""), err) from None


def _failure(problem: str, message: str, stderr: Path) -> SimulationError:
    return SimulationError(" ".join(filter(None, [problem, message, f"(see {stderr})"])))


def _tail(path: Path) -> str:
    start = max(path.stat().st_size - TAIL_BYTES, 0)
    with path.open("rb") as file:
        file.seek(start)
        text = TERMINAL_CODE.sub("", file.read().decode("utf-8-sig", errors="replace"))
    # The end of a line that was cut could pass for a result.
    return re.sub(r"\A[^\r\n]*", "…", text) if start else text
