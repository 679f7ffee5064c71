"""The kernel's speed beside xtrack's, on a quiet machine. Takes about three minutes.

python -m benchmarks.aperture.tracking DATA [kernel] [scan] [cores] [setup] [gpu]

The part `gpu` needs the extra `cuda`, and CuPy for xtrack. It is passed over where there is no GPU.

For AVX2 on an AVX-512 machine, set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES=+avx,+avx2,+fma.
"""

# Each lambda is called before its loop moves on.
# ruff: noqa: B023

import argparse
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numba
import numpy as np
import xobjects as xo
import xtrack as xt

from benchmarks.common.measured import best_seconds
from caveat import CaveatError
from caveat.aperture import Machine, NoOptics, Simulator, Study, Tracker, configurations, scan
from caveat.aperture.kernel import maps
from caveat.aperture.kernel.devices import check_device
from caveat.aperture.kernel.lanes import REGISTER, WIDTH, load, store
from caveat.aperture.lattice.loading import quietly
from caveat.aperture.tracking.elements import read_line

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests" / "support"))
import aperture_peers as peers  # noqa: E402

THIN_LHC = "lattices/lhc/lhcb1_thin_seed1_imo20.json.gz"
FLOPS = {maps.DRIFT: 0, maps.LINEAR: 6, maps.SEXTUPOLE: 10, maps.BEND: 7, maps.CAVITY: 60}
FLOPS |= {maps.MULTIPOLE: 4, maps.CURVED: 9, maps.COMBINED: 18}
"""Sums and products of each kick, besides the drift's 9 and Horner's 8 for each order."""


def seconds(work, repeats=3):
    return best_seconds(work, repeats, CLOCK)


@numba.njit
def multiply_add(state, rounds):
    """Three independent chains of four registers each keep every multiply-add unit busy."""
    a, b, c = load(state, 0, 0), load(state, 1, 0), load(state, 2, 0)
    for _ in range(rounds):
        a, b, c = a * 0.999 + 0.001, b * 0.999 + 0.001, c * 0.999 + 0.001
    store(state, 0, 0, a + b + c)


def peak_flops():
    return 6 * WIDTH * 10**7 / seconds(lambda: multiply_add(np.ones((3, WIDTH)), 10**7), 5)


def optimised(study, settings):
    line = peers.on_xtrack(study, settings, Machine(study).configure(settings)).line
    with quietly("optimise"):
        line.optimize_for_tracking(compile=False)
    return line


def stable(line, count):
    sigmas = np.linspace(0.5, 4, count)
    return line.build_particles(
        x_norm=sigmas, y_norm=sigmas[::-1], delta=2.7e-4, nemitt_x=2.5e-6, nemitt_y=2.5e-6
    )


def timed_lines(data):
    """Each with the turns to time xtrack over."""
    with quietly("load"):
        with_errors, without = xt.load(data / THIN_LHC), xt.load(data / THIN_LHC)
    return {
        "LHC with errors": (with_errors, 10),
        "LHC without errors": (without_errors(without), 30),
        "SPS example": (optimised(peers.sps(data, ROOT / "examples"), peers.SPS), 50),
        "Built-in ring": (optimised(peers.small_ring(), peers.RING), 2000),
    }


def kernel(data):
    peak = peak_flops()
    print(f"{WIDTH} lanes in registers of {REGISTER}; peak {peak / 1e9:.0f} GFLOP/s")
    print("| µs per particle and turn | xtrack | kernel | ratio | share of peak |")
    for name, (line, turns) in timed_lines(data).items():
        particles, tracker = stable(line, 256), Tracker(line, "kernel", threads=1)
        theirs = seconds(lambda: line.track(particles.copy(), num_turns=turns)) / (256 * turns)
        ours = seconds(lambda: tracker.track(particles.copy(), 40 * turns)) / (256 * 40 * turns)
        codes = read_line(line, 1.0, 1.0, 1.0).program()[0].codes.astype(int)
        flops = sum(
            9 + FLOPS[code] + 8 * order * (maps.MULTIPOLE <= code <= maps.COMBINED) for code, order in codes
        )
        ratio, share = theirs / ours, flops / ours / peak
        print(f"| {name} | {theirs * 1e6:.3g} | {ours * 1e6:.3g} | {ratio:.0f} | {share:.0%} |")


def gpu(data):
    """Each time includes the particles' way to the GPU and back. The best of three leaves out compilation."""
    try:
        check_device("cuda")
    except CaveatError as lack:
        print(f"The GPU is not timed. {lack}")
        return
    context = xo.ContextCupy()
    print("| ns per particle and turn | particles | xtrack, GPU | kernel, GPU | ratio | kernel, all cores |")
    for name, (line, turns) in timed_lines(data).items():
        # One configuration of a scan, and enough to fill the GPU.
        beams = {count: stable(line, count) for count in (2640, 200_000)}

        def nanoseconds(track, turns):
            return {
                count: seconds(lambda: track(particles.copy(), turns)) / (count * turns) * 1e9
                for count, particles in beams.items()
            }

        def on_xtrack(particles, turns):
            particles.move(_context=context)
            line.track(particles, num_turns=turns)
            particles.move(_context=xo.context_default)

        cpu = nanoseconds(Tracker(line, "kernel").track, turns)
        ours = nanoseconds(Tracker(line, device="cuda").track, 10 * turns)
        with quietly("compile for the GPU"):
            line.discard_tracker()
            line.build_tracker(_context=context)
        for count, theirs in nanoseconds(on_xtrack, 10 * turns).items():
            ratio = theirs / ours[count]
            print(
                f"| {name} | {count:,} | {theirs:.3g} | {ours[count]:.3g} | {ratio:.1f} | {cpu[count]:.3g} |"
            )


def without_errors(line):
    """The main magnets keep only their main field, and their spool pieces are off."""
    for name in line.element_names:
        element = line.get(name)
        if name.startswith(("mcs.", "mcd.")) or getattr(element, "order", 0) == 14:
            element.knl[2:], element.ksl[2:] = 0, 0
    with quietly("optimise"):
        line.build_tracker()
        line.optimize_for_tracking(compile=False)
    return line


def thin_study(data, **grid):
    return Study.from_dict({"lattice": {"files": data / THIN_LHC}, "scan": {"step": 1.0} | grid})


def whole_scan(data):
    """The grid, the features and five thresholds, against xtrack tracking the same grid with no monitor."""
    study = thin_study(data, turns=100)
    simulator = Simulator(study)
    starts = peers.grid_starts(study, simulator.machine.configure({"beam": 1, "seed": 0}))
    with quietly("load"):
        line = xt.load(data / THIN_LHC)
        line.build_tracker()
    theirs = seconds(lambda: line.track(peers.particles_at(line, starts), num_turns=100), 1)
    with patch("caveat.aperture.kernel.program.CORES", 1):
        ours = seconds(lambda: simulator.track({}))
    print(
        f"44 × 30 particles, 100 turns: xtrack {theirs:.1f} s, scan {ours:.2f} s, ratio {theirs / ours:.0f}"
    )


def cores(data):
    with quietly("load"):
        line = xt.load(data / THIN_LHC)
    particles, trackers = stable(line, 1024), [Tracker(line, threads=count) for count in (1, 2)]
    one, two = (seconds(lambda: tracker.track(particles.copy(), 200)) for tracker in trackers)
    print(f"Tracker, two threads against one: {one / two:.2f}")
    study = thin_study(data, turns=1000)
    table = configurations(study).drop(columns="config").iloc[[0] * 8]

    def run(workers):
        with tempfile.TemporaryDirectory() as folder:
            scan(study, folder, configurations=table, workers=workers, progress=False)

    one, two = (seconds(lambda: run(workers), 1) for workers in (1, 2))
    print(f"A scan of 8 configurations, two cores against one: {one / two:.2f} ({one:.1f} s, {two:.1f} s)")


def setup(data):
    study = peers.lhc(data).changed(
        parameters={"beam": 1}, configurations={"sampling": "random", "count": 40}
    )
    machine, taken = Machine(study), []
    machine.configure(peers.LHC).features()
    for settings in configurations(study).to_dict("records"):
        with suppress(NoOptics):
            taken.append(seconds(lambda: machine.configure(settings).features(), 1))
    print(f"Setting up an LHC configuration: median {np.median(taken):.3f} s, longest {max(taken):.3f} s")


if __name__ == "__main__":
    parts = {"kernel": kernel, "scan": whole_scan, "cores": cores, "setup": setup, "gpu": gpu}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy machine; not for the parts `cores` and `gpu`"
    )
    arguments = parser.parse_args()
    CLOCK = time.process_time if arguments.cpu_time else time.perf_counter
    for part in arguments.parts:
        parts[part](arguments.data)
