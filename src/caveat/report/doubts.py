"""Every reason that the evidence gives not to rely on a model."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from caveat.estimate import EXTRAPOLATED, TRUSTED, UNRELIABLE
from caveat.io.frames import listing
from caveat.report.checks import CONFIDENCE, Coverage
from caveat.report.drawing import percent
from caveat.report.review import Review, Rows
from caveat.report.wording import covered, share
from caveat.uncertainty.conformal import highest_level

ROUGH, USELESS = 0.5, 0.9
"""Errors in units of the target's spread. Always guessing the average gives 1."""
SHORT, FAR_SHORT, UNKNOWN = 1.3, 2.25, 3.0
"""Factors on the odds of a miss. They turn a coverage of 90 % into 87, 80 and 75 %."""


class Doubt(NamedTuple):
    tone: Literal["bad", "caution"]
    headline: str
    reason: str


def find_doubts(review: Review) -> list[Doubt]:
    """Those that matter more come first. Of two with one headline, the better evidence is kept."""
    found = [
        *_too_few(review),
        *(doubt for rows in review.inside for doubt in _inaccurate(review, rows)),
        *(doubt for rows in review.inside for doubt in _too_narrow(rows)),
        *_uncalibrated(review),
        *_too_wide(review),
        *_of_test(review),
        *_of_training_table(review),
    ]
    first: dict[str, Doubt] = {}
    return [doubt for doubt in found if first.setdefault(doubt.headline, doubt) is doubt]


def _too_few(review: Review) -> Iterator[Doubt]:
    fewest = int(review.checks.estimate.group_count.min())
    if review.level > highest_level(fewest):
        reason = (
            f"The {percent(review.level)} interval is infinite: {fewest} independent rows or groups support "
            f"a level of at most {fewest}/{fewest + 1}. Add simulations, or ask for a lower level."
        )
        yield Doubt("bad", "No: it has too few rows to set error bars.", reason)
    scored = review.held_out.scored.any(axis=0) | review.checks.scored.any(axis=0)
    if unchecked := [name for name, known in zip(review.checks.targets, scored, strict=True) if not known]:
        reason = f"No held-out or test row has an exact value of {listing(unchecked, 4)}."
        yield Doubt("caution", f"Not shown{_for(review, unchecked)}: nothing could be checked.", reason)


def _inaccurate(review: Review, rows: Rows) -> Iterator[Doubt]:
    relative = review.scores(rows.checks, rows.verdict).relative.sort_values(ascending=False)
    for errors in (relative[relative >= USELESS], relative[relative.between(ROUGH, USELESS, "left")]):
        if errors.empty:
            continue
        sizes = listing([f"{share(error)} of the spread of {name}" for name, error in errors.items()], 3)
        reason, targets = f"On {rows}, the error is {sizes}.", _for(review, list(errors.index))
        if errors.iloc[0] >= USELESS:
            headline = f"{'Not' + targets if targets else 'No'}: it does little or no better than a guess."
            yield Doubt("bad", headline, f"{reason} Always guessing the average would give 100 %.")
        else:
            advice = "It may need more rows or another input, or the target may be noisy."
            yield Doubt("caution", f"Only for rough estimates{targets}.", f"{reason} {advice}")


def _too_narrow(rows: Rows) -> Iterator[Doubt]:
    checks, level = rows.checks, rows.checks.level
    pooled = checks.coverage(rows.verdict)
    # Among many targets, some would fall short by chance.
    confidence = 1 - (1 - CONFIDENCE) / len(checks.targets)
    each = {name: checks.coverage(rows.verdict, j, confidence) for j, name in enumerate(checks.targets)}
    short = sorted((name for name in each if _falls_short(each[name], level)), key=each.__getitem__)
    intervals = f"On {rows}, the {percent(level)} intervals"
    if 0 < len(short) < len(each):
        reason = f"{intervals} of {short[0]} {covered(each[short[0]])}."
        yield _shortfall(rows, each[short[0]], short, reason)
    reason = f"{intervals}{' of all targets together' * (len(each) > 1)} {covered(pooled)}."
    if _falls_short(pooled, level) or len(short) == len(each):
        yield _shortfall(rows, pooled, [], reason)
    elif pooled.share < _lowered(level, FAR_SHORT):
        outside = " outside the data" * (rows.verdict == EXTRAPOLATED)
        headline = f"With care: its error bars may be too narrow{outside}."
        yield Doubt("caution", headline, f"{reason} The rows are too few to be sure.")


def _shortfall(rows: Rows, coverage: Coverage, targets: list[str], reason: str) -> Doubt:
    """`targets` is empty where all are meant."""
    names = f" for {listing(targets, 3)}" * bool(targets)
    if rows.verdict == EXTRAPOLATED:
        headline = f"Only among its training data: outside, its error bars are too narrow{names}."
        return Doubt("caution", headline, reason)
    if coverage.share < _lowered(rows.checks.level, FAR_SHORT):
        return Doubt(
            "bad", f"{'Not' if targets else 'No'}{names}: its error bars are much too narrow.", reason
        )
    return Doubt("caution", f"With care{names}: its error bars are too narrow.", reason)


def _uncalibrated(review: Review) -> Iterator[Doubt]:
    if not review.model.options_.calibrate:
        reason = (
            "It was fitted with calibration off. Its bars are the members' own variance, and no verdict "
            "promises that they cover."
        )
        yield Doubt("caution", "For its predictions only: its error bars are not calibrated.", reason)
        return
    # A target that few runs gave would hide behind the rows of the others.
    counts = review.held_out.scored.sum(axis=0)
    for target in (None, *np.flatnonzero(2 * counts < counts.max()).tolist()):
        found = [own for rows in review.inside if (own := rows.checks.coverage(rows.verdict, target)).rows]
        if found and all(
            own.low < _lowered(review.level, UNKNOWN) and own.high >= review.level for own in found
        ):
            named = "" if target is None else f" for {review.checks.targets[target]}"
            shown = max(own.low for own in found)
            reason = f"The rows are too few to show that the intervals{named} cover more than {share(shown)}."
            yield Doubt("caution", f"With care{named}: too few rows have checked its error bars.", reason)
            return


def _too_wide(review: Review) -> Iterator[Doubt]:
    if (wide := np.mean(review.held_out.estimate.trust == UNRELIABLE)) > 0.5:
        reason = f"Even among the training data, the bars exceed your tolerance on {share(wide)} of the rows."
        if wide > 0.9:
            yield Doubt("bad", "Not at your tolerance.", reason)
        else:
            yield Doubt("caution", "At your tolerance, only for part of the inputs.", reason)


def _of_test(review: Review) -> Iterator[Doubt]:
    if review.test is None:
        return
    if review.trained_on_test:
        reason = (
            f"At least {review.repeated:,} test rows repeat rows that it was trained on. They flatter it, so "
            "this answer leans on the held-out rows, and the plots below look better than they should."
        )
        yield Doubt("caution", "Not shown by this test: the model was trained on test rows.", reason)
    impossible = np.isneginf(review.test.residual).sum(axis=0)
    if names := [name for name, count in zip(review.test.targets, impossible, strict=True) if count]:
        reason = (
            f"{impossible.sum():,} test values of {listing(names, 4)} are zero or less, which a log scale "
            "cannot predict. Fit without it, unless they are failed runs."
        )
        yield Doubt(
            "caution", "With care: it takes a target to be positive, and the test says otherwise.", reason
        )
    counts = {verdict: rows.sum() for verdict, rows in review.test.verdicts.items()}
    if EXTRAPOLATED in counts:
        yield from _too_narrow(Rows(review.test, EXTRAPOLATED, "extrapolated test"))
    if (trusted := counts.get(TRUSTED, 0)) < (total := sum(counts.values())) / 2:
        reason = f"Of {total:,} test rows, {trusted:,} are “trusted”."
        yield Doubt(
            "caution", "Yes where its verdict is “trusted”, but most of these test rows are not.", reason
        )


def _of_training_table(review: Review) -> Iterator[Doubt]:
    summary = review.model.summary_
    if summary.outliers:
        reason = f"Far from all other values in the training table: {listing(summary.outliers, 4)}."
        yield Doubt("caution", "With care: its training table may hold mistakes.", reason)
    if summary.configuration and review.test is None:
        reason = (
            f"The training rows share {summary.configurations:,} configurations of "
            f"{listing(summary.configuration)}, and the figures are for new rows of those. On a new "
            "configuration, errors and bars are larger; fit with a group to measure them."
        )
        yield Doubt("caution", "For the configurations that it has seen; new ones are not shown.", reason)


def _falls_short(coverage: Coverage, level: float) -> bool:
    """By more than chance, and by enough to matter."""
    return coverage.high < level and coverage.share < _lowered(level, SHORT)


def _lowered(level: float, odds_factor: float) -> float:
    return level / (level + odds_factor * (1 - level))


def _for(review: Review, targets: list[str]) -> str:
    return f" for {listing(targets, 3)}" * (len(targets) < len(review.checks.targets))
