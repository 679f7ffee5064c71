"""Campaigns and scans on a real Dask scheduler and two workers, on loopback, through kills."""

import json
import os
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
from test_campaign import logging_campaign
from test_running import is_gone, wait_until

from caveat import CaveatError
from caveat.campaigns.running import Results, Runner
from caveat.campaigns.status import read_status

distributed = pytest.importorskip("distributed")


class Cluster:
    def __init__(self, folder):
        self.folder, self.file, self.processes = folder, folder / "scheduler.json", []

    def start(self, role, *arguments):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *loopback, *arguments]
        with (self.folder / "log").open("a") as log:
            self.processes.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))

    def add_worker(self):
        self.start("worker", self.address, "--nthreads=1", "--no-nanny", f"--local-directory={self.folder}")

    def wait_for(self, workers):
        with distributed.Client(self.address, set_as_default=False) as client:
            wait_until(lambda: len(client.nthreads()) == workers)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    try:
        cluster.start("scheduler", "--port=0", f"--scheduler-file={cluster.file}")
        wait_until(lambda: cluster.file.exists() and cluster.file.read_text().endswith("}"))
        cluster.address = json.loads(cluster.file.read_text())["address"]
        cluster.add_worker()
        cluster.add_worker()
        cluster.wait_for(2)
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def test_hung_and_crashed_jobs_leave_the_workers_standing(cluster, tmp_path):
    def simulate(job):
        if job == "crashes":
            os._exit(3)
        time.sleep(600 * (job == "hangs"))
        process = psutil.Process()
        listening = [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"]
        return {"pid": process.pid, "listening": listening}

    jobs, results = {name: name for name in ("hangs", "crashes", "works")}, Results(tmp_path)
    with Runner(simulate, scheduler=cluster.file, timeout=1) as runner:
        runner.run(jobs, results)
        assert runner.workers == 2
    assert results.statuses() == {"hangs": "timeout", "crashes": "crashed", "works": "done"}
    assert results["works"].row["listening"] == []
    assert is_gone(results["works"].row["pid"])


def test_a_scan_gives_the_same_table_as_on_one_machine(cluster, tmp_path):
    aperture = pytest.importorskip("caveat.aperture")
    study = aperture.Study.from_dict(
        {
            "lattice": {"preset": "small_ring"},
            "parameters": {"beam": 1},
            "configurations": {"sampling": "random", "count": 4},
            "scan": {"turns": 30, "angles": 3, "step": 1.0},
        }
    )
    local = aperture.scan(study, tmp_path / "local", workers=1, progress=False).apertures()
    remote = aperture.scan(study, tmp_path / "dask", scheduler=cluster.address, progress=False).apertures()
    assert len(local)
    pd.testing.assert_frame_equal(remote, local)


@pytest.mark.parametrize("victim", ["worker", "driver"])
def test_a_kill_loses_no_stored_result_and_repeats_none(cluster, run, tmp_path, victim):
    file, hung = logging_campaign(tmp_path), tmp_path / "hung"
    arguments = ["learn", str(file), "--scheduler", cluster.address]
    driver = subprocess.Popen([sys.executable, "-m", "caveat", *arguments], stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: hung.exists() and hung.read_text())
        stored, process = Results(tmp_path / "c").outcomes(), int(hung.read_text())
        if victim == "worker":
            (worker,) = [each for each in cluster.processes if each.pid == psutil.Process(process).ppid()]
            worker.kill()
            cluster.add_worker()
            assert driver.wait(120) == 0
    finally:
        driver.kill()
        driver.wait()
    wait_until(lambda: is_gone(process))
    before = read_status(tmp_path / "c").results.query("status == 'done'")
    assert run(*arguments)[0] == 0

    status, log = (
        read_status(tmp_path / "c"),
        [float(line) for line in (tmp_path / "log").read_text().split()],
    )
    assert (status.state, status.counts) == ("budget spent", {"done": 20})
    assert len(stored) >= 15
    assert stored.items() <= Results(tmp_path / "c").outcomes().items()
    assert set(log) == set(status.results.a)
    assert log.count(log[16]) == 2
    assert all(log.count(value) == 1 for value in before.a if value != log[16])


def test_a_lost_scheduler_is_one_message_and_records_nothing(tmp_path, monkeypatch):
    cluster = Cluster(tmp_path)
    cluster.start("scheduler", "--port=0", f"--scheduler-file={cluster.file}")
    (scheduler,) = cluster.processes

    class Jobs(dict):
        def __getitem__(self, key):
            scheduler.terminate()
            return 1

    try:
        wait_until(lambda: cluster.file.exists() and cluster.file.read_text().endswith("}"))
        with Runner(abs, scheduler=cluster.file) as runner:
            client = runner._place._client
            monkeypatch.setattr(client, "_timeout", 0.5)  # For which it tries to reconnect.
            with pytest.raises(CaveatError, match="is gone"):
                runner.run(Jobs(a=1), Results(tmp_path))
            # As after a long fit.
            wait_until(lambda: client.status == "closed")
            with pytest.raises(CaveatError, match="is gone"):
                runner.run({"a": 1}, Results(tmp_path))
            with pytest.raises(CaveatError, match="is gone"):
                _ = runner.workers
    finally:
        scheduler.kill()
        scheduler.wait()
    assert not Results(tmp_path).statuses()
