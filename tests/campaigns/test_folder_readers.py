"""A reader of a campaign or a scan changes nothing in its folder, and sees only what was committed."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest
from places import STORED
from test_running import wait_until

from caveat import read_status
from caveat.campaigns.running import Outcome, Results, snapshot
from caveat.io import folders


@pytest.fixture
def campaign(tmp_path):
    return shutil.copytree(STORED / "campaign-1", tmp_path / "a #1?%20")


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (folder, *folder.rglob("*"))
    }


@contextmanager
def half_written(folder):
    """A writer whose locks no reader sees, with a transaction that has partly reached the file."""
    path = folder / "results.sqlite"
    with closing(sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)) as database, database:
        before = path.read_bytes()
        database.execute("PRAGMA cache_size = 1")
        database.execute("UPDATE outcomes SET status = 'timeout', reason = ?", ["x" * 50_000])
        assert path.read_bytes() != before
        yield


def test_a_status_writes_nothing(run, campaign):
    before = contents(campaign)
    assert run("learn", campaign, "--status")[1].startswith("Interrupted: 12 of 14")
    assert contents(campaign) == before


def test_a_status_during_a_write_is_that_of_the_last_commit_and_spoils_nothing(campaign):
    committed = read_status(campaign).results
    with half_written(campaign):
        before = contents(campaign)
        assert read_status(campaign).results.equals(committed)
        assert contents(campaign) == before
    assert read_status(campaign).counts == {"timeout": 12, "waiting": 2}


def test_a_scan_during_a_write(tmp_path):
    aperture = pytest.importorskip("caveat.aperture")
    folder = shutil.copytree(STORED / "ring_scan", tmp_path / "scan")
    committed = aperture.Scan(folder).apertures()
    with half_written(folder):
        before = contents(folder)
        assert aperture.Scan(folder).apertures().equals(committed)
        assert contents(folder) == before


def test_only_the_next_writer_undoes_the_write_of_a_killed_one(campaign, tmp_path):
    committed = Results(campaign).outcomes()
    with half_written(campaign):
        killed = shutil.copytree(campaign, tmp_path / "killed")
    before, results = contents(killed), Results(killed)
    assert results.outcomes() == committed
    assert contents(killed) == before
    results.add([new := Outcome("new", "done")])
    assert results.outcomes() == committed | {"new": new}


def test_a_query_that_a_commit_overtakes_is_asked_again(tmp_path):
    results, counts = Results(tmp_path), []
    results.add([Outcome("a", "done")])

    def count(database):
        counts.append(database.execute("SELECT count(*) FROM outcomes").fetchone()[0])
        if len(counts) == 1:
            results.add([Outcome("b", "done")])
        return counts[-1]

    assert snapshot.Snapshots(results.path).read(count) == 2


WRITER = """
from caveat.campaigns.running import Outcome, Results
for step in range(300):
    Results(".").add(Outcome(key, "done", str(step) * 300) for key in ("latest", str(step)))
"""


def test_every_reading_beside_a_busy_writer_is_one_whole_state(tmp_path):
    steps = 0
    with subprocess.Popen([sys.executable, "-c", WRITER], cwd=tmp_path) as writer:
        while steps < 300 and not writer.poll():
            reasons = {key: outcome.reason for key, outcome in Results(tmp_path).outcomes().items()}
            if reasons:
                assert len(reasons) - 1 >= steps
                steps = len(reasons) - 1
                expected = {str(step): str(step) * 300 for step in range(steps)}
                assert reasons == expected | {"latest": str(steps - 1) * 300}
    assert (writer.returncode, steps) == (0, 300)


def test_a_run_whose_lock_is_not_seen_is_known_by_its_heartbeat(campaign, monkeypatch):
    beat, long_ago = campaign / folders.HEARTBEAT, (time.time() - 3600,) * 2
    monkeypatch.setattr(folders, "SECONDS_BETWEEN_BEATS", 0.01)
    with folders.work_folder(campaign, folders.read_settings(campaign)):
        os.utime(beat, long_ago)
        wait_until(lambda: beat.stat().st_mtime > long_ago[0] + 1)
        host = beat.read_text()
    assert not beat.exists()
    beat.write_text(host)
    assert read_status(campaign).state == "interrupted"
    beat.write_text(f"not-{host}")
    assert read_status(campaign).state == "running"
    os.utime(beat, long_ago)
    assert read_status(campaign).state == "interrupted"
