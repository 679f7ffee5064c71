"""The report of the aperture study."""

import numpy as np
import pandas as pd

from caveat.aperture.search.maps import add_tune_map, tune_map
from caveat.aperture.surrogate.data import TUNES, ApertureData
from caveat.aperture.surrogate.model import ApertureModel
from caveat.report.page import Page
from caveat.studies import Comparison, add_comparison, as_text

PUBLISHED = pd.DataFrame(
    [
        ("dropout (baseline)", 0.381, 0.92, 0.3, 0.3, 0.3),
        ("dropout (best Pearson)", 0.581, 0.575, 67.1, 85.7, 90.5),
        ("dropout (best RMSE)", 0.579, 0.525, 37.1, 55.3, 62.4),
        ("bagging", 0.518, 0.581, 60.8, 79.5, 84.9),
        ("mixed (best Pearson)", 0.557, 0.574, 65.3, 83.8, 88.7),
        ("mixed (best RMSE)", 0.560, 0.523, 36.7, 55.3, 62.5),
    ],
    columns=["method", "Pearson", "log-RMSE", "68 %", "90 %", "95 %"],
)
"""Tables 1 (test set) and 2 of Computers 14(7), 287."""


def study_page(
    data: ApertureData, comparison: Comparison, model: ApertureModel, accuracy: pd.DataFrame
) -> Page:
    page = Page(
        "Dynamic aperture",
        f"{len(data):,} configurations, {len(data.angles)} angles, up to {data.turns[-1]:,} turns",
    )
    errors = [f"{name}: {error:.2f} σ" for name, error in zip(accuracy.model, accuracy.MAE, strict=True)]
    page.lead("The mean absolute error of a ray's aperture, on configurations left out whole:", *errors)

    page.heading("The data")
    with page.axis("The mean aperture by turns: the median configuration and the central 80 %") as axis:
        low, middle, high = np.nanquantile(data.da[:, -1].mean(axis=1), [0.1, 0.5, 0.9], axis=0)
        axis.fill_between(data.turns, low, high, alpha=0.3, linewidth=0)
        axis.semilogx(data.turns, middle, ".-")
        axis.set(xlabel="turns", ylabel=f"aperture at {data.thresholds[-1]} (σ)")
    has_tunes = set(TUNES) <= set(data.numbers)
    if has_tunes:
        with page.axis("Where the configurations lie") as axis:
            for label, rows in {"initial": data.representative, "chosen": ~data.representative}.items():
                axis.plot(data.settings.qx[rows], data.settings.qy[rows], ".", markersize=4, label=label)
            axis.set(xlabel="Qx", ylabel="Qy")
            axis.legend()

    page.heading("The default surrogate")
    page.table(
        as_text(accuracy), "On the test configurations, at the tracked emittance and the last threshold."
    )
    scores = model.scores()
    page.table(scores, "On its held-out settings.", {name: ".1%" for name in scores if "coverage" in name})
    if has_tunes:
        others = {name: float(data.settings[name].median()) for name in data.numbers if name not in TUNES}
        add_tune_map(page, tune_map(model, others))

    part = Page("The paper's comparison, on its augmented rows")
    add_comparison(part, comparison, "turns" if "turns" in comparison.inputs else None)
    page.include(part)
    page.heading("What the paper found")
    page.table(
        PUBLISHED, "Its Tables 1 and 2. Its data differ from these, so only the pattern can be compared."
    )
    return page
