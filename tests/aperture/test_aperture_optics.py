"""Matching, optics and detuning of the built-in ring, against xtrack, PTC and closed forms."""

import numpy as np
import pytest

xt = pytest.importorskip("xtrack")

import aperture_peers as peers  # noqa: E402

from caveat import CaveatError  # noqa: E402
from caveat.aperture import Machine, NoOptics, configurations  # noqa: E402
from caveat.aperture.tracking.rings import coordinates_of  # noqa: E402

STUDY = peers.small_ring()


@pytest.fixture(scope="module")
def machine():
    return Machine(STUDY)


@pytest.fixture(scope="module")
def setup(machine):
    return machine.configure(peers.RING)


@pytest.fixture(scope="module")
def other(setup):
    return peers.on_xtrack(STUDY, peers.RING, setup)


def test_optics_agree_with_twiss(setup, other):
    twiss = other.line.twiss4d()
    differences = peers.twiss_differences(setup.optics, twiss, ("start", "middle"))
    assert differences.pop("chromaticities") < 2e-3
    assert max(differences.values()) < 1e-5
    np.testing.assert_allclose([twiss.qx, twiss.qy], [4.27, 4.295], rtol=0, atol=2e-6)
    np.testing.assert_allclose([twiss.dqx, twiss.dqy], 15, rtol=0, atol=3e-3)
    assert setup.synchrotron_tune == pytest.approx(other.line.twiss().qs, rel=1e-5)


def test_starts_and_amplitudes_are_in_xtracks_sigma(setup, other):
    x, y = np.array([3.0, 0.0, 6.0]), np.array([4.0, 5.0, 8.0])
    emittances = {"nemitt_x": 2.5e-6, "nemitt_y": 2.5e-6}
    theirs = other.line.build_particles(x_norm=x, y_norm=y, delta=2.7e-4, method="4d", **emittances)
    ours = setup.starts(x, y, 2.7e-4)
    np.testing.assert_allclose(ours, coordinates_of(theirs), rtol=5e-3, atol=2e-7)
    normalised = setup.watch([]).normalise @ np.vstack([ours, np.ones(3)])
    np.testing.assert_allclose(normalised, [x, 0 * x, y, 0 * y], atol=1e-9)


def test_coordinates_agree_with_xtrack_after_100_turns(setup, other):
    starts = setup.starts(np.linspace(0.5, 4, 8), np.linspace(4, 0.5, 8), 2.7e-4)
    particles = peers.particles_at(other.line, starts)
    other.line.track(particles, num_turns=100)
    _, final = setup.ring.program.survive(starts, 100)
    np.testing.assert_allclose(final, coordinates_of(particles), rtol=0, atol=1e-11)


def test_apertures_agree_with_xtrack_at_every_threshold(setup, other):
    starts, watch = peers.grid_starts(STUDY, setup), setup.watch(STUDY.scan.thresholds)
    # 150 turns cross a boundary between the pieces in which xtrack is monitored.
    ours, theirs = (ring.survive(starts, 150, watch) for ring in (setup.ring, other))
    assert (peers.equal_rays(STUDY, ours, theirs, 100) >= 0.95).all()
    assert (ours[:-1] == theirs[:-1]).mean() > 0.999
    assert (np.diff(ours, axis=0) >= 0).all()
    assert (np.diff(ours.mean(axis=1)) > 0).all()


@pytest.mark.parametrize("changes", [{}, {"qx": 4.41, "qy": 4.13, "octupole_current": 0, "seed": 9}])
def test_all_seven_anharmonicities_agree_with_ptc(machine, changes, tmp_path):
    pytest.importorskip("cpymad")
    setup = machine.configure(peers.RING | changes)
    ours = np.array([value for name, value in setup.features().items() if "_dj" in name])
    theirs = peers.ptc_anharmonicities(setup.ring.lattice, tmp_path)
    np.testing.assert_allclose(ours[:3], theirs[:3], rtol=1e-5)
    np.testing.assert_allclose(ours[3:], theirs[3:], rtol=1e-3, atol=1e-3 * np.abs(theirs[3:]).max())


def test_octupoles_detune_as_the_textbook_says(machine):
    off, on = (machine.configure(peers.RING | {"seed": 0, "octupole_current": each}) for each in (0, 10))
    program, _ = on.ring.lattice.program(rf=False, stops=machine.beam(1).controls.points)
    beta_x, beta_y = on.optics.beta[program.codes[:, 1] == 3].T
    expected = 7.7 / (16 * np.pi) * np.array([beta_x @ beta_x, -2 * beta_x @ beta_y, beta_y @ beta_y])
    found = [on.features()[name] - off.features()[name] for name in ("dqx_djx", "dqx_djy", "dqy_djy")]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_features_stay_finite_on_a_resonance(machine):
    for qx, qy in ((4.25, 4.3), (4.4, 4.3), (4.3, 4.3)):
        features = machine.configure(peers.RING | {"qx": qx, "qy": qy}).features()
        assert np.abs(list(features.values())).max() < 1e15


def test_every_setting_short_of_the_half_integer_is_matched(machine):
    drawn = configurations(STUDY.changed(configurations={"count": 60})).query(
        "qx < 4.5 and qy < 4.5 and qx != qy"
    )
    for settings in [*drawn.to_dict("records"), peers.RING | {"qx": 4.495, "qy": 4.1}]:
        optics = machine.configure(settings).optics
        np.testing.assert_allclose(optics.tunes, [settings["qx"], settings["qy"]], rtol=0, atol=1e-6)
        np.testing.assert_allclose(optics.chromaticities, settings["chromaticity"], rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"beam": 0}, "beam must be one of 1, 2"), ({"seed": 61}, "got 61"), ({"Qx": 4.3}, "got 'Qx'")],
)
def test_mistaken_settings_are_named(machine, changes, message):
    with pytest.raises(CaveatError, match=message):
        machine.configure(peers.RING | changes)


def test_a_tune_out_of_reach_gives_its_reason(machine):
    with pytest.raises(NoOptics, match="halted the match at qx = "):
        machine.configure(peers.RING | {"qx": 9.3})
