"""Error bars on a function of one row's outputs, or on the difference of two rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch

from caveat._util.logarithm import in_logs
from caveat._util.pieces import ROWS_AT_ONCE
from caveat.encoding.formulas import evaluate, names_in
from caveat.encoding.inputs import Cells, with_features
from caveat.errors import CaveatError
from caveat.estimate import UNRELIABLE, VERDICTS, Estimate
from caveat.model.calibrating import MIN_INSIDE
from caveat.model.state import Model
from caveat.uncertainty.limits import Limits
from caveat.uncertainty.scale import TINY, StudentScale, TargetErrors, matching_factor

DRAWS = 100
MIN_ROWS = 3
STRETCHES = (1.0, 4.0, 30.0, 1e3, 1e12)
"""Of the errors, to find the range that a function has within the limits of its targets."""
Function = str | Callable[[Mapping[str, np.ndarray]], np.ndarray]


def function_of_outputs(
    model: Model, cells: Cells, estimate: Estimate, function: Function, name: str
) -> Estimate:
    """Pushes held-out errors through `function`, in whole rows so that the targets stay correlated.

    The spread that results is then calibrated on the held-out rows, like that of a target.
    """
    sample, targets = model.sample, model.targets.names
    used = np.array([not isinstance(function, str) or target in names_in(function) for target in targets])
    complete = np.flatnonzero(~np.isnan(sample.truth[:, used]).any(axis=1))
    if not used.any():
        raise CaveatError(f"The function must use a target ({', '.join(targets)}); got {function!r}.")
    bounded = model.limits is not None and model.limits.bounded[used].any()
    if model.limits is not None:
        # As for the targets themselves, rows on a limit would narrow the bars of the others.
        piled = (sample.truth[complete] == in_logs(model.limits.ends, model.targets.log)[:, None]).any(axis=0)
        inside = complete[~piled[:, used & ~model.limits.yes_no].any(axis=1)]
        complete = inside if len(inside) >= MIN_INSIDE else complete
    scores = np.nan_to_num((sample.truth - sample.centre) / sample.scale)[complete[:DRAWS]]
    scores = np.vstack([scores, -scores])

    def apply(outputs: np.ndarray, rows: Cells) -> np.ndarray:
        """`outputs` is (draws, rows, targets), with logarithms for targets on a log scale."""
        outputs = model.in_units(outputs)
        columns = {
            key: values.expand(outputs.shape[:2])
            for key, values in with_features(rows, model.inputs.features).items()
        }
        columns |= dict(zip(targets, torch.from_numpy(outputs).unbind(dim=2), strict=True))
        if isinstance(function, str):
            return evaluate(function, columns).numpy()
        with np.errstate(all="ignore"):
            result = function({key: values.flatten().numpy() for key, values in columns.items()})
        return np.asarray(result, dtype=float).reshape(outputs.shape[:2])

    def parts(rows: int) -> list[slice]:
        size = max(ROWS_AT_ONCE // len(targets), 16)
        return [slice(start, start + size) for start in range(0, rows, size)]

    def limits() -> Limits:
        ends, errors = np.empty((2, len(cells), 1)), np.vstack([scores * each for each in STRETCHES])
        centre = _within_limits(model, estimate.centre)
        for part in parts(len(cells)):
            draws = apply(centre[part] + errors[:, None] * estimate.scale[part], cells.rows(part))
            ends[:, part, 0] = np.fmin.reduce(draws), np.fmax.reduce(draws)
        return Limits.plain(ends)

    def propagate(centre: np.ndarray, scale: np.ndarray, rows: Cells) -> tuple[np.ndarray, np.ndarray]:
        middle, spread = np.empty((2, len(centre)))
        centre = _within_limits(model, centre)
        for part in parts(len(centre)):
            draws = torch.tensor(apply(centre[part] + scores[:, None] * scale[part], rows.rows(part)))
            draws = draws.nan_to_num(torch.nan, torch.nan, torch.nan)
            median = draws.nanquantile(0.5, dim=0)
            middle[part], spread[part] = (
                median.numpy(),
                (draws - median).abs().nanquantile(0.8, dim=0).numpy(),
            )
        return middle, np.maximum(spread, TINY * np.abs(middle) + 1e-150)

    if len(complete) < MIN_ROWS:
        raise CaveatError(
            f"Error bars need {MIN_ROWS} held-out rows with the function's targets; got {len(complete)}."
        )
    held_out = Cells(
        {key: torch.from_numpy(values[complete]) for key, values in sample.numbers.items()}, {}, len(complete)
    )
    middle, spread = propagate(sample.centre[complete], sample.scale[complete], held_out)
    z = (apply(sample.truth[None, complete], held_out)[0] - middle) / spread
    groups, z = sample.groups[complete][np.isfinite(z)], z[np.isfinite(z)]
    if len(z) < MIN_ROWS:
        raise CaveatError(
            f"The function must be finite on the training data; it is on {len(z)} held-out rows."
        )
    dof = StudentScale.fit(
        TargetErrors(z, np.zeros(len(z), bool), groups, np.ones((len(z), 1)), np.empty((len(z), 0))),
        np.ones(1),
    ).dof

    middle, spread = propagate(estimate.centre, estimate.scale, cells)
    undefined = np.isnan(middle) & (estimate.trust != UNRELIABLE)
    return replace(
        estimate,
        targets=[name],
        centre=middle[:, None],
        scale=spread[:, None] * matching_factor(z, groups, dof),
        noise_share=estimate.noise_share[:, used].mean(axis=1, keepdims=True),
        dof=np.array([dof]),
        log=np.array([False]),
        group_count=np.array([len(np.unique(groups))]),
        trust=np.where(undefined, UNRELIABLE, estimate.trust),
        trust_reason=np.where(undefined, f"{name} is not finite for this prediction", estimate.trust_reason),
        flat=True,
        limits=limits() if bounded else None,
    )


def _within_limits(model: Model, centre: np.ndarray) -> np.ndarray:
    return centre if model.limits is None else centre.clip(*in_logs(model.limits.ends, model.targets.log))


def difference_of_rows(
    model: Model, cells: tuple[Cells, Cells], estimates: tuple[Estimate, Estimate]
) -> Estimate:
    """The model's errors at two rows cancel as far as its members move together; the rows' noises add."""
    first, second = estimates
    if model.targets.log.any():
        name = model.targets.names[model.targets.log.argmax()]
        raise CaveatError(f"A difference needs log_target=False in the fit; got {name!r} on a log scale.")
    correlation = np.empty(first.centre.shape)
    for start in range(0, len(correlation), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        correlation[part] = model.ensemble.correlation(
            *(model.inputs.encode(side.rows(part)).nan_to_num() for side in cells)
        )
    noise = sum(side.scale**2 * side.noise_share for side in estimates)
    one, other = (side.scale * np.sqrt(1 - side.noise_share) for side in estimates)
    squared = noise + (one - other) ** 2 + 2 * (1 - correlation) * one * other + (TINY * first.scale) ** 2
    ranks = [
        sum(rank * (side.trust == verdict) for rank, verdict in enumerate(VERDICTS)) for side in estimates
    ]
    worse = np.greater(ranks[1], ranks[0])
    return replace(
        first,
        centre=_within_limits(model, first.centre) - _within_limits(model, second.centre),
        limits=None if model.limits is None else Limits.plain(model.limits.ends - model.limits.ends[::-1]),
        scale=np.sqrt(squared),
        noise_share=noise / squared,
        trust=np.where(worse, second.trust, first.trust),
        trust_reason=np.where(worse, second.trust_reason, first.trust_reason),
    )
