"""Times the batched bootstrap beside a Keras loop, and dropout's passes beside a torch loop, on one core.

Keras runs in its own environment (pip install tensorflow-cpu keras), whose Python is the argument.
"""

import argparse
import json
import os
import subprocess
import sys

import numpy as np

from benchmarks.common.measured import best_seconds, timed

NUCLEI, MEMBERS, PASSES = 2300, 100, 128
LAYERS = [16, 8, 16]


def problem(rows, inputs):
    x = np.random.default_rng(0).standard_normal((rows, inputs))
    return x, np.sin(x).sum(axis=1)


def keras_epoch(compiled=False, joined=False, members=3, epochs=40):
    """Seconds for a member and epoch, with no validation pass, and after the graph is built.

    Keras spends much of a short epoch on starting it. `joined` gives it all the epochs' rows as one.
    """
    import keras

    x, y = (values[: round(0.8 * NUCLEI)].astype("float32") for values in problem(NUCLEI, 2))
    options = {"jit_compile": True, "steps_per_execution": -(-len(x) // 32)} if compiled else {}
    repeats = epochs if joined else 1
    x, y = np.tile(x, (repeats, 1)), np.tile(y, repeats)
    total = 0.0
    for _ in range(members):
        hidden = [keras.layers.Dense(width, "relu") for width in LAYERS]
        model = keras.Sequential([keras.Input((2,)), *hidden, keras.layers.Dense(1)])
        model.compile("adam", "mse", **options)
        model.fit(x, y, epochs=2, verbose=0)
        total += timed(lambda model=model: model.fit(x, y, epochs=epochs // repeats, verbose=0))[0]
    return total / members / epochs


def bootstrap_epoch(epochs=1000):
    """The same for a whole fit, with its training curve and held-out errors."""
    from caveat import Surrogate

    options = {"network": "relu", "width": LAYERS, "optimizer": "adam", "learning_rate": 1e-3, "loss": "mse"}
    options |= {"batch_size": 32, "anneal": False, "calibrate": False, "progress": False}
    model = Surrogate("bootstrap", members=MEMBERS, epochs=epochs, **options)
    return timed(lambda: model.fit(*problem(NUCLEI, 2)))[0] / MEMBERS / epochs


def dropout(layers, rows):
    """Seconds for the loop's mean and spread, and for `estimate`, which also encodes and judges the rows."""
    import torch
    from torch import nn

    from caveat import Surrogate

    options = {"network": "relu", "width": layers, "steps": 20, "calibrate": False, "progress": False}
    model = Surrogate("dropout", passes=PASSES, **options).fit(*problem(NUCLEI, 8))
    peer = nn.Sequential()
    for fan_in, fan_out in zip([8, *layers], layers, strict=False):
        peer.extend([nn.Linear(fan_in, fan_out), nn.ReLU(), nn.Dropout(0.05)])
    peer.append(nn.Linear(layers[-1], 1))
    x = problem(rows, 8)[0]
    tensor = torch.tensor(x, dtype=torch.float32)

    @torch.no_grad()
    def loop():
        return torch.std_mean(torch.stack([peer(tensor) for _ in range(PASSES)]), dim=0)

    return best_seconds(loop), best_seconds(lambda: model.estimate(x))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keras_python", nargs="?", help="without it, this is the Keras side")
    python = parser.parse_args().keras_python
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if python is None:
        kinds = {"default": (), "compiled": (True,), "compiled, epochs joined": (True, True)}
        json.dump({name: keras_epoch(*kind) for name, kind in kinds.items()}, sys.stdout)
        return
    import torch

    torch.set_num_threads(1)
    keras, ours = json.loads(subprocess.check_output([python, "-m", __spec__.name])), bootstrap_epoch()
    print(f"bootstrap: {1e3 * ours:.3f} ms a member and epoch")
    for name, theirs in keras.items():
        print(f"Keras, {name}: {1e3 * theirs:.1f} ms, {theirs / ours:.0f} times as long")
    for layers in (LAYERS, [64] * 3, [256] * 3):
        for rows in (1, 100, 10_000):
            theirs, ours = dropout(layers, rows)
            print(
                f"dropout {layers}, {rows} rows: {1e3 * ours:.1f} ms; loop {theirs / ours:.1f} times as long"
            )


if __name__ == "__main__":
    main()
