"""Runs a lattice's statements in MAD-X itself, in a process that can open no file."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, STDOUT
from tempfile import TemporaryDirectory
from typing import Any, TextIO

from minrpc.client import Client, RemoteProcessCrashed

from caveat.aperture.study.madx_text import Script
from caveat.errors import CaveatError

MESSAGE = re.compile(r"^[-+=]{5,} (fatal|error|warning):(.*)", re.IGNORECASE | re.MULTILINE)
ROUTINE = "implicit element re-definition ignored"
"""MAD-X says this of every element that two sequences share."""


class Madx:
    def __init__(self, library: Any, log: TextIO) -> None:
        self.library, self._log = library, log
        """`cpymad.libmadx`, in the other process."""
        self.warnings: list[str] = []

    def run(self, statement: str, file: str = "") -> None:
        try:
            succeeded = self.library.input(statement)
        except RuntimeError:
            succeeded = False
        said = [(kind.lower(), " ".join(text.split())) for kind, text in MESSAGE.findall(self._log.read())]
        said = [(kind, text) for kind, text in said if ROUTINE not in text]
        errors = [text for kind, text in said if kind != "warning" or " open " in text]
        place = f"`{statement:.80}`" + f" in {file}" * bool(file)
        if errors or not succeeded:
            reason = next(iter(errors + [text for _, text in said]), "it gave no reason")
            raise CaveatError(f"MAD-X stopped at {place}: {reason:.160}.")
        self.warnings += [f"{text:.120}, at {place}" for _, text in said]

    def read(self, script: Script) -> None:
        flags = "+".join(script.refusals)
        for file, statement in script.statements:
            self.run(statement, file)
            if flags and self.library.eval(flags):
                raise CaveatError(
                    next(why for flag, why in script.refusals.items() if self.library.eval(flag))
                )


@contextmanager
def started() -> Iterator[Madx]:
    with TemporaryDirectory(prefix="caveat-madx-") as folder:
        path = Path(folder) / "log"
        with path.open("wb") as output, path.open(errors="replace") as log:
            client, process = Client.spawn_subprocess(cwd=folder, stdin=DEVNULL, stdout=output, stderr=STDOUT)
            try:
                madx = Madx(client.get_module("cpymad.libmadx"), log)
                madx.library.start()
                if sys.platform != "win32":
                    import resource

                    # A macro can spell a statement in pieces, which `Script` does not see. With no file
                    # descriptors nothing is read or written, and a shell cannot load its libraries.
                    for limit in (resource.RLIMIT_CORE, resource.RLIMIT_NOFILE):
                        client.get_module("resource").setrlimit(limit, (0, 0))
                madx.run("option, -echo, -info, -twiss_print, missing_file_fatal;")
                yield madx
            except RemoteProcessCrashed:
                reason = next((text.strip() for _, text in MESSAGE.findall(log.read())[::-1]), "it crashed")
                raise CaveatError(f"MAD-X stopped while it gave out the ring: {reason:.160}.") from None
            finally:
                process.kill()
                process.wait()
                # A request to a dead process closes the connection.
                with suppress(RuntimeError):
                    client.get_module("os").getpid()
