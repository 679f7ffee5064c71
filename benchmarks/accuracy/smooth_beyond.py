"""Smooth, noise-free functions just outside their data, where errors inside are too small to be a guide.

The training rows fill the middle 80 % of each input's range, and the test rows all of it.
"""

import numpy as np

import caveat
from benchmarks.common import runner
from benchmarks.common.functions import FUNCTIONS

TEST_POINTS = 2000


def measure(name, rows, seed):
    (function, inputs), rng = FUNCTIONS[name], np.random.default_rng([seed, rows])
    x, x_test = 0.1 + 0.8 * rng.random((rows, inputs)), rng.random((TEST_POINTS, inputs))
    model = caveat.Surrogate(random_state=0, progress=False).fit(x, function(x))
    scores = model.evaluate(x_test, function(x_test)).loc["y", "extrapolated"]
    return {
        "function": name,
        "rows": rows,
        "extrapolated": scores.rows / TEST_POINTS,
        "rmse_over_spread": scores.rmse / function(x_test).std(),
        "coverage": scores.coverage_90,
    }


def main():
    parser = runner.arguments(__doc__)
    parser.add_argument("--seed", type=int, default=3, help="of the designs")
    options = parser.parse_args()
    cases = {f"{name}-{rows}": (name, rows, options.seed) for name in FUNCTIONS for rows in (60, 200, 600)}
    table = runner.run(measure, cases, options, f"smooth-beyond-{options.seed}")
    print(table.to_string(index=False, float_format="{:.3g}".format))
    covered = (table.coverage >= 0.8).sum()
    print(f"Coverage: median {table.coverage.median():.1%}, at least 80 % on {covered} of {len(table)}")


if __name__ == "__main__":
    main()
