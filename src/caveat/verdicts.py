"""Says for each row whether its prediction can be trusted, and why not, in the user's terms."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from caveat.calibration.categories import MIN_GROUPS, Familiar
from caveat.calibration.domain import Position
from caveat.calibration.support import HOLE
from caveat.calibration.widening import Widening
from caveat.errors import CaveatError
from caveat.estimate import Estimate, Students, Values
from caveat.options import Limit
from caveat.tables.columns import Columns
from caveat.tables.frames import listing
from caveat.tables.inputs import EMPTY, UNSEEN, Block, is_finite

TRUSTED, EXTRAPOLATED, UNRELIABLE = VERDICTS = ("trusted", "extrapolated", "unreliable")
"""A verdict's code is its place here."""
CONSTANT_TOLERANCE = 1e-6

Tolerance = Limit | Sequence[Limit] | Mapping[str, Limit]
Reasons = Callable[[np.ndarray], Any]
"""From the positions of some rows to a reason for each, or one for all."""


class Finding(NamedTuple):
    """Flags rows with tensors alone, so that it can be exported. The words come later, and only if asked."""

    rows: Tensor
    verdict: str
    reasons: Reasons


def flagged(findings: Iterable[Finding]) -> Tensor:
    return reduce(torch.logical_or, (finding.rows for finding in findings))


def verdict_codes(findings: list[Finding]) -> Tensor:
    """Each row takes its worst verdict."""
    worst = flagged(finding for finding in findings if finding.verdict == UNRELIABLE)
    return flagged(findings).long() + worst.long()


def put_in_words(findings: list[Finding]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's verdict, and the first reason for it."""
    codes = verdict_codes(findings).numpy()
    reasons, unexplained = np.full(len(codes), "", object), codes > 0
    for finding in findings if unexplained.any() else ():
        rows = np.flatnonzero(finding.rows.numpy() & unexplained & (codes == VERDICTS.index(finding.verdict)))
        if len(rows):
            reasons[rows], unexplained[rows] = finding.reasons(rows), False
    return np.array(VERDICTS, object)[codes], reasons


def find_missing(block: Block, columns: Columns) -> list[Finding]:
    names = [*columns.numbers, *columns.constants]
    findings = (
        [_by_column(~is_finite(block.numbers), names, "is missing or not a finite number")] if names else []
    )
    if columns.categories:
        findings.append(_by_column(block.codes == EMPTY, list(columns.categories), "is missing"))
    return findings


def find_foreign(block: Block, columns: Columns, familiar: list[Familiar]) -> list[Finding]:
    """Rows that are unlike any in training in kind."""
    findings, categories = [], list(columns.categories)
    if categories:
        findings.append(_by_column(block.codes == UNSEEN, categories, "is a category not seen in training"))
    for usual in familiar:
        subject = "category of" if len(usual.columns) == 1 else "combination of"
        reason = (
            f"this {subject} {listing(usual.columns)} has fewer than {MIN_GROUPS} independent training rows"
        )
        rare = usual.lacks(block.codes[:, [categories.index(name) for name in usual.columns]])
        findings.append(unreliable(rare, reason))
    if columns.constants:
        values = torch.tensor(list(columns.constants.values()), dtype=torch.float64)
        differs = (
            block.numbers[:, len(columns.numbers) :] - values
        ).abs() > CONSTANT_TOLERANCE * values.abs()
        subjects = [f"{name} was always {value:g}" for name, value in columns.constants.items()]
        findings.append(_by_column(differs, subjects, "in training"))
    return findings


def find_outside(position: Position, widening: Widening | None, where: Reasons) -> list[Finding]:
    gaps = position.gaps
    outside = gaps.share.sum(dim=1) + position.remoteness > 0
    if widening is None:
        return [
            Finding(
                outside, UNRELIABLE, lambda rows: where(rows) + ", and the fit did not rehearse extrapolation"
            )
        ]
    past_edge = ((gaps.share > widening.max_gap) & (gaps.side != HOLE)).any(dim=1)
    too_far = outside & (past_edge | (position.distance > widening.max_distance))
    return [
        Finding(too_far, UNRELIABLE, lambda rows: where(rows) + ", further than the fit rehearsed"),
        Finding(outside, EXTRAPOLATED, where),
    ]


def unreliable(rows: Tensor, reason: str) -> Finding:
    return Finding(rows, UNRELIABLE, lambda _: reason)


def _by_column(flags: Tensor, subjects: list[str], predicate: str) -> Finding:
    """`flags` is (rows, columns), with a subject for each column."""

    def reasons(rows: np.ndarray) -> np.ndarray:
        return np.array([f"{subject} {predicate}" for subject in subjects], object)[
            flags.numpy()[rows].argmax(axis=1)
        ]

    return Finding(flags.any(dim=1), UNRELIABLE, reasons)


def measure_width(
    students: Students[Values], limits: tuple[np.ndarray, np.ndarray], level: float
) -> tuple[Values, Values]:
    """How far a bound of the interval is from the prediction, and how far it may be."""
    mean, (absolute, relative) = students.mean, limits
    return students.bounds(level)[1] - mean, students.constant(absolute) + students.constant(relative) * abs(
        mean
    )


def judge_width(estimate: Estimate, tolerance: Tolerance, level: float) -> Estimate:
    """A row is unreliable if a bound of its interval is further from the prediction than the tolerance."""
    if tolerance is None:
        return estimate
    error, allowed = measure_width(estimate.students, read_tolerance(tolerance, estimate.targets), level)
    too_wide = error > allowed
    rows = np.flatnonzero(too_wide.any(axis=1) & (estimate.trust != UNRELIABLE))
    trust, reasons = estimate.trust.astype(object), estimate.trust_reason.astype(object)
    targets = too_wide[rows].argmax(axis=1)
    fields = (targets, error[rows, targets], allowed[rows, targets], reasons[rows])
    trust[rows] = UNRELIABLE
    reasons[rows] = [
        f"{estimate.targets[target]} may be off by {size:.3g} at {100 * level:g} %, "
        f"more than the tolerance of {limit:.3g}{earlier and '; '}{earlier}"
        for target, size, limit, earlier in zip(*(field.tolist() for field in fields), strict=True)
    ]
    return replace(estimate, trust=trust, trust_reason=reasons)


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
