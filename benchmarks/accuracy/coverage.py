"""On random designs: are fresh rows trusted, and do bars cover in each part of the inputs, in each fit?"""

import warnings

import numpy as np
import pandas as pd

import caveat
from benchmarks.common import runner
from benchmarks.common.functions import FUNCTIONS

QUERIES = 2000
TARGETS = ("borehole", "piston", "otl_circuit", "ishigami", "hartmann6", "jump")
NOISE = 0.01
"""Of the target's spread. In the noisy part it is thirty times that."""
SHARES = {"common": 0.6, "noisy": 0.25, "rare": 0.15}


def wavy(x):
    return np.sin(3 * x[:, 0]) + x[:, 1] ** 2 + x.mean(axis=1)


def problem(part, name, rows, seed):
    """Training inputs and targets, then the queries'. For "inputs", `name` is their number."""
    rng = np.random.default_rng([seed, rows, len(str(name))])
    function, inputs = (wavy, name) if part == "inputs" else FUNCTIONS[name]
    x = pd.DataFrame(rng.random((rows + QUERIES, inputs))).add_prefix("x")
    y = function(x.to_numpy())
    y, noise = (y - y.mean()) / y.std(), np.full(len(y), 0.1 * (seed % 2))
    if part == "noisy_fifth":
        noise = NOISE * np.where((5 * x.x1).astype(int) == seed % 5, 30, 1)
    elif part == "categories":
        x["grade"] = rng.choice(list(SHARES), len(x), p=list(SHARES.values()))
        y = y + (x.grade == "rare") * np.sin(4 * x.x0) / 2
        noise = NOISE * np.where(x.grade == "noisy", 30, 1)
    y = np.asarray(y + noise * rng.standard_normal(len(y)))
    return x[:rows], y[:rows], x[rows:], y[rows:]


def judge(model, x, y):
    estimate = model.estimate(x)
    lower, upper = estimate.bounds(0.9)
    inside = pd.Series((lower[:, 0] <= y) & (y <= upper[:, 0]), x.index)
    parts = {f"{name} fifth": (5 * x[name]).astype(int) for name in ("x0", "x1")} | dict(x.filter(["grade"]))
    by_part = {
        f"{name} {key}": share
        for name, keys in parts.items()
        for key, share in inside.groupby(keys).mean().items()
    }
    trusted = np.mean(estimate.trust == "trusted")
    return {"trusted": trusted, "coverage": inside.mean(), "nll": -estimate.log_prob(y).mean(), **by_part}


def measure(part, name, rows, seed):
    x, y, x_test, y_test = problem(part, name, rows, seed)
    with warnings.catch_warnings(action="ignore", category=caveat.CaveatWarning):
        model = caveat.Surrogate(random_state=seed, progress=False).fit(x, y)
    found = judge(model, x_test, y_test)
    if part == "noisy_fifth":
        found["noisy fifth"] = found[f"x1 fifth {seed % 5}"]
    return {"part": part, "size": f"{rows} × {name}" if part == "inputs" else str(rows), **found}


def problems(seeds):
    found = [("inputs", inputs, rows) for inputs in (2, 5, 20, 100) for rows in (30, 200)]
    found += [("small", name, rows) for name in TARGETS for rows in (10, 25)]
    found += [(part, name, 120) for part in ("even", "noisy_fifth", "categories") for name in TARGETS]
    return {"-".join(map(str, (*each, seed))): (*each, seed) for seed in seeds for each in found}


def report(table):
    groups = table.groupby(["part", "size"], sort=False)
    means = groups.mean()
    lines = means[["trusted", "coverage"]].assign(
        under_75=groups.coverage.agg(lambda shares: np.mean(shares < 0.75)),
        worst_part=means.filter(regex="fifth|grade").min(axis=1),
    )
    print(lines.assign(nll=means.nll).to_string(float_format="{:.3f}".format))


def main():
    parser = runner.arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10, 15), help="development used 0 to 3")
    options = parser.parse_args()
    report(runner.run(measure, problems(options.seeds), options, "coverage"))


if __name__ == "__main__":
    main()
