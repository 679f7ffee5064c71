"""The plain answer to "can I use this model, and where?"."""

from typing import NamedTuple

import numpy as np

from caveat.estimate import UNRELIABLE
from caveat.io.frames import listing
from caveat.report.doubts import Doubt, find_doubts
from caveat.report.drawing import percent
from caveat.report.page import Tone
from caveat.report.review import Review, Rows
from caveat.report.slices import by_importance
from caveat.report.wording import covered, share, span
from caveat.surrogate import Surrogate

NAMED = 3
"""The most targets or inputs that one sentence names."""


class Answer(NamedTuple):
    headline: str
    details: list[str]
    tone: Tone


def answer(review: Review) -> Answer:
    """The gravest doubt is the headline, and every doubt comes before the figures."""
    doubts: list[Doubt] = sorted(find_doubts(review), key=lambda doubt: doubt.tone != "bad")
    figures = [_figures(review, rows) for rows in review.inside[:1]]
    details = [
        *(doubt.reason for doubt in doubts),
        *figures,
        _where(review),
        _beyond(review),
        *_notes(review),
    ]
    if doubts:
        return Answer(doubts[0].headline, details, doubts[0].tone)
    return Answer("Yes, where its verdict is “trusted”: among its training data.", details, "good")


def _figures(review: Review, rows: Rows) -> str:
    scores = review.scores(rows.checks, rows.verdict)
    log = dict(zip(review.model.targets_, review.checks.estimate.log, strict=True))
    if len(scores) > NAMED and len(relative := scores.relative.dropna()):
        errors = (
            f"runs from {share(relative.min())} of the spread for {relative.idxmin()} to "
            f"{share(relative.max())} for {relative.idxmax()}"
        )
    else:
        errors = "is " + listing(
            [
                f"{own.rmse:.3g} for {name}"
                + f" ({share(own.relative)} of its spread{', in logarithms' * bool(log[name])})"
                * bool(np.isfinite(own.relative))
                for name, own in scores.iterrows()
            ],
            NAMED,
        )
    coverage = rows.checks.coverage(rows.verdict)
    return f"On {rows}, the RMS error {errors}. The {percent(review.level)} intervals {covered(coverage)}."


def _where(review: Review) -> str:
    model = review.model
    importance = model.summary_.importance
    places = [_place(model, name) for name in by_importance(model)[:NAMED]]
    others = f", and the ranges below for {len(importance) - NAMED} more" * (len(importance) > NAMED)
    return f"Where: near the training rows, with {', '.join(places)}{others}."


def _place(model: Surrogate, name: str) -> str:
    if name in model.overview_.columns.categories:
        return f"a known {name}"
    parts = model.overview_.stretches(name)
    return f"{name} from {span(parts.min(), parts.max())}" + " (with gaps)" * (len(parts) > 1)


def _beyond(review: Review) -> str:
    rehearsed = review.model.overview_.rehearsed
    if not rehearsed.gap:
        return f"Every row is “unreliable” outside the data, {rehearsed.beyond}."
    return (
        f"Up to {share(rehearsed.gap)} of an input's range past its edge, rows can be “extrapolated”: "
        "their bars are widened, but promise no coverage. Further out they are “unreliable”: run the "
        "simulation."
    )


def _notes(review: Review) -> list[str]:
    notes = []
    if review.test is None:
        notes.append(
            "No test table was given, so these figures are from training rows that the fit held out. Such "
            "rows also set the bars, and say nothing of the outside: new simulations are a stronger test."
        )
    else:
        counts = [
            f"{rows.sum():,} {verdict} ({share(review.test.coverage(verdict).share)} covered)"
            for verdict, rows in review.test.verdicts.items()
        ]
        unscored = int(np.sum(~review.test.scored.any(axis=1)))
        lacking = f"; {unscored:,} more lack an input or an exact target, and are not scored" * (unscored > 0)
        notes.append(f"Test rows: {', '.join(counts)}{lacking}.")
        if len(untested := np.array(review.test.targets)[~review.test.scored.any(axis=0)]):
            notes.append(f"The test rows have no exact value of {listing(untested.tolist(), NAMED)}.")
        if shared := review.model.summary_.configuration:
            notes.append(
                f"The training rows share configurations of {listing(shared)}. Unless the test rows have new "
                "ones, errors on a new configuration are larger than these."
            )
    if review.tolerance is None:
        notes.append("No tolerance was set, so whether these errors are small enough is for you to judge.")
    else:
        met = np.mean(review.held_out.estimate.trust != UNRELIABLE)
        notes.append(f"The bars meet your tolerance on {share(met)} of the held-out rows.")
    return notes
