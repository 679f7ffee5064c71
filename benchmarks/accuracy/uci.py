"""The UCI regression benchmark over its published splits, with default settings."""

import time

import pandas as pd

import caveat
from benchmarks.common import datasets, runner

# RMSE and NLL of tuned MC dropout (Gal's DropoutUncertaintyExps); best NLL in arXiv 2405.09536, Table 1.
PUBLISHED = pd.DataFrame(
    {
        "dropout_rmse": [4.82, 0.54, 0.08, 0.00, 4.01, 4.27, 0.62, 0.67],
        "dropout_nll": [2.93, 1.21, -1.14, -4.45, 2.80, 2.87, 0.93, 1.25],
        "best_nll": [2.83, 0.53, -1.24, -5.87, 2.60, 2.63, 0.89, 0.16],
    },
    index=list(datasets.UCI),
)


def measure(data, name, split):
    x, y, x_test, y_test = datasets.uci_split(data, name, split)
    start = time.perf_counter()
    model = caveat.Surrogate(random_state=split, progress=False).fit(x, y)
    seconds = time.perf_counter() - start
    scores = model.evaluate(x_test, y_test).loc["y"]
    trusted = scores.rows.get("trusted", 0) / len(y_test)
    figures = scores.loc["all", ["rmse", "nll", "coverage_68", "coverage_90", "coverage_95"]]
    return {"set": name, **figures, "trusted": trusted, "seconds": seconds}


def main():
    parser = runner.arguments(__doc__)
    parser.add_argument("--splits", type=int, default=20, help="the defaults were developed on the first 3")
    options = parser.parse_args()
    cases = {
        f"{name}-{split}": (options.data, name, split)
        for split in range(options.splits)
        for name in datasets.UCI
        if split < datasets.uci_split_count(options.data, name)
    }
    by_set = runner.run(measure, cases, options, "uci").groupby("set")
    table = by_set.mean().join(by_set[["rmse", "nll"]].sem().add_suffix("_se")).join(PUBLISHED)
    print(table.assign(splits=by_set.size()).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
