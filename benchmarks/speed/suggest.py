"""Time and memory to choose 100 of 100,000 candidates, and what running a job costs besides the job."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common.functions import robot_arm

MODELS = {
    "200 rows": (200, {}),
    "3,000 rows, a process": (3000, {"network": "gp", "steps": 2}),
    "20,000 rows": (20_000, {"steps": 20}),
}
"""Few steps of training do not make choosing any cheaper."""
JOBS = 20_000


def choose(path, rule):
    import caveat

    model, pool = caveat.load(path), np.random.default_rng(1).random((100_000, 8))
    wall, cpu = time.perf_counter(), time.process_time()
    model.suggest(pool, 100, rule=rule)
    print(f"{rule}: {time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU, ", end="")
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB at most")


def main(folder):
    from caveat import Surrogate
    from caveat.campaigns.running import Results, Runner

    for name, (rows, options) in MODELS.items():
        x = np.random.default_rng(0).random((rows, 8))
        model = Surrogate(rehearse=False, progress=False, random_state=0, **options).fit(x, robot_arm(x))
        model.save(folder / f"{rows}.caveat")
        for rule in ("diverse", "variance"):
            print(name, end=", ", flush=True)
            # A process of its own, started by a shell so that it does not inherit this one's peak memory.
            subprocess.run(
                [
                    "sh",
                    "-c",
                    '"$@"; :',
                    "sh",
                    sys.executable,
                    "-m",
                    __spec__.name,
                    folder / f"{rows}.caveat",
                    rule,
                ]
            )
    start = time.perf_counter()
    with Runner(lambda job: {"y": job}) as runner:
        runner.run({str(job): job for job in range(JOBS)}, Results(folder))
    print(f"{JOBS:,} empty jobs: {1000 * (time.perf_counter() - start) / JOBS:.2f} ms each")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        choose(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as place:
            main(Path(place))
