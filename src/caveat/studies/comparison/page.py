"""A comparison's part of a report."""

import numpy as np

from caveat.report.drawing import WIDE, plain
from caveat.report.page import Page
from caveat.studies.comparison import plots
from caveat.studies.comparison.bars import against_error
from caveat.studies.comparison.result import Comparison, as_text
from caveat.studies.comparison.scores import ERRORS

NOMINAL = 90.0


def add_comparison(page: Page, comparison: Comparison, by: str | None = None) -> None:
    """`by` is the input that errors are grouped by; by default, the one that matters most."""
    _add_answer(page, comparison)
    page.facts(comparison.facts)
    table1, table2 = comparison.shown()
    page.heading("Do the intervals hold? (Table 2)")
    page.table(
        table2,
        "On the test rows, ± a standard error from resampling groups. Coverage is in per cent. The interval "
        "score is the 90 % interval's width plus a penalty for misses: lower is better. The rescaled score "
        "is after stretching the bars to cover 90 % of the validation rows.",
    )
    page.heading("Do the bars follow the errors? (Table 1)")
    page.table(
        table1, f"On the test rows, against the plain network's {comparison.error} error. Logs are base 10."
    )
    with page.folded("The validation rows too, and both kinds of error"):
        for error in ERRORS:
            page.table(as_text(comparison.table1[comparison.table1.error == error]))
    _add_search(page, comparison)
    _add_errors(page, comparison, by or comparison.inputs.columns[0])

    page.heading("The passes")
    with page.axis("Convergence in the number of passes (Figure 6)") as axis:
        plots.plot_convergence(axis, comparison.passes)
    with page.axis("How Gaussian each row's passes are (Figure 7)") as axis:
        plots.plot_divergence(axis, comparison.passes)
    spread = comparison.passes.std(axis=0)
    for name, row in {"smallest": spread.argmin(), "largest": spread.argmax()}.items():
        with page.axis(f"The row with the {name} σ") as axis:
            plots.plot_passes(axis, comparison.passes[:, row], comparison.target)


def _add_answer(page: Page, comparison: Comparison) -> None:
    table = comparison.table2.set_index("method")
    short = table.index[table["90 %"] < NOMINAL - np.maximum(3, 2 * table["± 90 %"])]
    best = comparison.best
    details = [f"Its 90 % intervals cover {table.loc[best, '90 %']:.1f} % of the test rows."]
    if len(short):
        covered = ", ".join(f"{name} {table.loc[name, '90 %']:.0f} %" for name in short)
        details.append(f"Too narrow to believe, at a nominal 90 %: {covered}.")
    page.lead(
        f"The best interval score is that of {best}.", *details, tone="caution" if best in short else "good"
    )


def _add_search(page: Page, comparison: Comparison) -> None:
    page.heading("The dropout search")
    chosen, landscape = comparison.chosen, comparison.landscape
    page.table(chosen.assign(sites=chosen.sites.map(" + ".join)), "Chosen on the validation rows.")
    numbers = plots.site_numbers(landscape)
    page.paragraph("Sites: " + ", ".join(f"{number} {site}" for site, number in numbers.items()) + ".")
    for measure, (_, line) in zip(("pearson", "rmse"), chosen.iterrows(), strict=True):
        with page.axis(f"The landscape; the cross is the {line.measure} (Figure 8)", (3.9, 7.5)) as axis:
            plots.plot_landscape(axis, landscape, measure, line)
    table = comparison.table1
    with page.axis("Pearson against log-RMSE, on the validation rows (Figure 9)", WIDE) as axis:
        plots.plot_trade_off(
            axis, landscape, table[(table.error == comparison.error) & (table.set == "validation")]
        )


def _add_errors(page: Page, comparison: Comparison, by: str) -> None:
    page.heading("Predicted against true, on the test rows")
    test = comparison.rows[comparison.rows.part == "test"]
    with page.axis("The plain network (Figure 3)") as axis:
        plots.plot_density(axis, test.truth, test.plain, plain(comparison.target), log=False)
    errors: dict[str, np.ndarray] = {}
    for method, bars in comparison.bars.items():
        sigma, miss = (each[:, 0] for each in against_error(bars, test, comparison.error))
        errors |= {"true error": miss, method: sigma}
        with page.axis(f"{method} (Figure 10)") as axis:
            plots.plot_density(axis, miss, sigma, "error", log=True)
    for column in (comparison.inputs[by].loc[test.index], test.truth.rename(comparison.target)):
        with page.axis(f"By {column.name}; whiskers hold 90 % (Figures 4 and 11)", WIDE) as axis:
            plots.plot_boxes(axis, errors, column)
