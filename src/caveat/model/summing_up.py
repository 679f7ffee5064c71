"""From a finished fit to its summary."""

import numpy as np
from scipy import special

from caveat._util.logarithm import in_units
from caveat._util.numbers import r_squared, root_mean_square
from caveat._util.position import ABOVE, BELOW
from caveat.domain.survey import Survey
from caveat.methods.ensemble import Ensemble
from caveat.model.preparation import Prepared
from caveat.model.state import HeldOutSample
from caveat.model.summary import SceneSummary, Summary, TargetSummary
from caveat.uncertainty.calibration import Calibration
from caveat.uncertainty.widening import Scene


def sum_up(
    table: Prepared,
    survey: Survey,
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
        group_count=len(table.task.folds.withheld),
        held_out_rows=int(table.representative[table.task.folds.rows].sum()),
        configuration=[names[j] for j in survey.configuration],
        configurations=survey.groups.max() + 1 if survey.configuration else 0,
        outliers=table.outliers(),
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


def sum_up_target(
    table: Prepared, ensemble: Ensemble, calibration: Calibration, sample: HeldOutSample, target: int
) -> TargetSummary:
    known = ~np.isnan(sample.truth[:, target])
    truth, centre, scale = (values[known, target] for values in (sample.truth, sample.centre, sample.scale))
    rmse = r2 = coverage = None
    if known.any():
        coverage = np.mean(np.abs(truth - centre) <= scale * special.stdtrit(calibration.dof[target], 0.95))
        truth, centre = (in_units(values, table.targets.log[[target]]) for values in (truth, centre))
        rmse, r2 = root_mean_square(truth - centre), r_squared(truth, centre)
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
