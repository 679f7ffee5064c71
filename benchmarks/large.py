"""Peak memory and speed of the command line on large tables of 25 inputs.

python benchmarks/large.py predict [--rows 10000000] [--format csv] [-- options of the small fit]
python benchmarks/large.py fit [--rows 5000000] [--format csv] [-- --steps 20]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from caveat.tables.writing import to_arrow, write_blocks

INPUTS = 25
BLOCK = 100_000


def block(seed, rows):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, INPUTS))
    friedman = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    frame = pd.DataFrame(x, columns=[f"x{i}" for i in range(INPUTS)])
    return to_arrow(frame.assign(y=friedman + rng.standard_normal(rows)))


def write(path, rows, first_seed):
    sizes = (min(BLOCK, rows - start) for start in range(0, rows, BLOCK))
    write_blocks((block(first_seed + index, size) for index, size in enumerate(sizes)), path)


def caveat(*arguments):
    """Runs a command with its results discarded. Gives its peak memory in GB, and CPU and wall seconds."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "caveat", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"caveat {arguments[0]} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return peak, usage.ru_utime + usage.ru_stime, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["predict", "fit"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--format", default="csv", choices=["csv", "parquet"])
    parser.add_argument("--table", type=Path, help="Where to keep the table, to be used again.")
    options, of_fit = parser.parse_known_args()
    of_fit = [word for word in of_fit if word != "--"]
    rows = options.rows or {"predict": 10_000_000, "fit": 5_000_000}[options.command]
    with tempfile.TemporaryDirectory() as folder:
        table, model = options.table or Path(folder, f"table.{options.format}"), Path(folder, "y.caveat")
        if not table.exists():
            write(table, rows, first_seed=1)
        if options.command == "fit":
            peak, cpu, wall = caveat("fit", table, "--target", "y", "-o", model, *of_fit)
        else:
            write(Path(folder, "small.csv"), 5000, first_seed=0)
            caveat("fit", Path(folder, "small.csv"), "--target", "y", "-o", model, *of_fit)
            peak, cpu, wall = caveat("predict", model, table)
        print(
            f"{options.command}: {rows:,} rows, {table.stat().st_size / 1e9:.2f} GB of {table.suffix[1:]}; "
            f"peak memory {peak:.2f} GB, {cpu:.0f} s of CPU, {wall:.0f} s"
        )


if __name__ == "__main__":
    main()
