"""Time for one row and for a row in bulk, with bars and verdicts, from Python and in onnxruntime."""

import argparse
import tempfile
import time
from pathlib import Path

import datasets
import numpy as np
import onnxruntime
import pandas as pd
from functions import FUNCTIONS

import caveat

VERDICTS = np.array(["trusted", "extrapolated", "unreliable"])
REPEATS = 300
COMPARED_ROWS = 5000


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def milliseconds_a_row(answer, rows):
    """The median over different rows, so that some are outside the data and need a reason."""
    return 1e3 * np.median([seconds(lambda row=row: answer(row)) for row in rows])


def cases(data):
    """Each is a name, the training table, and the rows to time in bulk."""
    for name, rows in (("piston", 100), ("piston", 1000), ("robot_arm", 1000)):
        function, inputs = FUNCTIONS[name]
        x = np.random.default_rng(2).random((rows, inputs))
        yield f"{name}-{rows}", x, function(x), 50_000
    x, y = datasets.load(data, "kin8nm")
    yield "kin8nm", x.to_numpy(), y.to_numpy()[:, 0], 1_000_000


def measure(path, x, y, bulk):
    if not path.exists():
        caveat.Surrogate(random_state=0, progress=False).fit(x, y).save(path)
    model, graph = caveat.load(path), path.with_suffix(".onnx")
    low, high, rng = x.min(axis=0), x.max(axis=0), np.random.default_rng(3)
    new = rng.uniform(low, high, (bulk, x.shape[1]))
    single = np.split(new[:REPEATS], REPEATS)
    export = seconds(lambda: model.export(graph))
    session = onnxruntime.InferenceSession(graph)

    def run(rows):
        return session.run(None, {"inputs": rows})

    wider = rng.uniform(low - 0.1 * (high - low), high + 0.1 * (high - low), (COMPARED_ROWS, x.shape[1]))
    (*numbers, trust), estimate = run(wider), model.estimate(wider)
    wanted = estimate.mean, estimate.std, *estimate.interval()
    frames = [pd.DataFrame(row, columns=model.inputs_) for row in single]
    return {
        "python_row_ms": milliseconds_a_row(model.estimate, single),
        "python_frame_ms": milliseconds_a_row(model.estimate, frames),
        "python_bulk_us": 1e6 * seconds(lambda: model.estimate(new).interval()) / bulk,
        "onnx_row_ms": milliseconds_a_row(run, single),
        "onnx_bulk_us": 1e6 * seconds(lambda: run(new)) / bulk,
        "export_s": export,
        "file_mb": graph.stat().st_size / 1e6,
        "difference_over_spread": np.abs(np.array(numbers)[..., 0] - wanted).max() / y.std(),
        "other_verdicts": np.sum(VERDICTS[trust] != estimate.trust),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds uci/")
    parser.add_argument("--models", type=Path, help="a folder that keeps the fits for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.models or Path(temporary)
        folder.mkdir(exist_ok=True)
        figures = {name: measure(folder / f"{name}.caveat", *case) for name, *case in cases(options.data)}
    print(pd.DataFrame(figures).to_string(float_format="{:.3g}".format))
