"""What the workers of a campaign run: the user's simulator, with its answer checked and put in one form."""

import importlib
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from caveat.campaigns.command import Command
from caveat.campaigns.output import read_number
from caveat.campaigns.running import SimulationError
from caveat.errors import CaveatError

Point = dict[str, Any]
Simulator = Callable[[Point], Any] | Command


class Named:
    """A function given as "file.py:name" or "module:name". Only the workers import it."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder.absolute()
        source, _, function = name.rpartition(":")
        if not source or not function.isidentifier():
            raise CaveatError(f'A function must be named as "file.py:name" or "module:name"; got {name!r}.')
        if source.endswith(".py") and not (folder / source).is_file():
            raise CaveatError(f"The function's file must exist; got {folder / source}.")

    def __reduce__(self) -> tuple:
        return _imported, (self.name, self.folder)

    def __call__(self, point: Point) -> Any:
        return _imported(self.name, self.folder)(point)


def _imported(name: str, folder: Path) -> Any:
    source, _, function = name.rpartition(":")
    if source.endswith(".py"):
        folder, source = (folder / source).parent, Path(source).stem
    sys.path.insert(0, str(folder))
    return getattr(importlib.import_module(source), function)


def name_of(simulator: Any) -> Any:
    """JSON by which a folder knows its simulator again. An object may say more, by a `fingerprint` method."""
    if isinstance(simulator, Command):
        return simulator.given
    if isinstance(simulator, Named):
        return simulator.name.rpartition(":")[2]
    if isinstance(simulator, partial):
        return name_of(simulator.func)
    if hasattr(simulator, "fingerprint"):
        return simulator.fingerprint()
    if not callable(simulator):
        raise CaveatError(f"A simulator must be a function or a caveat.Command; got {simulator!r:.80}.")
    return getattr(simulator, "__name__", type(simulator).__name__)


@dataclass(frozen=True)
class Simulation:
    simulator: Simulator
    targets: list[str]
    runs: Path
    """Where a command gets its working folders."""

    def __call__(self, job: tuple[str, Point]) -> tuple[dict[str, Any], Any]:
        key, point = job
        if isinstance(self.simulator, Command):
            answer = self.simulator.run(point, self.targets, self.runs / key)
        else:
            answer = self.simulator(point)
        paired = isinstance(answer, tuple) and len(answer) == 2 and hasattr(answer[1], "to_parquet")
        row, table = answer if paired else (answer, None)
        row = self._named(row)
        values = {name: _number(name, row[name]) for name in self.targets}
        if not any(map(math.isfinite, values.values())):
            raise SimulationError(f"No target is finite: {values}.")
        others = {name: cell for name, value in row.items() if (cell := _as_cell(value)) is not None}
        return others | values, table

    def _named(self, row: Any) -> dict[str, Any]:
        # A pandas series whose labels are only positions is a sequence.
        if hasattr(row, "keys") and not (hasattr(row, "tolist") and all(map(_is_position, row.keys()))):
            if missing := [name for name in self.targets if name not in row]:
                raise SimulationError(f"The result must hold {missing[0]!r}; got {list(row.keys())}.")
            return {str(name): value for name, value in row.items()}
        row = _unwrapped(row)
        values = row if isinstance(row, list | tuple) else [row]
        if len(values) != len(self.targets):
            raise SimulationError(f"The result must give {', '.join(self.targets)}; got {row!r:.80}.")
        return dict(zip(self.targets, values, strict=True))


def _is_position(label: Any) -> bool:
    return isinstance(label, int | np.integer)


def _unwrapped(value: Any) -> Any:
    """Arrays and tensors become Python's own values, and a sequence of one item becomes that item."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    elif hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    return _unwrapped(value[0]) if isinstance(value, list | tuple) and len(value) == 1 else value


def _number(name: str, value: Any) -> float:
    value = _unwrapped(value)
    if isinstance(value, bool):
        raise SimulationError(f"{name} must be a number, such as 0 or 1; got the truth value {value}.")
    try:
        if isinstance(value, str):
            return read_number(value.strip())
        return math.nan if value is None else float(value)
    except TypeError, ValueError, OverflowError:
        raise SimulationError(f"{name} must be one number; got {value!r:.80}.") from None


def _as_cell(value: Any) -> float | str | None:
    """Other outputs are kept if a table can hold them. A seed of 128 bits fits only as text."""
    value = _unwrapped(value) if math.prod(getattr(value, "shape", [0])) == 1 else value
    if isinstance(value, str) or (isinstance(value, int) and abs(value) >= 2**63):
        return str(value).encode(errors="replace").decode()
    return value if isinstance(value, int | float) else None
