"""Do the verdicts hold on designs that are not random samples of the queries?

Each kind of design is crossed with eight targets. Queries come from the whole cube, from a new draw of the
same kind of design, and from near the training rows; a kind is judged by the worst of the three.
"""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.kernel_ridge import KernelRidge

import caveat
from benchmarks.common import datasets, designs, runner
from benchmarks.common.functions import FUNCTIONS

QUERIES = 600
SMOOTH = ("borehole", "piston", "otl_circuit", "ishigami", "hartmann6", "jump")
REAL = ("concrete", "power")
FAILURES = {"failed_corner": designs.fails_in_a_corner, "failed_band": designs.fails_in_a_band}
DEVELOPMENT = (
    *("one_at_a_time", "tied", "two_levels", "grid", "few_trajectories", "clusters", "optimiser"),
    *("failed_corner", "configurations"),
)
"""The defaults were developed on these kinds alone."""
UNSEEN = (
    *("two_at_a_time", "correlated", "mixture", "circle", "central_composite", "random_walks"),
    *("near_repeats", "zoom", "failed_band"),
)
RUNS = {"yacht": slice(5), "energy": slice(5), "airfoil": slice(1, 4), "concrete": slice(7)}
"""Real tables whose rows share these inputs. A quarter of those settings is held out whole."""


@cache
def load_target(data, name):
    """The function, its inputs and its noise. A real table is smoothed, so any design can run on it."""
    if name in SMOOTH:
        return *FUNCTIONS[name], 0.0
    x, y = (frame.to_numpy(float)[:1000] for frame in datasets.load(data, name))
    x, y = rankdata(x, axis=0) / len(x), (y[:, 0] - y.mean()) / y.std()
    smoothed = KernelRidge(alpha=0.1, kernel="rbf", gamma=8 / x.shape[1]).fit(x, y)
    return smoothed.predict, x.shape[1], float(np.std(y - smoothed.predict(x)))


def generated_case(data, kind, name, seed):
    """Training inputs and targets, and each set of queries with its truth."""
    (target, inputs, noise), rng = load_target(data, name), np.random.default_rng([seed, len(name)])
    design = designs.scattered if kind in FAILURES else getattr(designs, kind)
    x, again = design(inputs, rng, target), np.vstack([design(inputs, rng, target) for _ in range(4)])
    steps = np.geomspace(0.003, 0.2, QUERIES)[:, None] * rng.standard_normal((QUERIES, inputs))
    near = (x[rng.integers(len(x), size=QUERIES)] + steps).clip(0, 1)

    def run(points):
        values = target(points) + noise * rng.standard_normal(len(points))
        return np.where(FAILURES[kind](points), np.nan, values) if kind in FAILURES else values

    queries = {"cube": rng.random((QUERIES, inputs)), "alike": again, "near": near}
    return x, run(x), {part: (points, run(points)) for part, points in queries.items()}


def real_case(data, name, seed):
    x, y = (frame.to_numpy(float) for frame in datasets.load(data, name))
    runs = np.unique(x[:, RUNS[name]], axis=0, return_inverse=True)[1]
    new = np.random.default_rng(seed).permutation(runs.max() + 1)[runs] % 4 == 0
    return x[~new], y[~new, 0], {"alike": (x[new], y[new, 0])}


def judge(model, queries):
    """A query at which the simulator fails has no interval that could hold it, so trusting it is a miss."""
    found, covered = {}, []
    for part, (x, y) in queries.items():
        estimate = model.estimate(x)
        lower, upper = estimate.bounds(0.9)
        inside, trusted = (lower[:, 0] <= y) & (y <= upper[:, 0]), estimate.trust == "trusted"
        found |= {f"{part}_trusted": trusted.mean(), f"{part}_misled": np.mean(trusted & ~inside)}
        covered += inside[estimate.trust == "extrapolated"].tolist()
    # A handful of rows would say little.
    return found | {"extrapolated_coverage": np.mean(covered) if len(covered) >= 20 else None}


def measure(data, kind, name, seed):
    x, y, queries = (
        real_case(data, name, seed) if kind == "real_runs" else generated_case(data, kind, name, seed)
    )
    with warnings.catch_warnings(action="ignore", category=caveat.CaveatWarning):
        model = caveat.Surrogate(random_state=seed, progress=False).fit(x, y)
    return {"kind": kind, **judge(model, queries)}


def by_kind(table):
    kinds = table.groupby("kind", sort=False)
    means = kinds.mean()
    return pd.DataFrame(
        {
            "trusted and missed": means.filter(like="_misled").max(axis=1),
            "in the worst fit": kinds.max().filter(like="_misled").max(axis=1),
            "extrapolated cover": kinds.extrapolated_coverage.median(),
            **means.filter(like="_trusted"),
        }
    )


def main():
    parser = runner.arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="development used 0")
    options = parser.parse_args()
    problems = [(kind, name) for kind in (*DEVELOPMENT, *UNSEEN) for name in (*SMOOTH, *REAL)]
    problems += [("real_runs", name) for name in RUNS]
    cases = {
        f"{kind}-{name}-{seed}": (options.data, kind, name, seed)
        for seed in options.seeds
        for kind, name in problems
    }
    table = by_kind(runner.run(measure, cases, options, "verdicts"))
    for part, rows in table.groupby(np.where(table.index.isin(DEVELOPMENT), "development", "unseen")):
        print(f"\n{part}\n{rows.to_string(float_format='{:.1%}'.format)}")


if __name__ == "__main__":
    main()
