"""A fitted surrogate's whole state, and the one path from a table of inputs to an estimate."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from caveat.calibration.categories import Familiar
from caveat.calibration.configurations import Configurations
from caveat.calibration.domain import Position, Region
from caveat.calibration.inside import Calibration
from caveat.calibration.territory import as_points
from caveat.calibration.whereabouts import whereabouts
from caveat.calibration.widening import Widening
from caveat.estimate import Estimate, in_units
from caveat.methods.blend import Blended
from caveat.methods.ensemble import Ensemble
from caveat.records import Array, Record
from caveat.simulated import Simulated
from caveat.summary import Summary
from caveat.tables.frames import listing
from caveat.tables.inputs import Block, Cells, InputEncoder, add_features, is_finite
from caveat.tables.targets import TargetEncoder, baseline_tensor
from caveat.verdicts import (
    Finding,
    find_foreign,
    find_missing,
    find_outside,
    flagged,
    put_in_words,
    unreliable,
)

EPSILON = 2.0**-52
ROWS_AT_ONCE = 1024
"""With more, the networks' activations leave the cache; with fewer, the cost of each call shows."""


class HeldOutSample(Record):
    """Kept so that a function of the outputs can be calibrated later. Log targets are logarithms here."""

    numbers: dict[str, Array]
    truth: Array
    centre: Array
    scale: Array
    groups: Array


class Forecast(NamedTuple):
    """Tensors are (rows, targets), in the units of the targets or of their logarithms."""

    centre: Tensor
    scale: Tensor
    noise_share: Tensor
    findings: list[Finding]


class Model(Record):
    columns: list[str]
    """Every column that `fit` was given, in order."""
    named: bool
    flat: bool
    inputs: InputEncoder
    targets: TargetEncoder
    ensemble: Ensemble
    calibration: Calibration
    regions: list[Region]
    familiar: list[Familiar]
    widening: Widening | None
    configurations: Configurations | None
    sample: HeldOutSample
    summary: Summary
    simulated: Simulated | None = None

    def read_plain(self, rows: object) -> Cells | None:
        """A plain matrix of numbers; else None. Making a frame of one row takes as long as its estimate."""
        values = np.asarray(rows) if isinstance(rows, list | tuple) else rows
        if type(values) is not np.ndarray or values.dtype.kind not in "iuf" or self.inputs.columns.categories:
            return None
        fits = values.shape[1:] == (len(self.columns),) and len(values) > 0
        return Cells.of_numbers(values, self.columns, self.inputs.columns) if fits else None

    def estimate(self, cells: Cells, index: pd.Index) -> Estimate:
        """Memory beyond the result does not grow with the number of rows."""
        shape = (len(cells), len(self.targets.names))
        (centre, scale, noise_share), (trust, reasons) = (
            np.empty((3, *shape)),
            np.empty((2, len(cells)), object),
        )
        self.warm_up()
        with torch.inference_mode():
            for rows, block in self._blocks(cells):
                found = self.forecast(block)
                centre[rows], scale[rows], noise_share[rows] = (field.numpy() for field in found[:3])
                trust[rows], reasons[rows] = put_in_words(found.findings)
        return Estimate(
            targets=self.targets.names,
            dof=self.calibration.dof,
            log=self.targets.log,
            groups=self.calibration.groups,
            index=index,
            flat=self.flat,
            centre=centre,
            scale=scale,
            noise_share=noise_share,
            trust=trust,
            trust_reason=reasons,
        )

    def mean(self, cells: Cells) -> np.ndarray:
        """That of `estimate`, (rows, targets), without the bars and verdicts that are most of its cost."""
        centre, domain = np.empty((len(cells), len(self.targets.names))), self.regions[0].domain
        self.warm_up()
        with torch.inference_mode():
            for rows, block in self._blocks(cells):
                x, baseline, missing, undefined = self._encode(block)
                between = (
                    domain.locate(as_points(x, self.inputs)).between if domain.support.has_holes else None
                )
                found = baseline + self.ensemble.mean(x, between) * torch.from_numpy(self.targets.scale)
                centre[rows] = torch.where(flagged(missing + undefined)[:, None], torch.nan, found).numpy()
        return in_units(centre, self.targets.log)

    def forecast(self, block: Block) -> Forecast:
        """Tensor code that never branches on a value, so that it also serves gradients and the ONNX graph."""
        x, baseline, missing, undefined = self._encode(block)
        foreign = find_foreign(block, self.inputs.columns, self.familiar)
        points = as_points(x, self.inputs)
        positions = [region.domain.locate(points) for region in self.regions]
        between = positions[0].between if self.regions[0].domain.support.has_holes else None
        blended, unsettled = self.ensemble.predict(x, between)
        inside = self.calibration.squared_scale(blended, positions[0].sparsity)
        squared = self._widened(inside + unsettled, positions)
        if self.configurations is not None:
            squared = squared + self.configurations.squared_scale(points)
        if foreign:
            # Nothing is known of a foreign row, so its bar is at least the spread of the whole target.
            squared = squared + flagged(foreign)[:, None].double()

        blank, spread = flagged(missing + undefined)[:, None], torch.from_numpy(self.targets.scale)
        centre = baseline + blended.mean * spread
        scale = torch.maximum(squared.sqrt() * spread, EPSILON * centre.abs())
        findings = missing + foreign + undefined
        for index, position in enumerate(positions):
            findings += find_outside(
                position, self.widening, partial(self._where, index, block, points, position)
            )
        centre, scale = (torch.where(blank, torch.nan, field) for field in (centre, scale))
        return Forecast(centre, scale, self._noise(blended, inside) / squared, findings)

    def warm_up(self) -> None:
        """Parts work out constants on first use, which must not be while tracing or in inference mode."""
        _ = self._warm

    @cached_property
    def _warm(self) -> bool:
        columns = self.inputs.columns
        with torch.inference_mode(False), torch.no_grad():
            numbers = torch.ones(1, len(columns.numbers) + len(columns.constants), dtype=torch.float64)
            self.forecast(Block(numbers, torch.zeros(1, len(columns.categories), dtype=torch.int64)))
        return True

    def _blocks(self, cells: Cells) -> Iterator[tuple[slice, Block]]:
        for start in range(0, len(cells), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            yield rows, (cells if len(cells) <= ROWS_AT_ONCE else cells.rows(rows)).block(self.inputs.columns)

    def _encode(self, block: Block) -> tuple[Tensor, Tensor, list[Finding], list[Finding]]:
        """The networks' inputs, the baseline, and the rows that lack an input or a derived value."""
        x, baseline = self.inputs.encode_block(block), self._baseline(block)
        undefined = []
        if self.inputs.features or self.targets.baseline:
            rows = ~(is_finite(x).all(dim=1) & is_finite(baseline).all(dim=-1))
            undefined = [unreliable(rows, "a derived feature or the baseline is not finite for these inputs")]
        return torch.where(x.isnan(), 0.0, x), baseline, find_missing(block, self.inputs.columns), undefined

    def _baseline(self, block: Block) -> Tensor:
        coefficients, rows = torch.from_numpy(self.targets.coefficients), block.numbers.shape[0]
        if not self.targets.baseline:
            return coefficients
        formulas = (*self.inputs.features.values(), *self.targets.baseline)
        values = add_features(block.named(self.inputs.columns, formulas), self.inputs.features, rows)
        return baseline_tensor(self.targets.baseline, values, rows) @ coefficients

    def _widened(self, own: Tensor, positions: list[Position]) -> Tensor:
        if self.widening is None:
            return own
        squared = self.widening.widen(positions[0], own)
        for region, position in zip(self.regions[1:], positions[1:], strict=True):
            within = torch.from_numpy(np.isin(range(len(self.targets.names)), region.targets))
            squared = torch.where(within, self.widening.widen(position, own), squared)
        return squared

    def _noise(self, blended: Blended, inside: Tensor) -> Tensor:
        noise = blended.noise * torch.from_numpy(self.calibration.noise_factor)
        return noise.minimum(inside * blended.noise / (blended.noise + blended.doubt + 1e-300))

    def _where(
        self, index: int, block: Block, points: Tensor, position: Position, rows: np.ndarray
    ) -> np.ndarray:
        """Any region but the first is that of some targets only, and names them."""
        region = self.regions[index]
        phrases = whereabouts(rows, block.numbers, points, position, self.inputs, region.domain)
        names = [self.targets.names[target] for target in region.targets] if index else []
        return f"for {listing(names, 3)}, " + phrases if names else phrases
