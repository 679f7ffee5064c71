"""One feature through Python or ONNX, as `speed.product` runs it: in a process of its own.

The seconds are the feature's alone. The process's peak memory also holds its imports, model and table.
"""

import json
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import caveat
from benchmarks.common.measured import timed
from benchmarks.speed.problems import Problem, inputs_and_targets

SINGLE_ROWS = 300
COMPARED_ROWS = 5000
SUGGESTED = 10


def opened(problem):
    return caveat.load(problem.model), *inputs_and_targets(caveat.read_table(problem.queries))


def bulk(answer, rows):
    seconds = timed(lambda: answer(rows))[0]
    return {"seconds": seconds, "row_us": 1e6 * seconds / len(rows)}


def one_at_a_time(answer, rows):
    """The median over different rows, so that some are outside the data and need a reason."""
    singles = [rows[index : index + 1] for index in range(min(len(rows), SINGLE_ROWS))]
    return {"seconds": float(np.median([timed(partial(answer, row))[0] for row in singles]))}


def read(problem):
    return {"seconds": timed(partial(caveat.read_table, problem.queries))[0]}


def fit(problem, rehearse=None):
    x, y = inputs_and_targets(caveat.read_table(problem.training))
    model = caveat.Surrogate(steps=problem.steps, rehearse=rehearse, random_state=0, progress=False)
    seconds = timed(lambda: model.fit(x, y))[0]
    if rehearse is None:
        model.save(problem.model)
    return {"seconds": seconds}


def predict(problem):
    model, x, _ = opened(problem)
    return bulk(lambda rows: model.estimate(rows).interval(), x)


def mean(problem):
    model, x, _ = opened(problem)
    return bulk(model.predict, x)


def one_row(problem, as_frame=False):
    model, x, _ = opened(problem)
    return one_at_a_time(lambda row: model.estimate(row).interval(), x if as_frame else x.to_numpy())


def evaluate(problem):
    model, x, y = opened(problem)
    seconds, scores = timed(lambda: model.evaluate(x, y))
    scores = scores.xs("all", level="verdict")
    return {
        "seconds": seconds,
        "rmse_over_spread": float((scores.rmse / y.std()).mean()),
        "coverage_90": float(scores.coverage_90.mean()),
    }


def suggest(problem):
    model, x, _ = opened(problem)
    return {"seconds": timed(lambda: model.suggest(x, SUGGESTED))[0]}


def report(problem):
    make_report, (model, x, y) = caveat.make_report, opened(problem)
    seconds, html = timed(lambda: make_report(model, x, y).html())
    return {"seconds": seconds, "plots": html.count("<img "), "file_mb": len(html) / 1e6}


def export(problem):
    seconds = timed(partial(caveat.load(problem.model).export, problem.graph))[0]
    return {"seconds": seconds, "file_mb": problem.graph.stat().st_size / 1e6}


def graph_and_rows(problem):
    """Without torch, as a user of the graph would be."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(problem.graph, options)
    x = inputs_and_targets(getattr(pd, f"read_{problem.suffix}")(problem.queries))[0]
    return lambda rows: session.run(None, {"inputs": rows}), np.ascontiguousarray(x)


def agreement(problem):
    """Of the graph with `estimate`, on rows that reach a tenth past each edge of the data."""
    from caveat.estimate import VERDICTS

    run, x = graph_and_rows(problem)
    wider = x[:COMPARED_ROWS] + 0.2 * (x[:COMPARED_ROWS] - x.mean(axis=0))
    (*numbers, trust), estimate = run(wider), caveat.load(problem.model).estimate(wider)
    wanted = np.reshape([estimate.mean, estimate.std, *estimate.interval()], np.shape(numbers))
    spread = inputs_and_targets(caveat.read_table(problem.training))[1].std().to_numpy()
    return {
        "difference_over_spread": float(np.abs((numbers - wanted) / spread).max()),
        "other_verdicts": int(np.sum(np.array(VERDICTS)[trust] != estimate.trust)),
    }


FEATURES = {
    "python": {
        "read": read,
        "fit": fit,
        "unrehearsed_fit": partial(fit, rehearse=False),
        "predict": predict,
        "mean": mean,
        "one_row": one_row,
        "one_row_frame": partial(one_row, as_frame=True),
        "evaluate": evaluate,
        "suggest": suggest,
        "report": report,
        "export": export,
    },
    "onnx": {
        "predict": lambda problem: bulk(*graph_and_rows(problem)),
        "one_row": lambda problem: one_at_a_time(*graph_and_rows(problem)),
        "agreement": agreement,
    },
}

if __name__ == "__main__":
    way, feature, fields, answer = sys.argv[1:]
    Path(answer).write_text(json.dumps(FEATURES[way][feature](Problem(**json.loads(fields)))))
