"""Small, smooth tables: caveat's default beside the Gaussian processes of scikit-learn, BoTorch and SMT.

BoTorch and SMT run in the environment that peers.txt describes: run this there first, with
`--models botorch smt`. Their results are kept, and a later run in caveat's environment takes them in.
Seconds are processor time, for the fit and the test rows with their bars.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks.common import datasets, peers, runner
from benchmarks.common.functions import FUNCTIONS, SKEWED, full_grid, grid_design, log_uniform

TEST_POINTS = 2000
PEERS = {"process": peers.matern_process, "botorch": peers.botorch_process, "smt": peers.smt_kriging}
GRID_LEVELS = {3: (7, 6, 5), 4: (5, 4, 4, 3), 5: (4, 3, 3, 3, 3), 6: (3, 3, 3, 3, 2, 2)}


def cases(data, seed):
    """Training inputs and targets, then test inputs and targets, by problem, design and rows."""
    rng = np.random.default_rng(seed)
    found = {}

    def add(name, function, x, test):
        found[f"{name}-{len(x)}"] = (x, function(x)[:, None], test, function(test)[:, None])

    for rows in (50, 200, 1000):
        for name, (function, inputs) in FUNCTIONS.items():
            test = rng.random((TEST_POINTS, inputs))
            add(f"{name}-random", function, rng.random((rows, inputs)), test)
            add(f"{name}-grid", function, grid_design(rows, inputs, rng), test)
    for name in ("xs", "airfoil", "matter_power"):
        x, y = (frame.to_numpy(float) for frame in datasets.load(data, name))
        test, train = np.split(rng.permutation(len(x)), [len(x) // 5])
        found[f"{name}-table-{len(train)}"] = (x[train], y[train], x[test], y[test])
    for name, (function, bounds) in SKEWED.items():
        for rows in (50, 120):
            x, test = (log_uniform(rng.random((count, len(bounds))), bounds) for count in (rows, TEST_POINTS))
            add(f"{name}-skewed", function, x, test)
    grids = {
        name: (function, full_grid(GRID_LEVELS[inputs]))
        for name, (function, inputs) in FUNCTIONS.items()
        if inputs in GRID_LEVELS
    }
    for name, (function, bounds) in SKEWED.items():
        grids[name] = function, log_uniform(full_grid(GRID_LEVELS[len(bounds)]), bounds)
    for name, (function, nodes) in grids.items():
        test, x = np.split(rng.permutation(nodes), [len(nodes) // 4])
        add(f"{name}-nodes", function, x, test)
    return found


def default_caveat(x, y, x_test):
    import caveat

    estimate = caveat.Surrogate(random_state=0, progress=False).fit(x, y).estimate(x_test)
    return estimate.mean, *estimate.interval(0.9)


def peer(name, x, y, x_test):
    with warnings.catch_warnings(action="ignore"):
        mean, std = PEERS[name](x, y, x_test)
    return mean, mean - norm.ppf(0.95) * std, mean + norm.ppf(0.95) * std


def measure(model, x, y, x_test, y_test):
    start = time.process_time()
    mean, lower, upper = model(x, y, x_test)
    return {
        "rmse": float(np.sqrt(np.mean(((mean - y_test) / y_test.std(axis=0)) ** 2))),
        "coverage": float(np.mean((lower <= y_test) & (y_test <= upper))),
        "seconds": time.process_time() - start,
    }


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def sum_up(ours, theirs):
    table = pd.DataFrame({"rmse": ours.rmse / theirs.rmse, "seconds": ours.seconds / theirs.seconds}).dropna()
    table[["problem", "design", "rows"]] = [name.split("-") for name in table.index]
    timed = table[table.rows.astype(int).between(100, 300)]
    for part, rows in [
        *table.groupby("problem"),
        *table.groupby("design"),
        ("100 to 300", timed),
        ("all", table),
    ]:
        coverage = ours.coverage[rows.index]
        print(
            f"{part:13} RMSE ratio: geometric mean {geometric_mean(rows.rmse):.2f}, "
            f"worst {rows.rmse.max():.2f}; "
            f"time ratio {geometric_mean(rows.seconds):.2f}; coverage: mean {coverage.mean():.1%}, "
            f"under 80 % in {(coverage < 0.8).sum()} of {len(rows)}"
        )


def main():
    parser = runner.arguments(__doc__)
    parser.add_argument(
        "--seed", type=int, default=3, help="of the designs; the defaults were developed on 0 to 2"
    )
    parser.add_argument("--models", nargs="+", choices=["caveat", *PEERS], default=["caveat", "process"])
    parser.add_argument("--max-rows", type=int, default=np.inf, help="SMT takes minutes on 1,000 rows")
    options = parser.parse_args()
    problems = {
        name: case
        for name, case in cases(options.data, options.seed).items()
        if len(case[0]) <= options.max_rows
    }
    results = {}
    for name in ("caveat", *PEERS):
        folder = f"smooth-{name}-{options.seed}"
        model = default_caveat if name == "caveat" else partial(peer, name)
        if name in options.models:
            # The first call pays for the imports.
            model(*(array[:20] for array in next(iter(problems.values()))[:3]))
        wanted = {
            key: (model, *case)
            for key, case in problems.items()
            if name in options.models or (options.results / folder / f"{key}.json").exists()
        }
        if len(table := runner.run(measure, wanted, options, folder)):
            results[name] = table
    print(pd.concat(results, axis=1).to_string(float_format="{:.3g}".format, na_rep=""))
    for name in PEERS:
        if {"caveat", name} <= set(results):
            print(f"\ncaveat over {name}")
            sum_up(results["caveat"], results[name])


if __name__ == "__main__":
    main()
