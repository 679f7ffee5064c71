"""Runs a benchmark's cases, keeping each result on disk so that a stopped run resumes."""

import argparse
import json
import sys
from pathlib import Path

import pandas as pd
import torch
from joblib import Parallel, cpu_count, delayed

from caveat.io.files import whole_file


def arguments(description, data=True):
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="folder that holds uci/, tables/, nuclear/ and aperture/")
    parser.add_argument(
        "--results", type=Path, default=Path("benchmarks/results"), help="empty it to start anew"
    )
    parser.add_argument("--jobs", type=int, default=1, help="cases at once, on a core each; 1 for timings")
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    return parser


def threads(options):
    """For each case that runs in a process of its own."""
    return max(cpu_count() // options.jobs, 1)


def _run_once(measure, file, case, jobs):
    if not file.exists():
        if jobs > 1:
            torch.set_num_threads(1)
        result = measure(*case)
        with whole_file(file) as temporary:
            temporary.write_text(json.dumps(result))
        print(file.stem, result, file=sys.stderr, flush=True)
    return json.loads(file.read_text())


def run(measure, cases, options, folder):
    """A row for each of `cases`, a dictionary from a name to the arguments of `measure`."""
    folder = options.results / folder
    folder.mkdir(parents=True, exist_ok=True)
    names = [name for name in cases if options.only in name]
    rows = Parallel(n_jobs=options.jobs, batch_size=1)(
        delayed(_run_once)(measure, folder / f"{name}.json", cases[name], options.jobs) for name in names
    )
    return pd.DataFrame(rows, index=names)
