"""The study's report: the paper's figures, with the default beside its methods."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from caveat.nuclear.study.findings import CHAINS, METHODS, Findings
from caveat.nuclear.study.plan import DEFAULT, SIZES, Size
from caveat.report.drawing import PALETTE
from caveat.report.page import Page

SHARES = {"covered, known": ".0%", "covered, beyond": ".0%"}


def study_page(findings: Findings, size: Size) -> Page:
    page = Page(
        "Extrapolating nuclear masses",
        f"{size.members} members, {size.epochs:,} epochs. Energies are in keV per nucleon; bars are 68 %.",
    )
    methods = findings.method_table()
    covered = [
        f"{model}: "
        + ", ".join(f"{m} {c:.0%}" for m, c in zip(rows.method, rows["covered, beyond"], strict=True))
        for model, rows in methods.groupby("model", sort=False)
    ]
    page.lead("Beyond the known nuclei, 68 % bars hold the model's energy this often:", *covered)
    if size != SIZES["paper"]:
        page.notice("These networks trained for less time than the paper's, whose figures they do not test.")
    _add_parabola(page, findings)

    page.heading("The methods on both models")
    page.table(
        methods,
        "The paper finds an RMS of 50 in training and 100 in validation, and 150 with dropout.",
        SHARES,
    )
    page.heading("Training curves")
    for (model, method), curve in findings.curves.groupby(["model", "method"], sort=False):
        with page.axis(f"{model}, {method} (the paper's Figures 3 and 5)") as axis:
            plot_curve(axis, curve)
    page.heading("Calcium and lead")
    page.table(findings.chain_table(), formats={"last known A": ".0f"})
    for model, rows in findings.nuclei.groupby("model", sort=False):
        for element, z in CHAINS.items():
            page.heading(f"{model}, {element} (Figures 4 and 6 to 9)", 3)
            for method in METHODS:
                with page.axis(method) as axis:
                    plot_residuals(axis, rows[(z == rows.Z) & (rows.method == method)])
    page.heading("Correlation between members")
    for (model, method), matrix in findings.correlations.items():
        with page.axis(f"{model}, {method}: of the residuals on known nuclei") as axis:
            axis.figure.colorbar(axis.imshow(matrix, vmin=-1, vmax=1, cmap="RdBu_r"), label="correlation")
            axis.set(xlabel="member", ylabel="member")
    return page


def plot_curve(axis: Axes, curve: pd.DataFrame) -> None:
    axis.semilogy(curve.epoch, curve.training_rms, label="training")
    axis.semilogy(curve.epoch, curve.held_out_rms, label="validation", alpha=0.8)
    axis.set(xlabel="epoch", ylabel="RMS (keV per nucleon)")
    axis.legend()


def plot_residuals(axis: Axes, chain: pd.DataFrame) -> None:
    """One chain's rows of `Findings.nuclei`. The dashed line marks the heaviest isotope in training."""
    a = chain.N + chain.Z
    axis.fill_between(a, chain.residual - chain.bar, chain.residual + chain.bar, alpha=0.3, linewidth=0)
    axis.plot(a, chain.residual, ".-", markersize=3, linewidth=0.8)
    axis.axhline(0, color="black", linewidth=0.8)
    if chain.known.any():
        axis.axvline(a[chain.known].max(), color="grey", linestyle="--")
    axis.set(xlabel="A", ylabel="model − network (keV per nucleon)")


def _add_parabola(page: Page, findings: Findings) -> None:
    page.heading("The parabola")
    page.table(findings.parabola_table(), "In the paper, bootstrap and dropout lose the truth at x = 1.25.")
    panels = {
        "With and without the feature x² (Figure 1)": ["x alone", "x and x²"],
        "Bootstrap (Figure 2)": ["bootstrap"],
        "Dropout, one neuron off (Figure 2)": ["dropout"],
        "The default": [DEFAULT],
    }
    for caption, methods in panels.items():
        with page.axis(caption) as axis:
            for method, colour in zip(methods, PALETTE, strict=False):
                rows = findings.parabola[findings.parabola.method == method]
                axis.fill_between(rows.x, rows.lower, rows.upper, color=colour, alpha=0.3, linewidth=0)
                axis.plot(rows.x, rows.prediction, color=colour, label=method)
            axis.plot(rows.x, np.square(rows.x), "k:", label="x²")
            axis.axvline(1, color="grey", linestyle="--")
            axis.set(xlabel="x", ylabel="y")
            axis.legend()
