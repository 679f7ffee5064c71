"""The campaign file."""

import os
from pathlib import Path
from typing import Any

from caveat.campaigns.command import Command
from caveat.campaigns.plan import Plan, Settings
from caveat.campaigns.simulator import Named, Simulator
from caveat.errors import CaveatError
from caveat.io.files import read_toml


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
    def read(cls, path: Path) -> tuple[CampaignFile, SimulatorSection]:
        content = read_toml(path)
        cls._refuse_misplaced(content)
        file = cls.check(content)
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

    @classmethod
    def _refuse_misplaced(cls, content: dict[str, Any]) -> None:
        """TOML puts a key that is added at the end into the last table, where it could pass for an input."""
        for section in ("simulator", "inputs", "surrogate"):
            for name, value in table.items() if isinstance(table := content.get(section), dict) else []:
                if name not in cls.model_fields or name in content or name == "inputs":
                    continue
                problem = f"{name} belongs above the first [table] of the file; got it in [{section}]."
                if section != "inputs":
                    raise CaveatError(problem)
                if not isinstance(value, dict | list):
                    raise CaveatError(f"{problem} For a fixed input, write {name} = [{value!r}].")

    def folder_from(self, path: Path) -> Path:
        return path.with_suffix("") if self.folder is None else beside(path, self.folder)


def beside(file: Path, name: str) -> Path:
    """A path as it is written in that file."""
    return file.parent / os.path.expanduser(name)
