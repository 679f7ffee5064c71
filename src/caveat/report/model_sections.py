"""The sections of a model's report that need no true values."""

from contextlib import nullcontext

import numpy as np
import pandas as pd

from caveat.io.frames import listing
from caveat.report.check_sections import MAX_OPEN_LINES
from caveat.report.drawing import PANEL, percent
from caveat.report.model_plots import (
    MAX_BARS,
    draw_slice,
    plot_importance,
    plot_rehearsal,
    plot_training_curve,
    rehearsal_errors,
)
from caveat.report.page import Page
from caveat.report.review import Review
from caveat.report.slices import MAX_CATEGORIES, Point, Slice, by_importance
from caveat.report.wording import share, span
from caveat.surrogate import Surrogate

MAX_WALKED_INPUTS = 12
MAX_SLICES = 60
ALWAYS_LISTED = ("method", "network", "calibrate", "random_state")


def add_domain(page: Page, review: Review, point: Point) -> None:
    model, columns = review.model, review.model.overview_.columns
    ranked = by_importance(model)
    walked = [name for name in ranked if name in columns.numbers][:MAX_WALKED_INPUTS]
    usable = {}
    if walked:
        for name, ends in model.reach(point, walked, review.tolerance, review.level).iterrows():
            usable[name] = "nowhere" if np.isnan(ends.lower) else span(ends.lower, ends.upper)
    lines = [
        {
            "input": name,
            "training data": _extent(model, name),
            "reference point": point[name] if name in columns.categories else span(point[name], point[name]),
            "reach": usable.get(name),
        }
        for name in (*ranked, *columns.constants)
    ]
    page.heading("Where it can be used")
    page.paragraph(
        "Every prediction carries its own verdict. A row within all of these ranges can still be far from "
        "any training row, and is then not trusted. The reach is how far one input can move from "
        "the reference point, with the others fixed, before the verdict is “unreliable”."
    )
    page.table(pd.DataFrame(lines[:MAX_OPEN_LINES]))
    if rest := lines[MAX_OPEN_LINES:]:
        with page.folded(f"The other {len(rest):,} inputs"):
            page.table(pd.DataFrame(rest).iloc[:, :-1])
    if own := model.overview_.partly_known:
        page.paragraph(
            f"Some runs gave no exact value of {listing(own, 6)}. Rows are trusted only near runs that did."
        )


def _extent(model: Surrogate, name: str) -> str:
    columns = model.overview_.columns
    if name in columns.categories:
        return listing(columns.categories[name])
    if name in columns.constants:
        return f"always {columns.constants[name]:g}"
    return listing(list(dict.fromkeys(span(*ends) for ends in model.overview_.stretches(name))))


def add_importance(page: Page, model: Surrogate) -> None:
    page.heading("Which inputs matter")
    page.paragraph(
        "How far the predictions move when an input's values are swapped between rows, as a share of the "
        "squared movement for all inputs. It describes the model, so inputs that go together share the "
        "credit."
        + " All targets count together." * (len(model.targets_) > 1)
        + " What the baseline explains does not count." * model.overview_.has_baseline
    )
    bars = min(len(model.summary_.importance), MAX_BARS + 1)
    with page.axis("The inputs, most important first.", (5.2, 0.8 + 0.28 * bars)) as axis:
        plot_importance(axis, model)


def add_slices(page: Page, review: Review, point: Point, shown: list[str]) -> None:
    model, ranked = review.model, by_importance(review.model)
    names = ranked[: max(MAX_SLICES // len(shown), 3)]
    slices = [Slice.through(model, point, name, review.tolerance, review.level) for name in names]
    page.heading("Slices")
    page.paragraph(
        f"The prediction and its {percent(review.level)} interval as one input moves, with the others at "
        "the reference point. Grey marks the range of the training data, and the ticks at the foot some of "
        "its values." + f" The {len(names)} inputs that matter most are shown." * (len(names) < len(ranked))
    )
    categories = model.overview_.columns.categories
    for target in shown:
        with nullcontext() if target == shown[0] else page.folded(f"Slices of {target}"):
            for along in slices:
                cut = len(categories.get(along.name, ())) > MAX_CATEGORIES
                caption = (
                    f"{target} along {along.name}" + f", for its first {MAX_CATEGORIES} categories" * cut
                )
                with page.axis(f"{caption}.") as axis:
                    draw_slice(axis, along, target)


def add_rehearsal(page: Page, model: Surrogate) -> None:
    page.heading("Rehearsal")
    rehearsed, scenes = model.overview_.rehearsed, rehearsal_errors(model)
    if not model.summary_.rehearsed:
        cause = "The data allowed no rehearsal" if model.options_.rehearses else "Rehearsal was off"
        page.paragraph(
            f"{cause}, so nothing is known of errors outside the data, and every row there is unreliable."
        )
        return
    if not rehearsed.gap:
        page.paragraph(f"Every row is unreliable outside the data, {rehearsed.beyond}.")
        return
    page.paragraph(
        "The fit trained further members without a part of the range of "
        f"{listing(model.summary_.rehearsed)}, then asked them about that part. Their errors set how fast "
        f"the bars widen outside the data. They went {share(rehearsed.gap)} of an input's range past its "
        "edge, and no row further out is “extrapolated”. A change of regime that the data do not show "
        "cannot be rehearsed."
    )
    if scenes.empty:
        page.paragraph("This model file does not hold the errors of each rehearsal; a new fit would.")
        return
    caption = (
        "RMS errors on the removed rows, and on rows held out at random, in units of the spread learned."
    )
    with page.axis(caption, (5.2, PANEL[1])) as axis:
        plot_rehearsal(axis, model)
    table = scenes.assign(growth=scenes.outside / scenes.inside)
    names = {"inside": "usual error", "outside": "error there", "growth": "times the usual"}
    with page.folded("The rehearsals in figures"):
        page.table(table.rename(columns=names), formats=dict.fromkeys(names.values(), ".3g"))


def add_making(page: Page, model: Surrogate) -> None:
    page.heading("Training")
    if model.training_curve_.empty:
        page.paragraph(
            "There is no training curve. Only networks trained by gradient steps have one, and model files "
            "of format 1 do not hold it."
        )
    else:
        with page.axis("Errors of the gradient-trained networks, before any blend with other kinds.") as axis:
            plot_training_curve(axis, model)
    page.heading("How the model was made")
    page.facts(model.summary_.facts())
    with page.folded("Members of each target") if len(model.targets_) > MAX_OPEN_LINES else nullcontext():
        page.table(model.summary_.table())
    defaults = Surrogate().get_params()
    options = {
        name: value
        for name, value in model.options_.model_dump(exclude={"progress"}).items()
        if name in ALWAYS_LISTED or value != defaults.get(name)
    }
    page.paragraph("It was fitted with these settings, and the defaults for all others.")
    page.code("\n".join(f"{name} = {value!r}" for name, value in options.items()))
