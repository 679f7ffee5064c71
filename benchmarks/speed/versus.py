"""caveat's default beside its peers on real tables: does it reach each one's accuracy in half its time?

Seconds are for a fit and the test rows' prediction, without imports. At the limit, RealMLP and TabM answer
with their best epoch so far; the others get a quarter longer, and then have no answer. The peers run in
the environment that peers.txt describes.
"""

import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import datasets, runner
from benchmarks.common.measured import measured
from benchmarks.speed import contestants

TABLES = (*datasets.UCI, *datasets.TABLES)
PEERS = [name for name in contestants.CONTESTANTS if name != "caveat"]
FIGURES = ["seconds", "at_limit", "rmse", "rmse_over_spread", "coverage_90", "peak_gb"]


def split_table(data, table, split):
    """A published split, or else a random fifth held out. Targets have two axes."""
    if table in datasets.UCI:
        x, y, x_test, y_test = datasets.uci_split(data, table, split)
        return x, y[:, None], x_test, y_test[:, None]
    x, y = (frame.to_numpy(float) for frame in datasets.load(data, table))
    test, train = np.split(np.random.default_rng(split).permutation(len(x)), [len(x) // 5])
    return x[train], y[train], x[test], y[test]


def measure(options, table, split, model):
    x, y, x_test, y_test = split_table(options.data, table, split)
    python = sys.executable if model == "caveat" else options.peer_python
    with tempfile.TemporaryDirectory() as folder:
        problem, answer = Path(folder, "problem.npz"), Path(folder, "answer.npz")
        np.savez(problem, x=x, y=y, x_test=x_test)
        command = [python, "-m", contestants.__name__, model, problem, answer, split, options.limit]
        usage = measured(command, runner.threads(options), allowed=[-signal.SIGALRM])
        given = dict(np.load(answer)) if answer.exists() else {"seconds": contestants.GRACE * options.limit}
    seconds = float(given["seconds"])
    figures = {"seconds": seconds, "at_limit": seconds >= options.limit, "peak_gb": usage["peak_gb"]}
    if "mean" in given:
        error = given["mean"] - y_test
        figures["rmse"] = float(np.sqrt(np.mean(error**2)))
        figures["rmse_over_spread"] = float(np.sqrt(np.mean((error / y.std(axis=0)) ** 2)))
    if "lower" in given:
        figures["coverage_90"] = float(np.mean((given["lower"] <= y_test) & (y_test <= given["upper"])))
    return {"table": table, "model": model, **figures}


def verdict(error_ratio, time_ratio):
    if np.isnan(error_ratio):
        return "no answer"
    faults = ["less accurate"] * (error_ratio > 1) + ["over half the time"] * (time_ratio > 0.5)
    return ", ".join(faults) or "yes"


def beside_caveat(results):
    """Means over the splits, with caveat's error and time as a share of each peer's."""
    results = results.reindex(columns=["table", "model", *FIGURES])
    table = results.groupby(["table", "model"], sort=False).mean(skipna=False)
    peers = table.drop(index="caveat", level="model", errors="ignore")
    ours = table.reindex([(name, "caveat") for name, _ in peers.index]).set_axis(peers.index)
    ratios = pd.DataFrame(
        {
            "error_ratio": ours.rmse_over_spread / peers.rmse_over_spread,
            "time_ratio": ours.seconds / peers.seconds,
        }
    )
    return table.join(
        ratios.assign(reached=list(map(verdict, ratios.error_ratio, ratios.time_ratio, strict=True)))
    )


def main():
    parser = runner.arguments(__doc__)
    parser.add_argument("--peer-python", required=True, help="the interpreter of the peers' environment")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--splits", type=int, nargs="+", default=[3], help="0 to 2 were used in development")
    parser.add_argument("--limit", type=float, default=300, help="seconds for one fit")
    options = parser.parse_args()
    cases = {
        f"{table}-{split}-{model}": (options, table, split, model)
        for split in options.splits
        for table in options.tables
        for model in ("caveat", *options.peers)
    }
    table = beside_caveat(runner.run(measure, cases, options, f"versus-on-{runner.threads(options)}"))
    print(table.to_string(float_format="{:.3g}".format, na_rep=""))
    print("\nOn how many tables does caveat reach the peer's accuracy in at most half its time?")
    print(
        pd.crosstab(
            table.index.get_level_values("model"), table.reached.to_numpy(), rownames=["peer"], colnames=[""]
        )
    )


if __name__ == "__main__":
    main()
