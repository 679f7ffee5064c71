"""The GPU kernel against xtrack and the CPU's. A program: numba reads NUMBA_ENABLE_CUDASIM on import."""

import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import aperture_peers as peers
import numpy as np
import pandas as pd
import pytest
import xtrack as xt
from places import STORED
from test_aperture_tracker import assert_tracks_like_xtrack, cloud, fodo, random_line

from caveat import CaveatError
from caveat.aperture import Simulator, Study, Tracker, scan
from caveat.aperture.kernel import gpu


def every_element_agrees_with_xtrack():
    random, codes = np.random.default_rng(0), set()
    for _ in range(6):
        line = random_line(random)
        line.append("last", xt.Drift(length=1))
        tracker = Tracker(line, device="cuda")
        assert_tracks_like_xtrack(tracker, cloud(line, random, count=3), 2, rtol=1e-8)
        codes |= set(tracker._reading.program.codes[:, 0])
    assert len(codes) == 8


def lost_particles_stop_where_xtrack_stops_them():
    line = fodo(2.0)
    particles = cloud(line, np.random.default_rng(0), count=40, size=7e-3)
    particles.state[3] = -7
    assert_tracks_like_xtrack(Tracker(line, device="cuda"), particles, 6, rtol=1e-7)
    lost_on = particles.at_turn[particles.state == -1]
    assert lost_on.min() < 4 <= lost_on.max()
    assert (particles.state > 0).any()


def stability_times_equal_the_cpus_at_every_threshold():
    grid = {"angles": 2, "step": 4, "max_radius": 32, "turns": 12, "thresholds": [8.2, 12.5, 18]}
    on_cpu, on_gpu = (
        Simulator(peers.small_ring(scan=grid | {"device": device})).track(peers.RING)[1]
        for device in ("cpu", "cuda")
    )
    pd.testing.assert_frame_equal(on_gpu, on_cpu)
    times = on_cpu.iloc[:, 2:]
    assert ((times > 0) & (times < 12)).any().all()
    assert (np.diff(times.sum()) > 0).all()


def what_the_kernel_lacks_is_refused():
    line = fodo(0.0, xt.Quadrupole(length=1, k1=0.01))
    with pytest.raises(CaveatError, match=r"device='cuda' needs.*a thick Quadrupole"):
        Tracker(line, device="cuda").track(xt.Particles(p0c=2e9))


def a_scan_of_the_cpus_is_taken_up(folder):
    stored = shutil.copytree(STORED / "ring_scan", folder / "scan")
    scan(Study.read(stored / "study.toml").changed(scan={"device": "cuda"}), stored, progress=False)


if __name__ == "__main__":
    # Launches of about four turns, so that particles are lost both in the first and in later ones.
    for check, work in (
        (every_element_agrees_with_xtrack, 1e7),
        (lost_particles_stop_where_xtrack_stops_them, 1.5e6),
        (stability_times_equal_the_cpus_at_every_threshold, 1e7),
    ):
        with (
            patch.object(gpu, "WORK_IN_A_LAUNCH", work),
            patch.object(gpu, "survive", wraps=gpu.survive) as survive,
        ):
            check()
        assert survive.called
    what_the_kernel_lacks_is_refused()
    a_scan_of_the_cpus_is_taken_up(Path(sys.argv[1]))
