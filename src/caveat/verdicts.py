"""Says for each row whether its prediction can be trusted, and why not, in the user's terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from caveat.calibration.categories import MIN_GROUPS, Familiar
from caveat.calibration.domain import Domain, Position
from caveat.calibration.support import BELOW, HOLE
from caveat.calibration.territory import point_owners
from caveat.calibration.widening import Widening
from caveat.errors import CaveatError
from caveat.estimate import Estimate
from caveat.options import Limit
from caveat.tables.frames import listing
from caveat.tables.inputs import EMPTY, UNSEEN, Cells, InputEncoder

TRUSTED, EXTRAPOLATED, UNRELIABLE = VERDICTS = ("trusted", "extrapolated", "unreliable")
WIDE_HOLE = 0.105
"""As a share of an input's range: between the levels of a grid of eleven or more, a row is among the data."""
CONSTANT_TOLERANCE = 1e-6

Tolerance = Limit | Sequence[Limit] | Mapping[str, Limit]


class Verdicts:
    """Every row starts trusted, and takes the first of its worst verdicts."""

    def __init__(self, rows: int) -> None:
        self.trust, self.reason = np.full(rows, TRUSTED, object), np.full(rows, "", object)

    def mark(self, rows: np.ndarray, verdict: str, reason: Callable[[int], str]) -> None:
        positions = np.flatnonzero(rows)
        positions = positions[(self.trust[positions] != UNRELIABLE) & (self.trust[positions] != verdict)]
        self.trust[positions] = verdict
        self.reason[positions] = [reason(row) for row in positions.tolist()]

    def mark_cells(self, cells: np.ndarray, reasons: list[str]) -> np.ndarray:
        """`cells` is (rows, columns), with a reason for each column. Gives the rows that it marks."""
        rows = np.asarray(cells.any(axis=1))
        self.mark(rows, UNRELIABLE, lambda row: reasons[cells[row].argmax()])
        return rows


def judge_cells(
    verdicts: Verdicts, cells: Cells, inputs: InputEncoder, familiar: list[Familiar]
) -> tuple[np.ndarray, np.ndarray]:
    """Marks and returns the rows with a missing input, then those unlike any in training in kind."""
    missing = {
        f"{name} is missing or not a finite number": ~np.isfinite(values.numpy())
        for name, values in cells.numbers.items()
    }
    missing |= {f"{name} is missing": codes.numpy() == EMPTY for name, codes in cells.codes.items()}
    foreign = {
        f"{name} is a category not seen in training": codes.numpy() == UNSEEN
        for name, codes in cells.codes.items()
    }
    for usual in familiar:
        subject = "category of" if len(usual.columns) == 1 else "combination of"
        reason = (
            f"this {subject} {listing(usual.columns)} has fewer than {MIN_GROUPS} independent training rows"
        )
        foreign[reason] = usual.lacks(cells)
    for name, value in inputs.columns.constants.items():
        differs = np.abs(cells.numbers[name].numpy() - value) > CONSTANT_TOLERANCE * abs(value)
        foreign[f"{name} was always {value:g} in training"] = differs
    found = []
    for checks in (missing, foreign):
        flags = np.array(list(checks.values()), bool).reshape(len(checks), len(cells)).T
        found.append(verdicts.mark_cells(flags, list(checks)))
    return found[0], found[1]


def judge_position(
    verdicts: Verdicts,
    cells: Cells,
    points: Tensor,
    position: Position,
    inputs: InputEncoder,
    domain: Domain,
    widening: Widening | None,
    targets: list[str],
) -> None:
    """`targets` are named in reasons, where the domain is not that of all of them."""
    span = domain.support.span
    size, side, before, after = (field.numpy() for field in position.gaps)
    share = np.where(
        (side == HOLE) & (after - before < WIDE_HOLE * span), 0.0, size / np.maximum(span, 1e-12)
    )
    in_gap = share.sum(axis=1) > 0
    outside = in_gap | (position.remoteness.numpy() > 0)
    if not outside.any():
        return
    names = inputs.columns.varying
    offsets = np.zeros((len(points), len(names)))
    remote = outside & ~in_gap
    offsets[remote] = (
        domain.offsets(points[remote]).square().numpy() @ np.eye(len(names))[point_owners(inputs)]
    )
    values = [cells.numbers[name].numpy() for name in inputs.columns.numbers]

    def describe(row: int) -> str:
        return f"for {listing(targets, 3)}, {place(row)}" if targets else place(row)

    def place(row: int) -> str:
        if not in_gap[row]:
            first, *others = (names[j] for j in np.argsort(-offsets[row])[:2])
            times = 1 + float(position.remoteness[row]) / max(domain.radius, 1e-12)
            subject = f"this combination of {first} and {others[0]}" if others else f"this value of {first}"
            return f"{subject} is {times:.2g} times as far from the training data as held-out rows get"
        j = int(share[row].argmax())
        value = f"{names[j]} = {values[j][row]:.6g}"
        if side[row, j] == HOLE:
            start, end = inputs.decode_number(j, np.array([before[row, j], after[row, j]]))
            return f"{value} lies in a gap in the training data, from {start:.6g} to {end:.6g}"
        low, high = inputs.decode_number(j, domain.support.ends[j, [0, -1]])
        where, excess = (
            ("below", low - values[j][row]) if side[row, j] == BELOW else ("above", values[j][row] - high)
        )
        return f"{value} is {excess:.3g} {where} the training range, {low:.6g} to {high:.6g}"

    if widening is None:
        verdicts.mark(
            outside, UNRELIABLE, lambda row: f"{describe(row)}, and the fit did not rehearse extrapolation"
        )
        return
    too_far = (position.distance.numpy() > widening.max_distance) | (
        np.where(side == HOLE, 0, share) > widening.max_gap
    ).any(axis=1)
    verdicts.mark(
        outside & too_far, UNRELIABLE, lambda row: f"{describe(row)}, further than the fit rehearsed"
    )
    verdicts.mark(outside, EXTRAPOLATED, describe)


def judge_width(estimate: Estimate, tolerance: Tolerance, level: float) -> Estimate:
    """A row is unreliable if a bound of its interval is further from the prediction than the tolerance."""
    absolute, relative = read_tolerance(tolerance, estimate.targets)
    if np.isinf(absolute).all():
        return estimate
    mean = estimate.mean.reshape(estimate.centre.shape)
    error, allowed = estimate.bounds(level)[1] - mean, absolute + relative * np.abs(mean)
    verdicts = Verdicts(0)
    verdicts.trust, verdicts.reason = estimate.trust.copy(), estimate.trust_reason.copy()
    too_wide = error > allowed

    def describe(row: int) -> str:
        target = too_wide[row].argmax()
        wide = (
            f"{estimate.targets[target]} may be off by {error[row, target]:.3g} at {100 * level:g} %, "
            f"more than the tolerance of {allowed[row, target]:.3g}"
        )
        return f"{wide}; {estimate.trust_reason[row]}" if estimate.trust_reason[row] else wide

    verdicts.mark(too_wide.any(axis=1), UNRELIABLE, describe)
    return replace(estimate, trust=verdicts.trust, trust_reason=verdicts.reason)


def for_each_target(option: Any, targets: list[str], name: str, default: Any = None) -> list[Any]:
    """An option given once, in the targets' order, or by their names."""
    if isinstance(option, Mapping):
        if unknown := set(option) - set(targets):
            raise CaveatError(f"{name} must name targets ({', '.join(targets)}); got {unknown.pop()!r}.")
        return [option.get(target, default) for target in targets]
    if np.ndim(option) == 0:
        return [option] * len(targets)
    if len(option) != len(targets):
        raise CaveatError(f"{name} needs a value for each of the {len(targets)} targets; got {len(option)}.")
    return list(option)


def read_tolerance(tolerance: Tolerance, targets: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The absolute and the relative tolerance of each target."""
    absolute, relative = np.array(
        [_read_limit(limit) for limit in for_each_target(tolerance, targets, "tolerance")]
    ).T
    return absolute, relative


def _read_limit(limit: Limit) -> tuple[float, float]:
    if limit is None:
        return np.inf, 0.0
    text = str(limit).strip()
    try:
        size = float(limit if isinstance(limit, Real) else text.removesuffix("%"))
    except ValueError:
        size = np.nan
    if not size > 0:
        raise CaveatError(
            f"A tolerance must be a positive number, or a percentage such as 5%; got {limit!r}."
        )
    return (0.0, size / 100) if text.endswith("%") else (size, 0.0)
