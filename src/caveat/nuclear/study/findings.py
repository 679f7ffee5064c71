"""What the study's fits show. Energies are in keV per nucleon, and a bar is one sigma, or 68 %."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from caveat.nuclear.study.plan import DEFAULT, PARABOLA
from caveat.studies import Fit
from caveat.surrogate import Surrogate
from caveat.uncertainty import ONE_SIGMA

METHODS = ("constant", "epochs", "bootstrap", "dropout", DEFAULT)
CHAINS = {"Ca": 20, "Pb": 82}
STEPS_OUT = 10
PARABOLA_GRID = np.linspace(0, 2, 201)


@dataclass(frozen=True)
class Findings:
    parabola: pd.DataFrame
    """For each method and x, the prediction and its band."""
    nuclei: pd.DataFrame
    """For each model, method and nucleus: `residual`, the model's energy less the prediction, and `bar`."""
    curves: pd.DataFrame
    correlations: dict[tuple[str, str], np.ndarray]
    """Between the members' residuals on the known nuclei."""
    fits: dict[str, dict[str, Fit]]

    @classmethod
    def of(cls, charts: dict[str, pd.DataFrame], fits: dict[str, dict[str, Fit]]) -> Self:
        nuclei, curves, correlations = [], [], {}
        for name, chart in charts.items():
            known = chart[chart.known]
            for method in METHODS:
                model = fits[name][method].model
                estimate = model.estimate(chart[["N", "Z"]])
                bar = estimate.interval(ONE_SIGMA)[1] - estimate.mean
                columns = {"residual": chart.energy - estimate.mean, "bar": bar, "trust": estimate.trust}
                nuclei.append(chart.assign(model=name, method=method, **columns))
                if method != DEFAULT:
                    curve = model.training_curve_
                    curve[["training_rms", "held_out_rms"]] *= known.energy.std(ddof=0)
                    curves.append(curve.assign(model=name, method=method))
                if method not in (DEFAULT, "constant"):
                    residuals = model.predict_members(known[["N", "Z"]]) - known.energy.to_numpy()
                    correlations[name, method] = np.corrcoef(residuals)
        bands = [_band(method, fit.model) for method, fit in sorted(fits[PARABOLA].items(), reverse=True)]
        parabola, residuals, history = (
            pd.concat(parts, ignore_index=True) for parts in (bands, nuclei, curves)
        )
        return cls(parabola, residuals, history, correlations, fits)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            "parabola": self.parabola_table(),
            "methods": self.method_table(),
            "chains": self.chain_table(),
            "nuclei": self.nuclei,
            "training-curves": self.curves,
        }

    def parabola_table(self) -> pd.DataFrame:
        """`truth lost at` is the x from which the band never again holds x²; empty if it does at 2."""
        lines = []
        for method, rows in self.parabola.groupby("method", sort=False):
            error, outside = rows.x**2 - rows.prediction, rows[rows.x >= 1]
            held = outside.x[(outside.lower <= outside.x**2) & (outside.x**2 <= outside.upper)]
            lost = outside.x[outside.x > (held.max() if len(held) else 0)]
            lines.append(
                {
                    "method": method,
                    "MSE up to x = 1": np.mean(error[rows.x <= 1] ** 2),
                    "error at x = 2": error.iloc[-1],
                    "truth lost at": lost.min(),
                }
            )
        return pd.DataFrame(lines)

    def method_table(self) -> pd.DataFrame:
        lines = []
        for (model, method), rows in self.nuclei.groupby(["model", "method"], sort=False):
            curve = self.curves[(self.curves.model == model) & (self.curves.method == method)].tail(1)
            matrix = self.correlations.get((model, method))
            line = {
                "model": model,
                "method": method,
                "training RMS": curve.training_rms.max(),
                "validation RMS": curve.held_out_rms.max(),
            }
            if method == DEFAULT:
                line["validation RMS"] = self.fits[model][method].model.summary_.targets[0].rmse
            for name, part in {"known": rows[rows.known], "beyond": rows[~rows.known]}.items():
                line[f"median bar, {name}"] = part.bar.median()
                line[f"covered, {name}"] = (part.residual.abs() <= part.bar).mean()
            line["RMS, beyond"] = np.sqrt(np.mean(rows.residual[~rows.known] ** 2))
            line["correlation"] = np.nan if matrix is None else matrix[np.triu_indices_from(matrix, 1)].mean()
            lines.append(line | {"core-seconds": self.fits[model][method].cost.core_seconds})
        return pd.DataFrame(lines)

    def chain_table(self) -> pd.DataFrame:
        """Past the heaviest known isotope: how many lie within the bars, and the figures ten neutrons on."""
        lines = []
        for (model, method), rows in self.nuclei.groupby(["model", "method"], sort=False):
            for element, z in CHAINS.items():
                chain = rows[z == rows.Z]
                last = chain.N[chain.known].max()
                beyond, probe = chain[last < chain.N], chain[last + STEPS_OUT == chain.N]
                lines.append(
                    {
                        "model": model,
                        "chain": element,
                        "method": method,
                        "last known A": last + z,
                        "isotopes beyond": len(beyond),
                        "within the bar": int((beyond.residual.abs() <= beyond.bar).sum()),
                        f"residual at +{STEPS_OUT}": probe.residual.max(),
                        f"bar at +{STEPS_OUT}": probe.bar.max(),
                    }
                )
        return pd.DataFrame(lines).sort_values(["model", "chain"], kind="stable", ignore_index=True)


def _band(method: str, model: Surrogate) -> pd.DataFrame:
    """Where there are members, the band is that of their central 68 %, which need not be symmetric."""
    x = pd.DataFrame({"x": PARABOLA_GRID})
    estimate = model.estimate(x)
    lower, upper = estimate.interval(ONE_SIGMA)
    if model.spread == "central68":
        lower, upper = np.quantile(model.predict_members(x), [0.16, 0.84], axis=0)
    return x.assign(method=method, prediction=estimate.mean, lower=lower, upper=upper)
