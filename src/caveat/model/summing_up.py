"""From a finished fit to its summary."""

from collections.abc import Iterator
from itertools import compress, islice

import numpy as np
import pandas as pd
import torch
from scipy import special

from caveat._util.logarithm import in_units
from caveat._util.numbers import r_squared, root_mean_square
from caveat.domain.explain import describe_design, describe_failures
from caveat.domain.failures import FailureRegion
from caveat.domain.support import ABOVE, BELOW
from caveat.domain.survey import Survey
from caveat.methods.ensemble import Ensemble
from caveat.model.preparation import Prepared
from caveat.model.rehearsal import CutErrors
from caveat.model.state import HeldOutSample
from caveat.model.summary import CategorySummary, SceneSummary, Summary, TargetSummary
from caveat.uncertainty.bounded import Bounded
from caveat.uncertainty.calibration import Calibration
from caveat.uncertainty.limits import Limits

MAX_CATEGORY_LINES = 2000


def sum_up(
    table: Prepared,
    survey: Survey,
    ensemble: Ensemble,
    calibration: Calibration,
    limits: Limits | None,
    sample: HeldOutSample,
    importance: np.ndarray,
    cuts: list[CutErrors],
    failures: list[FailureRegion],
) -> Summary:
    """`sample` has every representative held-out row."""
    columns, source = table.inputs.columns, table.source
    names, clusters = columns.varying, 0 if survey.clusters is None else survey.clusters.max() + 1
    truth, mean = (in_units(values, table.targets.log) for values in (sample.truth, sample.centre))
    covered = np.abs(sample.truth - sample.centre) <= sample.scale * special.stdtrit(calibration.dof, 0.95)
    if limits is not None:
        # Like the figure above, this one is finite however few the groups are.
        many = np.full(len(calibration.dof), 2**52)
        bounded = Bounded(sample.centre, sample.scale, calibration.dof, table.targets.log, many, limits)
        mean, (lower, upper) = bounded.mean, bounded.bounds(0.9)
        truth = limits.in_units(sample.truth, table.targets.log)
        covered = (lower <= truth) & (truth <= upper)
    noisy = [] if table.noise is None else compress(table.targets.names, table.noise.any(axis=0))
    return Summary(
        rows=len(source.frame),
        skipped=len(source.frame) - len(table.y),
        inputs=[
            *columns.numbers,
            *(f"{name} ({len(labels)} categories)" for name, labels in columns.categories.items()),
        ],
        features=list(table.inputs.features),
        left_out={**dict.fromkeys(columns.constants, "constant"), **columns.left_out},
        importance=dict(zip(names, importance**2, strict=True)),
        grouped_by=None if source.groups is None else ", ".join(source.groups),
        group_count=len(table.task.folds.withheld),
        held_out_rows=len(truth),
        configuration=[names[j] for j in survey.configuration],
        configurations=clusters if survey.configuration else 0,
        clusters=0 if survey.configuration else clusters,
        clustered_folds=survey.fold_groups is not None,
        blind_spots=describe_design(survey.domain, table.inputs),
        failing=[_describe_failures(region, table, survey) for region in failures],
        outliers=table.outliers,
        limits=table.ranges.describe(table.targets.names),
        known_noise=list(noisy),
        rehearsed=[names[j] for j in dict.fromkeys(cut.column for cut in cuts)],
        targets=[
            _sum_up_target(table, ensemble, calibration, target, *scored)
            for target, scored in enumerate(zip(truth.T, mean.T, covered.T, strict=True))
        ],
        categories=list(islice(_sum_up_categories(table, truth - mean, covered), MAX_CATEGORY_LINES)),
        scenes=[_sum_up_cut(cut, names[cut.column]) for cut in cuts],
    )


def _sum_up_cut(cut: CutErrors, name: str) -> SceneSummary:
    inside, outside = (
        [None if np.isnan(error) else error for error in (pd.DataFrame(errors**2).mean() ** 0.5).tolist()]
        for errors in (cut.inside, cut.outside)
    )
    return SceneSummary(
        input=name,
        removed="lowest" if cut.side == BELOW else "highest" if cut.side == ABOVE else "middle",
        rows=len(cut.outside),
        error_inside=inside,
        error_outside=outside,
    )


def _sum_up_target(
    table: Prepared,
    ensemble: Ensemble,
    calibration: Calibration,
    target: int,
    truth: np.ndarray,
    mean: np.ndarray,
    covered: np.ndarray,
) -> TargetSummary:
    known = ~np.isnan(truth)
    rmse = r2 = coverage = None
    if known.any():
        truth, mean = truth[known], mean[known]
        rmse, r2, coverage = root_mean_square(truth - mean), r_squared(truth, mean), covered[known].mean()
    blend = sorted(zip(ensemble.weights[:, target], ensemble.labels, strict=True), reverse=True)
    return TargetSummary(
        name=table.targets.names[target],
        failed=len(table.source.frame) - np.isfinite(table.y[:, target]).sum(),
        censored=int(table.task.data.censored[:, target].sum()),
        group_count=calibration.group_count[target],
        log=table.targets.log[target],
        rmse=rmse,
        r2=None if r2 is None or np.isnan(r2) else r2,
        coverage=coverage,
        blend={label: weight for weight, label in blend if weight > 0},
    )


def _sum_up_categories(table: Prepared, error: np.ndarray, covered: np.ndarray) -> Iterator[CategorySummary]:
    held_out = table.task.folds.rows[table.representative[table.task.folds.rows]]
    for target, name in enumerate(table.targets.names):
        for column, labels in table.inputs.columns.categories.items():
            codes = np.where(np.isnan(error[:, target]), -1, table.cells.codes[column].numpy()[held_out])
            for code, rows in pd.Series(codes).groupby(codes).indices.items() if len(labels) > 1 else ():
                if code >= 0:
                    yield CategorySummary(
                        target=name,
                        input=column,
                        label=labels[code],
                        rows=len(rows),
                        rmse=root_mean_square(error[rows, target]),
                        coverage=covered[rows, target].mean(),
                    )


def _describe_failures(region: FailureRegion, table: Prepared, survey: Survey) -> str:
    points = torch.vstack([survey.points[survey.sample].double(), torch.from_numpy(table.failed_points())])
    return describe_failures(region, points, table.inputs, table.targets.names)
