"""Time and peak memory of every feature, through Python, the command line and ONNX.

features  each on small, usual and ten-times inputs, and whether it grows faster than its job
workflows the same for wide tables, studies, campaigns, apertures and masses, from the command line
fits      default fits by the size of the table, with and without rehearsal
latency   one row and a row in bulk, with bars and verdicts; the graph's agreement
reports   on 1 target and on 49, beside the predictions that they need anyway
large     millions of rows; not run unless named

A command's seconds include its start; Python's do not. --only takes a part of a name, such as
predict-command.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from benchmarks.common import runner
from benchmarks.common.measured import measured
from benchmarks.speed import features as speed_features
from benchmarks.speed import workflows as speed_workflows
from benchmarks.speed.problems import Problem

SIZES = {"small": 1, "usual": 10, "ten-times": 100}
SLACK = 1.25
REPEATS, REPEATED_SECONDS = 3, 8
"""Growth rests on the difference of two short times, so a quick case counts as the best of a few runs."""
FITS = ("fit", "unrehearsed_fit")


def features():
    """Only one thing grows: the training table of a fit or an export, and otherwise the queries."""
    yield "command", "help", Problem("ringing", 0, 0)
    for feature in ("fit", "read", "predict", "evaluate", "suggest", "report", "export"):
        ways = {"read": ["python"], "predict": ["python", "command", "onnx"]}.get(
            feature, ["python", "command"]
        )
        for way in ways:
            for size in SIZES.values():
                rows = (100 * size, 0) if feature in ("fit", "export") else (1000, 2000 * size)
                yield way, feature, Problem("ringing", *rows)


def workflows():
    for name, (_, small) in speed_workflows.WORKFLOWS.items():
        yield from (("command", name, Problem("workflow", 0, small * size)) for size in SIZES.values())


def fits():
    tables = [(name, rows) for rows in (100, 1000) for name in ("piston", "robot_arm", "friedman")]
    for name, rows in [*tables, ("robot_arm", 3000), ("robot_arm", 10_000)]:
        yield from (("python", feature, Problem(name, rows, 0)) for feature in FITS)
        for feature in ("one_row", "predict", "mean", "evaluate"):
            yield "python", feature, Problem(name, rows, 20_000)


def latency():
    functions = [("piston", 100, 50_000), ("piston", 1000, 50_000), ("robot_arm", 1000, 50_000)]
    for problem in (Problem(*each, suffix="parquet") for each in [*functions, ("kin8nm", 8192, 1_000_000)]):
        yield from (
            ("python", feature, problem) for feature in ("one_row", "one_row_frame", "predict", "export")
        )
        yield from (("onnx", feature, problem) for feature in ("one_row", "predict", "agreement"))


def reports():
    for source, rows in (("ringing", 1000), ("ringing", 100_000), ("ringing_49_targets", 1000)):
        yield from (("python", feature, Problem(source, 100, rows)) for feature in ("predict", "report"))


def large():
    for suffix in ("csv", "parquet"):
        yield "command", "predict", Problem("ringing_25_inputs", 5000, 10_000_000, suffix=suffix)
        yield "command", "fit", Problem("ringing_25_inputs", 5_000_000, 0, suffix=suffix)
    problem = Problem("robot_arm", 5_000_000, 100_000, suffix="parquet")
    yield from (("python", feature, problem) for feature in ("fit", "one_row", "predict", "evaluate"))


PARTS = {part.__name__: part for part in (features, workflows, fits, latency, reports, large)}
SIZED = ("features", "workflows")


def command(feature, problem, folder):
    if feature in speed_workflows.WORKFLOWS:
        return speed_workflows.arguments(feature, problem, folder)
    model, queries = problem.model, problem.queries
    steps = ["--steps", problem.steps] if problem.steps else []
    arguments = {
        "help": ["--help"],
        "fit": ["fit", problem.training, "--target", "y0", "-o", folder / "fit.caveat", *steps],
        "predict": ["predict", model, queries],
        "evaluate": ["evaluate", model, queries],
        "suggest": ["suggest", model, "--pool", queries, "-n", speed_features.SUGGESTED],
        "report": ["report", model, queries, "-o", folder / "report.html"],
        "export": ["export", model, "-o", folder / "model.onnx"],
    }
    return arguments[feature]


def prepare(way, feature, problem, threads):
    """Makes what the case needs and no earlier one has left."""
    if feature == "help" or feature in speed_workflows.WORKFLOWS:
        return
    if not problem.training.exists():
        problem.write("training")
    if feature in FITS:
        return
    if feature != "export" and not problem.queries.exists():
        problem.write("queries")
    if feature != "read" and not problem.model.exists():
        measure("python", "fit", problem, threads)
    if way == "onnx" and not problem.graph.exists():
        measure("python", "export", problem, threads)


def measure(way, feature, problem, threads, repeats=1):
    prepare(way, feature, problem, threads)
    runs = []
    while len(runs) < repeats and sum(run["seconds"] for run in runs) < REPEATED_SECONDS:
        runs.append(run_once(way, feature, problem, threads))
    return min(runs, key=lambda run: run["seconds"])


def run_once(way, feature, problem, threads):
    with tempfile.TemporaryDirectory() as temporary:
        if way == "command":
            return measured(
                [sys.executable, "-m", "caveat", *command(feature, problem, Path(temporary))], threads
            )
        answer, fields = Path(temporary, "answer.json"), json.dumps(asdict(problem))
        usage = measured(
            [sys.executable, "-m", speed_features.__name__, way, feature, fields, answer], threads
        )
        return usage | json.loads(answer.read_text())


def growth(small, usual, ten_times):
    """From usual to ten-times, over what growth in step with the job would give.

    The small case stands for the fixed costs, which would hide growth. A rise of under a tenth is noise.
    """
    rise = max(usual - small, 0.1 * small)
    return (ten_times - small) / rise / ((SIZES["ten-times"] - 1) / (SIZES["usual"] - 1))


def by_size(table):
    lines = {}
    for key, rows in table.groupby(["feature", "way"], sort=False):
        if len(rows) == len(SIZES):
            line = {}
            for figure in ("seconds", "peak_gb"):
                line |= {(figure, size): value for size, value in zip(SIZES, rows[figure], strict=True)}
                line[figure, "growth"] = growth(*rows[figure])
            too_fast = [figure for figure in ("seconds", "peak_gb") if line[figure, "growth"] > SLACK]
            lines[key] = line | {("outgrows its job", ""): " and ".join(too_fast) or "no"}
    return pd.DataFrame.from_dict(lines, orient="index")


def run_part(part, options):
    threads = runner.threads(options)
    files = options.results / "speed-files"
    files.mkdir(parents=True, exist_ok=True)
    settings = {"steps": options.steps, "data": str(options.data), "folder": str(files)}
    cases, repeats = {}, REPEATS if part in SIZED else 1
    shrink = 1 if part == "workflows" else options.shrink
    for way, feature, problem in PARTS[part]():
        rows = {"trained": problem.trained // shrink, "asked": problem.asked // shrink}
        problem = replace(problem, **rows, **settings)
        cases[f"{feature}-{way}-{problem.name}"] = (way, feature, problem, threads, repeats)
    figures = runner.run(measure, cases, options, f"speed-on-{threads}")
    labels = pd.DataFrame(
        [
            (feature, way, each.source, each.trained, each.asked, each.suffix)
            for way, feature, each, *_ in cases.values()
        ],
        index=list(cases),
        columns=["feature", "way", "source", "trained", "asked", "format"],
    )
    return labels.join(figures, how="inner")


def main():
    parser = runner.arguments(__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=[part for part in PARTS if part != "large"]
    )
    parser.add_argument("--steps", type=int, help="of every fit, where only memory or prediction matters")
    parser.add_argument(
        "--shrink", type=int, default=1, help="divides every number of rows, but not in workflows"
    )
    options = parser.parse_args()
    style = {"float_format": "{:.3g}".format, "na_rep": ""}
    for part in options.parts:
        if not (table := run_part(part, options)).empty:
            print(f"\n{part}\n{table.to_string(index=False, **style)}")
        if part in SIZED and not (sized := by_size(table)).empty:
            print(f"\nA growth of 1 is in step with the job.\n{sized.to_string(**style)}")


if __name__ == "__main__":
    main()
