"""What a fitted model knows of its training data, in the user's units."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from caveat.domain.explain import leading_coordinates
from caveat.domain.points import point_owners
from caveat.encoding.inputs import Cells
from caveat.estimate import Estimate
from caveat.model.state import Model

HELD_OUT = "held out"
"""Stands for the verdict of a training row, which has none."""
GRID_LEVELS = 10
LEAST_BEYOND = 0.15
"""As a share of the input's range: how far a sweep goes past the furthest rehearsed distance."""


class HeldOutRows(NamedTuple):
    """A sample of the training rows, as predicted by members that did not see them."""

    numbers: dict[str, np.ndarray]
    truth: np.ndarray
    """(rows, targets); NaN where it is not exact."""
    estimate: Estimate
    groups: np.ndarray


class Overview:
    def __init__(self, model: Model) -> None:
        self._model, self._inputs = model, model.inputs
        self.columns = model.inputs.columns
        """Its `numbers`, `categories` and `constants`."""
        self.log_targets, self.has_baseline = model.targets.log, bool(model.targets.baseline)
        self.rehearsed = model.rehearsed
        """Its `gap` is how far past an edge a row can be "extrapolated", as a share of the range."""

    @property
    def held_out(self) -> HeldOutRows:
        model, sample = self._model, self._model.sample
        rows = len(sample.groups)
        estimate = Estimate(
            targets=model.targets.names,
            centre=np.where(np.isnan(sample.scale), np.nan, sample.centre),
            scale=np.maximum(sample.scale, np.spacing(np.abs(sample.centre))),
            noise_share=np.full(sample.scale.shape, np.nan),
            dof=model.calibration.dof,
            log=self.log_targets,
            group_count=model.calibration.group_count,
            trust=np.full(rows, HELD_OUT, object),
            trust_reason=np.full(rows, "", object),
            index=pd.RangeIndex(rows),
            flat=False,
            limits=model.limits,
        )
        return HeldOutRows(sample.numbers, model.in_units(sample.truth), estimate, sample.groups)

    @property
    def failures(self) -> pd.DataFrame | None:
        """Training runs, by the one or two inputs that failures follow most, indexed by whether they lie
        where runs fail. None if there is no such region.
        """
        model = self._model
        if not model.failures:
            return None
        points = np.vstack(
            [model.domain.anchors.points, model.simulated.failed[:, : len(model.anchors.weights)]]
        )
        owners, rows = point_owners(self._inputs), self._decoded(points)
        names = dict.fromkeys(self.columns.varying[owners[j]] for j in leading_coordinates(model.failures[0]))
        failing = np.any([each.holds(torch.from_numpy(points)).numpy() for each in model.failures], axis=0)
        return rows[list(names)].set_index(pd.Index(failing, name="failing"))

    def inputs_of(self, X: object) -> pd.DataFrame:
        """`X` with the names that the model knows its columns by."""
        return self._model.frame(X)

    def is_logarithmic(self, name: str) -> bool:
        return bool(self._inputs.log_floor[self._inputs.scaled.index(name)])

    def stretches(self, name: str) -> np.ndarray:
        """(stretches, 2): the first and last value of each part of a number input that the data cover."""
        position = self.columns.numbers.index(name)
        values = self._inputs.decode_number(position, self._model.domain.support.stretches(position))
        # The ends were stored in single precision, and 0 should not come back as 3e-9.
        noise = 1e-6 * (values if self.is_logarithmic(name) else np.ptp(values))
        seen = self._nearest(name, values)
        return np.where(np.abs(seen - values) <= noise, seen, values)

    def sweep(self, name: str, points: int) -> np.ndarray:
        """Values of a number input across the data, and on until the verdict is unreliable."""
        position, seen = self.columns.numbers.index(name), np.unique(self._model.sample.numbers[name])
        support = self._model.domain.support
        low, high = support.ends[position, [0, -1]]
        share = min(self.rehearsed.gap, 1.0) + LEAST_BEYOND
        beyond = share * (high - low) + support.margins[position, [0, -1]].max()
        values = self._inputs.decode_number(position, np.linspace(low - beyond, high + beyond, points))
        # A count has no values between whole numbers, and a formula of its parity no meaning there.
        if len(seen) > GRID_LEVELS and not (seen % 1).any():
            values = np.ceil(values)
        return np.union1d(values, self.stretches(name))

    def central_rows(self, count: int) -> pd.DataFrame:
        """The inputs of training rows near the middle of the data, the nearest first."""
        anchors = self._model.anchors
        central = np.argsort(np.square(anchors.points - anchors.points.mean(axis=0)).sum(axis=1))[:count]
        rows = self._decoded(anchors.points[central] / anchors.weights)
        return rows.assign(
            **{name: self._nearest(name, rows[name].to_numpy()) for name in self.columns.numbers}
        )

    def baseline(self, rows: pd.DataFrame) -> np.ndarray:
        """Of each target, or of its logarithm. It broadcasts to (rows, targets)."""
        block = Cells.read(rows, self.columns).block(self.columns)
        return self._model.targets.baseline_at(block, self._inputs).numpy()

    def _decoded(self, points: np.ndarray) -> pd.DataFrame:
        encoded, found = iter(points.T), dict[str, object](self.columns.constants)
        for position, name in enumerate(self.columns.numbers):
            found[name] = self._inputs.decode_number(position, next(encoded))
        for name, labels in self.columns.categories.items():
            # A category whose runs all failed has no column.
            one_hot = [*(next(encoded) for _ in labels), np.full(len(points), 0.5)]
            found[name] = np.array([*labels, "(other)"], object)[np.argmax(one_hot, axis=0)]
        return pd.DataFrame(found)

    def _nearest(self, name: str, values: np.ndarray) -> np.ndarray:
        among = self._model.sample.numbers[name]
        return among[np.abs(values[..., None] - among).argmin(axis=-1)]
