"""Study files, the configurations that they give, and lattices and error tables of the user's own."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from places import ROOT

xt = pytest.importorskip("xtrack")

import aperture_peers as peers  # noqa: E402

from caveat import CaveatError, CaveatWarning  # noqa: E402
from caveat.aperture import Machine, Simulator, Study, configurations, scan  # noqa: E402
from caveat.aperture.kernel.lattice import FIELD, HXL  # noqa: E402
from caveat.aperture.lattice.beams import KernelBeam  # noqa: E402
from caveat.aperture.lattice.loading import load_line  # noqa: E402

RING = '[lattice]\npreset = "small_ring"\n'
MADX = """
if (version >= 50401) {option, -rbarc;};  ! ealign, dx = 1;
KF = 0.2; KD = -0.21; KO = 0; SQ = 0;
QF: quadrupole, l=0.5, k1:=KF; QD: quadrupole, l=0.5, k1:=KD;
B: sbend, l=2, angle=0.02; MO: octupole, l=0.2, k3:=KO; MS: sextupole, l=0.2, k2:=SQ*SQ;
RF: rfcavity, volt=0, harmon=10;
RING: sequence, l=20;
QF1: QF, at=0.25; B1: B, at=5; MO1: MO, at=8; MS1: MS, at=9; QD1: QD, at=10.25; B2: B, at=15; RF1: RF, at=18;
endsequence;
"""
OWN = {
    "lattice": {"files": "ring.madx", "particle": "proton", "momentum": 26e9},
    "knobs": {"tunes": ["KF", "KD"], "parameters": {"octupoles": {"KO": 10.0}}},
    "parameters": {"qx": 0.18, "qy": 0.21, "octupoles": 3},
    "scan": {"angles": 2, "turns": 20, "step": 10},
}
TFS = """@ TYPE %06s "EFIELD"
* NAME b3 a4 beam
$ %s %le %le %le
not found 0 0 0
B1 2.0 1.0 0
"B2" -4 0 1
B2 9 9 2
"""
ERRORS = {"files": "wise-{seed}.tfs", "magnets": {"b[12]": 1}, "radius": 0.02}


@pytest.fixture
def own(tmp_path):
    """A study of the MAD-X ring, with some keys changed."""
    (tmp_path / "ring.madx").write_text(MADX)
    (tmp_path / "wise-3.tfs").write_text(TFS)

    def study(**sections):
        return Study.from_dict(OWN | {key: OWN.get(key, {}) | new for key, new in sections.items()}, tmp_path)

    return study


def only_setup(study):
    return Machine(study).configure(configurations(study).iloc[0].to_dict())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lattice is missing"),
        ("[lattice", "must be a TOML file"),
        ('[lattice]\npreset = "lep"', "lattice.preset.*'lhc' or 'small_ring'; got 'lep'"),
        ('[lattice]\npreset = "lhc"', "either files or"),
        ('[lattice]\nfiles = "absent.seq"', "must exist.*absent.seq"),
        (RING + "[scan]\nangels = 3", "scan.angels is unknown; did you mean angles"),
        (RING + "[scans]", "scans is unknown; did you mean scan"),
        (RING + "[scan]\nturns = 0", "scan.turns.*got 0"),
        (RING + "[scan]\nstep = nan", "scan.step"),
        (RING + "[scan]\nstep = 1e-6", "at most 1,000,000 particles"),
        (RING + "[scan]\nemittance = 2.5", "scan.emittance"),
        (RING + "[knobs.parameters]\nangle = {ko = 1}", "name of another column; got \\['angle'\\]"),
        (RING + "[parameters]\nqz = 1", "must be one of.*got 'qz'"),
        (RING + "[parameters]\nqx = {low = 2, high = 1}", "parameters.qx: low must not exceed"),
        (RING + "[parameters]\nqx = {low = 1, hihg = 2}", "did you mean high"),
        (RING + "[parameters]\nseed = 61", "seed must be one of 0, 1, 2, …, 60; got 61"),
        (RING + "[parameters]\nbeam = [1, 3]", "beam must be one of 1, 2; got 3"),
        (RING + "[parameters]\nchromaticity_x = 2", "matched together"),
        (RING + '[configurations]\nsampling = "sobol"', "needs a count"),
        (RING + "[configurations]\nlong_share = 0.1", "go together"),
        (RING + "[configurations]\ncount = 7\nseeds_per_setting = 2", "multiple of 4"),
        (RING + "[errors]\nmagnets = {'mb(' = 1}", "regular expression"),
        (RING, "The grid has 214,151,040 points"),
    ],
)
def test_mistakes_in_a_study_are_named(text, message, tmp_path):
    (tmp_path / "study.toml").write_text(text, encoding="utf-8-sig")
    with pytest.raises(CaveatError, match=message):
        configurations(Study.read(tmp_path / "study.toml"))


def test_the_papers_design(tmp_path):
    text = (ROOT / "examples" / "lhc_paper.toml").read_text()
    names = ["lhc.seq", "injection_optics.madx", "rotations_Q2_integral.tab"]
    for name in names + [f"injection_errors-emfqcs-{seed}.tfs" for seed in range(1, 61)]:
        (tmp_path / name).touch()
    (tmp_path / "study.toml").write_text(text)
    table = configurations(Study.read(tmp_path / "study.toml"))
    settings = table.groupby(["qx", "qy", "chromaticity", "octupole_current"])
    assert (len(table), settings.ngroups) == (5000, 500)
    assert (settings["seed"].nunique() == 5).all()
    assert (settings["beam"].sum() == 15).all()
    assert set(table["seed"]) == set(range(1, 61))
    assert set(table["qx"]) <= {round(62.1 + 0.005 * k, 3) for k in range(81)}
    assert set(table["octupole_current"]) == set(range(-40, 41, 5))
    assert table["turns"].value_counts().to_dict() == {100_000: 3215, 500_000: 1785}


def test_sobol_points_fill_the_space_evenly_and_random_ones_repeat():
    sobol = configurations(peers.small_ring(configurations={"sampling": "sobol", "count": 64}))
    assert np.histogram(sobol["qx"], 16, (4.1, 4.5))[0].tolist() == [4] * 16
    assert sobol["beam"].value_counts().tolist() == [32, 32]
    first, again, other = (
        configurations(
            peers.small_ring(configurations={"sampling": "random", "count": 9, "random_seed": seed})
        )
        for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first["qx"].isin(other["qx"]).any()


def test_a_whole_grid_and_a_table(tmp_path):
    parameters = peers.RING | {"qx": {"low": 4.2, "high": 4.3, "step": 0.05}, "seed": [2, 5]}
    grid = configurations(peers.small_ring(parameters=parameters))
    assert grid[["seed", "qx"]].to_numpy().tolist() == [[s, q] for s in (2, 5) for q in (4.2, 4.25, 4.3)]
    (tmp_path / "chosen.csv").write_text("qx;seed;turns\n4,21;7;50\n4,22;0;60\n")
    study = peers.small_ring(parameters=parameters, configurations={"table": tmp_path / "chosen.csv"})
    assert configurations(study).iloc[1].tolist() == [2, 1, 0, 4.22, 4.295, 15, 20, 60, 0]
    for table, message in [
        ({"qx": [4.2]}, "got no seed"),
        ({"qx": [4.2], "seed": [1], "Qy": [4.3]}, "got 'Qy'"),
        ({"qx": [4.2, None], "seed": [1, 1]}, "qx must be a number; got nan in row 2"),
        ({"qx": [4.2], "seed": [1.5]}, "seed must be a whole number"),
    ]:
        with pytest.raises(CaveatError, match=message):
            configurations(study, pd.DataFrame(table))


def test_a_madx_lattice_and_its_json_give_the_same_ring(own, tmp_path):
    env = xt.load(string=MADX, format="madx")
    (tmp_path / "ring.json.gz").write_bytes(gzip.compress(_json(env, tmp_path)))
    from_madx, from_json = (
        only_setup(own(lattice={"files": name})) for name in ("ring.madx", "ring.json.gz")
    )
    expected = from_json.features()
    for name, value in from_madx.features().items():
        # The fit of the second derivatives magnifies the rounding of the drifts' lengths.
        assert value == pytest.approx(expected[name], rel=1e-2 if "d2q" in name else 1e-6)
    assert from_madx.knobs["KO"] == 30
    np.testing.assert_allclose(from_madx.optics.tunes, [0.18, 0.21], atol=1e-6)


def _json(env, folder):
    env.to_json(folder / "plain.json")
    return (folder / "plain.json").read_bytes()


def test_a_table_of_errors_gives_the_field_that_it_describes(own):
    study = own(errors=ERRORS)
    assert study.space["seed"] == [3]
    table = only_setup(study).ring.lattice.table
    first, _, second, _ = table[table[:, HXL] != 0][:, FIELD:]
    # B = B₁ 10⁻⁴ (bₙ + i aₙ) (z/r)ⁿ⁻¹ = Σ (knl + i ksl) zⁿ/n!, for a slice that bends by 0.01.
    assert first[4] / 2 == pytest.approx(0.01 * 2e-4 / 0.02**2)
    assert first[7] / 6 == pytest.approx(0.01 * 1e-4 / 0.02**3)
    assert second[4] / 2 == pytest.approx(0.01 * -4e-4 / 0.02**2)


def test_a_correction_cancels_the_summed_error():
    machine = Machine(peers.small_ring())
    for seed in (1, 2):
        table = machine.configure(peers.RING | {"seed": seed}).ring.lattice.table
        sextupoles = table[table[:, HXL] != 0, FIELD + 4]
        assert abs(sextupoles.sum()) < 1e-12 < sextupoles.std()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lattice": {"variables": {"kff": 1}}}, "no variable 'kff'; it has kf"),
        ({"lattice": {"lines": "rign"}}, "no line 'rign'; it has ring"),
        ({"lattice": {"phase_between": ["qf1", "ip5"]}}, "no element 'ip5'"),
        ({"lattice": {"particle": None, "momentum": None}}, "needs lattice.particle"),
        ({"lattice": {"slices": {"mq.*": 2}}}, "'mq.\\*' matches none"),
        ({"lattice": {"variables": {"kf": 5}}}, "stable as loaded.*unstable"),
        ({"lattice": {"elements": {"rf1": {"volt": 1}}}}, "got 'volt'"),
        (
            {"lattice": {"elements": {"rf1": {"voltage": 1e6, "phase": 0}}}},
            "RF phase is the unstable one",
        ),
        ({"lattice": {"files": "wise-3.tfs"}}, "must define a sequence"),
        ({"lattice": {"thin": False}, "scan": {"backend": "kernel"}}, "a thick Quadrupole"),
        ({"knobs": {"tunes": ["kf", "ko"], "parameters": {"octupoles": {}}}}, "'ko' does not"),
        ({"errors": ERRORS | {"files": "none-{seed}.tfs"}}, "At least one file"),
        ({"errors": ERRORS | {"files": "ring.madx"}}, "must be a TFS table"),
        ({"errors": ERRORS | {"magnets": {"q[fd]1": 2}}}, "must list every magnet"),
        ({"errors": ERRORS | {"magnets": {"b1": 2}}}, "own main order"),
    ],
)
def test_mistakes_about_the_lattice_are_named(own, changes, message):
    with pytest.raises(CaveatError, match=message):
        only_setup(own(**changes))


def test_madx_files_are_read_as_madx_reads_them(own, tmp_path):
    madx = pytest.importorskip("cpymad.madx")
    texts = {
        "ring.madx": MADX.replace("MO1: MO,", "MO,") + "QD1, k1=-0.22; ! return;\nRETURN ;\nKO = 7; SQ = 2;",
        "strengths.madx": "KF = 0.23; /* ; return; */ MO, k3=5; return;\nKF = 0.5; notes that are not MAD-X",
    }
    with madx.Madx(stdout=False, cwd=tmp_path) as theirs:
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
            theirs.call(name)
        line, _ = load_line(own(lattice={"files": list(texts)}).lattice, 1)
        for name, strength in {"qf1": "k1", "qd1": "k1", "mo": "k3", "ms1": "k2"}.items():
            assert getattr(line[name], strength) == theirs.elements[name][strength]


@pytest.mark.parametrize(
    ("magnets", "message"),
    [({"lens": 1}, "own main order; got 1 for 'lens'"), ({"b.": 1}, "'b3', a slice or a replica")],
)
def test_errors_that_would_have_no_effect_are_refused(own, tmp_path, magnets, message):
    env = xt.load(string=MADX, format="madx")
    env.lines["ring"].append(
        [env.new("lens", xt.Multipole, knl=[0, 1e-3]), env.new("b3", "b2", mode="replica")]
    )
    _json(env, tmp_path)
    with pytest.raises(CaveatError, match=message):
        only_setup(
            own(lattice={"files": "plain.json"}, errors={"magnets": magnets, "random": {"b3": [1, 0, 0]}})
        )


def test_a_mistaken_pattern_is_named_under_a_preset_too():
    with pytest.raises(CaveatError, match="'quad' matches none"):
        Machine(peers.small_ring().changed(lattice={"slices": {"quad": 2}})).beam(1)


def test_a_knob_that_is_not_linear_goes_to_xtrack(own, tmp_path):
    study = own(knobs={"parameters": {"octupoles": {"SQ": 0.5}}})
    with pytest.warns(CaveatWarning, match="xtrack.*does not act linearly.*ms1"):
        squared = scan(study, tmp_path / "scan", workers=1, progress=False).configurations
    fixed = own(lattice={"variables": {"SQ": 1.5}}, parameters={"octupoles": 0})
    assert isinstance(Machine(fixed).beam(1), KernelBeam)
    assert squared["dqx_djx"][0] == pytest.approx(only_setup(fixed).features()["dqx_djx"], rel=1e-5)


def test_an_aperture_in_the_lattice_bounds_the_scan(own, tmp_path):
    env = xt.load(string=MADX, format="madx")
    env.lines["ring"].append("jaw", xt.LimitEllipse(a=0.016, b=0.016))
    _json(env, tmp_path)
    grid = {"step": 1, "turns": 50}
    bounded, free = (
        Simulator(own(lattice={"files": name}, scan=grid))({})[0] for name in ("plain.json", "ring.madx")
    )
    assert 5 < bounded["da_mean"] < 20
    assert free["censored_rays"] == 2


def test_a_prepared_lattice_is_kept_until_its_file_changes(own, tmp_path, monkeypatch):
    monkeypatch.setattr("caveat.aperture.lattice.cache.user_cache_path", lambda name: tmp_path / "cache")
    before = only_setup(own())
    with monkeypatch.context() as patch:
        patch.delattr("caveat.aperture.lattice.preparation.prepare")
        assert only_setup(own(parameters={"qx": 0.19})).optics.tunes[0] == pytest.approx(0.19, abs=1e-6)
    (kept,) = (tmp_path / "cache").glob("*/*.safetensors")
    kept.write_bytes(kept.read_bytes()[:500])
    assert only_setup(own()).features() == before.features()
    (tmp_path / "ring.madx").write_text(MADX.replace("k3:=KO", "k3:=2*KO"))
    assert only_setup(own()).features()["dqx_djx"] == pytest.approx(
        2 * before.features()["dqx_djx"], rel=1e-3
    )


@pytest.mark.parametrize("home", ["unwritable", "unknown"])
def test_a_lattice_is_prepared_where_there_is_no_cache(home, tmp_path, monkeypatch):
    def folder(name):
        if home == "unknown":
            raise RuntimeError("no home")
        return tmp_path / "a file" / name

    (tmp_path / "a file").touch()
    monkeypatch.setattr("caveat.aperture.lattice.cache.user_cache_path", folder)
    assert Machine(peers.small_ring()).configure(peers.RING).optics.tunes[0] == pytest.approx(4.27)


def test_a_simulator_pickles_as_its_study_alone():
    simulator = Simulator(peers.small_ring(scan={"angles": 2, "turns": 40}))
    row, rays = simulator(peers.RING)
    assert len(pickled := pickle.dumps(simulator)) < 5000
    assert pickle.loads(pickled)(peers.RING)[0] == row
    assert rays["turns"].tolist() == [30, 30, 40, 40]
    assert row["da_mean"] == rays["da"][2:].mean()
