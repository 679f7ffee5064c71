"""The tables, models and graphs that `speed.product` times. Each is made once, and kept in a folder."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import datasets
from benchmarks.common.functions import FUNCTIONS

BLOCK = 100_000
NOISE = 0.01


def ringing(unit, times=1):
    """A damped oscillator's displacement. No default was tuned on it."""
    amplitude, phase, damping, frequency, drift, delay = unit.T[:6, :, None]
    t = delay + np.linspace(0.5, 2, times)
    return (1 + amplitude) * np.exp(-damping * t) * np.cos((1 + 2 * frequency) * t + phase) + 0.2 * drift * t


NOISY = {
    "ringing": (ringing, 8),
    "ringing_25_inputs": (ringing, 25),
    "ringing_49_targets": (lambda unit: ringing(unit, 49), 8),
}


@dataclass(frozen=True)
class Problem:
    source: str
    """A function of `NOISY` or `FUNCTIONS`, or a real table."""
    trained: int
    asked: int
    """The rows of the table that is read, predicted, scored, chosen from or reported on."""
    steps: int | None = None
    suffix: str = "csv"
    data: str = ""
    folder: str = ""

    @property
    def fit_name(self):
        return f"{self.source}-{self.trained}" + (f"-{self.steps}-steps" if self.steps else "")

    @property
    def name(self):
        return f"{self.fit_name}-{self.asked}-{self.suffix}"

    @property
    def model(self):
        return Path(self.folder, f"{self.fit_name}.caveat")

    @property
    def graph(self):
        return self.model.with_suffix(".onnx")

    @property
    def training(self):
        return Path(self.folder, f"{self.source}-{self.trained}-training.{self.suffix}")

    @property
    def queries(self):
        return Path(self.folder, f"{self.source}-{self.asked}-queries.{self.suffix}")

    def write(self, table):
        """`table` is "training" or "queries". Blocks keep a large one out of memory."""
        # Imported here, so that the memory of a process that only runs a graph is its own.
        from caveat.io.writing import to_arrow, write_blocks

        rows, seed = (self.trained, 1) if table == "training" else (self.asked, 2)
        rng = np.random.default_rng(seed)
        if self.source in datasets.UCI:
            blocks = [self._real_rows(rows, rng, table)]
        else:
            blocks = (self._block(min(BLOCK, rows - start), rng) for start in range(0, rows, BLOCK))
        write_blocks(map(to_arrow, blocks), getattr(self, table))

    def _block(self, rows, rng):
        function, inputs = (FUNCTIONS | NOISY)[self.source]
        x = rng.random((rows, inputs))
        y = function(x)
        y = y + (self.source in NOISY) * NOISE * rng.standard_normal(y.shape)
        return pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(y).add_prefix("y"))

    def _real_rows(self, rows, rng, table):
        """Queries fill the inputs' box, so some are outside the data. They have no targets."""
        x, y = datasets.load(Path(self.data), self.source)
        if table == "training":
            return x.join(y)[:rows]
        return pd.DataFrame(rng.uniform(x.min(), x.max(), (rows, x.shape[1])), columns=x.columns)


def inputs_and_targets(table):
    return table.filter(regex="^x"), table.filter(regex="^y")
