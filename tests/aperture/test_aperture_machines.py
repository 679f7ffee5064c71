"""The real LHC and SPS. `benchmarks/tracking_agreement.py` does the same on whole grids and both beams."""

import numpy as np
import pytest
from places import ROOT

xt = pytest.importorskip("xtrack")

import aperture_peers as peers  # noqa: E402

from caveat.aperture import Machine, Simulator, Tracker  # noqa: E402
from caveat.aperture.kernel.lattice import FIELD  # noqa: E402
from caveat.aperture.optics.detuning import anharmonicities  # noqa: E402
from caveat.aperture.optics.linear import linear_optics  # noqa: E402
from caveat.aperture.study.error_tables import read_errors  # noqa: E402
from caveat.aperture.tracking.elements import read_line  # noqa: E402
from caveat.aperture.tracking.rings import KernelRing, coordinates_of  # noqa: E402


@pytest.fixture(scope="module")
def simulator(data_dir):
    return Simulator(peers.lhc(data_dir, angles=11))


@pytest.fixture(scope="module")
def thin_line(data_dir):
    """Beam 1 with error seed 1 and 20 A, prepared without caveat, and not matched."""
    return xt.load(data_dir / "lattices" / "lhc" / "lhcb1_thin_seed1_imo20.json.gz")


@pytest.fixture(scope="module")
def thin_ring(thin_line):
    lattice = read_line(thin_line, thin_line.particle_ref.beta0[0], 450e9, 1.0)
    return KernelRing(lattice, np.zeros(0, dtype=int))


def assert_agrees_with_twiss(optics, twiss):
    differences = peers.twiss_differences(optics, twiss)
    assert differences.pop("chromaticities") < 5e-3
    assert max(differences.values()) < 1e-5


def test_the_lhc_tracks_as_in_xtrack(thin_line):
    sigmas = np.linspace(0.5, 4, 8)
    emittances = {"nemitt_x": 2.5e-6, "nemitt_y": 2.5e-6}
    ours = thin_line.build_particles(x_norm=sigmas, y_norm=sigmas[::-1], delta=2.7e-4, **emittances)
    theirs = ours.copy()
    Tracker(thin_line, "kernel").track(ours, num_turns=100)
    thin_line.track(theirs, num_turns=100)
    np.testing.assert_allclose(coordinates_of(ours)[:4], coordinates_of(theirs)[:4], rtol=0, atol=1e-11)
    # xtrack rounds the particle's speed to 1e-16, which is 3e-12 m in ζ on each turn.
    np.testing.assert_allclose(ours.zeta, theirs.zeta, rtol=0, atol=1e-10)


def test_the_lhcs_optics_and_detuning(thin_line, thin_ring):
    optics = linear_optics(thin_ring)
    assert_agrees_with_twiss(optics, thin_line.twiss4d())
    by_tracking_in_xtrack = [158_533, -116_520, 154_716]
    found = list(anharmonicities(thin_ring, optics, 5.2e-9).values())
    np.testing.assert_allclose(found[:3], by_tracking_in_xtrack, rtol=0.01)


def test_the_preset_gives_each_magnet_its_wise_errors_and_correctors(simulator, thin_ring):
    tables = simulator.machine.configure(peers.LHC).ring.lattice.table, thin_ring.lattice.table
    ours, theirs = (table[table[:, FIELD + 8 :].any(axis=1), FIELD:] for table in tables)
    assert len(ours) > 3248
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def test_the_lhcs_mean_aperture(simulator):
    row, rays = simulator(peers.LHC)
    np.testing.assert_allclose(rays.groupby("turns")["da"].mean()[[100, 1000]], [16.3, 13.7], atol=1)
    assert row["qs"] == pytest.approx(0.0059, abs=5e-5)


def test_the_archive_of_seeds_equals_the_wise_files(data_dir):
    folder = data_dir / "lattices" / "lhc_errors"
    wise, archive = (
        read_errors(folder / name, 4)
        for name in ("injection_errors-emfqcs-4.tfs.gz", "wise_injection_60seeds.npz")
    )
    assert wise.index.equals(archive.index)
    np.testing.assert_allclose(wise, archive[wise.columns], atol=1e-12)


@pytest.mark.parametrize("name", ["SPS", "LHC beam 2"])
def test_a_prepared_study_is_the_ring_that_xtrack_builds(name, data_dir):
    if name == "SPS":
        study, settings = peers.sps(data_dir, ROOT / "examples"), peers.SPS
    else:
        study, settings = peers.lhc(data_dir), peers.LHC | {"beam": 2, "seed": 3}
    setup = Machine(study).configure(settings)
    line = peers.on_xtrack(study, settings, setup).line
    starts = setup.starts(np.linspace(0.5, 4, 4), np.linspace(4, 0.5, 4), 2.7e-4)
    particles = peers.particles_at(line, starts)
    line.track(particles, num_turns=100)
    _, final = setup.ring.program.survive(starts, 100)
    np.testing.assert_allclose(final[:4], coordinates_of(particles)[:4], rtol=0, atol=1e-11)
    assert_agrees_with_twiss(setup.optics, line.twiss4d(delta_chrom=1e-5))
