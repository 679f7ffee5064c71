"""A campaign's status and learning curve, as a page."""

from caveat.campaigns.status import Status
from caveat.report.drawing import plain
from caveat.report.page import Page

MAX_PLOTS = 12


def status_page(status: Status, name: str) -> Page:
    page = Page("Campaign", name)
    page.lead(status.headline(), *status.latest()[:MAX_PLOTS])
    if len(status.curve):
        page.heading("Learning curve")
        page.paragraph(
            "Errors are measured on rows that were drawn at random, and that played no part in training or "
            "in choosing. Bars are one standard error. The final model also learns from those rows."
        )
        for target, lines in list(status.curve.groupby("target", sort=False))[:MAX_PLOTS]:
            with page.axis(f"The error of {target} as simulations are added.") as axis:
                axis.errorbar(lines.simulations, lines.rmse, lines.rmse_error, marker="o")
                axis.set(xlabel="simulations", ylabel=f"RMSE of {plain(target)}")
                if lines.rmse.max() > 10 * lines.rmse.min() > 0:
                    axis.set_yscale("log")
        with page.folded("The figures of each round"):
            page.table(status.curve, formats={"coverage": ".0%"})
    if len(status.results):
        page.heading("Simulations")
        page.table(status.results.groupby(["origin", "status"], sort=False).size().reset_index(name="count"))
    if len(status.failures):
        page.table(status.failures, "The commonest reasons for which simulations gave no result.")
    return page
