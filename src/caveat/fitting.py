"""A fit from end to end: train, calibrate, map the data, rehearse, and sum up."""

import numpy as np
import torch
from scipy import special
from torch import nn

from caveat.calibration.configurations import Configurations
from caveat.calibration.inside import Calibration, Checked, HeldOutRows
from caveat.calibration.rehearsal import Scene, rehearse
from caveat.calibration.support import ABOVE, BELOW
from caveat.calibration.territory import Territory, measure_importance
from caveat.calibration.widening import Widening
from caveat.choice import published_learner
from caveat.methods.architecture import gradient_settings
from caveat.methods.ensemble import Training, choose_learners
from caveat.methods.learner import Learner
from caveat.metrics import r_squared, root_mean_square
from caveat.model import HeldOutSample, Model
from caveat.options import Options
from caveat.preparation import Prepared
from caveat.progress import stage
from caveat.summary import SceneSummary, Summary, TargetSummary
from caveat.tables.targets import baseline_leverage

MAX_SAMPLE_ROWS = 2000


def fit_model(table: Prepared, options: Options, module: nn.Module | None) -> Model:
    learners: list[Learner] = []
    if not options.blended:
        table, published = published_learner(table, options, module)
        learners.append(published)
    task, inputs, source = table.task, table.inputs, table.source
    rng, held_out = task.rng(8), task.folds.rows
    territory = Territory(
        task, inputs, table.cells, table.designs, detect=source.groups is None and not options.trained
    )
    probes = territory.probes()
    learners = learners or choose_learners(task, options.network, gradient_settings(options), len(probes) > 0)
    with stage("Training", options.progress) as advance, torch.enable_grad():
        training = Training.run(task, learners, probes, advance)

    importance = measure_importance(training.ensemble.mean, inputs, table.cells, rng)
    domain, anchor_rows = territory.domain(importance)
    own_group = task.folds.groups[held_out, None] == task.folds.groups[anchor_rows]
    rows = HeldOutRows(
        data=task.data.rows(held_out),
        groups=task.folds.groups[held_out],
        sparsity=domain.locate(territory.points[held_out], ignored=own_group).sparsity,
        leverage=baseline_leverage(table.terms, held_out),
        representative=table.representative[held_out],
    )
    calibration, checked = Calibration.fit(
        training.held_out, training.surplus, training.ensemble.weights, rows, table.targets.resolution, rng
    )
    if not options.calibrate:
        calibration = calibration.raw(training.ensemble.weights, noise=options.method == "ensemble")
    inside = calibration.squared_scale(training.held_out, rows.sparsity).numpy()
    if not options.calibrate:
        checked = checked._replace(scale=np.sqrt(inside))

    scenes, widening, configurations = [], None, None
    if options.rehearses:
        with stage("Rehearsing extrapolation", options.progress) as advance, torch.enable_grad():
            scenes = rehearse(task, training, territory, domain, anchor_rows, advance)
    if scenes:
        typical = np.nanmedian(inside, axis=0)
        widening = Widening.fit(scenes, domain.support.span, typical, calibration.dof, table.targets.log)
    if options.calibrate and territory.configuration:
        with stage("Rehearsing new configurations", options.progress) as advance, torch.enable_grad():
            own = territory.groups[held_out, None] == territory.groups[anchor_rows]
            sparsity = domain.locate(territory.points[held_out], ignored=own).sparsity
            configurations = Configurations.fit(task, training, territory, calibration, sparsity, advance)

    sample = _in_target_units(table, checked, rows.groups)
    targets = [
        _sum_up_target(table, training, calibration, sample, target) for target in range(table.y.shape[1])
    ]
    return Model(
        columns=list(source.frame),
        named=source.named,
        flat=source.flat,
        inputs=inputs,
        targets=table.targets,
        ensemble=training.ensemble,
        calibration=calibration,
        regions=territory.regions(importance, np.isfinite(table.y) & ~task.data.censored.numpy(), domain),
        familiar=territory.familiar,
        widening=widening,
        configurations=configurations,
        sample=_thinned(sample, rng),
        summary=_sum_up(table, territory, importance, scenes, targets),
        simulated=table.simulated(),
    )


def _sum_up(
    table: Prepared,
    territory: Territory,
    importance: np.ndarray,
    scenes: list[Scene],
    targets: list[TargetSummary],
) -> Summary:
    columns, source = table.inputs.columns, table.source
    names = columns.varying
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
        groups=len(table.task.folds.withheld),
        held_out_rows=int(table.representative[table.task.folds.rows].sum()),
        configuration=[names[j] for j in territory.configuration],
        configurations=territory.groups.max() + 1 if territory.configuration else 0,
        strays=table.strays(),
        rehearsed=[names[j] for j in dict.fromkeys(scene.input for scene in scenes)],
        targets=targets,
        scenes=[_sum_up_scene(scene, names[scene.input]) for scene in scenes],
    )


def _sum_up_scene(scene: Scene, name: str) -> SceneSummary:
    inside, outside = (
        [None if np.isnan(error) else error for error in errors.square().nanmean(dim=0).sqrt().tolist()]
        for errors in (scene.error[: scene.controls], scene.error[scene.controls :])
    )
    return SceneSummary(
        input=name,
        removed="lowest" if scene.side == BELOW else "highest" if scene.side == ABOVE else "middle",
        rows=len(scene.error) - scene.controls,
        error_inside=inside,
        error_outside=outside,
    )


def _in_target_units(table: Prepared, checked: Checked, groups: np.ndarray) -> HeldOutSample:
    """Of the representative rows alone, so that every reported figure is."""
    kept, targets = table.representative[table.task.folds.rows], table.targets
    rows = table.task.folds.rows[kept]
    return HeldOutSample(
        numbers={name: values.numpy() for name, values in table.cells.rows(rows).numbers.items()},
        truth=np.where(table.task.data.censored[rows], np.nan, targets.transform(table.y[rows])),
        centre=table.terms[rows] @ targets.coefficients + checked.mean[kept] * targets.scale,
        scale=checked.scale[kept] * targets.scale,
        groups=groups[kept],
    )


def _thinned(sample: HeldOutSample, rng: np.random.Generator) -> HeldOutSample:
    rows = rng.permutation(len(sample.groups))[:MAX_SAMPLE_ROWS]
    arrays = {name: getattr(sample, name)[rows] for name in ("truth", "centre", "scale", "groups")}
    return HeldOutSample(numbers={name: values[rows] for name, values in sample.numbers.items()}, **arrays)


def _sum_up_target(
    table: Prepared, training: Training, calibration: Calibration, sample: HeldOutSample, target: int
) -> TargetSummary:
    known = ~np.isnan(sample.truth[:, target])
    truth, centre, scale = (values[known, target] for values in (sample.truth, sample.centre, sample.scale))
    rmse = r2 = coverage = None
    if known.any():
        coverage = np.mean(np.abs(truth - centre) <= scale * special.stdtrit(calibration.dof[target], 0.95))
        if table.targets.log[target]:
            truth, centre = np.exp(truth), np.exp(centre.clip(max=700))
        rmse, r2 = root_mean_square(truth - centre), r_squared(truth, centre)
    blend = sorted(
        zip(training.ensemble.weights[:, target], training.ensemble.labels, strict=True), reverse=True
    )
    return TargetSummary(
        name=table.targets.names[target],
        failed=len(table.source.frame) - np.isfinite(table.y[:, target]).sum(),
        censored=int(table.task.data.censored[:, target].sum()),
        groups=calibration.groups[target],
        log=table.targets.log[target],
        rmse=rmse,
        r2=None if r2 is None or np.isnan(r2) else r2,
        coverage=coverage,
        blend={label: weight for weight, label in blend if weight > 0},
    )
