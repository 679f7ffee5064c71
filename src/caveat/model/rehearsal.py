"""Rehearses what no fold shows: members are trained without an edge, a middle or whole clusters."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor

from caveat.domain.anchors import ALL_ROWS_UP_TO, Anchors
from caveat.domain.cuts import NOT_REHEARSED, Rehearsed, removals
from caveat.domain.neighbours import Neighbours
from caveat.domain.support import HOLE, SIDES
from caveat.domain.survey import Survey
from caveat.encoding.targets import least_squares
from caveat.io.progress import Advance
from caveat.methods.learner import Cut
from caveat.methods.stack import Stack
from caveat.model.preparation import Prepared
from caveat.model.remoteness import covariates, squared_distances
from caveat.training.losses import residual
from caveat.training.streams import Stream
from caveat.uncertainty.calibration import Calibration
from caveat.uncertainty.growth import Growth, Scene
from caveat.uncertainty.known_noise import as_squared_scale
from caveat.uncertainty.scale import MATCHED_LEVEL

MAX_TRAINING_ROWS = 20_000
MAX_TEST_ROWS = 400
CONTROL_SHARE = 0.1
MIN_KEPT_ROWS = 5
REHEARSED_CLUSTERS = 16


class CutErrors(NamedTuple):
    """For the summary: (rows, targets), on rows held out at random and on the removed ones."""

    column: int
    side: int
    inside: np.ndarray
    outside: np.ndarray


class Rehearsal:
    """Gathers the scenes that the bars' growth is fitted to, and how far they went."""

    def __init__(
        self,
        table: Prepared,
        stack: Stack,
        survey: Survey,
        calibration: Calibration,
        anchors: Anchors,
        anchor_rows: np.ndarray,
        piled: np.ndarray,
    ) -> None:
        self.piled = piled
        self.table, self.task, self.stack, self.survey = table, table.task, stack, survey
        self.calibration, self.anchors, self.anchor_rows = calibration, anchors, anchor_rows
        self.scenes: list[Scene] = []
        self.errors: list[CutErrors] = []
        self.gaps: list[np.ndarray] = []
        self.leverages: list[np.ndarray] = []
        self.cluster_leverages: list[np.ndarray] = []

    def cut_edges(self, advance: Advance) -> None:
        rng, groups = self.task.rng(Stream.CUTS), self.task.folds.groups
        rows = rng.permutation(len(groups))[:MAX_TRAINING_ROWS]
        known, importance = (
            ~self.task.data.y[rows].isnan().numpy(),
            self.anchors.weights[: len(self.survey.draws)],
        )
        plans = []
        for (column, side), removed in removals(self.survey.points, importance, rows).items():
            control_groups = rng.permutation(groups.max() + 1) < CONTROL_SHARE * groups.max()
            control = control_groups[groups[rows]] & ~removed[rows]
            kept = ~removed[rows] & ~control
            counts = known[kept].sum(axis=0)
            if removed[rows].any() and counts.all() and counts.max() >= MIN_KEPT_ROWS:
                controls, asked = rows[control][: MAX_TEST_ROWS // 2], rows[removed[rows]][:MAX_TEST_ROWS]
                gaps = self.survey.support_of(~removed).gaps(self.survey.points[asked, : len(importance)])
                if gaps.size[:, column].count_nonzero() > 1:
                    cut = Cut(rows[kept], np.concatenate([controls, asked]))
                    plans.append((cut, removed, column, side, len(controls), gaps))
        if not plans:
            return
        results = self._run([plan[0] for plan in plans], [plan[1] for plan in plans], False, advance)
        # These members are cheaper than the real ones, so rows held out at random set their own width.
        ratios = np.vstack(
            [(error**2 / inside)[: plan[4]] for plan, (error, inside, _) in zip(plans, results, strict=True)]
        )
        wanted = special.stdtrit(self.calibration.dof, (1 + MATCHED_LEVEL) / 2)
        factor = pd.DataFrame(ratios).quantile(MATCHED_LEVEL).fillna(0).to_numpy() / wanted**2
        for (cut, removed, column, side, controls, gaps), (error, inside, distance) in zip(
            plans, results, strict=True
        ):
            reach = squared_distances(gaps, self.anchors, distance[controls:]).sum(dim=1).numpy()
            # The real members may agree where these did not, so only the usual bar is taken for granted.
            own = factor * np.median(inside[: controls or None], axis=0, keepdims=True)
            self.scenes.append(Scene(len(SIDES) * column + side, reach, error[controls:], own))
            self.errors.append(CutErrors(column, side, error[:controls], error[controls:]))
            self.leverages.append(self._leverage(removed, cut.test[controls:]))
            if side != HOLE:
                self.gaps.append(gaps.size[:, column].numpy() / self.survey.domain.support.span[column])

    def cut_clusters(self, clusters: np.ndarray, advance: Advance) -> Scene:
        rng, sample, count = self.task.rng(Stream.CLUSTERS), self.task.folds.rows, clusters.max() + 1
        quarter = rng.permutation(count)[clusters] % 4
        # A large table's sample may miss a quarter, and one quarter may hold all that is known of a target.
        known = ~self.task.data.y.isnan().numpy()
        parts = [part for part in np.unique(quarter[sample]) if known[quarter != part].any(axis=0).all()]
        if not parts:
            return Scene(None, np.empty(0), *np.empty((2, 0, known.shape[1])))
        # Few clusters need more of the quarters rehearsed.
        parts = parts[: math.ceil(4 * REHEARSED_CLUSTERS / count)]
        cuts = [Cut(np.flatnonzero(quarter != part), sample[quarter[sample] == part]) for part in parts]
        removed = [quarter == part for part in parts]
        error, inside, distance = map(
            np.concatenate, zip(*self._run(cuts, removed, True, advance), strict=True)
        )
        self.cluster_leverages = [
            self._leverage(rows, cut.test) for rows, cut in zip(removed, cuts, strict=True)
        ]
        reach = (distance - self.anchors.radius).clip(min=0) ** 2
        # The rows of a cluster miss together, so it is clusters that the conformal level counts.
        asked = len(np.unique(clusters[np.concatenate([cut.test for cut in cuts])]))
        return Scene(None, reach, error, inside, min(math.ceil((asked + 1) * MATCHED_LEVEL) / asked, 1))

    def growth(self) -> Growth | None:
        if not self.scenes:
            return None
        families = np.append(np.tile(np.equal(SIDES, HOLE), len(self.survey.draws)), len(SIDES))
        return Growth.fit(self.scenes, families, self.calibration.dof)

    def limits(self) -> Rehearsed:
        return (
            Rehearsed.of(self.gaps, self.leverages, self.cluster_leverages) if self.scenes else NOT_REHEARSED
        )

    def _run(
        self, cuts: list[Cut], removed: list[np.ndarray], thorough: bool, advance: Advance
    ) -> list[tuple[np.ndarray, np.ndarray, Tensor]]:
        """For each cut's test rows: the errors, the calibrated squared scales, and the distances."""
        predicted, data = self.stack.rehearse(cuts, thorough, advance), self.task.data
        # Not every kind rehearses, so the noise of those that do stands for each.
        kinds = len(self.stack.ensemble.networks)
        predicted, results, start = (
            predicted._replace(noises=predicted.noise[..., None].expand(-1, -1, kinds)),
            [],
            0,
        )
        for cut, gone in zip(cuts, removed, strict=True):
            own, points = (
                predicted.rows(np.arange(start, start := start + len(cut.test))),
                self.survey.points[cut.test],
            )
            error = residual(own.mean + self._baseline_shift(cut), data.y[cut.test], data.censored[cut.test])
            error[:, (~data.y[cut.train].isnan()).sum(dim=0) < MIN_KEPT_ROWS] = np.nan
            error[torch.from_numpy(self.piled[cut.test])] = np.nan
            groups = self.task.folds.groups
            ignored = gone[self.anchor_rows] | (groups[cut.test, None] == groups[self.anchor_rows])
            distance = self.anchors.distance(points, ignored)
            inside = self.calibration.squared_scale(own, covariates(points, self.anchors, distance))
            if (known := self.table.known_variance(cut.test)) is not None:
                inside = inside + torch.from_numpy(as_squared_scale(known, self.calibration.dof))
            results.append((error.numpy(), inside.numpy(), distance))
        return results

    def _leverage(self, removed: np.ndarray, asked: np.ndarray) -> np.ndarray:
        points, sample = self.survey.points, self.survey.sample
        kept = sample[~removed[sample]] if not removed[sample].all() else sample
        return self.survey.domain.leverage.given(points[kept[:ALL_ROWS_UP_TO]])(points[asked]).numpy()

    def _baseline_shift(self, cut: Cut) -> Tensor | float:
        """The baseline saw the removed rows. This is how a prediction moves if it is fitted without them.

        Members would have made up for the change where they had rows, so only its growth beyond them counts.
        """
        if not self.table.targets.baseline:
            return 0.0
        terms, y, points = self.table.terms, self.task.data.y[cut.train].double().numpy(), self.survey.points
        change = np.column_stack(
            [
                least_squares(terms[cut.train][known], values[known])
                for values, known in zip(y.T, ~np.isnan(y.T), strict=True)
            ]
        )
        nearest = Neighbours(points[cut.train].double()).nearest(points[cut.test], 1)[1][:, 0].numpy()
        return torch.from_numpy((terms[cut.test] - terms[cut.train[nearest]]) @ change)
