"""Every field of every element, changed in turn: the result is the reference program's, or a refusal."""

import warnings

import numpy as np
import pytest

xt = pytest.importorskip("xtrack")

from caveat import CaveatError  # noqa: E402
from caveat.aperture import Tracker  # noqa: E402
from caveat.aperture.lattice.madx.sequence import build_line  # noqa: E402
from caveat.aperture.tracking.rings import coordinates_of  # noqa: E402

pytestmark = pytest.mark.usefixtures("cached_grammar")

FIELD = {"knl": [1e-4, 0.01, 0.3], "ksl": [1e-4, 0.01, 0.3], "knl_rel": [0, 0, 0], "ksl_rel": [0, 0, 0]}
FACES = {
    f"edge_{side}_{key}": value
    for side in ("entry", "exit")
    for key, value in {"angle": 0.02, "fint": 0.5, "hgap": 0.02}.items()
}
WAVE = {"voltage": 1e6, "frequency": 4e8, "phase": 0.3}
THIN = {
    "Drift": {"length": 1.0},
    "Device": {"length": 1.0},
    "Marker": {},
    "Multipole": FIELD | {"length": 0.5},
    "Multipole, curved": FIELD | {"length": 0.5, "hxl": 1e-3},
    "SimpleThinQuadrupole": {"knl": [0, 0.01]},
    "SimpleThinBend": {"knl": [0.0101], "hxl": 0.01, "length": 1.5},
    "DipoleEdge": {"k": 0.01, "e1": 0.1, "hgap": 0.03, "fint": 0.5},
    "Cavity": WAVE,
}
SLICED = {
    "Bend, sliced": FIELD | FACES | {"length": 2.0, "angle": 0.05, "k1": 0.01},
    "RBend, sliced": FIELD | FACES | {"length_straight": 2.0, "angle": 0.05, "k1": 0.01},
    "Quadrupole, sliced": FIELD | {"length": 1.0, "k1": 0.05},
    "Sextupole, sliced": FIELD | {"length": 1.0, "k2": 2.0},
    "Octupole, sliced": FIELD | {"length": 1.0, "k3": 200.0},
    "Multipole, sliced": FIELD | {"length": 1.0, "isthick": True},
    "Cavity, sliced": WAVE | {"length": 1.0},
}
DERIVED = ("order", "inv_factorial_order")
"""These only restate the length of `knl`, and xtrack would read past its end."""


def changes(element, random):
    """Each field that xtrack lists, as what to set it to: a moved number, or each of a switch's settings."""
    for field in element._XoStruct._fields:
        name, stored = field.name.lstrip("_"), getattr(element._xobject, field.name)
        if name in DERIVED or name.startswith(("dummy", "internal_record", "parent")):
            continue
        if isinstance(stored, float):
            yield name, (stored or 1e-2) * random.uniform(1.2, 1.5)
        elif hasattr(stored, "to_nparray"):
            yield name, stored.to_nparray() + random.uniform(1e-3, 2e-3, len(stored))
        else:
            settings = range(-1 if name.endswith("model") else 0, 9)
            yield from ((name, value) for value in settings if value != stored)


def line_with(case):
    element = getattr(xt, case.partition(",")[0])(**(THIN | SLICED)[case])
    line = xt.Line(elements={"before": xt.Drift(length=1), "it": element, "after": xt.Drift(length=1)})
    line.particle_ref = xt.Particles("proton", p0c=2e9)
    if case in SLICED:
        line.slice_thick_elements([xt.Strategy(None), xt.Strategy(xt.Teapot(3), name="it")])
    line.build_tracker()
    return line


@pytest.mark.parametrize("case", THIN | SLICED)
def test_the_kernel_equals_xtrack_or_declines_whatever_field_is_set(case):
    random, line = np.random.default_rng(0), line_with(case)
    start = xt.Particles(
        "proton",
        p0c=2e9,
        **{x: random.normal(size=5) * 2e-3 for x in ("x", "px", "y", "py", "zeta", "delta")},
    )
    memory, tracked = line._buffer.buffer, []
    untouched = memory.copy()
    parts = {type(each): each for each in map(line.get, ["it", *line.element_names[1:-1]])}
    trials = [(each, *change) for each in parts.values() for change in changes(each, random)]
    for element, name, value in [(None, "nothing", None), *trials]:
        memory[:] = untouched
        if element is not None and not set_as_a_user_can(element, name, value):
            continue
        ours, theirs = start.copy(), start.copy()
        try:
            Tracker(line, "kernel", threads=1).track(ours, 2)
        except CaveatError:
            continue
        line.track(theirs, num_turns=2)
        tracked.append(name)
        for each in (ours, theirs):
            each.sort(interleave_lost_particles=True)
        np.testing.assert_allclose(
            coordinates_of(ours), coordinates_of(theirs), rtol=1e-9, atol=1e-13, err_msg=f"{name} = {value}"
        )
    assert tracked[0] == "nothing"
    assert len(tracked) > 1 or case == "Marker"


def set_as_a_user_can(element, name, value):
    """A switch that takes words is set by its number. False where xtrack refuses the value."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if isinstance(value, np.ndarray):
                getattr(element, name)[:] = value
            elif isinstance(getattr(element, name), str) and isinstance(value, int):
                setattr(element, f"_{name}", value)
                getattr(element, name)
            else:
                setattr(element, name, value)
    except AttributeError, KeyError, ValueError, RuntimeError, NotImplementedError:
        return False
    return True


MADX_ELEMENTS = {
    "sbend": "l=2, angle=0.1, k1=0.02, e1=0.03, e2=0.05, hgap=0.03, fint=0.4",
    "rbend": "l=2, angle=0.1, k1=0.02, e1=0.03, e2=0.05, hgap=0.03, fint=0.4",
    "quadrupole": "l=1, k1=0.2, k1s=0.05",
    "sextupole": "l=0.5, k2=3, k2s=1",
    "octupole": "l=0.01, k3=5e4, k3s=1e4",
    "multipole": "knl={0.01, 0.1, 2}, lrad=1",
    "solenoid": "l=1, ks=0.2",
    "hkicker": "l=0.5, kick=1e-3",
    "vkicker": "kick=1e-3",
    "kicker": "hkick=1e-3, vkick=-5e-4",
    "tkicker": "l=0.5, hkick=1e-3, vkick=-5e-4",
    "rfcavity": "l=0.5, volt=2, lag=0.1, freq=400",
    "crabcavity": "volt=2, lag=0.1, freq=400",
    "dipedge": "h=0.05, e1=0.1, hgap=0.03, fint=0.4",
    "srotation": "angle=0.1",
    "xrotation": "angle=1e-3",
    "yrotation": "angle=1e-3",
    "translation": "dx=1e-3",
    "elseparator": "l=1",
    "collimator": "l=1",
}
START = {"x": 1e-3, "px": 1e-4, "y": -7e-4, "py": 2e-4}


@pytest.fixture(scope="module")
def madx(tmp_path_factory):
    folder = tmp_path_factory.mktemp("madx")
    with pytest.importorskip("cpymad.madx").Madx(stdout=False, cwd=folder) as process:
        process.input("beam, particle=proton, pc=20;")
        yield process


def passages(madx, name, definition):
    """The orbit and 4 × 4 matrix after one element: by xtrack from caveat's line, and by MAD-X."""
    madx.input(
        f"e{name}: {definition}; s{name}: sequence, l=4; e{name}, at=2; endsequence; use, sequence=s{name};"
    )
    line, _ = build_line(madx._libmadx, f"s{name}", backwards=False, charge=1.0)
    starts = np.array(list(START.values()))[:, None] + 1e-6 * np.c_[np.zeros(4), np.eye(4), -np.eye(4)]
    particles = xt.Particles("proton", p0c=20e9, **dict(zip(START, starts, strict=True)))
    line.track(particles)
    after = coordinates_of(particles)[:4]
    ours = np.r_[after[:, 0], particles.ptau[0], ((after[:, 1:5] - after[:, 5:]) / 2e-6).ravel()]
    twiss = madx.twiss(betx=1, bety=1, rmatrix=True, **START)
    matrix = [f"re{i}{j}" for i in range(1, 5) for j in range(1, 5)]
    return ours, np.array([twiss[column][-1] for column in (*START, "pt", *matrix)])


@pytest.mark.parametrize("kind", MADX_ELEMENTS)
def test_an_element_is_madxs_or_is_refused_whatever_attribute_is_set(madx, kind):
    plain = f"{kind}, {MADX_ELEMENTS[kind]}"
    before = passages(madx, kind, plain)
    np.testing.assert_allclose(*before, atol=1e-4)
    shared = set() if kind in ("sbend", "quadrupole") else set(madx.base_types.marker.cmdpar)
    wrong = []
    for key, default in madx.base_types[kind].cmdpar.items():
        if key in shared | {"at", "aper_vx", "aper_vy"} or isinstance(default.value, str):
            continue
        size = 1e-3 if key[0] == "d" or "kick" in key else 0.052
        value = {bool: "true", int: 2, float: size, list: "{0, 0.02}"}[type(default.value)]
        try:
            after = passages(madx, f"{kind}.{key}", f"{plain}, {key}={value}")
        except CaveatError as refusal:
            assert key in str(refusal) or "misalignment" in str(refusal)  # noqa: PT017
            continue
        ours, theirs = np.subtract(after, before)
        if kind == "sbend" and key in ("dx", "dy", "dtheta", "dphi"):
            # These change the matrix only through the second order of the edges, which are linear in xtrack.
            ours, theirs = ours[:4], theirs[:4]
        # The two programs differ in the higher orders of their maps, and so by a few per cent of a change.
        if not np.abs(ours - theirs).max() < 0.03 * np.abs(theirs).max() + 1e-8:
            wrong.append((key, np.abs(ours).max(), np.abs(theirs).max(), np.abs(ours - theirs).max()))
    assert not wrong
