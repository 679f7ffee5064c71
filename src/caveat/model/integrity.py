"""Whether a loaded model's parts fit together. The checksum shows only that the file is as it was written."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from caveat.domain.leverage import MAX_POINTS
from caveat.encoding.inputs import Cells
from caveat.methods.gp.learner import MAX_STORED_ROWS
from caveat.methods.gp.network import GaussianProcesses
from caveat.methods.published.custom import Custom
from caveat.model.state import Model

_CALIBRATED = (
    "coefficients",
    "covariate",
    "start",
    "width",
    "rise",
    "floor",
    "dof",
    "noise_factor",
    "group_count",
)
_SCALING = ("centre", "std", "log_floor")


def check_model(model: Model) -> None:
    """Raises on one that would fail, or be broadcast into nonsense, at its first prediction."""
    for name, (values, shape) in _shapes(model).items():
        found = np.shape(values) if isinstance(values, np.ndarray) else (len(values),)
        _require(found[: len(shape)] == shape, f"{name} must start with the shape {shape}; got {found}")
    needed, targets = model.inputs.columns.needed, model.targets.names
    _require(set(needed) <= set(model.columns), "every input must be among the columns")
    _require(len(set(needed)) == len(needed) and len(set(targets)) == len(targets), "names must differ")
    _require(model.targets.log.dtype == bool, "log must hold flags")
    _require(not model.flat or len(targets) == 1, "a flat model must have one target")
    _require(np.all(model.inputs.std > 0) and np.all(model.targets.std > 0), "a scale must be positive")
    _require(np.all(model.calibration.dof > 2), "a distribution must have a variance")
    groups = model.calibration.group_count
    _require(groups.ndim == 1 and np.all((groups >= 0) & (groups < np.inf)), "groups must be counts")
    failing = {target for region in model.failures for target in region.targets}
    _require(failing <= set(range(len(targets))), "a region of failures must be of known targets")
    _require(
        len(model.domain.leverage.points) <= MAX_POINTS, "the leverage must be within its limit of points"
    )
    for network in model.ensemble.networks:
        if isinstance(network, GaussianProcesses):
            # Its factors grow as the square of a small file.
            _require(len(network.x) <= MAX_STORED_ROWS, "a Gaussian process must be within its limit of rows")
    str(model.summary)
    # A user's module has no code yet, and is checked when it is bound.
    if not any(isinstance(network, Custom) for network in model.ensemble.networks):
        _try_out(model)


def _shapes(model: Model) -> dict[str, tuple[Any, tuple[int, ...]]]:
    inputs, targets, ensemble = model.inputs, model.targets, model.ensemble
    count, kinds = len(targets.names), len(ensemble.networks)
    per_target = {
        **{f"calibration.{name}": getattr(model.calibration, name) for name in _CALIBRATED},
        **{f"targets.{name}": getattr(targets, name) for name in ("log", "std", "resolution")},
        "summary.targets": model.summary.targets,
    }
    shapes: dict[str, tuple[Any, tuple[int, ...]]] = {
        **{name: (values, (count,)) for name, values in per_target.items()},
        **{f"inputs.{name}": (getattr(inputs, name), (len(inputs.scaled),)) for name in _SCALING},
        "targets.coefficients": (targets.coefficients, (1 + len(targets.baseline), count)),
        "ensemble.weights": (ensemble.weights, (kinds, count)),
        "ensemble.hedged_weights": (ensemble.hedged_weights, (kinds, count)),
        "ensemble.labels": (ensemble.labels, (kinds,)),
    }
    if model.limits is not None:
        for name, leading in {"ends": (2,), "pull": (3, 2), "yes_no": (), "odds": (3,)}.items():
            shapes[f"limits.{name}"] = getattr(model.limits, name), (*leading, count)
    for name in ("truth", "centre", "scale"):
        shapes[f"sample.{name}"] = getattr(model.sample, name), (len(model.sample.groups), count)
    return shapes


@torch.no_grad()
@np.errstate(all="ignore")
def _try_out(model: Model) -> None:
    """On a training row, and on one far from it, which takes the other path."""
    columns = model.inputs.columns
    rows: dict[str, Any] = {name: labels[:1] * 2 for name, labels in columns.categories.items()}
    for name in (*columns.numbers, *columns.constants):
        value = model.sample.numbers[name][0]
        rows[name] = [value, 1e3 * (abs(value) + 1)]
    frame = pd.DataFrame(rows)
    estimate = model.estimate(Cells.read(frame, columns), frame.index)
    _require(np.isfinite(estimate.centre[0]).all(), "a training row must have a finite prediction")
    _require(np.all(estimate.scale[0] > 0), "a training row must have an error bar")
    shapes = {np.shape(values) for values in (estimate.std, *estimate.bounds(0.5))}
    _require(shapes <= {estimate.centre.shape, (len(frame),)}, "each row must have one error bar a target")


def _require(holds: Any, requirement: str) -> None:
    if not holds:
        raise ValueError(requirement)
