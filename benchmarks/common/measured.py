"""Runs a command on a set number of threads, and measures its time and peak memory.

A child's peak starts at its parent's, so the command is started from a small process: this file's.
"""

import json
import os
import resource
import subprocess
import sys
import time

THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def measured(command, threads, allowed=()):
    """Its output is discarded. It must end with status 0, or with one that is `allowed`."""
    done = subprocess.run(
        [sys.executable, __file__, *map(str, command)],
        env=os.environ | dict.fromkeys(THREAD_COUNTS, str(threads)),
        capture_output=True,
        text=True,
    )
    usage = json.loads(done.stdout) if done.returncode == 0 else {"status": done.returncode}
    if usage.pop("status") not in (0, *allowed):
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return usage


def timed(work, clock=time.perf_counter):
    """The seconds that `work` takes, and its result."""
    start = clock()
    result = work()
    return clock() - start, result


def best_seconds(work, repeats=3, clock=time.perf_counter):
    return min(timed(work, clock)[0] for _ in range(repeats))


if __name__ == "__main__":
    seconds, status = timed(lambda: subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL))
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    figures = {
        "seconds": seconds,
        "process_cpu_s": used.ru_utime + used.ru_stime,
        "peak_gb": used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
    }
    print(json.dumps(figures | {"status": status}))
