"""Jobs in local processes: what is stored, and what survives failures and kills."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import psutil
import pytest

from caveat import CaveatError
from caveat.campaigns.running import Results, Runner, SimulationError


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_rows_and_tables_come_back_exactly(tmp_path):
    table = pd.DataFrame({"a": np.float32([0.1, np.nan]), "b": ["x", "y"], "c": [True, False]})
    answers = {"row": {"y": np.float64(1) / 3, "z": np.arange(2)}, "table": table, "both": ({"y": 2}, table)}
    results = Results(tmp_path)
    with Runner(lambda job: answers[job], workers=1) as runner:
        runner.run({key: key for key in answers}, results)
    assert results["row"].row == {"y": 1 / 3, "z": [0, 1]}
    assert results.outcomes()["both"].row == {"y": 2}
    found = dict(results.tables(["both", "row", "absent", "table"]))
    assert list(found) == ["both", "table"]
    pd.testing.assert_frame_equal(found["table"], table)


def test_failures_are_recorded_and_the_rest_goes_on(tmp_path):
    def simulate(job):
        if job == "refuses":
            raise SimulationError("no closed orbit")
        if job == "crashes":
            os.kill(os.getpid(), signal.SIGKILL)
        if job == "hangs":
            (tmp_path / "child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
            time.sleep(600)
        return "text" if job == "misanswers" else {"y": 1 / (job != "raises")}

    jobs = {name: name for name in ["refuses", "crashes", "hangs", "raises", "misanswers", "works"]}
    with Runner(simulate, workers=1, timeout=2) as runner:
        runner.run(jobs, Results(tmp_path))
    found = Results(tmp_path).outcomes()
    assert [found[key].status for key in jobs] == ["failed", "crashed", "timeout", "failed", "failed", "done"]
    assert found["refuses"].reason == "no closed orbit"
    assert "signal 9" in found["crashes"].reason
    assert "ZeroDivisionError" in found["raises"].reason
    wait_until(lambda: is_gone(int((tmp_path / "child").read_text())))


def test_a_process_serves_many_runs_and_no_job_is_repeated_unasked(tmp_path):
    results, seen = Results(tmp_path), []
    with Runner(lambda job: {"pid": os.getpid(), "y": 1 / job}, workers=1) as runner:
        runner.run({"a": 1, "b": 0}, results, seen.append)
        runner.run({"a": 1, "b": 2, "c": 3}, results, seen.append)
        runner.run({"a": 1, "b": 2, "c": 3}, results, seen.append, retry_failed=True)
    assert [outcome.key for outcome in seen] == ["a", "b", "c", "b"]
    (pid,) = {outcome.row["pid"] for outcome in results.outcomes().values()}
    assert is_gone(pid)


def test_a_job_imports_as_its_driver_does_and_passes_on_the_users_environment(tmp_path, monkeypatch):
    (tmp_path / "own_module.py").write_text("VALUE = 7")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "as/given")

    def simulate(job):
        return {
            "value": __import__("own_module").VALUE,
            "path": os.environ["PYTHONPATH"],
            "argv": sys.argv[1:],
        }

    with Runner(simulate, workers=1) as runner:
        runner.run({"a": 1}, Results(tmp_path))
    assert Results(tmp_path)["a"].row == {"value": 7, "path": "as/given", "argv": []}


DRIVER = """
import os, subprocess, sys
from caveat.campaigns.running import Results, Runner
def simulate(job):
    with open("log", "a") as log:
        print(job, file=log)
    if job == 5 and mode == "hang":
        child = subprocess.Popen(["sleep", "600"])
        with open("pids", "w") as pids:
            print(os.getpid(), child.pid, file=pids)
        sum(range(10**15))  # Holds the interpreter, as compiled code does.
    return {"y": job}
mode = sys.argv[1]
with Runner(simulate, workers=1) as runner:
    runner.run({str(job): job for job in range(8)}, Results("."))
assert "torch" not in sys.modules
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_driver_leaves_no_process_and_resumes(tmp_path, ending):
    driver = subprocess.Popen([sys.executable, "-c", DRIVER, "hang"], cwd=tmp_path, stderr=subprocess.DEVNULL)
    pids = tmp_path / "pids"
    wait_until(lambda: pids.exists() and pids.read_text())
    driver.send_signal(ending)
    driver.wait()
    wait_until(lambda: all(is_gone(int(pid)) for pid in pids.read_text().split()))
    assert list(Results(tmp_path).statuses()) == list("01234")
    subprocess.run([sys.executable, "-c", DRIVER, "finish"], cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text().split() == list("012345567")


def test_a_simulation_that_cannot_reach_the_workers_stops_the_run(tmp_path):
    class Unloadable:
        def __reduce__(self):
            return __import__, ("no_such_simulator",)

    with Runner(Unloadable(), workers=1) as runner, pytest.raises(CaveatError, match="no_such_simulator"):
        runner.run({"a": 1}, Results(tmp_path))
    assert not Results(tmp_path).statuses()
    lock = threading.Lock()
    with pytest.raises(CaveatError, match="picklable"):
        Runner(lambda job: lock)


def test_a_damaged_store_is_named(tmp_path):
    Results(tmp_path).path.write_text("not a database" * 100)
    with pytest.raises(CaveatError, match=r"results\.sqlite"):
        Results(tmp_path).statuses()


@pytest.mark.parametrize(("threads", "expected"), [(None, 7), (1, 1)])
def test_only_a_given_number_of_threads_overrides_the_environment(threads, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    seen = tmp_path / "seen"
    with Runner(
        lambda _: seen.write_text(os.environ["OMP_NUM_THREADS"]), workers=1, threads=threads
    ) as runner:
        runner.run({"job": 0}, Results(tmp_path))
    assert int(seen.read_text()) == expected
