"""The tracker on a GPU: always in numba's simulator, and compiled or on hardware where that can be done."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

xt = pytest.importorskip("xtrack")

import aperture_peers as peers  # noqa: E402

from caveat import CaveatError  # noqa: E402
from caveat.aperture import Tracker, scan  # noqa: E402
from caveat.aperture.kernel.devices import check_device  # noqa: E402


@pytest.mark.parametrize("simulated", [True, False], ids=["simulator", "hardware"])
def test_the_gpu_kernel_agrees_with_xtrack_and_the_cpu(simulated, tmp_path):
    if not simulated:
        try:
            check_device("cuda")
        except CaveatError as lack:
            pytest.skip(str(lack))
    command = [sys.executable, Path(__file__).with_name("gpu_checks.py"), tmp_path]
    settings = {"NUMBA_ENABLE_CUDASIM": str(int(simulated)), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(command, env=os.environ | settings, check=True)


def test_the_gpu_kernel_compiles_to_exact_double_precision(monkeypatch):
    pytest.importorskip("numba_cuda", reason="`./dev test-cuda` runs this")
    from numba import cuda

    from caveat.aperture.kernel.gpu import track

    # The maps' compilation asks the device for its type, even where `cc` is given.
    monkeypatch.setattr(
        "numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0))
    )
    ring = "int32[:, ::1], float64[::1], float64[:, ::1], float64[::1], float64, float64"
    signature = f"void({ring}, int64, int64, float64[:, ::1], int64[:, ::1])"
    ptx, _ = cuda.compile_ptx(track.py_func, signature, cc=(9, 0))
    assert "fma.rn.f64" in ptx
    assert not re.search(r"\.f32|\.approx", ptx)


@pytest.mark.parametrize(
    ("installed", "message"), [(None, r'pip install "\.\[cuda\]"'), (True, "needs an NVIDIA GPU")]
)
def test_what_a_gpu_needs_is_named_before_any_work(installed, message, monkeypatch, tmp_path):
    monkeypatch.setattr("caveat.extras.find_spec", lambda name: installed)
    monkeypatch.setattr("numba.cuda.is_available", lambda: False)
    with pytest.raises(CaveatError, match=message):
        Tracker(xt.Line(elements=[xt.Drift(length=1)]), device="cuda")
    with pytest.raises(CaveatError, match=message):
        scan(peers.small_ring(scan={"device": "cuda"}), tmp_path / "scan")
    assert not (tmp_path / "scan").exists()


def test_wrong_devices_are_named():
    line = xt.Line(elements=[xt.Drift(length=1)])
    with pytest.raises(CaveatError, match="'cpu' or 'cuda'; got 'gpu'"):
        Tracker(line, device="gpu")
    with pytest.raises(CaveatError, match="needs the kernel"):
        Tracker(line, "xtrack", device="cuda")
    with pytest.raises(CaveatError, match="needs the kernel"):
        peers.small_ring(scan={"device": "cuda", "backend": "xtrack"})
