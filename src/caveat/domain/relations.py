"""Puts names to what a design never varied apart. They explain verdicts, and play no part in making them."""

from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from caveat.encoding.inputs import InputEncoder
from caveat.io.frames import listing

TIGHT = 0.1
"""An input is tied to others if they leave less than this share of its standard deviation."""
EXACT = 1e-3
MAX_TERMS = 12
MAX_PAIRED = 40
"""Inputs among which curves are looked for."""
ROWS_PER_TERM = 3
MAX_ROWS = 1000


class Relation(NamedTuple):
    kind: Literal["line", "curve", "cross"]
    """On a "cross", at most one of the two inputs left its usual value."""
    columns: list[int]
    coefficients: np.ndarray
    """Of `terms`, whose weighted sum is within the `tolerance` of zero on every training row."""
    tolerance: float

    def violation(self, x: np.ndarray) -> np.ndarray:
        """Above 1 for a row that breaks it."""
        return np.abs(_terms(x[:, self.columns], self.kind != "line") @ self.coefficients) / self.tolerance

    def in_words(self, inputs: InputEncoder) -> str:
        *others, last = (inputs.columns.numbers[column] for column in self.columns)
        names = f"{listing(others, 5)} and {last}"
        if self.kind != "line":
            return f"{names} {'were never varied together' if self.kind == 'cross' else 'lay on one curve'}"
        weights = self.coefficients[1:] / inputs.std[self.columns]
        total = (weights @ inputs.centre[self.columns] - self.coefficients[0]) / weights[0]
        logarithmic, weights = inputs.log_floor[self.columns] > 0, weights / weights[0]
        if self.tolerance < EXACT:
            equal = len(weights) == 2 and abs(weights[1] + 1) < EXACT
            if equal and abs(total) < EXACT * inputs.std[self.columns[0]]:
                return f"{names} were always equal"
            if np.allclose(weights, 1, atol=EXACT) and not logarithmic.any():
                return f"{names} always summed to {total:.3g}"
        return f"{names} {'always moved together' if len(weights) == 2 else 'were tied by one equation'}"


def find_relations(x: np.ndarray) -> list[Relation]:
    """Among the standardised number inputs of the training rows."""
    x = x[:: 1 + len(x) // MAX_ROWS]
    lines, free = _lines(x)
    # Any input of two levels lies on a curve by itself.
    free = [column for column in free if len(np.unique(x[:, column])) > 2][:MAX_PAIRED]
    pairs = combinations(free, 2) if len(x) >= 4 * ROWS_PER_TERM else ()
    return lines + [curve for pair in pairs if (curve := _curve(x, list(pair)))]


def _terms(x: np.ndarray, quadratic: bool) -> np.ndarray:
    squares = [x[:, 0] * x[:, 1], *(x * x).T] if quadratic else []
    return np.column_stack([np.ones(len(x)), x, *squares])


def _closest(kind: Literal["line", "curve", "cross"], x: np.ndarray, columns: list[int]) -> Relation:
    """The combination of unit length of the terms that varies least."""
    terms = _terms(x[:, columns], kind != "line")[:, 1:]
    direction = np.linalg.svd(terms - terms.mean(axis=0), full_matrices=False).Vh[-1]
    values = terms @ direction
    tolerance = 2 * np.abs(values - values.mean()).max() + 1e-6
    return Relation(kind, columns, np.append(-values.mean(), direction), tolerance)


def _lines(x: np.ndarray) -> tuple[list[Relation], list[int]]:
    """By orthogonal matching pursuit of each input on the earlier ones that are free; and all of those."""
    centred = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300) / np.sqrt(len(x))
    found, free = [], [0] * min(x.shape[1], 1)
    for column in range(1, x.shape[1]):
        rest, others = centred[:, column], centred[:, free]
        chosen: list[int] = []
        for _ in range(min(MAX_TERMS, len(free), len(x) // ROWS_PER_TERM - 2)):
            lengths = np.linalg.norm(others, axis=0) + 1e-9
            best = int(np.argmax(np.abs(rest @ others) / lengths))
            unit, chosen = others[:, best] / lengths[best], [*chosen, free[best]]
            rest, others = rest - unit * (unit @ rest), others - np.outer(unit, unit @ others)
            # Many terms fit a few rows by chance.
            if np.linalg.norm(rest) < TIGHT / len(chosen):
                found.append(_closest("line", x, sorted([*chosen, column])))
                break
        else:
            free.append(column)
    return found, free


def _curve(x: np.ndarray, pair: list[int]) -> Relation | None:
    moved = np.abs(x[:, pair] - np.median(x[:, pair], axis=0)) > 1e-6
    if not moved.all(axis=1).any():
        first, second = np.median(x[:, pair], axis=0)
        return Relation("cross", pair, np.array([first * second, -second, -first, 1, 0, 0]), EXACT)
    # Any five points lie on a conic.
    if len(np.unique(x[:, pair], axis=0)) < 4 * ROWS_PER_TERM:
        return None
    curve = _closest("curve", x, pair)
    return curve if curve.tolerance < TIGHT else None
