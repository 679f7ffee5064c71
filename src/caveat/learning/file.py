"""The campaign file."""

import tomllib
from pathlib import Path
from typing import Any

from caveat.errors import CaveatError
from caveat.files import PathLike
from caveat.learning.command import Command
from caveat.learning.plan import Plan, Settings
from caveat.learning.simulator import Named, Simulator


class SimulatorSection(Settings):
    function: str | None = None
    command: list[str | int | float] | str | None = None
    output: str | None = None
    study: str | None = None

    def build(self, folder: Path) -> Simulator:
        """A function or a command; an aperture study is for a higher layer to build."""
        if self.command is not None:
            return Command(self.command, self.output, folder)
        return Named(self.function or "", folder)


class CampaignFile(Plan):
    """Its keys are the arguments of `Campaign`, and its paths start from its own folder."""

    simulator: dict[str, Any]
    inputs: dict[str, Any] | None = None
    pool: str | None = None
    start: str | None = None
    folder: str | None = None
    scheduler: str | None = None
    surrogate: dict[str, Any] | None = None

    @classmethod
    def read(cls, path: Path) -> tuple["CampaignFile", SimulatorSection]:
        file = cls.check(read_toml(path))
        section = SimulatorSection.check(file.simulator, "simulator.")
        kinds = [kind for kind in ("function", "command", "study") if getattr(section, kind) is not None]
        if len(kinds) != 1 or (section.output is not None and kinds != ["command"]):
            given = ", ".join(file.simulator) or "none"
            raise CaveatError(
                f"[simulator] needs one of function, command (with output) or study; got {given}."
            )
        if (file.inputs is None) == (file.pool is None) and not (section.study and file.pool is None):
            raise CaveatError(
                f"A campaign needs either [inputs] or a pool; got {'both' if file.pool else 'neither'}."
            )
        return file, section

    def folder_from(self, path: Path) -> Path:
        return path.with_suffix("") if self.folder is None else path.parent / self.folder


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CaveatError(f"Cannot read {path}: {error.strerror or error}.") from None
    except ValueError as error:
        raise CaveatError(f"{path} must be a TOML file; got: {error}.") from None
