"""Error bars beyond the edges of the data and in holes, beside conformal intervals and a Gaussian process.

Each table is cut on its two most important inputs. A fifth of the rows that remain is held out too: it
shows the verdict on ordinary rows, and calibrates the conformal intervals around caveat's own predictions.
"""

import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from mapie.regression import SplitConformalRegressor
from scipy.stats import gmean, norm
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.inspection import permutation_importance

import caveat
from benchmarks.common import datasets, runner
from benchmarks.common.peers import matern_process
from caveat.analysis.metrics import interval_score
from caveat.uncertainty.conformal import conformal_quantile

LEVEL = 0.9
MAX_ROWS = 3000
DEVELOPMENT = ("concrete", "kin8nm", "power", "yacht", "airfoil", "xs", "liquid_drop")
"""The width formula was developed on these tables alone."""


class Case(NamedTuple):
    x: pd.DataFrame
    y: np.ndarray
    train: np.ndarray
    ordinary: np.ndarray
    beyond: np.ndarray


def most_important(x, y):
    """By a forest that has no part in caveat. A cut needs a number input with three values or more."""
    coded, y = pd.get_dummies(x).astype(float), np.squeeze((y - y.mean(axis=0)) / y.std(axis=0))
    half = len(x) // 2
    forest = ExtraTreesRegressor(50, min_samples_leaf=2, random_state=0).fit(coded[:half], y[:half])
    drops = permutation_importance(
        forest, coded[half:], y[half:], n_repeats=2, random_state=0
    ).importances_mean
    return [name for name in coded.columns[np.argsort(-drops)] if name in x and x[name].nunique() > 2][:2]


def cuts(values):
    """Equal values stay together, and no cut is empty or takes an edge with its middle."""
    levels = np.unique(values)
    q25, q33, q67, q75 = np.quantile(values, [1 / 4, 1 / 3, 2 / 3, 3 / 4], method="nearest")
    inner = np.clip([q33, q67], levels[1], levels[-2])
    return {
        "upper": values > min(q75, levels[-2]),
        "lower": values < max(q25, levels[1]),
        "middle": (inner[0] <= values) & (values <= inner[1]),
    }


def make_case(x, y, beyond):
    inside = np.random.default_rng(1).permutation(np.flatnonzero(~beyond))
    ordinary, train = np.split(inside, [len(inside) // 5])
    return (Case(x, y, train, ordinary, np.flatnonzero(beyond)),)


def table_cases(data, names):
    found = {}
    for name in names:
        x, y = datasets.load(data, name)
        rows = np.random.default_rng(0).permutation(len(x))[:MAX_ROWS]
        x, y = x.iloc[rows].reset_index(drop=True), y.to_numpy(float)[rows]
        for column in most_important(x, y):
            for cut, beyond in cuts(x[column].to_numpy()).items():
                found[f"{name}-{column}-{cut}"] = make_case(x, y, beyond)
    return found


def nuclear_cases(data):
    """Binding energy per nucleon from N and Z: trained on the measured nuclei, tested on the rest."""
    chart = datasets.model_chart(data)
    return {
        f"{name}-chart-unmeasured": make_case(
            chart[["N", "Z"]], chart[[name]].to_numpy(), ~chart.measured.to_numpy()
        )
        for name in ("liquid_drop", "sly4")
    }


def figures(name, y, lower, upper):
    """Interval scores are averaged geometrically over the targets, so that their ratios have no units."""
    return {
        f"{name}_coverage": float(np.mean((lower <= y) & (y <= upper))),
        f"{name}_score": float(gmean(interval_score(y, lower, upper, LEVEL).mean(axis=0))),
    }


def conformal_width(scores):
    """With too few rows for the level, the largest score: an infinite interval would be too easy to beat."""
    return np.array([min(conformal_quantile(column, LEVEL), column.max()) for column in scores.T])


def raw_std(model, x):
    """The ensemble's own standard deviation, from the same fit."""
    fitted, raw = model.model_, caveat.Surrogate()
    calibration = fitted.calibration.raw(fitted.ensemble.weights, noise=True)
    raw.model_ = fitted.model_copy(
        update={"calibration": calibration, "widening": None, "configurations": None}
    )
    return raw.estimate(x).std


def measure_caveat(case):
    start = time.perf_counter()
    model = caveat.Surrogate(random_state=0, progress=False).fit(case.x.iloc[case.train], case.y[case.train])
    return {**judge(model, case), "seconds": time.perf_counter() - start}


def judge(model, case):
    x_ordinary, x_beyond, y = case.x.iloc[case.ordinary], case.x.iloc[case.beyond], case.y[case.beyond]
    ordinary, beyond = model.estimate(x_ordinary), model.estimate(x_beyond)
    errors = np.abs(case.y[case.ordinary] - ordinary.mean)
    split = conformal_width(errors)
    scaled = conformal_width(errors / raw_std(model, x_ordinary)) * raw_std(model, x_beyond)
    return {
        **figures("caveat", y, *beyond.interval(LEVEL)),
        **figures("split", y, beyond.mean - split, beyond.mean + split),
        **figures("scaled", y, beyond.mean - scaled, beyond.mean + scaled),
        "beyond_rows": len(y),
        "beyond_trusted": float(np.mean(beyond.trust == "trusted")),
        "beyond_unreliable": float(np.mean(beyond.trust == "unreliable")),
        "ordinary_rows": len(errors),
        "ordinary_trusted": float(np.mean(ordinary.trust == "trusted")),
    }


def measure_peers(case):
    x, y = pd.get_dummies(case.x).to_numpy(float), case.y
    mean, std = matern_process(x[case.train], y[case.train], x[case.beyond], search_rows=400)
    width = norm.ppf((1 + LEVEL) / 2) * std
    # MAPIE refuses a level that its calibration rows cannot support.
    inside = np.concatenate([case.ordinary, case.train])
    calibration, train = np.split(inside, [max(len(case.ordinary), 11)])
    bounds = []
    for target in y.T:
        boosting = HistGradientBoostingRegressor(min_samples_leaf=min(20, len(train) // 10), random_state=0)
        mapie = SplitConformalRegressor(boosting, confidence_level=LEVEL, prefit=False).fit(
            x[train], target[train]
        )
        mapie.conformalize(x[calibration], target[calibration])
        bounds.append(mapie.predict_interval(x[case.beyond])[1][..., 0])
    return {
        **figures("process", y[case.beyond], mean - width, mean + width),
        **figures("mapie", y[case.beyond], *np.array(bounds).T),
    }


def report(part, table):
    print(f"\n{part}: {len(table)} tasks")
    for name in ("caveat", "split", "scaled", "mapie", "process"):
        coverage = table[f"{name}_coverage"]
        print(
            f"  {name:8} median coverage {coverage.median():6.1%}, "
            f"at least 80 % on {(coverage >= 0.8).sum():2}; "
            f"interval score / split conformal's {gmean(table[f'{name}_score'] / table.split_score):.2f}"
        )
    edges = table[~table.index.str.endswith("middle")]
    print(
        f"  not trusted past an edge {1 - np.average(edges.beyond_trusted, weights=edges.beyond_rows):.1%}, "
        f"trusted among ordinary rows {np.average(table.ordinary_trusted, weights=table.ordinary_rows):.1%}"
    )


def main():
    options = runner.arguments(__doc__).parse_args()
    cases = table_cases(options.data, [*datasets.UCI, *datasets.TABLES]) | nuclear_cases(options.data)
    table = runner.run(measure_peers, cases, options, "extrapolation-peers")
    table = table.join(runner.run(measure_caveat, cases, options, "extrapolation"))
    print(table.to_string(float_format="{:.3g}".format))
    developed = table.index.str.startswith(DEVELOPMENT)
    for part, rows in {"development": table[developed], "unseen": table[~developed], "all": table}.items():
        if len(rows):
            report(part, rows)


if __name__ == "__main__":
    main()
