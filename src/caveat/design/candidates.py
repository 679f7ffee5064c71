"""The things to choose among: rows of a pool, singly or in groups."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from caveat.encoding.inputs import Cells


@dataclass(frozen=True)
class Candidates:
    pool: Cells
    rows: np.ndarray
    """Positions in `pool`, with each candidate's together."""
    starts: np.ndarray
    """Where in `rows` each candidate begins."""
    sizes: np.ndarray

    @classmethod
    def of(cls, pool: Cells, rows: np.ndarray, groups: np.ndarray) -> Self:
        """`groups` labels `rows`."""
        order = groups.argsort(kind="stable")
        _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        return cls(pool, rows[order], starts, sizes)

    def __len__(self) -> int:
        return len(self.starts)

    def positions(self, chosen: np.ndarray) -> np.ndarray:
        """All rows of the chosen candidates, in their order."""
        sizes = self.sizes[chosen]
        return self.rows[
            np.repeat(self.starts[chosen] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
        ]

    def sample(
        self, chosen: np.ndarray, size: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """`size` rows spread over each chosen candidate, and which of them are not there twice."""
        sizes = self.sizes[chosen, None]
        places = ((np.arange(size) + rng.random((len(chosen), size))) / size * sizes).astype(int)
        places = np.where(sizes <= size, np.arange(size).clip(max=sizes - 1), places)
        return self.rows[self.starts[chosen, None] + places], np.arange(size) < sizes
