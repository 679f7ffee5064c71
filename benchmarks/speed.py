"""Time and peak memory of default fits and predictions by the size of the table, and what rehearsal adds."""

import resource
import time

import numpy as np
import runner
from functions import FUNCTIONS

import caveat

PREDICTED_ROWS = 100_000


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(name, rows):
    function, inputs = FUNCTIONS[name]
    rng = np.random.default_rng(2)
    x, new = rng.random((rows, inputs)), rng.random((PREDICTED_ROWS, inputs))
    y, model = function(x), caveat.Surrogate(random_state=0, progress=False)
    fit = seconds(lambda: model.fit(x, y))
    figures = {"fit_s": fit}
    if rows <= 100_000:
        plain = seconds(lambda: caveat.Surrogate(random_state=0, progress=False, rehearse=False).fit(x, y))
        figures["rehearsal_adds"] = fit / plain - 1
    scores = model.evaluate(new[:5000], function(new[:5000])).loc["y", "all"]
    return figures | {
        "one_row_ms": 1e3 * min(seconds(lambda: model.estimate(new[:1])) for _ in range(20)),
        "row_in_bulk_us": 1e6 * seconds(lambda: model.estimate(new)) / PREDICTED_ROWS,
        "rmse_over_spread": scores.rmse / y.std(),
        "coverage": scores.coverage_90,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


if __name__ == "__main__":
    options = runner.arguments(__doc__).parse_args()
    # PyTorch loads part of itself on the first optimiser's step, which is no part of any one fit.
    caveat.Surrogate(steps=2).fit(np.eye(8), np.arange(8))
    cases = {
        f"{name}-{rows}": (name, rows) for rows in (100, 1000) for name in ("piston", "robot_arm", "friedman")
    }
    cases |= {f"robot_arm-{rows}": ("robot_arm", rows) for rows in (3000, 10_000, 5_000_000)}
    print(runner.run(measure, cases, options, "speed").to_string(float_format="{:.3g}".format))
