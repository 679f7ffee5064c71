"""Nuclear masses: edge nuclei held out of AME2012, the nuclei measured since, and two mass models."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.common.datasets import model_chart
from caveat import Surrogate
from caveat.nuclear import QUANTITIES, MassModel, read_masses, tabulated

LIGHTEST = 8
"""Scores count nuclei with at least this many neutrons and protons, as those of published models do."""
PEELED = 2
SHORTEST_PEELED_CHAIN = 8
INSIDE_SHARE = 0.05
LIGHT = 60
RESAMPLES = 10_000


def measured(data, file):
    return read_masses(data / "nuclear" / file).query("origin == 'measured'")


def scored(masses):
    return masses[["N", "Z"]].min(axis=1) >= LIGHTEST


def new_nuclei(data):
    old, recent = measured(data, "mass.mas12"), measured(data, "mass_1.mas20.txt")
    return recent[np.isnan(tabulated(old, recent)) & scored(recent)]


def outcomes(model, masses, nuclei, quantity="binding_energy"):
    """For each nucleus whose value `masses` holds: the error and 90 % bar in keV, and if it is covered."""
    truth, estimate = tabulated(masses, nuclei, quantity), model.estimate(nuclei, quantity)
    lower, upper = estimate.interval(0.9)
    return pd.DataFrame(
        {
            "error": 1e3 * (estimate.mean - truth),
            "bar": 1e3 * (upper - lower) / 2,
            "covered": (lower <= truth) & (truth <= upper),
            "trust": estimate.trust,
        }
    ).dropna()


def rms(errors, axis=None):
    return np.sqrt(np.mean(np.square(errors), axis=axis))


def figures(rows):
    return {
        "nuclei": len(rows),
        "RMS (keV)": rms(rows.error),
        "median bar (keV)": rows.bar.median(),
        "coverage (%)": 100 * rows.covered.mean(),
        "trusted (%)": 100 * (rows.trust == "trusted").mean(),
    }


def edges(data, seed):
    """Both ends of every isotopic chain are held out, with a random few from inside."""
    masses = measured(data, "mass.mas12")
    chains = masses.groupby("Z").N
    from_end = np.minimum(chains.rank(), chains.rank(ascending=False))
    edge = scored(masses) & (from_end <= PEELED) & (chains.transform("size") >= SHORTEST_PEELED_CHAIN)
    inside = scored(masses) & ~edge & (np.random.default_rng(0).random(len(masses)) < INSIDE_SHARE)
    model = MassModel.fit(masses[~edge & ~inside], random_state=seed)
    light = masses.N + masses.Z < LIGHT
    rows = {}
    for quantity in QUANTITIES:
        parts = {"inside": inside, "edge": edge}
        if quantity == "binding_energy":
            parts |= {f"edge, {step} out": edge & (from_end == PEELED + 1 - step) for step in (1, 2)}
            parts |= {f"edge, A < {LIGHT}": edge & light, f"edge, A ≥ {LIGHT}": edge & ~light}
            trusted = model.estimate(masses).trust == "trusted"
            parts |= {"edge, trusted": edge & trusted, "edge, not trusted": edge & ~trusted}
        for name, part in parts.items():
            rows[quantity, name] = figures(outcomes(model, masses, masses[part], quantity))
    return pd.DataFrame.from_dict(rows, orient="index")


def new(data, seed):
    """Trained on AME2012, scored on what AME2020 adds. Intervals are the central 95 % of a bootstrap."""
    nuclei = new_nuclei(data)
    return with_intervals(
        outcomes(MassModel.fit(measured(data, "mass.mas12"), random_state=seed), nuclei, nuclei)
    )


def with_intervals(rows):
    draws = np.random.default_rng(0).integers(len(rows), size=(RESAMPLES, len(rows)))
    resampled = {
        "RMS (keV)": rms(rows.error.to_numpy()[draws], axis=1),
        "coverage (%)": 100 * rows.covered.to_numpy()[draws].mean(axis=1),
    }
    bounds = pd.DataFrame(resampled).quantile([0.025, 0.975]).set_axis(["from", "to"]).T
    return pd.Series(figures(rows), name="value").to_frame().join(bounds)


def models(data, seed):
    """Binding energy per nucleon from N and Z alone, with a fifth of the measured nuclei held out."""
    train, test = train_test_split(model_chart(data).query("measured"), test_size=0.2, random_state=0)
    rows = {}
    for name in ("liquid_drop", "sly4"):
        model = Surrogate(random_state=seed).fit(train[["N", "Z"]], train[name])
        errors = 1e3 * (model.predict(test[["N", "Z"]]) - test[name])
        rows[name] = {"nuclei": len(test), "RMS per nucleon (keV)": rms(errors)}
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    parts = {"edges": edges, "new": new, "models": models}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds nuclear/")
    parser.add_argument(
        "--part", choices=parts, default="edges", help="develop on edges; score new only once"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the fit; the splits are fixed")
    options = parser.parse_args()
    print(parts[options.part](options.data, options.seed).to_string(float_format="{:.1f}".format, na_rep=""))
