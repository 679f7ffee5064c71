"""From the user's input columns to standardised numbers, the same way in training and prediction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from scipy.stats import skew
from torch import Tensor

from caveat._util.numbers import is_finite, mean_and_spread
from caveat.encoding.columns import Columns, is_constant
from caveat.encoding.formulas import evaluate, names_in
from caveat.errors import CaveatError
from caveat.io.frames import find_column, refuse_cells, to_labels, to_numbers
from caveat.io.records import Array, Record

MAX_WIDTH = 5000
MAX_CELLS = 2 * 10**9
FARTHEST = 1e6
"""In standard deviations. It keeps absurd inputs from overflowing; they are unreliable long before."""
LOG_SPAN = 30.0
UNSEEN = -2
EMPTY = -1
FEW_ROWS = 256
"""Up to here, looking up a frame's columns one by one would take longer than copying them all."""


class Block(NamedTuple):
    """`Cells` as two matrices, on which the number of operations does not grow with the columns."""

    numbers: Tensor
    """(rows, number inputs and then constants)"""
    codes: Tensor
    """(rows, category inputs)"""

    def named(self, columns: Columns, formulas: Iterable[str]) -> dict[str, Tensor]:
        """The number columns that the `formulas` use."""
        used, names = (
            {name for formula in formulas for name in names_in(formula)},
            (*columns.numbers, *columns.constants),
        )
        return {name: self.numbers[:, place] for place, name in enumerate(names) if name in used}


@dataclass(frozen=True)
class Cells:
    """A table's inputs as numbers: a float64 tensor for each number column, and codes for each category."""

    numbers: dict[str, Tensor]
    codes: dict[str, Tensor]
    """Positions among the training categories, or `EMPTY` or `UNSEEN`."""
    count: int

    def __len__(self) -> int:
        return self.count

    def rows(self, index: np.ndarray | slice) -> Cells:
        numbers, codes = (
            {name: values[index] for name, values in part.items()} for part in (self.numbers, self.codes)
        )
        return Cells(numbers, codes, len(range(self.count)[index] if isinstance(index, slice) else index))

    def block(self, columns: Columns) -> Block:
        def stack(values: list[Tensor], dtype: torch.dtype) -> Tensor:
            return torch.stack(values, dim=1).to(dtype) if values else torch.empty(self.count, 0, dtype=dtype)

        return Block(
            stack([self.numbers[name] for name in (*columns.numbers, *columns.constants)], torch.float64),
            stack([self.codes[name] for name in columns.categories], torch.int64),
        )

    @classmethod
    def of_numbers(cls, values: np.ndarray, names: Sequence[str], columns: Columns) -> Self:
        """For a model without categories, from a matrix whose `names` include all that it needs."""
        place = {name: position for position, name in enumerate(names)}
        needed = np.ascontiguousarray(values.T[[place[name] for name in columns.needed]], np.float64)
        return cls(dict(zip(columns.needed, torch.from_numpy(needed).unbind(), strict=True)), {}, len(values))

    @classmethod
    def read(cls, frame: pd.DataFrame, columns: Columns) -> Self:
        if len(frame) <= FEW_ROWS and not columns.categories:
            values, names = frame.to_numpy(), frame.columns.tolist()
            if values.dtype.kind in "iuf" and set(columns.needed) <= set(names):
                return cls.of_numbers(values, names, columns)
        source = {name: frame[find_column(frame, name, columns.needed)] for name in columns.needed}
        numbers = {
            name: torch.from_numpy(np.require(to_numbers(source[name]), requirements=["C", "W"]))
            for name in (*columns.numbers, *columns.constants)
        }
        codes = {}
        for name, known in columns.categories.items():
            found, labels = to_labels(source[name])
            positions = _positions(labels, known)
            codes[name] = torch.from_numpy(
                np.append(np.where(positions < 0, UNSEEN, positions), EMPTY)[found]
            )
        return cls(numbers, codes, len(frame))


def _positions(labels: list[str], known: list[str]) -> np.ndarray:
    """By spelling, or else by value: a reader gives 0.50 as text beside words, and as 0.5 without them."""
    positions = pd.Index(known).get_indexer(labels)
    if (unseen := np.flatnonzero(positions < 0)).size:
        values = pd.Series(to_numbers(pd.Series(known, dtype=object))).dropna().drop_duplicates(keep=False)
        found = pd.Index(values).get_indexer(to_numbers(pd.Series(labels, dtype=object).iloc[unseen]))
        positions[unseen] = np.append(values.index, -1)[found]
    return positions


class InputEncoder(Record):
    """Encoded columns are the number inputs, the derived features that vary, then one for each category."""

    columns: Columns
    features: dict[str, str]
    scaled: list[str]
    centre: Array
    std: Array
    log_floor: Array
    """Positive where a column is on a log scale. Below it the logarithm goes on as a straight line."""

    @classmethod
    def fit(cls, cells: Cells, columns: Columns, features: Mapping[str, str], rows: np.ndarray) -> Self:
        if clash := set(features) & set(columns.needed):
            raise CaveatError(f"A feature needs a name of its own; got {clash.pop()!r}, which is an input.")
        values = with_features(cells, features)
        for name in features:
            column = pd.Series(values[name].numpy(), name=name)
            refuse_cells(column, ~np.isfinite(column.to_numpy()), "A derived feature must be finite", rows)
        scaled = [name for name in (*columns.numbers, *features) if not is_constant(values[name].numpy())]
        statistics = np.array([_scaling(values[name].numpy()) for name in scaled]).reshape(-1, 3).T.copy()
        encoder = cls(
            columns=columns,
            features=dict(features),
            scaled=scaled,
            centre=statistics[0],
            std=statistics[1],
            log_floor=statistics[2],
        )
        if encoder.width > MAX_WIDTH or encoder.width * len(cells) > MAX_CELLS:
            raise CaveatError(
                f"A table may have {MAX_WIDTH:,} inputs and {MAX_CELLS:,} cells, counting each category as "
                f"an input; got {encoder.width:,} inputs on {len(cells):,} rows."
            )
        return encoder

    def without_logs(self, cells: Cells) -> Self:
        """For the same `cells` that it was fitted to."""
        values = with_features(cells, self.features)
        centre, std = np.array([mean_and_spread(values[name].numpy()) for name in self.scaled]).T.copy()
        return self.model_copy(update={"centre": centre, "std": std, "log_floor": 0 * self.log_floor})

    @property
    def width(self) -> int:
        return len(self.scaled) + sum(map(len, self.columns.categories.values()))

    @property
    def origins(self) -> Tensor:
        """Where each encoded column has its input's zero; NaN for a logarithm or a category."""
        origins = np.where(self.log_floor > 0, np.nan, -self.centre / self.std)
        return torch.from_numpy(np.pad(origins, (0, self.width - len(origins)), constant_values=np.nan))

    def encode(self, cells: Cells) -> Tensor:
        """(rows, width), NaN where an input is missing or a feature is not finite."""
        return self.encode_block(cells.block(self.columns))

    def encode_block(self, block: Block) -> Tensor:
        numbers = len(self.columns.numbers)
        raw = block.numbers[:, :numbers]
        if derived := self.scaled[numbers:]:
            values = add_features(
                block.named(self.columns, self.features.values()), self.features, raw.shape[0]
            )
            raw = torch.cat([raw, *(values[name][:, None] for name in derived)], dim=1)
        known = is_finite(raw)
        if self.log_floor.any():
            floor = torch.from_numpy(np.where(self.log_floor > 0, self.log_floor, 1.0))
            above = raw.clamp(min=floor)
            raw = torch.where(torch.from_numpy(self.log_floor > 0), above.log() + (raw - above) / floor, raw)
        scaled = (raw - torch.from_numpy(self.centre)) / torch.from_numpy(self.std)
        x = torch.where(known, scaled.clamp(-FARTHEST, FARTHEST), torch.nan)
        if not self.columns.categories:
            return x
        codes = block.codes.index_select(1, self._one_hot[0])
        return torch.cat(
            [x, torch.where(codes == EMPTY, torch.nan, (codes == self._one_hot[1]).double())], dim=1
        )

    @cached_property
    def _one_hot(self) -> Tensor:
        """For each category's encoded column, its input and its code."""
        sizes = map(len, self.columns.categories.values())
        return torch.tensor(
            [(column, code) for column, size in enumerate(sizes) for code in range(size)]
        ).T.contiguous()

    def decode_number(self, position: int, encoded: np.ndarray) -> np.ndarray:
        """One scaled column back in the user's units, for values in or near its training range."""
        values = encoded * self.std[position] + self.centre[position]
        return np.exp(values) if self.log_floor[position] else values


def with_features(cells: Cells, features: Mapping[str, str]) -> dict[str, Tensor]:
    """The number inputs and the derived features; a feature may use those before it."""
    return add_features(cells.numbers, features, len(cells))


def add_features(numbers: Mapping[str, Tensor], features: Mapping[str, str], rows: int) -> dict[str, Tensor]:
    values = dict(numbers)
    for name, expression in features.items():
        values[name] = evaluate(expression, values).expand(rows)
    return values


def _scaling(values: np.ndarray) -> tuple[float, float, float]:
    low, high = values.min(), values.max()
    if low > 0 and high > LOG_SPAN * low and abs(skew(np.log(values))) < skew(values / high) - 0.5:
        return *mean_and_spread(np.log(values)), 1e-6 * low
    return *mean_and_spread(values), 0.0
