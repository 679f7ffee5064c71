"""caveat's default beside pytabkit's default RealMLP, one after the other on the same cores.

pytabkit is not a dependency: install it in an environment of its own and name that one's interpreter.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import datasets
import numpy as np


def make_model(name, seed):
    if name == "caveat":
        from caveat import Surrogate

        return Surrogate(random_state=seed, progress=False)
    from pytabkit import RealMLP_TD_Regressor

    return RealMLP_TD_Regressor(random_state=seed, device="cpu", n_threads=2)


def measure(data, model_name, table, split):
    x, y, x_test, y_test = datasets.uci_split(data, table, split)
    model = make_model(model_name, split)
    start = time.perf_counter()
    model.fit(x, y)
    return {
        "seconds": time.perf_counter() - start,
        "rmse": float(np.sqrt(np.mean((model.predict(x_test) - y_test) ** 2))),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer-python", help="an interpreter that has pytabkit")
    parser.add_argument(
        "--splits", type=int, nargs="+", default=[3, 4], help="0 to 2 were used in development"
    )
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(options.data, *options.one, options.splits[0])))
        return
    for table in ("kin8nm", "naval"):
        for split in options.splits:
            for name, python in {
                "caveat": sys.executable,
                "RealMLP": options.peer_python or sys.executable,
            }.items():
                command = [python, __file__, options.data, "--one", name, table, "--splits", str(split)]
                output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
                result = json.loads(output.splitlines()[-1])
                print(
                    f"{table} split {split} {name:8} RMSE {result['rmse']:.3g} in {result['seconds']:.1f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
