"""Finds what a design never varied apart: inputs on a line or a curve, or moved only one at a time."""

from collections.abc import Iterator
from itertools import combinations
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from caveat.domain.anchors import MANY
from caveat.encoding.inputs import InputEncoder
from caveat.io.frames import listing
from caveat.io.records import Array, Record

TIGHT = 0.1
"""Inputs are tied if they stray from the relation by less than this, in standard deviations."""
ROUNDING = 1e-3
MAX_TERMS = 12
MAX_INPUTS, MAX_PAIRED = 500, 40
"""Those among which lines, and curves, are looked for."""

type Kind = Literal["line", "curve", "cross"]


class Relation(Record):
    kind: Kind
    """On a "cross", at most one of the two inputs left its usual value."""
    columns: list[int]
    coefficients: Array
    """Of a constant, the inputs, and unless it is a line their product and their squares."""
    tolerance: float
    """Their weighted sum is well within this of zero on every training row."""
    log_stds: list[float]
    """If the relation is of the values of inputs on a log scale: each logarithm's spread, 0 for others."""

    def in_words(self, inputs: InputEncoder) -> str:
        *others, last = (inputs.columns.numbers[column] for column in self.columns)
        names = f"{listing(others, 5)} and {last}"
        if self.kind != "line":
            return f"{names} {'were never varied together' if self.kind == 'cross' else 'lay on one curve'}"
        centre, std = inputs.centre[self.columns], inputs.std[self.columns]
        logarithmic = inputs.log_floor[self.columns] > 0
        if self.log_stds:
            std[logarithmic], centre[logarithmic], logarithmic[:] = np.exp(centre[logarithmic]), 0, False
        weights = self.coefficients[1:] / std
        total, weights = (weights @ centre - self.coefficients[0]) / weights[0], weights / weights[0]
        if self.tolerance < TIGHT / 10:
            equal = len(weights) == 2 and abs(weights[1] + 1) < ROUNDING
            if equal and abs(total) < ROUNDING * inputs.std[self.columns[0]]:
                return f"{names} were always equal"
            if np.allclose(weights, 1, atol=ROUNDING) and not logarithmic.any():
                return f"{names} always summed to {total:.3g}"
        return f"{names} {'always moved together' if len(weights) == 2 else 'were tied by one equation'}"


class Relations:
    """Many at once, in a fixed number of operations."""

    def __init__(self, relations: list[Relation], inputs: int) -> None:
        linear, pairs, quadratic = (
            np.zeros((inputs, len(relations))),
            np.zeros((2, len(relations)), int),
            np.zeros((3, len(relations))),
        )
        of_values, self.log_stds = np.zeros_like(linear), np.zeros(inputs)
        for index, each in enumerate(relations):
            own, squares = np.split(each.coefficients[1:] / each.tolerance, [len(each.columns)])
            (of_values if each.log_stds else linear)[each.columns, index] = own
            if each.log_stds:
                self.log_stds[each.columns] = each.log_stds
            if each.kind != "line":
                pairs[:, index], quadratic[:, index] = each.columns, squares
        self.constant = torch.tensor(
            [each.coefficients[0] / each.tolerance for each in relations], dtype=torch.float64
        )
        self.linear, self.pairs, self.quadratic = map(torch.from_numpy, (linear, pairs, quadratic))
        self.of_values = torch.from_numpy(of_values) if self.log_stds.any() else None
        self.is_cross = torch.tensor([each.kind == "cross" for each in relations])

    def violations(self, points: Tensor) -> Tensor:
        """(rows, relations), above 1 where a row breaks one."""
        x = points[:, : len(self.linear)].double()
        (first, second), (both, of_first, of_second) = (
            (x.index_select(1, each) for each in self.pairs),
            self.quadratic,
        )
        curved = (both * second + of_first * first) * first + of_second * second * second
        if self.of_values is not None:
            curved = curved + _without_logs(x, self.log_stds) @ self.of_values
        return (x @ self.linear + curved + self.constant).abs()


def find_relations(x: Tensor, log_stds: np.ndarray) -> list[Relation]:
    """Among the standardised number inputs of distinct training rows. `log_stds` are as in a `Relation`."""
    lines, free = _lines(x[:, :MAX_INPUTS])
    if log_stds[free].any():
        lines += _lines_without_logs(x, log_stds, free)
    # An input that keeps near two values lies on a curve by itself.
    free = [column for column in free[:MAX_PAIRED] if len(x[:, column].unique()) > 2]
    alone = {column: _flattest(torch.stack([x[:, column], x[:, column] ** 2], dim=1))[1] for column in free}
    usual = x.median(dim=0).values
    moved = ((x - usual).abs() > 1e-6).numpy()
    found = []
    for pair in map(list, combinations(free, 2)):
        if not moved[:, pair].all(axis=1).any():
            first, second = usual[pair].tolist()
            product = np.array([first * second, -second, -first, 1, 0, 0])
            found.append(
                Relation(kind="cross", columns=pair, coefficients=product, tolerance=ROUNDING, log_stds=[])
            )
        # Any five points lie on a conic, and a few more may by chance.
        elif (curve := _closest("curve", x, pair)).tolerance < min(
            TIGHT, *(alone[j] / 2 for j in pair)
        ) and len(x[:, pair].unique(dim=0)) >= MANY:
            found.append(curve)
    return lines + found


def _without_logs(x: Tensor, log_stds: np.ndarray) -> Tensor:
    """An input on a log scale becomes its value over its geometric mean."""
    return torch.where(
        torch.from_numpy(log_stds > 0), (x * torch.from_numpy(log_stds)).clamp(max=100).exp(), x
    )


def _lines_without_logs(x: Tensor, log_stds: np.ndarray, free: list[int]) -> Iterator[Relation]:
    """Fractions sum to one even if a trace among them is on a log scale."""
    values = _without_logs(x[:, free], log_stds[free])
    mean, std = values.mean(dim=0), values.std(dim=0) + 1e-300
    for line in _lines((values - mean) / std)[0]:
        columns = [free[j] for j in line.columns]
        if log_stds[columns].any() and line.tolerance < TIGHT:
            weights = line.coefficients[1:] / std[line.columns].numpy()
            yield Relation(
                kind="line",
                columns=columns,
                coefficients=np.append(line.coefficients[0] - weights @ mean[line.columns].numpy(), weights),
                tolerance=line.tolerance,
                log_stds=log_stds[columns].tolist(),
            )


def _terms(x: Tensor, kind: Kind) -> Tensor:
    return x if kind == "line" else torch.cat([x, x[:, :1] * x[:, 1:], x * x], dim=1)


def _closest(kind: Kind, x: Tensor, columns: list[int]) -> Relation:
    coefficients, tolerance = _flattest(_terms(x[:, columns], kind))
    return Relation(kind=kind, columns=columns, coefficients=coefficients, tolerance=tolerance, log_stds=[])


def _flattest(terms: Tensor) -> tuple[np.ndarray, float]:
    """The constant and the unit weights of the terms' sum that varies least; and its tolerance."""
    direction = np.linalg.eigh(np.cov(terms.numpy().T)).eigenvectors[:, 0]
    values = terms.numpy() @ direction
    return np.append(-values.mean(), direction), max(2 * np.abs(values - values.mean()).max(), ROUNDING)


def _lines(x: Tensor) -> tuple[list[Relation], list[int]]:
    """By orthogonal matching pursuit of each input on the earlier ones that are free; and all of those."""
    centred = (x - x.mean(dim=0)).numpy()
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    correlation, found, free = centred.T @ centred, [], list[int]()
    for column in range(x.shape[1]):
        among, chosen = [*free, column], list[int]()
        factor = np.empty((0, len(among)))
        # Many terms fit a few rows by chance, so a longer relation needs more rows, and must be tighter.
        for _ in range(min(MAX_TERMS, len(free), len(x) // 3 - 2)):
            shared = correlation[column, free] - factor[:, -1] @ factor[:, :-1]
            left = np.maximum(1 - np.square(factor[:, :-1]).sum(axis=0), 1e-9)
            best = int(np.argmax(shared**2 / left))
            row = (correlation[free[best], among] - factor[:, best] @ factor) / np.sqrt(left[best])
            factor, chosen = np.vstack([factor, row]), [*chosen, free[best]]
            if 1 - factor[:, -1] @ factor[:, -1] < (TIGHT / len(chosen)) ** 2:
                found.append(_closest("line", x, sorted([*chosen, column])))
                break
        else:
            free.append(column)
    return found, free
