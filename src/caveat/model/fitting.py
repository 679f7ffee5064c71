"""A fit from end to end: survey the inputs, train, calibrate, rehearse, and sum up."""

import numpy as np
import torch
from torch import Tensor, nn

from caveat.domain.anchors import Anchors
from caveat.domain.failures import FailureRegion, find_failure_regions
from caveat.domain.survey import Survey
from caveat.encoding.targets import baseline_leverage
from caveat.io.progress import stage
from caveat.methods.default import choose_learners
from caveat.methods.published.architecture import gradient_settings
from caveat.methods.stack import Stack
from caveat.model.calibrating import calibrate
from caveat.model.importance import measure_importance
from caveat.model.learners import published_learner
from caveat.model.preparation import Prepared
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
    table, survey = _survey(table, options)
    table, stack = _train(table, survey, options, module)

    rng = table.task.rng(Stream.CALIBRATION)
    importance = measure_importance(stack.ensemble.mean, table.inputs, table.cells, rng)
    anchors, anchor_rows = survey.weighted_anchors(importance)
    held_out = _held_out(table, stack, survey.points, anchors, anchor_rows)
    calibration, limits, scales, piled = calibrate(table, held_out, stack.ensemble.weights, options, rng)

    rehearsal = Rehearsal(table, stack, survey, calibration, anchors, anchor_rows, piled)
    configurations = _rehearse(rehearsal, survey, options)

    sample, failures = _in_target_units(table, held_out, scales, limits), _failure_regions(table, survey)
    return Model(
        columns=list(table.source.frame),
        named=table.source.named,
        flat=table.source.flat,
        inputs=table.inputs,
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


def _survey(table: Prepared, options: Options) -> tuple[Prepared, Survey]:
    """Also gives the table again, with folds that keep any clusters or paths whole."""
    task, detect = table.task, table.source.groups is None and not options.trained
    survey = Survey(
        task.data.x,
        table.inputs,
        table.cells,
        table.designs,
        task.folds.groups,
        detect,
        task.rng(Stream.DOMAIN),
    )
    return table if survey.fold_groups is None else table.regrouped(survey.fold_groups), survey


def _train(
    table: Prepared, survey: Survey, options: Options, module: nn.Module | None
) -> tuple[Prepared, Stack]:
    """Also gives the table again, as a published method holds out rows of its own choice."""
    probes = survey.probes()
    if options.blended:
        learners = choose_learners(table.task, options.network, gradient_settings(options), len(probes) > 0)
    else:
        table, published = published_learner(table, options, module)
        learners = [published]
    with stage("Training", options.progress) as advance, torch.enable_grad():
        return table, Stack.train(table.task, learners, probes, advance)


def _rehearse(rehearsal: Rehearsal, survey: Survey, options: Options) -> NewConfigurations | None:
    """Fills the `rehearsal` with scenes. Where rows share configurations, gives what a new one costs."""
    if options.rehearses:
        with stage("Rehearsing extrapolation", options.progress) as advance, torch.enable_grad():
            rehearsal.cut_edges(advance)
    seen = survey.seen_configurations() if options.calibrate else None
    if survey.clusters is None or not (seen or options.rehearses):
        return None
    with stage("Rehearsing new clusters", options.progress) as advance, torch.enable_grad():
        scene = rehearsal.cut_clusters(survey.clusters, advance)
    if seen:
        extra = least_rate(scene, np.ones(len(scene.error)), rehearsal.calibration.dof)
        return NewConfigurations(seen=seen, extra=np.nan_to_num(extra, nan=1.0))
    if not survey.configuration and scene.reach.any():
        rehearsal.scenes.append(scene._replace(inside=scene.inside.min(axis=0, keepdims=True)))
    return None


def _failure_regions(table: Prepared, survey: Survey) -> list[FailureRegion]:
    """A lower bound is no result either."""
    lacking = ~np.isfinite(table.y) | table.task.data.censored.numpy()
    failed = table.failed_points()
    if not (len(failed) or lacking.any()):
        return []
    lacking = np.vstack([lacking, np.ones((len(failed), lacking.shape[1]), bool)])
    return find_failure_regions(np.vstack([survey.points, failed]), lacking, table.task.rng(Stream.FAILURES))


def _held_out(
    table: Prepared, stack: Stack, points: Tensor, anchors: Anchors, anchor_rows: np.ndarray
) -> HeldOut:
    rows, groups, data = table.task.folds.rows, table.task.folds.groups, table.task.data
    distance = anchors.distance(points[rows], groups[rows, None] == groups[anchor_rows])
    # The baseline was fitted with each row in.
    flattered = 1 - baseline_leverage(table.terms, rows)[:, None]
    return HeldOut(
        error=(data.y[rows] - stack.held_out.mean).numpy() / flattered,
        censored=data.censored[rows].numpy(),
        prediction=stack.held_out,
        finite_ensemble=stack.finite_ensemble.numpy(),
        groups=groups[rows],
        covariates=covariates(points[rows], anchors, distance).numpy(),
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
