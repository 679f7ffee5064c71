"""Small, smooth tables: caveat's default beside a Gaussian process."""

import time

import numpy as np

import caveat
from benchmarks.common import datasets, runner
from benchmarks.common.functions import FUNCTIONS, grid_design
from benchmarks.common.peers import matern_process

TEST_POINTS = 2000


def cases(data, seed):
    """Training inputs and targets, then test inputs and targets, by name. Test points are random."""
    rng = np.random.default_rng(seed)
    found = {}
    for rows in (50, 200, 1000):
        for name, (function, inputs) in FUNCTIONS.items():
            test = rng.random((TEST_POINTS, inputs))
            for design, x in {
                "random": rng.random((rows, inputs)),
                "grid": grid_design(rows, inputs, rng),
            }.items():
                found[f"{name}-{design}-{rows}"] = (x, function(x)[:, None], test, function(test)[:, None])
    for name in ("xs", "airfoil", "matter_power"):
        x, y = (frame.to_numpy(float) for frame in datasets.load(data, name))
        test, train = np.split(rng.permutation(len(x)), [len(x) // 5])
        found[f"{name}-table-{len(train)}"] = (x[train], y[train], x[test], y[test])
    return found


def relative_rmse(mean, y):
    return float(np.sqrt(np.mean(((mean - y) / y.std(axis=0)) ** 2)))


def measure_process(x, y, x_test, y_test):
    return {"process_rmse": relative_rmse(matern_process(x, y, x_test)[0], y_test)}


def measure_caveat(x, y, x_test, y_test):
    start = time.perf_counter()
    model = caveat.Surrogate(random_state=0).fit(x, y)
    seconds = time.perf_counter() - start
    estimate = model.estimate(x_test)
    lower, upper = estimate.interval(0.9)
    return {
        "rmse": relative_rmse(estimate.mean, y_test),
        "coverage": float(np.mean((lower <= y_test) & (y_test <= upper))),
        "seconds": seconds,
    }


def main():
    parser = runner.arguments(__doc__)
    parser.add_argument(
        "--seed", type=int, default=3, help="of the designs; the defaults were developed on 0 to 2"
    )
    options = parser.parse_args()
    problems = cases(options.data, options.seed)
    table = runner.run(measure_process, problems, options, f"smooth-process-{options.seed}")
    table = table.join(runner.run(measure_caveat, problems, options, f"smooth-{options.seed}"))
    table["ratio"] = table.rmse / table.process_rmse
    print(table.to_string(float_format="{:.3g}".format))
    table[["problem", "design", "rows"]] = [name.split("-") for name in table.index]
    for part, rows in [*table.groupby("problem"), *table.groupby("design"), ("all", table)]:
        print(
            f"{part:13} RMSE ratio: geometric mean {np.exp(np.log(rows.ratio).mean()):.2f}, "
            f"worst {rows.ratio.max():.2f}; coverage: mean {rows.coverage.mean():.1%}, "
            f"under 80 % in {(rows.coverage < 0.8).sum()} of {len(rows)}"
        )


if __name__ == "__main__":
    main()
