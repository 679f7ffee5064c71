"""Does more data, or one more idle input, ever make the default much worse?

Four smooth functions, on growing tables of their own inputs, and on 250 rows among ever more idle inputs.
Each larger table holds the smaller ones. Seconds are processor time for the fit.
"""

import time
from itertools import pairwise

import numpy as np
from sklearn.linear_model import LassoCV

import caveat
from benchmarks.common import runner
from benchmarks.common.functions import FUNCTIONS

PROBLEMS = {"borehole": 8, "piston": 7, "otl_circuit": 6, "friedman": 5}
"""With the number of inputs that each has."""
ROWS = (50, 100, 200, 400, 800, 1600, 2800, 3500, 8000, 20_000, 50_000)
IDLE = (0, 4, 6, 9, 13, 20, 30, 45, 67, 100, 150, 220, 330, 492)
IDLE_ROWS, TEST_ROWS = 250, 2000
ALLOWED_RISES = {"rows": 1.3, "inputs": 2.0}


def measure(name, rows, inputs, seed):
    function, own = FUNCTIONS[name][0], PROBLEMS[name]
    # A stream for each input, so that tables differ only in their size.
    columns = [np.random.default_rng([seed, column]).random(TEST_ROWS + rows) for column in range(inputs)]
    x = np.column_stack(columns)
    (x_test, x), (y_test, y) = (np.split(each, [TEST_ROWS]) for each in (x, function(x[:, :own])))

    def rmse(mean):
        return float(np.sqrt(np.mean((mean - y_test) ** 2)) / y_test.std())

    start = time.process_time()
    model = caveat.Surrogate(random_state=seed, progress=False).fit(x, y)
    seconds, estimate = time.process_time() - start, model.estimate(x_test)
    lower, upper = estimate.interval(0.9)
    return {
        "problem": name,
        "rows": rows,
        "inputs": inputs,
        "rmse": rmse(estimate.mean),
        "lasso_rmse": rmse(LassoCV().fit(x, y).predict(x_test)),
        "coverage": float(np.mean((lower <= y_test) & (y_test <= upper))),
        "seconds": seconds,
    }


def main():
    parser = runner.arguments(__doc__, data=False)
    parser.add_argument("--seed", type=int, default=3, help="the defaults were developed on 0 to 2")
    options = parser.parse_args()
    cases = {}
    for name, own in PROBLEMS.items():
        cases |= {f"rows-{name}-{rows}": (name, rows, own, options.seed) for rows in ROWS}
        cases |= {f"inputs-{name}-{own + idle}": (name, IDLE_ROWS, own + idle, options.seed) for idle in IDLE}
    results = runner.run(measure, cases, options, f"scaling-{options.seed}")
    for size, allowed in ALLOWED_RISES.items():
        table = results[results.index.str.startswith(size)]
        if table.empty:
            continue
        figures = table.pivot(index=size, columns="problem", values=["rmse", "coverage", "seconds"])
        print(figures.to_string(float_format="{:.3g}".format, na_rep=""))
        for name, rows in table.groupby("problem"):
            rise = max((after / before for before, after in pairwise(rows.rmse)), default=np.nan)
            print(
                f"{name}: with more {size}, the RMSE rises at most {rise:.2f} times ({allowed} is allowed); "
                f"it ends at {rows.rmse.iloc[-1] / rows.lasso_rmse.iloc[-1]:.2g} of a lasso's"
            )


if __name__ == "__main__":
    main()
