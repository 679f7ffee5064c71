"""A fit from end to end: survey the inputs, train, calibrate, rehearse, and sum up."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from caveat.domain.failures import FailureRegion, find_failure_regions
from caveat.domain.survey import Survey
from caveat.encoding.targets import baseline_leverage
from caveat.io.progress import stage
from caveat.methods.default import choose_learners
from caveat.methods.learner import Learner
from caveat.methods.published.architecture import gradient_settings
from caveat.methods.stack import Stack
from caveat.model.calibrating import calibrate
from caveat.model.importance import measure_importance
from caveat.model.learners import published_learner
from caveat.model.preparation import Prepared, plan_task
from caveat.model.rehearsal import Rehearsal
from caveat.model.remoteness import covariates
from caveat.model.state import HeldOutSample, Model, NewConfigurations
from caveat.model.summing_up import sum_up
from caveat.options import Options
from caveat.training.streams import Stream
from caveat.uncertainty.bounded import as_chances
from caveat.uncertainty.calibration import HeldOut
from caveat.uncertainty.growth import least_rate
from caveat.uncertainty.limits import Limits

MAX_SAMPLE_ROWS = 2000


def fit_model(table: Prepared, options: Options, module: nn.Module | None) -> Model:
    task, inputs, source = table.task, table.inputs, table.source
    detect = source.groups is None and not options.trained
    survey = Survey(
        task.data.x, inputs, table.cells, table.designs, task.folds.groups, detect, task.rng(Stream.DOMAIN)
    )

    if survey.fold_groups is not None:
        table = replace(
            table,
            task=plan_task(task.data, table.designs, survey.fold_groups, table.samples, task.folds.seed),
        )
    learners: list[Learner] = []
    if not options.blended:
        table, published = published_learner(table, options, module)
        learners.append(published)
    task, probes = table.task, survey.probes()
    rng, rows = task.rng(Stream.CALIBRATION), task.folds.rows

    learners = learners or choose_learners(task, options.network, gradient_settings(options), len(probes) > 0)
    with stage("Training", options.progress) as advance, torch.enable_grad():
        stack = Stack.train(task, learners, probes, advance)
    importance = measure_importance(stack.ensemble.mean, inputs, table.cells, rng)
    anchors, anchor_rows = survey.weighted_anchors(importance)

    points, groups = survey.points[rows], task.folds.groups
    distance = anchors.distance(points, groups[rows, None] == groups[anchor_rows])
    held_out = _held_out(table, stack, covariates(points, anchors, distance))
    calibration, limits, scales, piled = calibrate(table, held_out, stack.ensemble.weights, options, rng)

    rehearsal, configurations = (
        Rehearsal(table, stack, survey, calibration, anchors, anchor_rows, piled),
        None,
    )
    if options.rehearses:
        with stage("Rehearsing extrapolation", options.progress) as advance, torch.enable_grad():
            rehearsal.cut_edges(advance)
    seen = survey.seen_configurations() if options.calibrate else None
    if survey.clusters is not None and (seen or options.rehearses):
        with stage("Rehearsing new clusters", options.progress) as advance, torch.enable_grad():
            scene = rehearsal.cut_clusters(survey.clusters, advance)
        if seen:
            extra = least_rate(scene, np.ones(len(scene.error)), calibration.dof)
            configurations = NewConfigurations(seen=seen, extra=np.nan_to_num(extra, nan=1.0))
        elif not survey.configuration and scene.reach.any():
            rehearsal.scenes.append(scene)

    sample, failures = _in_target_units(table, held_out, scales, limits), _failure_regions(table, survey)
    return Model(
        columns=list(source.frame),
        named=source.named,
        flat=source.flat,
        inputs=inputs,
        targets=table.targets,
        ensemble=stack.ensemble,
        domain=survey.domain,
        failures=failures,
        rehearsed=rehearsal.limits(),
        anchors=anchors,
        calibration=calibration,
        limits=limits,
        growth=rehearsal.growth(),
        configurations=configurations,
        sample=_thinned(sample, rng),
        summary=sum_up(
            table, survey, stack.ensemble, calibration, limits, sample, importance, rehearsal.errors, failures
        ),
        simulated=table.simulated(),
    )


def _failure_regions(table: Prepared, survey: Survey) -> list[FailureRegion]:
    """A lower bound is no result either."""
    lacking = ~np.isfinite(table.y) | table.task.data.censored.numpy()
    failed = table.failed_points()
    if not (len(failed) or lacking.any()):
        return []
    lacking = np.vstack([lacking, np.ones((len(failed), lacking.shape[1]), bool)])
    return find_failure_regions(np.vstack([survey.points, failed]), lacking, table.task.rng(Stream.FAILURES))


def _held_out(table: Prepared, stack: Stack, covariates: Tensor) -> HeldOut:
    rows, data = table.task.folds.rows, table.task.data
    # The baseline was fitted with each row in.
    flattered = 1 - baseline_leverage(table.terms, rows)[:, None]
    return HeldOut(
        error=(data.y[rows] - stack.held_out.mean).numpy() / flattered,
        censored=data.censored[rows].numpy(),
        prediction=stack.held_out,
        finite_ensemble=stack.finite_ensemble.numpy(),
        groups=table.task.folds.groups[rows],
        covariates=covariates.numpy(),
        representative=table.samples[rows],
    )


def _in_target_units(
    table: Prepared, held_out: HeldOut, scales: np.ndarray, limits: Limits | None
) -> HeldOutSample:
    """Of the representative rows alone, so that every reported figure is."""
    kept, targets = table.representative[table.task.folds.rows], table.targets
    rows = table.task.folds.rows[kept]
    cells, mean = table.cells.rows(rows), table.task.data.y[rows] - torch.from_numpy(held_out.error[kept])
    baseline = targets.baseline_at(cells.block(table.inputs.columns), table.inputs)
    centre, scale = targets.decode(mean, baseline), targets.decode(torch.from_numpy(scales[kept]))
    centre, scale = as_chances(centre, scale, limits)
    return HeldOutSample(
        numbers={name: values.numpy() for name, values in cells.numbers.items()},
        truth=np.where(held_out.censored[kept], np.nan, targets.transform(table.y[rows])),
        centre=centre.numpy(),
        scale=scale.numpy(),
        groups=held_out.groups[kept],
    )


def _thinned(sample: HeldOutSample, rng: np.random.Generator) -> HeldOutSample:
    rows = rng.permutation(len(sample.groups))[:MAX_SAMPLE_ROWS]
    arrays = {name: getattr(sample, name)[rows] for name in ("truth", "centre", "scale", "groups")}
    return HeldOutSample(numbers={name: values[rows] for name, values in sample.numbers.items()}, **arrays)
