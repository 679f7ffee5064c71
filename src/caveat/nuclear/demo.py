"""Fits the lighter part of the chart of nuclides, then walks out of it through measured nuclei."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from caveat.estimate import VERDICTS
from caveat.nuclear.masses import MEASURED
from caveat.nuclear.model import FEWEST_NUCLEONS, MassModel
from caveat.nuclear.nuclei import SYMBOLS, nucleus_name
from caveat.nuclear.plots import plot_chart
from caveat.nuclear.quantities import BINDING
from caveat.report.model_page import make_report
from caveat.report.page import Page

LAST_ELEMENT = 70
STOPS = (50, 60, 66, 71, 72, 74, 76, 79, 82, 86, 92, 98, 102)
"""The elements whose middle isotope is shown. Those up to `LAST_ELEMENT` are left out of the fit."""
HIDDEN_SHARE = 0.1
WALK = "Nuclei that it has not seen, further and further out (MeV)"
CHARTS = {
    None: "The verdict on every measured nucleus. Lines mark magic numbers.",
    BINDING: "The error bar grows away from the training data.",
}


@dataclass(frozen=True)
class Demo:
    model: MassModel
    predictions: pd.DataFrame
    """For every measured nucleus, with its `truth` and whether it was `seen` by the fit or is `shown`."""

    @classmethod
    def run(cls, masses: pd.DataFrame, seed: int = 0) -> Self:
        masses = masses[(masses.origin == MEASURED) & (masses[["N", "Z"]].min(axis=1) >= FEWEST_NUCLEONS)]
        middle = masses.groupby("Z").N.transform("quantile", 0.5, interpolation="lower")
        shown = masses.Z.isin(STOPS) & middle.eq(masses.N)
        hidden = np.random.default_rng(0).random(len(masses)) < HIDDEN_SHARE
        seen = masses.Z.le(LAST_ELEMENT) & ~shown & ~hidden
        model = MassModel.fit(masses[seen], random_state=seed)
        return cls(model, model.predict(masses).assign(truth=masses[BINDING], seen=seen, shown=shown))

    def report(self) -> str:
        walk, unseen = self._rows("shown"), self._rows("not seen")
        summary, last = self.model.surrogate.summary_.targets[0], walk.iloc[-1]
        paragraphs = [
            f"{self._training()}\n"
            f"Held-out error {summary.rmse:.3f} MeV (RMS); 90 % intervals cover {summary.coverage:.1%}.",
            f"{WALK}:\n\n"
            + _walk_table(walk).to_string(index=False, float_format="{:.2f}".format, col_space=8),
            f"Why {nucleus_name(last.N, last.Z)} is {last.trust}: {last.trust_reason}."
            * bool(last.trust_reason),
            f"All {len(unseen):,} measured nuclei that it has not seen (MeV):\n\n{_verdict_table(unseen)}",
            "Your own table:  caveat fit runs.csv --target NAME -o model.caveat",
        ]
        return "\n\n".join(filter(None, paragraphs))

    def page(self) -> Page:
        """The model's own report, tested on every nucleus that it has not seen, after the walk."""
        page = Page("Can I use this model of nuclear masses?", f"{self._training()} Energies are in MeV.")
        page.heading("Out of the data")
        for quantity, caption in CHARTS.items():
            figure = Figure(figsize=(5.8, 3.4), layout="constrained")
            plot_chart(axis := figure.add_subplot(), self.predictions, quantity)
            # As shapes, thousands of squares would make the page large and show seams.
            axis.set_rasterization_zorder(1.1)
            page.figure(figure, caption)
        walk = _walk_table(self._rows("shown"))
        page.table(walk, f"{WALK}.", dict.fromkeys(("measured", "predicted", "error"), ".2f"))
        unseen = self.predictions[~self.predictions.seen]
        page.include(make_report(self.model.surrogate, unseen[["N", "Z"]], unseen.truth), merge=True)
        return page

    def _training(self) -> str:
        return (
            f"Trained on the binding energies of {self.predictions.seen.sum():,} measured nuclei, up to "
            f"{SYMBOLS[LAST_ELEMENT]} (Z = {LAST_ELEMENT})."
        )

    def _rows(self, condition: str) -> pd.DataFrame:
        rows = self.predictions.query(condition).rename(columns=lambda name: name.removeprefix(f"{BINDING}_"))
        return rows.assign(
            error=rows.pred - rows.truth,
            bar=rows.upper - rows.pred,
            covered=rows.truth.between(rows.lower, rows.upper),
        )


def _walk_table(rows: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "nucleus": list(map(nucleus_name, rows.N, rows.Z, strict=True)),
        "Z": rows.Z,
        "measured": rows.truth,
        "predicted": rows.pred,
        "error": rows.error,
        "90 % bar": rows.bar.map("±{:.2f}".format),
        "covered": np.where(rows.covered, "yes", "no"),
        "verdict": rows.trust,
    }
    return pd.DataFrame(columns)


def _verdict_table(rows: pd.DataFrame) -> str:
    lines = [
        {
            "verdict": verdict,
            "nuclei": len(own),
            "RMS error": f"{np.sqrt(np.mean(own.error**2)):.2f}",
            "median bar": f"±{own.bar.median():.2f}",
            "covered": f"{own.covered.mean():.0%}",
        }
        for verdict in VERDICTS
        if len(own := rows[rows.trust == verdict])
    ]
    return pd.DataFrame(lines).to_string(index=False, col_space=10)
