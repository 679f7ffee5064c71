"""The commands that `speed.py` times beyond one model's features, and the files that they start from.

Each function takes a folder in which such files are kept, the size of the job, and an empty folder for the
output. It gives the command's arguments. Where `--steps` is given, training would hide the rest's growth.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from speed_problems import NOISE, ringing

STUDY = """
lattice = {{ preset = "small_ring" }}
configurations = {{ sampling = "random", count = {count} }}
scan = {{ turns = 300, angles = 11 }}
"""
CAMPAIGN = """
targets = ["y"]
budget = {budget}
simulator = {{ function = "simulator.py:simulate" }}
inputs = {{ a = {{ low = 0, high = 1 }}, b = {{ low = 0, high = 1 }}, c = {{ low = 0, high = 1 }} }}
"""
SIMULATOR = """
from math import cos, exp

def simulate(point):
    return {"y": exp(-point["a"]) * cos(9 * point["b"] + 3 * point["c"])}
"""


def written(path, text):
    path.write_text(text)
    return path


def table(files, rows, inputs=8, targets=1):
    rng, path = np.random.default_rng(3), files / f"ringing-{rows}-by-{inputs}-to-{targets}.csv"
    x = rng.random((rows, inputs))
    y = ringing(x, targets) + NOISE * rng.standard_normal((rows, targets))
    pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(y).add_prefix("y")).to_csv(path, index=False)
    return path


def run(output, *arguments):
    """A command that is not timed."""
    command = [sys.executable, "-m", "caveat", *arguments, "-o", output]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return output


def made(path, *arguments):
    return path if path.exists() else run(path, *arguments)


def study(files, count):
    return written(files / f"ring-{count}.toml", STUDY.format(count=count))


def scan(files, count):
    """One that was stopped goes on."""
    return run(files / f"ring-{count}", "aperture", "scan", study(files, count))


def fit_by_inputs(files, inputs, out):
    return ["fit", table(files, 1000, inputs=inputs), "--target", "y0", "-o", out / "fit.caveat"]


def fit_by_targets(files, targets, out):
    return ["fit", table(files, 500, targets=targets), "--target", "y*", "-o", out / "fit.caveat"]


def compare(files, rows, out):
    effort = ["--steps", 20, "--members", 4, "--passes", 8]
    return ["compare", table(files, rows), "--target", "y0", *effort, "-o", out]


def tune(files, rows, out):
    return [
        "tune",
        table(files, rows),
        "--target",
        "y0",
        "--trials",
        3,
        "--steps",
        20,
        "-o",
        out / "tuned.caveat",
    ]


def learn(files, budget, out):
    written(out / "simulator.py", SIMULATOR)
    return ["learn", written(out / "campaign.toml", CAMPAIGN.format(budget=budget))]


def aperture_scan(files, count, out):
    return ["aperture", "scan", study(files, count), "-o", out]


def aperture_fit(files, count, out):
    return ["aperture", "fit", scan(files, count), "-o", out / "da.caveat"]


def aperture_predict(files, count, out):
    folder = scan(files, 100)
    model, known = made(files / "ring.caveat", "aperture", "fit", folder), folder / "configurations.parquet"
    settings = pd.read_parquet(known)[["beam", "seed", "qx", "qy", "chromaticity", "octupole_current"]]
    settings.sample(count, replace=True, random_state=0).to_csv(out / "settings.csv", index=False)
    return ["aperture", "predict", model, out / "settings.csv"]


def nuclear_predict(files, count, out):
    nuclei = np.random.default_rng(3).integers([20, 20], [160, 100], (count, 2))
    pd.DataFrame(nuclei, columns=["N", "Z"]).to_csv(out / "nuclei.csv", index=False)
    model = made(files / "masses.caveat", "nuclear", "fit", "--steps", 20)
    return ["nuclear", "predict", model, "--table", out / "nuclei.csv"]


# With each, the size of its small job.
WORKFLOWS = {
    workflow.__name__: (workflow, size)
    for workflow, size in [
        (fit_by_inputs, 6),
        (fit_by_targets, 1),
        (compare, 200),
        (tune, 200),
        (learn, 10),
        (aperture_scan, 10),
        (aperture_fit, 25),
        (aperture_predict, 100),
        (nuclear_predict, 500),
    ]
}


def arguments(name, problem, out):
    return WORKFLOWS[name][0](Path(problem.folder), problem.asked, out)
