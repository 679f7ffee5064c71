"""The sections of a model's report that compare predictions with true values."""

import pandas as pd

from caveat.io.frames import listing
from caveat.report.check_plots import (
    MAX_POINTS,
    plot_calibration,
    plot_coverage,
    plot_errors,
    plot_parity,
    plot_residuals,
)
from caveat.report.drawing import percent
from caveat.report.page import Page
from caveat.report.review import Review
from caveat.report.target_plots import plot_target_coverage, plot_target_errors
from caveat.report.wording import confidence

MAX_OPEN_LINES = 16


def add_accuracy(page: Page, review: Review, shown: list[str]) -> None:
    checks, summary = review.checks, review.model.summary_
    page.heading("Accuracy")
    if review.test is None:
        kept = len(checks.truth)
        sample = f"a sample of {kept:,} of " * (kept < summary.held_out_rows)
        page.paragraph(
            f"With no test table, this section and the next use {sample}the {summary.held_out_rows:,} "
            "training rows that the fit held out. Each was predicted only by members that had not seen it."
        )
    if len(shown) < len(checks.targets):
        page.paragraph(
            f"Of the {len(checks.targets):,} targets, {listing(shown)} have plots of their own. Unless "
            "others are named with --target, they are the least accurate, the least covered, a middling "
            "one and the best."
        )
    _add_scores(page, review)
    if len(shown) < len(checks.targets):
        with page.axis("Every target's error and bar, on all rows.") as axis:
            plot_target_errors(axis, checks)
    sampled = f" At most {MAX_POINTS:,} rows of each verdict are drawn." * (len(checks.truth) > MAX_POINTS)
    for target in _with_values(review, shown):
        with page.axis(f"{target}: predicted against true.{sampled}") as axis:
            plot_parity(axis, checks, target)
        if len(shown) == 1:
            caption = (
                "Between the lines, the interval covers. A trend or a funnel is structure that it missed."
            )
            with page.axis(caption) as axis:
                plot_residuals(axis, checks, target)


def _add_scores(page: Page, review: Review) -> None:
    parts = {"held out": review.scores(review.held_out)}
    if review.test is not None:
        parts |= {f"test, {name}": review.scores(review.test, name) for name in review.test.verdicts}
    scores = pd.concat(parts, names=["rows from", "target"]).reset_index()
    scores = scores.sort_values("target", key=pd.Index(review.checks.targets).get_indexer, kind="stable")
    columns = {
        "target": "target",
        "rows from": "rows from",
        "rows": "rows",
        "rmse": "RMS error",
        "relative": "÷ spread",
        "r2": "R²",
        "bar": "median bar (±)",
        "coverage": f"covered at {percent(review.level)}",
    }
    formats = {"rmse": ".3g", "relative": ".3g", "r2": ".5g", "bar": ".3g", "coverage": ".1%"}
    table = scores[list(columns)].rename(columns=columns)
    caption = (
        "The spread is the standard deviation of the training values, or on a log scale of their logarithms."
    )
    specs = {columns[name]: spec for name, spec in formats.items()}
    if len(table) <= MAX_OPEN_LINES:
        page.table(table, caption, specs)
        return
    with page.folded(f"The figures for each of the {len(review.checks.targets):,} targets"):
        page.table(table, caption, specs)


def add_bars(page: Page, review: Review, shown: list[str]) -> None:
    checks, level = review.checks, percent(review.level)
    pooled = " All targets are counted together." * (len(checks.targets) > 1)
    page.heading("Error bars")
    page.paragraph(
        f"A {level} interval should hold the true value on {level} of the trusted rows."
        + " Held-out rows are all among the data: coverage outside it takes a test table."
        * (review.test is None)
    )
    if not checks.verdicts:
        return
    found = {verdict: checks.coverage(verdict) for verdict in checks.verdicts}
    lines = [
        {"verdict": verdict, "rows": own.rows, "covered": own.share} | {"95 % confidence": confidence(own)}
        for verdict, own in found.items()
    ]
    page.table(pd.DataFrame(lines), pooled.strip(), {"covered": ".1%"})
    faint = " Each faint curve is one target." * (len(checks.targets) > 1)
    with page.axis(f"Calibration. Below the diagonal, intervals are too narrow.{faint}") as axis:
        plot_calibration(axis, checks)
    with page.axis(f"Coverage by verdict, with 95 % confidence intervals.{pooled}") as axis:
        plot_coverage(axis, checks)
    if len(checks.targets) > 1:
        with page.axis("Every target's coverage.") as axis:
            plot_target_coverage(axis, checks)
    for target in _with_values(review, shown):
        caption = f"{target}: error against error bar. Rows above the dashed line were missed."
        with page.axis(f"{caption} A black curve is the bar that such rows needed.") as axis:
            plot_errors(axis, checks, target)


def _with_values(review: Review, targets: list[str]) -> list[str]:
    scored = dict(zip(review.checks.targets, review.checks.scored.any(axis=0), strict=True))
    return [target for target in targets if scored[target]]
