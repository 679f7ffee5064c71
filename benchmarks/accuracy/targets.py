"""Bounded targets, yes/no targets and rows of known noise, each beside a fit that ignores what it is."""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from caveat import Surrogate

TEST_ROWS = 3000
Rng = np.random.Generator
Lines = Iterator[dict[str, object]]

BOUNDED: dict[str, Callable[[np.ndarray, Rng], np.ndarray]] = {
    "zeros": lambda f, _: f.clip(0),
    "zeros, noisy": lambda f, rng: rng.normal(f, 0.15).clip(0),
    "zeros by chance": lambda f, rng: (rng.random(len(f)) < expit(4 * f)) * rng.lognormal(f, 0.3),
    "saturating": lambda f, _: (0.5 + 1.5 * f).clip(0, 1),
}
CHANCES = {"gradual": 4.0, "sharp": 1000.0}
NOISES: dict[str, Callable[[int, Rng], np.ndarray]] = {
    "0.01 or 0.3": lambda rows, rng: rng.choice([0.01, 0.3], rows),
    "a fifth exact, else 0.2": lambda rows, rng: 0.2 * (rng.random(rows) > 0.2),
    "0.003 to 1": lambda rows, rng: 10 ** rng.uniform(-2.5, 0, rows),
    "0.1 for all": lambda rows, _: np.full(rows, 0.1),
}


def table(rows: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """The training rows, and then the test rows."""
    x = rng.random((rows + TEST_ROWS, 3))
    return x, np.sin(3 * x[:, 0]) + x[:, 1] ** 2 + 0.5 * x[:, 0] * x[:, 2] - 1.15


def model(**options: object) -> Surrogate:
    """Without rehearsal, which is for rows outside the data."""
    return Surrogate(random_state=0, progress=False, rehearse=False).set_params(**options)


def bounded(rows: int, rng: Rng) -> Lines:
    for name, target in BOUNDED.items():
        x, f = table(rows, rng)
        y = target(f, rng)
        truth, top = y[rows:], 1 if name == "saturating" else np.inf
        for fit, limits in {"default": None, "no limits": (None, None)}.items():
            fitted = model(limits=limits).fit(x[:rows], y[:rows])
            estimate, scores = fitted.estimate(x[rows:]), fitted.evaluate(x[rows:], truth).iloc[0]
            lower, upper = estimate.interval()
            yield {
                "problem": name,
                "fit": fit,
                "impossible": np.mean((lower < 0) | (upper > top)),
                **scores[["rmse", "interval_score", "coverage_90"]],
                "between limits": ((lower <= truth) & (truth <= upper))[(truth > 0) & (truth < top)].mean(),
            }


def yes_no(rows: int, rng: Rng) -> Lines:
    for name, steepness in CHANCES.items():
        x, f = table(rows, rng)
        chance = expit(steepness * f)
        y, chance = rng.random(rows) < chance[:rows], chance[rows:]
        peer = make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC())).fit(x[:rows], y)
        found = {
            "default": model().fit(x[:rows], y).predict(x[rows:]),
            "no limits": model(limits=(None, None)).fit(x[:rows], y).predict(x[rows:]),
            "calibrated SVC": peer.predict_proba(x[rows:])[:, 1],
            "truth": chance,
        }
        for fit, p in found.items():
            gaps = pd.Series(p - chance).groupby((10 * p).clip(0, 9) // 1).sum()
            brier = np.mean((p - chance) ** 2 + chance * (1 - chance))
            yield {
                "problem": name,
                "fit": fit,
                "brier": brier,
                "calibration error": gaps.abs().sum() / len(p),
            }


def noisy(rows: int, rng: Rng) -> Lines:
    for name, draw in NOISES.items():
        (x, f), sigma = table(rows, rng), draw(rows + TEST_ROWS, rng)
        y = rng.normal(f, sigma)
        for fit, told in {"noise given": True, "noise ignored": False}.items():
            fitted = model().fit(x[:rows], y[:rows], noise=sigma[:rows] if told else None)
            measured = fitted.evaluate(x[rows:], y[rows:], noise=sigma[rows:] if told else None)
            yield {
                "problem": name,
                "fit": fit,
                **fitted.evaluate(x[rows:], f[rows:]).iloc[0][["rmse", "interval_score", "coverage_90"]],
                "of measurements": measured.coverage_90.iloc[0],
            }


def main() -> None:
    parts = {part.__name__: part for part in (bounded, yes_no, noisy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12, 13, 14])
    asked = parser.parse_args()
    for name in asked.parts or parts:
        lines = [
            line for seed in asked.seeds for line in parts[name](asked.rows, np.random.default_rng(seed))
        ]
        means = pd.DataFrame(lines).groupby(["problem", "fit"], sort=False).mean()
        print(means.to_string(float_format="{:.3g}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
