"""A fit from end to end: survey the inputs, train, calibrate, rehearse, and sum up."""

import numpy as np
import torch
from torch import Tensor, nn

from caveat.domain.survey import Survey
from caveat.encoding.targets import baseline_leverage
from caveat.io.progress import stage
from caveat.methods.default import choose_learners
from caveat.methods.learner import Learner
from caveat.methods.published.architecture import gradient_settings
from caveat.methods.stack import Stack
from caveat.model.importance import measure_importance
from caveat.model.learners import published_learner
from caveat.model.preparation import Prepared
from caveat.model.rehearsal import rehearse_configurations, rehearse_cuts, rehearsed_limits
from caveat.model.state import HeldOutSample, Model
from caveat.model.summing_up import sum_up, sum_up_target
from caveat.options import Options
from caveat.training.streams import Stream
from caveat.uncertainty.calibration import Calibration, HeldOut
from caveat.uncertainty.widening import Widening

MAX_SAMPLE_ROWS = 2000


def fit_model(table: Prepared, options: Options, module: nn.Module | None) -> Model:
    learners: list[Learner] = []
    if not options.blended:
        table, published = published_learner(table, options, module)
        learners.append(published)
    task, inputs, source = table.task, table.inputs, table.source
    rng, rows = task.rng(Stream.CALIBRATION), task.folds.rows
    detect = source.groups is None and not options.trained
    survey = Survey(
        task.data.x, inputs, table.cells, table.designs, task.folds.groups, detect, task.rng(Stream.DOMAIN)
    )

    probes = survey.probes()
    learners = learners or choose_learners(task, options.network, gradient_settings(options), len(probes) > 0)
    with stage("Training", options.progress) as advance, torch.enable_grad():
        stack = Stack.train(task, learners, probes, advance)
    importance = measure_importance(stack.ensemble.mean, inputs, table.cells, rng)
    region, anchor_rows = survey.region(importance)

    def sparsity_without(groups: np.ndarray) -> Tensor:
        return region.locate(survey.points[rows], groups[rows, None] == groups[anchor_rows]).sparsity

    sparsity = sparsity_without(task.folds.groups)
    held_out = _held_out(table, stack, sparsity)
    calibration, scales = Calibration.fit(held_out, stack.ensemble.weights, table.targets.resolution, rng)
    if not options.calibrate:
        calibration = calibration.raw(stack.ensemble.weights, noise=options.method == "ensemble")
    inside = calibration.squared_scale(stack.held_out, sparsity).numpy()

    scenes, widening, configurations = [], None, None
    if options.rehearses:
        with stage("Rehearsing extrapolation", options.progress) as advance, torch.enable_grad():
            scenes = rehearse_cuts(task, stack, survey, region, anchor_rows, advance)
    if scenes:
        typical = np.nanmedian(inside, axis=0)
        widening = Widening.fit(scenes, len(region.support.span), typical, calibration.dof, table.targets.log)
    if options.calibrate and survey.configuration:
        with stage("Rehearsing new configurations", options.progress) as advance, torch.enable_grad():
            sparsity = sparsity_without(survey.groups)
            configurations = rehearse_configurations(task, stack, survey, calibration, sparsity, advance)

    sample = _in_target_units(table, held_out, scales if options.calibrate else np.sqrt(inside))
    targets = [sum_up_target(table, stack.ensemble, calibration, sample, j) for j in range(table.y.shape[1])]
    return Model(
        columns=list(source.frame),
        named=source.named,
        flat=source.flat,
        inputs=inputs,
        targets=table.targets,
        ensemble=stack.ensemble,
        calibration=calibration,
        domain=survey.domain(importance, np.isfinite(table.y) & ~task.data.censored.numpy(), region),
        rehearsed=rehearsed_limits(scenes, region.support.span),
        widening=widening,
        configurations=configurations,
        sample=_thinned(sample, rng),
        summary=sum_up(table, survey, importance, scenes, targets),
        simulated=table.simulated(),
    )


def _held_out(table: Prepared, stack: Stack, sparsity: Tensor) -> HeldOut:
    rows, data = table.task.folds.rows, table.task.data
    # The baseline was fitted with each row in.
    flattered = 1 - baseline_leverage(table.terms, rows)[:, None]
    return HeldOut(
        error=(data.y[rows] - stack.held_out.mean).numpy() / flattered,
        censored=data.censored[rows].numpy(),
        prediction=stack.held_out,
        finite_ensemble=stack.finite_ensemble.numpy(),
        groups=table.task.folds.groups[rows],
        sparsity=sparsity.numpy(),
        representative=table.samples[rows],
    )


def _in_target_units(table: Prepared, held_out: HeldOut, scales: np.ndarray) -> HeldOutSample:
    """Of the representative rows alone, so that every reported figure is."""
    kept, targets = table.representative[table.task.folds.rows], table.targets
    rows = table.task.folds.rows[kept]
    cells, mean = table.cells.rows(rows), table.task.data.y[rows] - torch.from_numpy(held_out.error[kept])
    baseline = targets.baseline_at(cells.block(table.inputs.columns), table.inputs)
    return HeldOutSample(
        numbers={name: values.numpy() for name, values in cells.numbers.items()},
        truth=np.where(held_out.censored[kept], np.nan, targets.transform(table.y[rows])),
        centre=targets.decode(mean, baseline).numpy(),
        scale=targets.decode(torch.from_numpy(scales[kept])).numpy(),
        groups=held_out.groups[kept],
    )


def _thinned(sample: HeldOutSample, rng: np.random.Generator) -> HeldOutSample:
    rows = rng.permutation(len(sample.groups))[:MAX_SAMPLE_ROWS]
    arrays = {name: getattr(sample, name)[rows] for name in ("truth", "centre", "scale", "groups")}
    return HeldOutSample(numbers={name: values[rows] for name, values in sample.numbers.items()}, **arrays)
