"""The report on one model."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL
from caveat.io.frames import find_columns, listing
from caveat.options import Tolerance
from caveat.report import check_sections, model_sections
from caveat.report.answer import answer
from caveat.report.page import Page
from caveat.report.review import Review
from caveat.report.slices import typical_point
from caveat.surrogate import Surrogate

ALL_TARGETS_UP_TO = 6


def make_report(
    model: Surrogate,
    X: Any = None,
    y: Any = None,
    *,
    groups: Any = None,
    censored: Any = None,
    noise: Any = None,
    tolerance: Tolerance = None,
    level: float = DEFAULT_LEVEL,
    targets: Sequence[str] | str | None = None,
    at: Mapping[str, Any] | None = None,
    title: str | None = None,
) -> Page:
    """A page that says whether the model can be used, and where. Save it, or show it in a notebook.

    `X` and `y` are test rows; with none, the rows that the fit held out are used. Test rows with one label
    in `groups` count as less evidence, and values that are `censored` are not scored. `targets` are those
    that get plots of their own, and `at` sets inputs of the point that the slices pass through.
    `noise` is the known standard deviation of `y`.
    """
    review = Review.of(model, X, y, groups, censored, tolerance, level, noise)
    point = typical_point(model, at)
    shown = _chosen_targets(review, [targets] if isinstance(targets, str) else targets)

    page = Page(
        title or f"Can I use this model of {listing(model.targets_, 3)}?",
        f"{listing(model.targets_, 3)} from {listing(model.inputs_, 6)}. Report by caveat "
        f"{version('caveat')}.",
    )
    headline, details, tone = answer(review)
    page.lead(headline, *details, tone=tone)
    model_sections.add_domain(page, review, point)
    check_sections.add_accuracy(page, review, shown)
    check_sections.add_bars(page, review, shown)
    model_sections.add_categories(page, model)
    model_sections.add_importance(page, model)
    model_sections.add_slices(page, review, point, shown)
    model_sections.add_rehearsal(page, model)
    model_sections.add_making(page, model)
    return page


def _chosen_targets(review: Review, named: Sequence[str] | None) -> list[str]:
    """Of many: the least accurate, the least covered, a middling one and the most accurate."""
    names = review.model.targets_
    if named:
        try:
            return find_columns(names, named)
        except CaveatError as error:
            raise CaveatError(f"Only the model's targets can be plotted. {error}") from error
    if len(names) <= ALL_TARGETS_UP_TO or not review.inside:
        return names[:ALL_TARGETS_UP_TO]
    rows = review.inside[0]
    scores = review.scores(rows.checks, rows.verdict).sort_values("relative", ascending=False)
    ranked = scores.index
    return list(dict.fromkeys([ranked[0], scores.coverage.idxmin(), ranked[len(ranked) // 2], ranked[-1]]))
