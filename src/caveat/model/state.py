"""A fitted surrogate's whole state, and the one path from a table of inputs to an estimate."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from caveat._util.logarithm import in_units
from caveat._util.numbers import is_finite
from caveat.domain.anchors import Anchors
from caveat.domain.applicability import ApplicabilityDomain
from caveat.domain.configurations import SeenConfigurations
from caveat.domain.cuts import Rehearsed
from caveat.domain.explain import explain_outside
from caveat.domain.failures import FailureRegion
from caveat.domain.points import as_points
from caveat.encoding.inputs import Block, Cells, InputEncoder
from caveat.encoding.targets import TargetEncoder
from caveat.errors import CaveatError
from caveat.estimate import Estimate
from caveat.io.frames import as_frame, has_names, listing
from caveat.io.records import Array, Record
from caveat.methods.ensemble import Ensemble
from caveat.model.remoteness import covariates, off_levels, squared_distances
from caveat.model.simulated import Simulated
from caveat.model.summary import Summary
from caveat.model.verdicts import (
    Finding,
    find_failing,
    find_missing,
    find_outside,
    find_unseen,
    flagged,
    put_in_words,
    unreliable,
)
from caveat.uncertainty.bounded import as_chances, predictive
from caveat.uncertainty.calibration import Calibration
from caveat.uncertainty.growth import Growth
from caveat.uncertainty.limits import Limits
from caveat.uncertainty.student_t import StudentT

MAX_CLAIM_IN_LOGS = 4.0
"""Of the members, in units of the target's variance. Exponentiated, more gives absurd upper bounds."""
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


class NewConfigurations(Record):
    seen: SeenConfigurations
    extra: Array
    """What a wholly new one adds to each target's squared scale."""


class Forecast(NamedTuple):
    distribution: StudentT[Tensor]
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
    domain: ApplicabilityDomain
    failures: list[FailureRegion]
    rehearsed: Rehearsed
    anchors: Anchors
    """With each input weighed by how much it matters. They shape the bars, and never a verdict."""
    calibration: Calibration
    limits: Limits | None
    growth: Growth | None
    configurations: NewConfigurations | None
    sample: HeldOutSample
    summary: Summary
    simulated: Simulated

    def frame(self, rows: object) -> pd.DataFrame:
        """Columns are matched by name where both sides have names, and otherwise by position."""
        frame = as_frame(rows, "x")
        if has_names(rows) and (self.named or set(self.inputs.columns.needed) <= set(frame.columns)):
            return frame
        if frame.shape[1] != len(self.columns):
            raise CaveatError(
                f"X has {frame.shape[1]} features, but Surrogate is expecting {len(self.columns)} "
                f"features as input: {listing(self.columns)}."
            )
        return frame.set_axis(self.columns, axis=1)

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
                found, share, findings = self.forecast(block)
                centre[rows], scale[rows] = found.centre.numpy(), found.scale.numpy()
                noise_share[rows], (trust[rows], reasons[rows]) = share.numpy(), put_in_words(findings)
        return Estimate(
            targets=self.targets.names,
            dof=self.calibration.dof,
            log=self.targets.log,
            group_count=self.calibration.group_count,
            index=index,
            flat=self.flat,
            limits=self.limits,
            centre=centre,
            scale=scale,
            noise_share=noise_share,
            trust=trust,
            trust_reason=reasons,
        )

    def mean(self, cells: Cells) -> np.ndarray:
        """That of `estimate`, (rows, targets), without the bars and verdicts that are most of its cost."""
        if self.limits is not None and self.limits.yes_no.any():
            return self.estimate(cells, pd.RangeIndex(len(cells))).distribution.mean
        centre, support = np.empty((len(cells), len(self.targets.names))), self.domain.support
        self.warm_up()
        with torch.inference_mode():
            for rows, block in self._blocks(cells):
                x, baseline, missing, undefined = self._encode(block)
                gaps = support.gaps(x[:, : len(support.ends)]) if support.has_holes else None
                mean = self.ensemble.mean(x, None if gaps is None else off_levels(gaps, self.anchors))
                found = self.targets.decode(mean, baseline)
                centre[rows] = torch.where(flagged(missing + undefined)[:, None], torch.nan, found).numpy()
        return self.in_units(centre)

    def in_units(self, values: np.ndarray) -> np.ndarray:
        """From the modelled scale, and within the limits."""
        return (in_units if self.limits is None else self.limits.in_units)(values, self.targets.log)

    def forecast(self, block: Block) -> Forecast:
        """Tensor code that never branches on a value, so that it also serves gradients and the ONNX graph."""
        x, baseline, missing, undefined = self._encode(block)
        unseen = find_unseen(block, self.inputs.columns, self.domain.categories)
        points = as_points(x, self.inputs)
        position, distance = self.domain.locate(points), self.anchors.distance(points)
        between = off_levels(position.gaps, self.anchors) if self.domain.support.has_holes else None
        predicted, off_grid = self.ensemble.predict(x, between)
        inside = self.calibration.squared_scale(predicted, covariates(points, self.anchors, distance))
        if self.targets.log.any():
            inside = inside.clamp(max=torch.from_numpy(np.where(self.targets.log, MAX_CLAIM_IN_LOGS, np.inf)))
        squared = inside + off_grid
        if self.growth is not None:
            # The members' spread and the rehearsed growth measure one error, so the larger counts.
            added = self.growth.added(squared_distances(position.gaps, self.anchors, distance))
            squared = squared.maximum(squared.minimum(self._typical) + added)
            unexplored = (position.leverage - max(self.rehearsed.by_edges, self.domain.leverage.limit)).relu()
            squared = squared + self.domain.leverage.variance(unexplored)[:, None]
        if self.configurations is not None:
            novelty = self.configurations.seen.novelty(points)
            squared = squared + novelty[:, None] * torch.from_numpy(self.configurations.extra)
        if unseen:
            # Nothing is known of such a row, so its bar is at least the spread of the whole target.
            squared = squared + flagged(unseen)[:, None] * self._whole_variance

        blank, centre = flagged(missing + undefined)[:, None], self.targets.decode(predicted.mean, baseline)
        scale = torch.maximum(self.targets.decode(squared.sqrt()), EPSILON * centre.abs())
        if self.limits is not None:
            doubt = (squared - inside) * torch.from_numpy(self.targets.std**2)
            centre, scale = as_chances(centre, scale, self.limits, doubt)
        where = partial(
            explain_outside,
            numbers=block.numbers,
            points=points,
            position=position,
            inputs=self.inputs,
            domain=self.domain,
        )
        failing = [find_failing(each, points, self.targets.names) for each in self.failures]
        findings = missing + unseen + undefined + find_outside(position, self.rehearsed, where) + failing
        centre, scale = (torch.where(blank, torch.nan, field) for field in (centre, scale))
        distribution = StudentT(
            centre, scale, self.calibration.dof, self.targets.log, self.calibration.group_count
        )
        return Forecast(
            predictive(distribution, self.limits),
            self.calibration.noise(predicted, inside) / squared,
            findings,
        )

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
        x, baseline = self.inputs.encode_block(block), self.targets.baseline_at(block, self.inputs)
        undefined = []
        if self.inputs.features or self.targets.baseline:
            rows = ~(is_finite(x).all(dim=1) & is_finite(baseline).all(dim=-1))
            undefined = [unreliable(rows, "a derived feature or the baseline is not finite for these inputs")]
        return torch.where(x.isnan(), 0.0, x), baseline, find_missing(block, self.inputs.columns), undefined

    @cached_property
    def _typical(self) -> Tensor:
        """Each target's squared scale on held-out rows."""
        squares = pd.DataFrame((self.sample.scale / self.targets.std) ** 2)
        return torch.tensor(squares.median().fillna(np.inf).to_numpy())

    @cached_property
    def _whole_variance(self) -> Tensor:
        """Of each target, in units of what its baseline leaves."""
        variance = pd.DataFrame(self.sample.truth / self.targets.std).var().to_numpy()
        return torch.from_numpy(np.fmax(variance * bool(self.targets.baseline), 1.0))
