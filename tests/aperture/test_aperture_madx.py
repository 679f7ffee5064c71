"""A study's MAD-X files give the ring that MAD-X sees, and can do nothing else."""

import gzip
import json
import shutil
import sys
import warnings

import numpy as np
import pytest
from places import STORED

xt = pytest.importorskip("xtrack")
Madx = pytest.importorskip("cpymad.madx").Madx

from caveat import Campaign, CaveatError, CaveatWarning  # noqa: E402
from caveat.aperture import Machine, Scan, Study, Tracker, scan  # noqa: E402
from caveat.aperture.kernel.lattice import FIELD, HXL  # noqa: E402
from caveat.aperture.lattice.loading import load_line  # noqa: E402
from caveat.aperture.learning import StudySimulator, bounds_of  # noqa: E402
from caveat.aperture.tracking.rings import coordinates_of  # noqa: E402
from caveat.campaigns.running import Outcome, Results  # noqa: E402

pytestmark = pytest.mark.usefixtures("cached_grammar")

CELL = "qf, at={}+0.25; ms, at={}+1; mb, at={}+3; qd, at={}+5.25; mb, at={}+8;"
DEFINITIONS = """
beam, particle=proton, pc=20;
kf = 0.61; kd = -0.53; ks = 0.1; dq = 0;
qf: quadrupole, l=0.5, k1:=kf; qd: quadrupole, l=0.5, k1:=kd+dq; ms: sextupole, l=0.2, k2:=ks;
mb: sbend, l=2, angle=twopi/16, e1=0.05, e2=0.1, hgap=0.03, fint=0.5;
hk: hkicker, kick=2e-4; cav: rfcavity, volt=0.2, harmon=8, lag=0.5;
"""
SEQUENCE = f"""ring: sequence, l=80;
{" ".join(CELL.replace("{}", str(10 * cell)) for cell in range(8))}
hk, at=79.3; cav, at=79.6; endsequence;
"""
RING = DEFINITIONS + SEQUENCE
ERRORS = "use, sequence=ring; select, flag=error, range=qd[3];"
SMALL = {"angles": 3, "turns": 20, "step": 10}


@pytest.fixture
def study(tmp_path):
    def of(text=RING, lattice=None, **sections):
        (tmp_path / "ring.madx").write_text(text)
        content = {"lattice": {"files": "ring.madx"} | (lattice or {}), "scan": SMALL} | sections
        return Study.from_dict(content, tmp_path)

    return of


def madx_twiss(text, folder):
    """Tunes, largest orbits and synchrotron tune."""
    (folder / "peer.madx").write_text(text)
    with Madx(stdout=False, cwd=folder) as madx:
        madx.call("peer.madx")
        if "ring" not in madx.sequence or not madx.sequence.ring.is_expanded:
            madx.use("ring")
        twiss = madx.twiss(sequence="ring", rmatrix=True)
        turn = np.array([[twiss[f"re{i}{j}"][-1] for j in range(1, 7)] for i in range(1, 7)])
        qs = np.abs(np.angle(np.linalg.eigvals(turn))).min() / (2 * np.pi)
        return np.array([twiss.summary.q1, twiss.summary.q2, *np.abs([twiss.x, twiss.y]).max(axis=1), qs])


# Each ring starts MAD-X twice, so changes that do not hide one another share a ring.
VARIANTS = {
    "plain, with a division by zero": RING + "dq := 0*kf/unset;",
    "zeros after a definition, and another element's length": RING
    + "hk, kick=0; cav, volt=0; dq = 0.004/qd->l;",
    "another element's strength, and a gradient in the bends": RING
    + "qd, k1:=-0.9*qf->k1*20/beam->pc; mb, k1=-0.01;",
    "fringes and a taper": RING.replace("fint=0.5", "fint=0.5, fintx=-1, kill_ent_fringe") + "qf, ktap=0.01;",
    "rbend": RING.replace("sbend", "rbend"),
    "rbarc": "option, rbarc=false;" + RING.replace("sbend", "rbend"),
    "an ion": RING.replace("particle=proton, pc=20", "particle=ion, mass=193.7, charge=82, pc=4000"),
    "a class that changes": DEFINITIONS + "qf, l=0.48; q2: qf;" + SEQUENCE.replace("qf, at=0+", "q2, at=0+"),
    "seqedit": RING + "seqedit, sequence=ring; remove, element=ms[2]; move, element=qd[1], by=0.2; endedit;",
    "control": RING
    + "up(k): macro={k=k*1.01;}; n=0; while (n<2) {n=n+1; if (n>1) {exec, up(kf);}} stop; kf=0;",
    "a line": DEFINITIONS + "d: drift, l=1.25; c: line=(qf,d,mb,d,qd,d,mb,d); ring: line=(8*c,hk,cav);",
    "ealign": RING + ERRORS + "ealign, dx=1e-4, dy=2e-4, dpsi=1e-3, dtheta=1e-3, dphi=1e-3;",
    "efcomp": RING + ERRORS + "efcomp, dkn={0, 2e-3}, dks={0, 1e-3};",
    "efcomp on a bend": RING + ERRORS.replace("qd", "mb") + "efcomp, dkn={1e-4};",
    "efcomp after makethin": RING
    + "use, sequence=ring; makethin, sequence=ring;"
    + ERRORS
    + "efcomp, dkn={1e-4, 2e-3, 0.1}, dks={1e-5};",
    "match": RING
    + "use, sequence=ring; match; global, q1=2.2, q2=1.7; vary, name=kf; vary, name=kd; lmdif; endmatch;"
    + "twiss, file='twiss.tfs'; ks = table(summ, q1)/20;",
    "makethin": RING + "use, sequence=ring; select, flag=makethin, slice=2; makethin, sequence=ring;",
}


@pytest.mark.parametrize("name", VARIANTS)
def test_the_ring_is_the_one_that_madx_sees(name, study, tmp_path):
    line, _ = load_line(study(VARIANTS[name], {"lines": "ring"}).lattice, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["ring.madx"]
    expected = madx_twiss(VARIANTS[name].partition("stop;")[0], tmp_path)
    twiss = line.twiss(method="6d" if line["cav"].voltage else "4d")
    np.testing.assert_allclose([twiss.qx, twiss.qy], expected[:2], atol=1e-4)
    np.testing.assert_allclose(np.abs([twiss.x, twiss.y]).max(axis=1), expected[2:4], rtol=5e-3, atol=1e-8)
    assert (twiss.qs if line["cav"].voltage else 0) == pytest.approx(expected[4], rel=2e-3, abs=1e-6)


@pytest.mark.parametrize("told", ["by the beam", "by the study"])
def test_a_reversed_sequence_is_the_ring_of_bv_minus_one(told, study, tmp_path):
    text = RING.replace("kf = 0.61; kd = -0.53", "kf = -0.61; kd = 0.53").replace("volt=0.2", "volt=0")
    backwards = text.replace("pc=20", "pc=20, bv=-1")
    given = study(backwards) if told == "by the beam" else study(text, {"reverse": ["RING"]})
    line, _ = load_line(given.lattice, 1)
    twiss = line.twiss4d()
    assert line.element_names[1] == "cav"
    np.testing.assert_allclose([twiss.qx, twiss.qy], madx_twiss(backwards, tmp_path)[:2], atol=3e-5)


def test_knobs_work_through_other_variables_and_elements(study, tmp_path):
    text = RING + "kf := 0.61 + up/qf->l; qd, k1 := -0.87*qf->k1 + down;"
    knobs = {"knobs": {"tunes": ["up", "down"]}, "parameters": {"qx": 2.22, "qy": 1.71}}
    found = Machine(study(text, {"slices": {".*": 40}}, **knobs)).configure({}).knobs
    turned = text + "cav, volt=0; up = {up}; down = {down};".format(**found)
    np.testing.assert_allclose(madx_twiss(turned, tmp_path)[:2], [2.22, 1.71], atol=2e-4)


def test_a_studys_variables_move_elements_and_may_be_unset_in_the_files(study):
    text = RING.replace("hk, at=79.3", "hk, at:=79.3+further") + "spare: rfcavity, lag:=other_beam;"
    line, _ = load_line(study(text, {"variables": {"further": 0.1, "OTHER_BEAM": 0.5}}).lattice, 1)
    assert line.get_table()["s", "hk"] == pytest.approx(79.4)
    for name in ("qf", "k1"):
        with pytest.raises(CaveatError, match=f"no variable '{name}'"):
            load_line(study(text, {"variables": {name: 1}}).lattice, 1)


def test_a_thin_solenoid_loads_only_while_it_is_off(study):
    text = RING.replace("hk, at", "cooler: solenoid, ks:=on, ksi:=on/2, at=79.1; hk, at")
    Machine(study(text)).beam(1)
    with pytest.raises(CaveatError, match="no length on the solenoid 'cooler'"):
        Machine(study(text + "on = 0.1;")).beam(1)
    with pytest.raises(CaveatError, match="got a knob that powers one"):
        Machine(study(text, knobs={"parameters": {"k": {"on": 1}}}, parameters={"k": 0.1})).beam(1)


def test_called_files_are_found_unpacked_and_watched(study, tmp_path, monkeypatch):
    (parts := tmp_path / "my parts").mkdir()
    (parts / "Ring.seq.gz").write_bytes(
        gzip.compress((RING + "call, file='my parts/k.str'; return; x").encode())
    )
    (parts / "k.str").write_text("kf = 0.6; ! it's lower\n")
    text = 'CALL, FILE="my parts/Ring.seq.gz"; if (kf > 1) {call, file="absent"; system, "true";}'
    monkeypatch.chdir(parts)
    before = study(text).fingerprint(), Machine(study(text)).configure({}).optics.tunes
    assert load_line(study(text).lattice, 1)[0]["qf"].k1 == 0.6
    (parts / "k.str").write_text("kf = 0.62;")
    assert study(text).fingerprint() != before[0]
    assert Machine(study(text)).configure({}).optics.tunes[0] > before[1][0] + 0.01


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ('system, "touch {}/made";', "must not run programs.*`system"),
        ('if (kf > 0) {{ removefile, file="{}/ring.madx"; }}', "must not run programs.*`removefile"),
        ('save, sequence=ring, file="{}/made";', "must not run programs.*`save"),
        ('call, file="absent.str";', "called file must exist.*absent.str"),
        ('call, file="ring.madx";', "must not call itself"),
        ("if (kf > 0) {{ return; }}", "`return` must stand outside"),
        ("use, sequence=ring, range=hk/cav;", "whole sequence.*range=hk/cav"),
        ("qf, k7=1;", "MAD-X stopped at `qf, k7=1;` in ring.madx: .*k7"),
        ("if (kf > 0) {{ stop; }}", "must not stop MAD-X"),
        ("qf, knl={{0, 0.003}};", "`knl=.*on the quadrupole 'qf'"),
        ("qf, l=9;", "MAD-X stopped at `use.*negative drift"),
        (ERRORS + "efcomp, dks={{1e-4}};", r"`dks\[0\]`.*on the quadrupole 'qd'"),
        ("mb, h1=0.1;", "`h1=0.1` on the sbend 'mb'"),
        ("kf := 0.61 + 0.001*gauss();", "`kf := .*gauss"),
        ("beam, radiate;", "must not radiate"),
    ],
)
def test_what_cannot_be_done_is_named_briefly(added, message, study, tmp_path, capfd):
    with pytest.raises(CaveatError, match=message) as refusal:
        load_line(study(RING + added.format(tmp_path)).lattice, 1)
    assert len(str(refusal.value)) < 300
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == ["ring.madx"]


@pytest.mark.skipif(sys.platform != "linux", reason="relies on a shell that loads libraries")
@pytest.mark.parametrize("use", ['system, "touch {}/made"', 'save, sequence=ring, file="{}/made"'])
def test_madx_can_open_no_file_even_for_a_statement_that_was_let_through(use, study, tmp_path, monkeypatch):
    monkeypatch.setattr("caveat.aperture.study.madx_text._objection", lambda command, text: "")
    given = study(RING + use.format(tmp_path) + ";")
    try:
        load_line(given.lattice, 1)
    except CaveatError as refusal:
        assert "MAD-X stopped" in str(refusal)  # noqa: PT017
    assert not (tmp_path / "made").exists()


def test_what_madx_passes_over_is_told(study):
    text = RING.replace("hk, at", "jaw: rcollimator, xsize=0.01, at=79.1; hk, at") + "qff, k1=0.5;"
    first, second = load_line(study(text).lattice, 1)[1]
    assert "qff" in first
    assert "'jaw'" in second


def test_an_aperture_given_later_stops_particles(study):
    line, _ = load_line(study(RING + "qf, apertype=ellipse, aperture={0.02, 0.01};").lattice, 1)
    particles = line.build_particles(x=[0.019, 0.021, 0, 0], y=[0, 0, 0.009, 0.011])
    line.track(particles, ele_stop=2)
    assert sorted(particles.particle_id[particles.state > 0]) == [0, 2]


def test_a_strength_that_is_not_a_number_is_named(tmp_path):
    line = xt.Line(elements={"cooler": xt.UniformSolenoid(length=1, ks=np.nan)})
    line.to_json(tmp_path / "ring.json")
    lattice = {"files": "ring.json", "particle": "proton", "momentum": 1e9}
    with pytest.raises(CaveatError, match="ks must be a number; got NaN for 'cooler'"):
        Machine(Study.from_dict({"lattice": lattice}, tmp_path)).beam(1)


def test_a_line_with_a_beam_statement_tracks():
    line = xt.load(string=RING + "beam, particle=proton, pc=20;", format="madx").lines["ring"]
    line.slice_thick_elements([xt.Strategy(xt.Teapot(2))])
    ours = line.build_particles(x=[1e-3, 2e-3], y=1e-3)
    theirs = ours.copy()
    Tracker(line, "kernel").track(ours, 20)
    line.track(theirs, num_turns=20)
    np.testing.assert_allclose(coordinates_of(ours), coordinates_of(theirs), atol=1e-11)


@pytest.mark.parametrize("form", ["MAD-X", "JSON"])
def test_each_placement_of_a_magnet_has_its_slices_and_its_own_random_errors(form, study, tmp_path):
    text, lattice = RING + "cav, volt=0;", {"slices": {"mb": 16, "q.": 16}}
    if form == "JSON":
        load_line(study(text).lattice, 1)[0].to_json(tmp_path / "ring.json")
        lattice["files"] = "ring.json"
    errors = {"magnets": {"mb": 1, "qf": 2}, "random": {"b4": [0, 1, 0]}, "seeds": 1}
    knobs = {"knobs": {"parameters": {"k": {"kf": 1}}}, "parameters": {"k": 0.6}}
    machine = Machine(study(text, lattice, errors=errors, **knobs))
    tunes = machine.configure({"seed": 0}).optics.tunes
    np.testing.assert_allclose(tunes, madx_twiss(text + "kf = 0.6;", tmp_path)[:2], atol=3e-4)
    table = machine.configure({"seed": 1}).ring.lattice.table
    octupoles = table[table[:, HXL] != 0, FIELD + 6].reshape(16, 16)
    assert (octupoles == octupoles[:, :1]).all()
    assert len(set(octupoles[:, 0])) == 16


def test_a_scan_tells_each_time_that_slicing_has_moved_the_tunes(study, tmp_path, run):
    text = RING + "cav, volt=0;"
    thick = madx_twiss(text, tmp_path)[0]
    with pytest.warns(CaveatWarning, match=f"Slicing changes beam 1: it moves qx from {thick:.4f} to"):
        scan(study(text), tmp_path / "first", workers=1, progress=False)
    (tmp_path / "study.toml").write_text('[lattice]\nfiles = "ring.madx"\n[scan]\nturns = 5\nangles = 1')
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("caveat.aperture.lattice.preparation.prepare")
        code, _, err = run("aperture", "scan", tmp_path / "study.toml", "--estimate")
    assert code == 0
    assert "Warning: Slicing changes beam 1" in err
    assert not Machine(study(text.replace("twopi/16", "0.01"), {"slices": {".*": 20}})).remarks(1)


def test_a_campaign_goes_on_only_with_the_ring_that_it_began_with(tmp_path, run):
    (tmp_path / "ring.madx").write_text(RING.replace("twopi/16", "0.01") + "cav, volt=0;")
    (tmp_path / "study.toml").write_text(
        '[lattice]\nfiles = "ring.madx"\nslices = {".*" = 20}\n[knobs.parameters]\nk = {kf = 1}\n'
        "[parameters]\nk = {low = 0.6, high = 0.62}\n[scan]\nangles = 3\nturns = 20\nstep = 10"
    )
    (tmp_path / "c.toml").write_text('targets = ["da_mean"]\nbudget = 20\n[simulator]\nstudy = "study.toml"')
    study, folder = Study.read(tmp_path / "study.toml"), tmp_path / "c"

    def ask():
        campaign = Campaign(
            folder, StudySimulator(study), bounds_of(study), "da_mean", workers=1, progress=False
        )
        return campaign.answer({"beam": 1, "seed": 0, "k": 0.61}, tolerance=0.1)

    first = ask()
    assert ask().da_mean.equals(first.da_mean)
    # As an earlier release would have left it, which read another ring in the same files.
    results = Results(folder)
    ((key, outcome),) = results.outcomes().items()
    results.add([Outcome(key, "done", "", 1.0, json.dumps(outcome.row | {"reached_qy": 1.77}))])
    with pytest.raises(CaveatError, match=r"another ring.*reached_qy was 1\.77"):
        ask()
    code, _, messages = run("learn", tmp_path / "c.toml")
    assert code == 1
    assert "reached_qy was 1.77" in messages
    assert list(results.outcomes()) == [key]


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("same", None),
        ("misread", "another ring.*for config 1, reached_qx was"),
        ("shared_errors", "random_errors_for_each_placement_of was None and is now \\['mb'\\]"),
    ],
)
def test_a_scan_of_0_3_0_goes_on_only_with_the_ring_that_it_began_with(name, refusal, tmp_path):
    folder = shutil.copytree(STORED / "madx_scans", tmp_path / "stored") / name
    content = json.loads((folder.parent / "studies.json").read_text())[name]
    study, before = Study.from_dict(content, folder.parent), Scan(folder).configurations
    assert before["status"].tolist() == ["done", "waiting"]
    with warnings.catch_warnings(action="ignore", category=CaveatWarning):
        if refusal is None:
            assert (scan(study, folder, workers=1, progress=False).configurations["status"] == "done").all()
            return
        with pytest.raises(CaveatError, match=refusal):
            scan(study, folder, workers=1, progress=False)
    assert Scan(folder).configurations.equals(before)
