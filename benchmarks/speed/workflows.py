"""The commands that `speed.product` times beyond one model's features, and the files that they start from.

Each function takes a folder in which such files are kept, the size of the job, and an empty folder for the
output. It gives the command's arguments. Where `--steps` is given, training would hide the rest's growth.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.problems import NOISE, ringing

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


def made(path, *arguments):
    """By a command that is not timed."""
    if not path.exists():
        command = [sys.executable, "-m", "caveat", *arguments, "-o", path]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return path


def settings(count):
    values = np.random.default_rng(3).uniform([0.1, 0.1, 0, -40], [0.4, 0.4, 30, 40], (count, 4))
    return pd.DataFrame(values, columns=["qx", "qy", "chromaticity", "octupole_current"]).assign(beam=1)


def rays(files, count):
    """Made up, since tracking them would take far longer than all that is timed."""
    grid = pd.MultiIndex.from_product([np.linspace(0.1, 1.4, 11), [30, 100, 300]], names=["angle", "turns"])
    rows, path = settings(count).merge(grid.to_frame(index=False), how="cross"), files / f"rays-{count}.csv"
    da = 20 - np.log(rows.turns) - 0.1 * rows.chromaticity + 2 * np.sin(40 * rows.qx + rows.angle)
    rows.assign(da=da.round()).to_csv(path, index=False)
    return path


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
    return ["aperture", "scan", written(files / "ring.toml", STUDY.format(count=count)), "-o", out]


def aperture_fit(files, count, out):
    return ["aperture", "fit", rays(files, count), "-o", out / "da.caveat"]


def aperture_predict(files, count, out):
    model = made(files / "rays.caveat", "aperture", "fit", rays(files, 100))
    settings(count).to_csv(out / "settings.csv", index=False)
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
        (aperture_scan, 2),
        (aperture_fit, 25),
        (aperture_predict, 100),
        (nuclear_predict, 500),
    ]
}


def arguments(name, problem, out):
    return WORKFLOWS[name][0](Path(problem.folder), problem.asked, out)
