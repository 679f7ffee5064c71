"""The kernel against xtrack, on lattices made up for the purpose."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

xt = pytest.importorskip("xtrack")

from caveat import CaveatError, CaveatWarning  # noqa: E402
from caveat.aperture import Tracker  # noqa: E402
from caveat.aperture.kernel import maps  # noqa: E402
from caveat.aperture.tracking.elements import read_line  # noqa: E402
from caveat.aperture.tracking.rings import COORDINATES, coordinates_of  # noqa: E402

SEEDS = st.integers(0, 2**32)


def line_of(*elements, p0c=2e9):
    line = xt.Line(elements=list(elements))
    line.particle_ref = xt.Particles(mass0=xt.PROTON_MASS_EV, p0c=p0c)
    return line


def random_line(random):
    """Every kind of element that the kernel has, in any order, for slow protons and fast ones."""

    def field(order=None):
        order = random.integers(0, 12) if order is None else order
        sizes = [2e-4 * math.factorial(n) / 0.03**n for n in range(order + 1)]
        return random.normal(size=order + 1) * sizes * (random.random(order + 1) < 0.7)

    def small():
        return random.normal() * 0.01

    kinds = [
        lambda: xt.Drift(length=random.uniform(0, 3)),
        lambda: xt.Marker(),
        lambda: xt.Multipole(knl=field(), ksl=field()),
        lambda: xt.Multipole(knl=[0, 0, random.normal()]),
        lambda: xt.Multipole(knl=[0, small()], knl_rel=[0, 0, 1.0], ksl_rel=[0, 0.1, 2.0], main_order=1),
        lambda: xt.Multipole(knl=field(), ksl=field(), rot_s_rad=small(), shift_x=small(), shift_y=small()),
        lambda: xt.Multipole(knl=field(), ksl=field(), hxl=small() / 50, length=random.choice([0, 0.1])),
        lambda: xt.Multipole(knl=[0.02, 0, random.normal()], hxl=0.02, length=2.0),
        lambda: xt.Multipole(knl=[0.02], hxl=0.0201, length=2.0),
        lambda: xt.SimpleThinQuadrupole(knl=[0, small()]),
        lambda: xt.SimpleThinBend(knl=[0.0101], hxl=0.01, length=1.5),
        lambda: xt.DipoleEdge(k=small(), e1=10 * small(), hgap=0.03, fint=0.5),
        lambda: xt.Cavity(voltage=1e5, frequency=random.uniform(1e6, 5e9), phase=random.uniform(-7, 7)),
        lambda: xt.Cavity(voltage=1e5, harmonic=3, phase=random.uniform(-7, 7)),
    ]
    chosen = [kinds[k]() for k in random.integers(len(kinds), size=25)]
    return line_of(xt.Drift(length=1.0), *chosen, p0c=10 ** random.uniform(8.7, 12))


def cloud(line, random, count=37, size=1e-3):
    values = (
        size * random.normal(size=(6, count)) * np.array([1, 0.1, 1, 0.1, 0.1 / size, 1e-3 / size])[:, None]
    )
    reference = {"mass0": line.particle_ref.mass0, "p0c": line.particle_ref.p0c[0]}
    return xt.Particles(**reference, **dict(zip(COORDINATES, values, strict=True)))


def fodo(k2l=0.0, *extra):
    lenses = [xt.Multipole(knl=[0, k1l, k2l]) for k1l in (0.1, -0.11)]
    gaps = [xt.Drift(length=length) for length in (4.0, 6.0, 10.0)]
    return line_of(lenses[0], gaps[0], xt.Marker(), gaps[1], lenses[1], gaps[2], *extra)


def assert_tracks_like_xtrack(tracker, particles, turns, rtol=1e-10):
    theirs = particles.copy()
    tracker.line.track(theirs, num_turns=turns)
    tracker.track(particles, num_turns=turns)
    for each in (particles, theirs):
        each.sort(interleave_lost_particles=True)
    for name in ("state", "at_turn", "at_element"):
        np.testing.assert_array_equal(getattr(particles, name), getattr(theirs, name), err_msg=name)
    for name in (*COORDINATES, "delta", "rpp", "rvv", "s", "time_s", "reference_turns"):
        ours, expected = np.array(getattr(particles, name)), np.array(getattr(theirs, name))
        np.testing.assert_allclose(ours, expected, rtol=rtol, atol=1e-12, err_msg=name)


@given(SEEDS)
@settings(max_examples=25)
def test_random_thin_lattices_agree_with_xtrack(seed):
    random = np.random.default_rng(seed)
    line = random_line(random)
    assert_tracks_like_xtrack(Tracker(line, "kernel"), cloud(line, random), 2, rtol=1e-8)


@given(SEEDS)
@settings(max_examples=25)
def test_a_turn_is_symplectic(seed):
    random = np.random.default_rng(seed)
    line = random_line(random)
    reference = line.particle_ref
    program, _ = read_line(line, reference.beta0[0], reference.p0c[0], 1.0).program()
    point, steps = 1e-4 * random.normal(size=(6, 1)), 1e-7 * np.eye(6)
    jacobian = (program.turn(point + steps) - program.turn(point - steps)) / 2e-7
    form = np.kron(np.eye(3), [[0, 1], [-1, 0]])
    np.testing.assert_allclose(jacobian.T @ form @ jacobian, form, atol=1e-7 * np.abs(jacobian).max() ** 2)


def test_the_maps_run_on_plain_floats_too():
    random = np.random.default_rng(0)
    for _ in range(5):
        program, _ = read_line(random_line(random), 0.9, 2e9, 1.0).program()
        point = 1e-4 * random.normal(size=6)
        scalar, _, _ = maps.passage(program.codes.astype(int), program.coefficients, 0, 0.9, point)
        np.testing.assert_allclose(program.turn(point[:, None])[:, 0], scalar, rtol=1e-9, atol=1e-14)


def test_the_cavity_keeps_its_sine_far_from_the_bucket():
    line = line_of(xt.Cavity(voltage=1e6, frequency=4e8))
    program, _ = read_line(line, 1.0, 1e9, 1.0).program()
    start = np.zeros((6, 2001))
    start[4] = np.linspace(-30, 30, 2001)
    expected = -1e-3 * np.sin(2 * np.pi * 4e8 / 299_792_458 * start[4])
    np.testing.assert_allclose(program.turn(start)[5], expected, rtol=0, atol=1e-16)


def test_sliced_magnets_agree_with_xtrack():
    faces = {
        "edge_entry_angle": 0.02,
        "edge_exit_angle": -0.03,
        "edge_entry_fint": 0.5,
        "edge_entry_hgap": 0.02,
    }
    line = line_of(
        xt.Bend(length=2, angle=0.05, k1=0.01, k2=0.1, knl_rel=[1e-3, 0, 5], **faces),
        xt.RBend(length_straight=2, angle=-0.04, rbend_angle_diff=0.01, **faces),
        xt.Quadrupole(length=1, k1=0.05, k1s=0.01, rot_s_rad=0.1, shift_x=1e-3, ksl_rel=[0, 0, 3]),
        xt.Sextupole(length=0.4, k2=2, k2s=1),
        xt.Octupole(length=0.4, k3=200),
        xt.Multipole(length=1, isthick=True, knl=[1e-4, -0.04], ksl=[1e-4]),
        xt.Cavity(length=1, voltage=1e5, harmonic=4, phase=0.3),
        xt.Device(length=0.5),
    )
    line.slice_thick_elements([xt.Strategy(xt.Teapot(3)), xt.Strategy(None, element_type=xt.Device)])
    assert_tracks_like_xtrack(Tracker(line, "kernel"), cloud(line, np.random.default_rng(0)), 3)


@pytest.mark.parametrize(("k2l", "size"), [(2.0, 4e-3), (0.0, 0.2)])
def test_lost_particles_stop_where_xtrack_stops_them(k2l, size):
    line = fodo(k2l)
    particles = cloud(line, np.random.default_rng(0), count=200, size=size)
    particles.state[3] = -7
    tracker = Tracker(line, "kernel")
    for _ in range(2):
        assert_tracks_like_xtrack(tracker, particles, 6, rtol=1e-7)
    assert 20 < (particles.state == -1).sum() < 180
    assert len(set(particles.at_element)) > 2


def test_the_lines_own_limit_holds_inside_a_turn():
    line = line_of(xt.Drift(length=1), xt.Multipole(knl=[0, 2]), xt.Drift(length=1))
    line.config.XTRACK_GLOBAL_XY_LIMIT = 0.01
    particles = xt.Particles(p0c=2e9, px=[0.009, 0.011])
    Tracker(line, "kernel").track(particles)
    assert particles.state.tolist() == [1, -1]
    np.testing.assert_allclose(particles.x, [0, 0.011], atol=1e-15)


def test_threads_and_neighbours_change_no_bit():
    line = fodo(2.0)
    together = cloud(line, np.random.default_rng(0), count=150, size=3e-3)
    shared, alone = together.copy(), together.filter(together.particle_id == 5)
    for particles, threads in ((together, 1), (shared, 3), (alone, 1)):
        Tracker(line, threads=threads).track(particles, 300)
        particles.sort(interleave_lost_particles=True)
    np.testing.assert_array_equal(coordinates_of(together), coordinates_of(shared))
    np.testing.assert_array_equal(coordinates_of(together)[:, 5], coordinates_of(alone)[:, 0])


@pytest.mark.parametrize("built", [False, True])
def test_a_change_to_the_line_is_seen(built):
    line = fodo()
    line["k"] = 0.1
    line["e0"].knl[1] = "k"
    if built:
        line.build_tracker()
    tracker = Tracker(line, "kernel")
    tracker.track(cloud(line, np.random.default_rng(0)))
    line["k"] = 0.12
    ours = cloud(line, np.random.default_rng(0))
    theirs = ours.copy()
    tracker.track(ours, 5)
    line.track(theirs, num_turns=5)
    np.testing.assert_allclose(ours.x, theirs.x, atol=1e-15)


@pytest.mark.parametrize(
    ("element", "named"),
    [
        (lambda: xt.LimitRect(min_x=-1e-3, max_x=1e-3), "LimitRect"),
        (lambda: xt.Quadrupole(length=1, k1=0.01), "a thick Quadrupole"),
        (lambda: xt.Drift(length=1, model="exact"), "an exact drift"),
        (lambda: xt.Multipole(knl=[0, 0.01], rot_x_rad=0.01), "rot_x_rad"),
        (lambda: xt.Multipole(knl=[1e-4], hxl=1e-4, length=1, rot_s_rad=0.1), "rot_s_rad"),
        (lambda: xt.DipoleEdge(k=0.01, e1=0.1, model="full"), "non-linear"),
    ],
)
def test_what_the_kernel_lacks_goes_to_xtrack_by_name(element, named):
    line = fodo(0.0, element())
    tracker, particles = Tracker(line), cloud(line, np.random.default_rng(0))
    with pytest.warns(CaveatWarning, match=f"{named}.*'e6'"):
        assert_tracks_like_xtrack(tracker, particles, 3)
    assert tracker.used == "xtrack"
    with pytest.raises(CaveatError, match=named):
        Tracker(line, "kernel").track(cloud(line, np.random.default_rng(0)))


def test_other_species_and_settings_are_not_passed_over():
    line = fodo()
    with pytest.raises(CaveatError, match="another species"):
        Tracker(line, "kernel").track(xt.Particles(p0c=2e9, x=1e-3, chi=0.5, charge_ratio=1, delta=0))
    line.config.XTRACK_CAVITY_PRESERVE_ANGLE = True
    with pytest.raises(CaveatError, match="XTRACK_CAVITY_PRESERVE_ANGLE"):
        Tracker(line, "kernel").track(xt.Particles(p0c=2e9, x=1e-3))


def test_the_kernel_runs_where_numba_has_no_folder_for_its_cache():
    program = (
        "import numpy as np; from caveat.aperture.kernel import loops; state = loops.blocks(np.ones((6, 1)));"
        "loops.advance(np.zeros((1, 2), 'uint8'), np.array([2.0]), 0, 1.0, state, state, 1);"
        "print(state[0, 0])"
    )
    # This leaves numba only a folder that is not set, as if it could write in none of the others.
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | nowhere, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(1 + 2 * 1 / 2)


def test_wrong_arguments_are_named():
    with pytest.raises(CaveatError, match=r"xtrack\.Line; got str"):
        Tracker("lhc.json")
    with pytest.raises(CaveatError, match="num_turns"):
        Tracker(fodo()).track(xt.Particles(p0c=2e9), num_turns=-1)
