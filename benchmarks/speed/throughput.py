"""Training throughput on one core, beside `tabm-packed` with fused AdamW, at equal network and batch size.

Both train ReLU networks of three hidden layers on the squared error, each member on batches of its own, and
check nothing on the way. caveat's time includes drawing the batches; the peer is handed their rows.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.common.measured import best_seconds, measured

ROWS, INPUTS, DEPTH = 8192, 8, 3
CASES = [(100, 16, 32), (100, 16, 256), (16, 128, 32), (16, 128, 256)]
"""Members, width and batch size."""


def cpu_seconds(work):
    """Of CPU time, which on one thread another job disturbs less than the clock's."""
    return best_seconds(work, clock=time.process_time)


def caveat_training(x, y, members, width, batch, steps):
    from caveat.methods.published.relu import Rectifiers
    from caveat.training.data import TrainingSet
    from caveat.training.loop import Schedule, train

    network = Rectifiers.initial(members, [INPUTS, *[width] * DEPTH, 1], torch.default_generator)
    data = TrainingSet(x, y, torch.zeros_like(y, dtype=torch.bool), INPUTS)
    schedule = Schedule(steps, batch, 1e-3, "adam", "mse", patience=None, anneal=False)
    return lambda: train(network, data, torch.ones(members, ROWS), schedule, np.random.default_rng(0))


def packed_training(x, y, members, width, batch, steps):
    from tabm import TabM

    shape = {"k": members, "d_block": width, "n_blocks": DEPTH}
    model = TabM.make(n_num_features=INPUTS, d_out=1, arch_type="tabm-packed", dropout=0.0, **shape)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0.0, fused=True)
    batches = torch.randint(ROWS, (steps, batch, members))

    def train():
        for rows in batches:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x[rows]), y[rows]).backward()
            optimizer.step()

    return train


SIDES = {"caveat": caveat_training, "tabm-packed": packed_training}


def seconds_a_row(side, rows_a_run):
    """For each case, and one member."""
    torch.manual_seed(0)
    x = torch.randn(ROWS, INPUTS)
    y = x.sin().sum(dim=1, keepdim=True)
    for members, width, batch in CASES:
        steps = max(rows_a_run // batch, 1)
        yield cpu_seconds(SIDES[side](x, y, members, width, batch, steps)) / (steps * batch * members)


def peaks(size=2048):
    """GFLOP/s of a large float32 product. NumPy's library may reach more than torch's."""
    matrix = torch.randn(size, size)
    return {
        library: 2 * size**3 / cpu_seconds(lambda each=each: each @ each) / 1e9
        for library, each in {"torch": matrix, "NumPy": matrix.numpy()}.items()
    }


def operations_a_row(width):
    """In the products: three for each layer, but two for the first, whose input needs no gradient."""
    return 2 * (2 * INPUTS * width + 3 * ((DEPTH - 1) * width**2 + width))


def run_side(python, side, rows_a_run):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "figures.json")
        measured([python, "-m", __spec__.name, "--rows", rows_a_run, "--side", side, file], threads=1)
        return json.loads(file.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="the peers' interpreter: see peers.txt")
    parser.add_argument("--rows", type=int, default=51_200, help="that each member trains on in a timed run")
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        side, file = options.side
        Path(file).write_text(json.dumps({"peaks": peaks(), "times": [*seconds_a_row(side, options.rows)]}))
        return
    ours = run_side(sys.executable, "caveat", options.rows)
    theirs = run_side(options.peer_python, "tabm-packed", options.rows)
    table = pd.DataFrame(CASES, columns=["members", "width", "batch"])
    table["caveat_us"], table["packed_us"] = 1e6 * np.array([ours["times"], theirs["times"]])
    table["times_as_fast"] = table.packed_us / table.caveat_us
    table["caveat_gflops"] = operations_a_row(table.width) / table.caveat_us / 1e3
    for library in ours["peaks"]:
        peak = max(side["peaks"][library] for side in (ours, theirs))
        table[f"share_of_{library}"] = table.caveat_gflops / peak
        print(f"A large product in {library} reaches {peak:.0f} GFLOP/s.")
    print("Times are for one member and row.")
    print(table.to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
