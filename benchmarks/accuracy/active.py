"""The rules for choosing simulations, beside random choice at equal budget."""

import copy

import numpy as np
import pandas as pd

from benchmarks.common.datasets import load
from benchmarks.common.functions import FUNCTIONS
from benchmarks.common.runner import arguments, run
from caveat import Surrogate

PROBLEMS = ["borehole", "robot_arm", "hartmann6", "kin8nm", "composite", "ring"]
RULES = ["diverse", "variance", "random"]
SEEDS = [0, 1, 2]
INITIAL, BATCH, ROUNDS = 50, 25, 5
CHECKS = 44
"""A fifth of the whole budget, as in a campaign."""
SIZES = INITIAL + BATCH * np.arange(ROUNDS + 1)
POOL, TEST = 4000, 2000
RING = {
    "lattice": {"preset": "small_ring"},
    "parameters": {"beam": 1, "seed": 1},
    "configurations": {"sampling": "random", "count": 2400},
    "scan": {"turns": 300, "angles": 11},
}


def ring_table(results):
    """The mean aperture of the built-in ring, over both tunes, chromaticity and octupole current."""
    from caveat.aperture import Study, scan

    table = scan(Study.from_dict(RING), results / "active_ring", workers=1).configurations
    table = table[table.status == "done"]
    return table[["qx", "qy", "chromaticity", "octupole_current"]], table[["da_mean"]]


def split(problem, seed, data, ring):
    """The pool and the test rows, each in random order."""
    rng = np.random.default_rng(seed)
    if problem in FUNCTIONS:
        function, inputs = FUNCTIONS[problem]
        x = pd.DataFrame(rng.random((POOL + TEST, inputs))).add_prefix("x")
        y = pd.DataFrame({"y": function(x.to_numpy())})
    else:
        x, y = ring if problem == "ring" else load(data, problem)
    rows = rng.permutation(len(x))[: POOL + TEST]
    pool, test = np.split(rows, [len(rows) * POOL // (POOL + TEST)])
    return x.iloc[pool], y.iloc[pool], x.iloc[test], y.iloc[test]


def measure(problem, seed, data, ring):
    x, y, test, truth = split(problem, seed, data, ring)

    def error(model):
        return float(np.sqrt((((model.estimate(test).mean - truth) / truth.std()) ** 2).to_numpy().mean()))

    start = Surrogate(warm_start=True, rehearse=False, random_state=seed, progress=False)
    start.fit(x[:INITIAL], y[:INITIAL])
    result, checks = {"problem": problem}, np.arange(len(x) - CHECKS, len(x))
    for rule in RULES:
        model, rows = copy.deepcopy(start), np.arange(INITIAL)
        result[rule] = [error(model)]
        for _ in range(ROUNDS):
            rows = np.append(rows, model.suggest(x[:-CHECKS], BATCH, rule=rule))
            result[rule].append(error(model.fit(x.iloc[rows], y.iloc[rows])))
        if rule != "variance":
            # The last fit of a campaign, which takes in the random rows that were kept for checking.
            rows = np.append(rows, checks)
            drawn = np.isin(rows, checks) if rule == "diverse" else None
            model.set_params(rehearse=rule == "diverse").fit(x.iloc[rows], y.iloc[rows], representative=drawn)
            lower, upper = model.estimate(test).interval(0.9)
            result[f"{rule}_last"] = error(model)
            result[f"{rule}_coverage"] = float(((lower <= truth) & (truth <= upper)).to_numpy().mean())
    return result


def rows_to_reach(curve, level):
    """Between rounds, along a straight line in the logarithms. NaN if the curve never gets there."""
    if not (reached := np.flatnonzero(curve <= level)).size:
        return np.nan
    last = [reached[0], max(reached[0] - 1, 0)]
    return float(np.exp(np.interp(level, curve[last], np.log(SIZES[last]))))


def sum_up(cases):
    """Errors are geometric means over the seeds."""
    logs = {rule: np.log(cases[rule].tolist()) for rule in RULES}
    curves = {rule: each.mean(axis=0) for rule, each in logs.items()}
    ratios = np.exp(logs["diverse"][:, -1] - logs["random"][:, -1])
    return pd.Series(
        {
            "random RMSE": np.exp(curves["random"][-1]),
            **{rule: np.exp(curves[rule][-1] - curves["random"][-1]) for rule in RULES[:2]},
            "best seed": ratios.min(),
            "worst seed": ratios.max(),
            "share to reach": rows_to_reach(curves["diverse"], curves["random"][-1]) / SIZES[-1],
            "with checks": np.exp(np.log(cases.diverse_last / cases.random_last).mean()),
            "coverage": cases.diverse_coverage.mean(),
            "least coverage": cases.diverse_coverage.min(),
            "most coverage": cases.diverse_coverage.max(),
            "random coverage": cases.random_coverage.mean(),
        }
    )


def main():
    options = arguments(__doc__).parse_args()
    ring = ring_table(options.results)
    cases = {
        f"{problem}-{seed}": (problem, seed, options.data, ring) for seed in SEEDS for problem in PROBLEMS
    }
    found = run(measure, cases, options, "active")
    table = pd.DataFrame({name: sum_up(rows) for name, rows in found.groupby("problem", sort=False)})
    print(table.assign(all=sum_up(found)).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
