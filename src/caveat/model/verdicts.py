"""Says for each row whether its prediction can be trusted, and why not, in the user's terms."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from caveat._util.numbers import is_finite
from caveat._util.position import HOLE, Position
from caveat.domain.categories import MIN_GROUPS, SeenCategories
from caveat.encoding.columns import Columns
from caveat.encoding.inputs import EMPTY, UNSEEN, Block
from caveat.estimate import EXTRAPOLATED, UNRELIABLE, VERDICTS
from caveat.io.frames import listing
from caveat.io.records import Record

CONSTANT_TOLERANCE = 1e-6

Reasons = Callable[[np.ndarray], Any]
"""From the positions of some rows to a reason for each, or one for all."""


class Rehearsed(Record):
    """How far outside the data a row can be "extrapolated"."""

    distance: float
    gap: float
    """Past an edge, as a share of the input's range."""
    beyond: str
    """Ends the reason of a row that is further out."""


NOT_REHEARSED = Rehearsed(distance=0, gap=0, beyond="and the fit did not rehearse extrapolation")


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


def find_unseen(block: Block, columns: Columns, seen: list[SeenCategories]) -> list[Finding]:
    """Rows that are unlike any in training in kind."""
    findings, categories = [], list(columns.categories)
    if categories:
        findings.append(_by_column(block.codes == UNSEEN, categories, "is a category not seen in training"))
    for usual in seen:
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


def find_outside(position: Position, limit: Rehearsed, where: Reasons) -> list[Finding]:
    gaps = position.gaps
    outside = gaps.share.sum(dim=1) + position.remoteness > 0
    past_edge = ((gaps.share > limit.gap) & (gaps.side != HOLE)).any(dim=1)
    too_far = outside & (past_edge | (position.distance > limit.distance))
    return [
        Finding(too_far, UNRELIABLE, lambda rows: where(rows) + f", {limit.beyond}"),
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
