"""How closely the kernel agrees with xtrack and PTC, and the LHC's mean aperture. Nothing here is timed.

python -m benchmarks.aperture.tracking_agreement DATA [ring] [sps] [lhc1] [lhc2] [means]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from caveat.aperture import Machine, Simulator
from caveat.aperture.optics.detuning import anharmonicities
from caveat.aperture.optics.linear import linear_optics
from caveat.aperture.tracking.rings import KernelRing, coordinates_of

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests" / "support"))
import aperture_peers as peers  # noqa: E402

TURNS = 100


def compare(study, settings):
    setup = Machine(study).configure(settings)
    other = peers.on_xtrack(study, settings, setup)
    line = other.line

    radius, angle = np.meshgrid(np.arange(1.0, 7.0), np.radians([10, 30, 45, 60, 80]))
    starts = setup.starts(
        (radius * np.cos(angle)).ravel(), (radius * np.sin(angle)).ravel(), study.scan.delta
    )
    particles = peers.particles_at(line, starts)
    nudged = peers.particles_at(line, np.nextafter(starts, 1) + np.eye(6)[4, :, None] * 1e-14)
    line.track(particles, num_turns=TURNS)
    line.track(nudged, num_turns=TURNS)
    ours = setup.ring.program.survive(starts, TURNS)[1]
    for name, final in (("the kernel", ours), ("xtrack from ζ + 1e-14 m", coordinates_of(nudged))):
        x, _, y, _, zeta, _ = np.abs(final - coordinates_of(particles)).max(axis=1)
        print(f"  xtrack against {name}, 1 to 6 σ: x {x:.1e}, y {y:.1e}, ζ {zeta:.1e} m")

    differences = peers.twiss_differences(setup.optics, line.twiss4d(), study.lattice.phase_between)
    print("  against twiss:", ", ".join(f"{name} {value:.1e}" for name, value in differences.items()))

    lattice = peers.without_edges(setup.ring.lattice)
    ring = KernelRing(lattice, np.zeros(0, dtype=int))
    found = anharmonicities(ring, linear_optics(ring, setup.optics.orbit), setup.emittance)
    with tempfile.TemporaryDirectory() as folder:
        off = np.abs(np.array(list(found.values())) / peers.ptc_anharmonicities(lattice, folder) - 1)
    print(f"  against PTC: first order {off[:3].max():.1e}, second order {off[3:].max():.1e}")

    starts, watch = peers.grid_starts(study, setup), setup.watch(study.scan.thresholds)
    times = [each.survive(starts, TURNS, watch) for each in (setup.ring, other)]
    equal = peers.equal_rays(study, *times, TURNS) * study.scan.angles
    print(
        f"  equal rays of {study.scan.angles}:",
        ", ".join(f"{k}: {v:.0f}" for k, v in equal.items()),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=["ring", "sps", "lhc1", "lhc2", "means"])
    parser.add_argument("--turns", type=int, default=100_000, help="for the mean apertures")
    arguments = parser.parse_args()
    for case in arguments.cases:
        print(case)
        if case == "ring":
            compare(peers.small_ring(), peers.RING)
        elif case == "sps":
            compare(peers.sps(arguments.data, ROOT / "examples", angles=44), peers.SPS)
        elif case == "means":
            simulator = Simulator(peers.lhc(arguments.data, angles=11, turn_bins=[100, 1000, 10_000]))
            _, rays = simulator(peers.LHC | {"turns": arguments.turns})
            print(rays.groupby("turns")["da"].mean().round(1).to_string())
        else:
            compare(peers.lhc(arguments.data), peers.LHC | {"beam": int(case[-1])})


if __name__ == "__main__":
    main()
