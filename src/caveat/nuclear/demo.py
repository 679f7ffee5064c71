"""Fits the lighter part of the chart of nuclides, then walks out of it through measured nuclei."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from caveat.nuclear.masses import MEASURED
from caveat.nuclear.model import FEWEST_NUCLEONS, MassModel
from caveat.nuclear.nuclei import SYMBOLS, nucleus_name
from caveat.nuclear.quantities import BINDING
from caveat.verdicts import VERDICTS

LAST_ELEMENT = 70
STOPS = (50, 60, 66, 71, 72, 74, 76, 79, 82, 86, 92, 98, 102)
"""The elements whose middle isotope is shown. Those up to `LAST_ELEMENT` are left out of the fit."""
HIDDEN_SHARE = 0.1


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
        rows = self.predictions.rename(columns=lambda name: name.removeprefix(f"{BINDING}_"))
        rows = rows.assign(
            error=rows.pred - rows.truth,
            bar=rows.upper - rows.pred,
            covered=rows.truth.between(rows.lower, rows.upper),
        )
        unseen, walk = rows[~rows.seen], rows[rows.shown]
        summary, last = self.model.surrogate.summary_.targets[0], walk.iloc[-1]
        paragraphs = [
            f"Trained on the binding energies of {rows.seen.sum():,} measured nuclei, up to "
            f"{SYMBOLS[LAST_ELEMENT]} (Z = {LAST_ELEMENT}).\n"
            f"Held-out error {summary.rmse:.3f} MeV (RMS); 90 % intervals cover {summary.coverage:.1%}.",
            f"Nuclei that it has not seen, further and further out (MeV):\n\n{_walk_table(walk)}",
            f"Why {nucleus_name(last.N, last.Z)} is {last.trust}: {last.trust_reason}."
            * bool(last.trust_reason),
            f"All {len(unseen):,} measured nuclei that it has not seen (MeV):\n\n{_verdict_table(unseen)}",
            "Your own table:  caveat fit runs.csv --target NAME -o model.caveat",
        ]
        return "\n\n".join(filter(None, paragraphs))


def _walk_table(rows: pd.DataFrame) -> str:
    columns = {
        "nucleus": list(map(nucleus_name, rows.N, rows.Z)),
        "Z": rows.Z,
        "measured": rows.truth,
        "predicted": rows.pred,
        "error": rows.error,
        "90 % bar": rows.bar.map("±{:.2f}".format),
        "covered": np.where(rows.covered, "yes", "no"),
        "verdict": rows.trust,
    }
    return pd.DataFrame(columns).to_string(index=False, float_format="{:.2f}".format, col_space=8)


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
