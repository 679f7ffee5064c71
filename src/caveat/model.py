"""A fitted surrogate's whole state, and the one path from a table of inputs to an estimate."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from caveat.calibration.categories import Familiar
from caveat.calibration.configurations import Configurations
from caveat.calibration.domain import Region
from caveat.calibration.inside import Calibration
from caveat.calibration.territory import as_points
from caveat.calibration.widening import Widening
from caveat.estimate import Estimate
from caveat.methods.ensemble import Ensemble
from caveat.methods.learner import ROWS_AT_ONCE
from caveat.records import Array, Record
from caveat.simulated import Simulated
from caveat.summary import Summary
from caveat.tables.inputs import Cells, InputEncoder, with_features
from caveat.tables.targets import TargetEncoder, baseline_terms
from caveat.verdicts import UNRELIABLE, Verdicts, judge_cells, judge_position


class HeldOutSample(Record):
    """Kept so that a function of the outputs can be calibrated later. Log targets are logarithms here."""

    numbers: dict[str, Array]
    truth: Array
    centre: Array
    scale: Array
    groups: Array


class Chunk(NamedTuple):
    centre: np.ndarray
    scale: np.ndarray
    noise_share: np.ndarray
    trust: np.ndarray
    trust_reason: np.ndarray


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

    def estimate(self, cells: Cells, index: pd.Index) -> Estimate:
        """Memory beyond the result does not grow with the number of rows."""
        shape = (len(cells), len(self.targets.names))
        whole = Chunk(*np.empty((3, *shape)), *np.empty((2, len(cells)), object))
        for start in range(0, len(cells), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            for field, values in zip(whole, self._estimate_chunk(cells.rows(rows)), strict=True):
                field[rows] = values
        return Estimate(
            targets=self.targets.names,
            dof=self.calibration.dof,
            log=self.targets.log,
            groups=self.calibration.groups,
            index=index,
            flat=self.flat,
            **whole._asdict(),
        )

    @torch.no_grad()
    def _estimate_chunk(self, cells: Cells) -> Chunk:
        verdicts = Verdicts(len(cells))
        missing, foreign = judge_cells(verdicts, cells, self.inputs, self.familiar)
        x = self.inputs.encode(cells)
        terms = baseline_terms(self.targets.baseline, with_features(cells, self.inputs.features), len(cells))
        undefined = x.isnan().any(dim=1).numpy() | ~np.isfinite(terms).all(axis=1)
        verdicts.mark(
            undefined,
            UNRELIABLE,
            lambda _: "a derived feature or the baseline is not finite for these inputs",
        )
        x, terms = x.nan_to_num(), np.where(undefined[:, None], 0.0, terms)

        points = as_points(x, self.inputs)
        positions = [region.domain.locate(points) for region in self.regions]
        blended, unsettled = self.ensemble.predict(x, positions[0].between)
        inside = self.calibration.squared_scale(blended, positions[0].sparsity)
        own = inside + unsettled
        squared = own.clone()
        for region, position in zip(self.regions, positions, strict=True):
            known = (
                [] if region is self.regions[0] else [self.targets.names[target] for target in region.targets]
            )
            judge_position(
                verdicts, cells, points, position, self.inputs, region.domain, self.widening, known
            )
            if self.widening is not None:
                squared[:, region.targets] = self.widening.widen(position, own)[:, region.targets]
        if self.configurations is not None:
            squared += self.configurations.squared_scale(points)
        # Nothing is known of a foreign row, so its bar is at least the spread of all the training targets.
        squared[foreign] += 1.0

        centre = terms @ self.targets.coefficients + blended.mean.numpy() * self.targets.scale
        scale = squared.sqrt().numpy() * self.targets.scale
        centre[missing | undefined] = scale[missing | undefined] = np.nan
        noise = blended.noise * torch.from_numpy(self.calibration.noise_factor)
        noise_share = (
            noise.minimum(inside * blended.noise / (blended.noise + blended.doubt + 1e-300)) / squared
        ).numpy()
        return Chunk(
            centre,
            np.maximum(scale, np.spacing(np.abs(centre))),
            noise_share,
            verdicts.trust,
            verdicts.reason,
        )
