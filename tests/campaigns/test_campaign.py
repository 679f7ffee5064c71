"""Campaigns from end to end: rounds, resuming, simulators of each kind, and the trust gate."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from places import ROOT, STORED
from problems import coverage, rmse, table, truth
from test_running import wait_until

import caveat
from caveat import CaveatError
from caveat.campaigns.campaign import Campaign
from caveat.campaigns.command import Command
from caveat.campaigns.file import CampaignFile
from caveat.campaigns.output import read_results
from caveat.campaigns.running import SimulationError
from caveat.campaigns.status import read_status
from caveat.design import diverse

BOUNDS = {"a": (0, 1), "b": (0, 1), "c": (0, 1)}
QUICK = {"network": "gp", "steps": 8, "rehearse": False}
QUICK_TOML = '[surrogate]\nnetwork = "mlp"\nsteps = 5\nmembers = 4\nrehearse = false\n'


@pytest.fixture(autouse=True)
def short_lists(monkeypatch):
    monkeypatch.setattr(diverse, "SHORTLIST_ROWS", 300)
    monkeypatch.setattr(diverse, "SCREENED_ROWS", 500)


def formula():
    """Made afresh, so that workers get it by value and need not import the tests."""
    return lambda x: {"y": np.sin(3 * x["a"]) + x["b"] ** 2 + 0.5 * x["a"] * x["c"], "pid": os.getpid()}


def campaign(folder, simulator=None, inputs=BOUNDS, targets="y", **options):
    usual = {"budget": 30, "initial": 10, "batch": 10, "surrogate": QUICK, "workers": 1, "progress": False}
    return Campaign(folder, simulator or formula(), inputs, targets, **usual | options)


def test_a_campaign_learns_reports_on_random_rows_and_goes_on_with_more_budget(tmp_path):
    model = campaign(tmp_path, budget=50, checks=20).run()
    first = read_status(tmp_path)
    assert (first.state, first.spent) == ("budget spent", 50)
    assert dict(first.results.origin.value_counts()) == {"check": 20, "chosen": 20, "initial": 10}
    assert list(first.curve.rows) == [10, 20, 30]
    np.testing.assert_allclose(first.results.y, truth(first.results))
    checks, working = first.results.query("origin == 'check'"), caveat.load(tmp_path / "working.caveat")
    assert first.curve.rmse.iloc[-1] == pytest.approx(rmse(working.predict(checks), checks.y))
    assert first.curve.coverage.iloc[-1] == coverage(working.estimate(checks), checks.y)
    assert (model.summary_.rows, model.summary_.held_out_rows) == (50, 20)
    test, answers = table(300, seed=1, noise=0)
    assert rmse(caveat.load(tmp_path / "model.caveat").predict(test), answers) < first.curve.rmse[0] / 3
    assert "Learning curve" in (tmp_path / "status.html").read_text()

    campaign(tmp_path, budget=55, checks=20).run()
    second = read_status(tmp_path)
    pd.testing.assert_frame_equal(second.results[:50], first.results)
    assert list(second.curve.simulations) == [30, 40, 50, 55]
    assert len(caveat.read_table(tmp_path / "results.csv")) == 55
    with pytest.raises(CaveatError, match=r"other settings: inputs\.a\.high"):
        campaign(tmp_path, inputs={**BOUNDS, "a": (0, 2)}).run()


def test_it_starts_from_a_table_and_stops_at_the_target_error(tmp_path):
    x, y = table(40, noise=0)
    start = x.assign(Y=y.where(y.index > 0), note="old")
    campaign(tmp_path, start=start, initial=None, budget=500, checks=12, target_error=0.1).run()
    status = read_status(tmp_path)
    assert (status.state, status.spent, list(status.curve.rows)) == ("target error reached", 12, [39])


def test_failures_are_recorded_and_a_small_space_is_used_up(tmp_path):
    def simulate(x):
        if x["n"] == 3 and not (tmp_path / "mended").exists():
            if x["kind"] == "r":
                time.sleep(600)
            return [np.nan, np.inf] if x["kind"] == "p" else 1 / 0
        return x["n"] ** 2, None if x["n"] == 5 else x["n"] + "pqr".index(x["kind"])

    inputs = {"n": (1, 8, 1), "kind": list("pqr"), "g": 9.81}
    options = {"budget": 99, "checks": 3, "timeout": 1, "surrogate": {**QUICK, "steps": 1}, "batch": 20}
    finite = campaign(tmp_path / "c", simulate, inputs, ["u", "v"], **options)
    finite.run()
    status = finite.status()
    assert (status.state, status.counts) == ("no new points left", {"done": 21, "failed": 2, "timeout": 1})
    assert not status.results.duplicated(["n", "kind"]).any()
    assert status.results.v.count() == 18
    assert "ZeroDivisionError" in str(status)
    (tmp_path / "mended").touch()
    assert finite.run(retry_failed=True).summary_.skipped == 0


def test_a_simulator_that_never_works_stops_the_campaign_until_it_is_mended(tmp_path):
    with pytest.raises(CaveatError, match=r"All 20 simulations failed.*must hold 'y'"):
        campaign(tmp_path, lambda x: {"z": 1}, budget=20, checks=10).run()
    campaign(tmp_path, budget=20, checks=10, surrogate={**QUICK, "steps": 1}).run()
    assert read_status(tmp_path).counts == {"done": 20}


def test_the_gate_simulates_only_what_it_cannot_trust_and_keeps_the_results(tmp_path):
    x, y = table(60, noise=0)
    gate = campaign(tmp_path, start=x.assign(y=y), budget=0)
    queries = pd.DataFrame({"a": [0.5, 3, 3, np.nan, x.a[0]], "b": x.b[0], "c": x.c[0]}).set_axis(
        list("vwxyz")
    )
    answers = gate.answer(queries, tolerance=0.5)
    assert list(answers.source) == ["surrogate", "simulation", "simulation", "none", "stored"]
    assert answers.y_lower["v"] < answers.y["v"] < answers.y_upper["v"] < answers.y["v"] + 0.5
    np.testing.assert_allclose(answers.y[1:], truth(queries)[1:], rtol=1e-14)
    assert "training range" in answers.reason["w"]
    strict = gate.answer(queries, tolerance=1e-12)
    assert list(strict.source) == ["simulation", "stored", "stored", "none", "stored"]
    assert gate.status().counts == {"done": 2}
    assert caveat.load(tmp_path / "model.caveat").summary_.rows == 61


def test_bars_hold_where_the_gate_has_learned_a_rougher_region(tmp_path):
    def simulate(x):
        return np.sin(3 * x["a"]) + x["b"] ** 2 + (x["a"] > 1) * 0.05 * np.sin(9999 * x["a"] * x["b"])

    rng = np.random.default_rng(1)
    x, first, later = (
        pd.DataFrame({"a": rng.random(rows) + low, "b": rng.random(rows)})
        for rows, low in [(60, 0), (60, 1), (300, 1)]
    )
    options = {"start": x.assign(y=simulate(x)), "budget": 0, "surrogate": {**QUICK, "steps": 15}}
    gate = campaign(tmp_path, simulate, {"a": (0, 2), "b": (0, 1)}, **options)
    gate.answer(first, tolerance=1e-12)
    answers = gate.answer(later, tolerance=10).query("source == 'surrogate'")
    assert len(answers) > 200
    assert simulate(answers).between(answers.y_lower, answers.y_upper).mean() > 0.85


def test_the_gate_tries_a_failed_query_again_if_asked_and_keeps_odd_outputs(tmp_path):
    def simulate(x):
        return {"y": float((tmp_path / "licence").read_text()), "seed": 2**70, "file": "a\udcff"}

    gate, query = campaign(tmp_path / "c", simulate, {"a": (0, 1)}, budget=0), {"a": 0.5}
    assert gate.answer(query, 1).source[0] == "none"
    (tmp_path / "licence").write_text("7")
    assert gate.answer(query, 1).source[0] == "none"
    assert gate.answer(query, 1, retry_failed=True).loc[0, ["y", "source"]].tolist() == [7, "simulation"]
    assert gate.status().results.seed.tolist() == [str(2**70)]
    with pytest.raises(CaveatError, match="column 'source'"):
        campaign(tmp_path / "d", inputs={"source": (0, 1)}).answer({"source": 0.5}, 1)


def test_a_pattern_of_categories_adds_to_those_of_the_bounds(tmp_path):
    inputs = {**BOUNDS, "k1": (1, 2, 1), "k2": (1, 2, 1), "seed": {"values": [1, 2], "categorical": True}}
    options = {"budget": 14, "surrogate": {**QUICK, "steps": 1, "categorical": ["k*"]}}
    model = campaign(tmp_path, inputs=inputs, **options).run()
    assert [name for name in model.summary_.inputs if "categories" in name] == [
        f"{name} (2 categories)" for name in ("k1", "k2", "seed")
    ]


def test_the_gate_simulates_everything_until_it_has_a_model(tmp_path):
    gate = campaign(tmp_path, lambda x: 6 // x["n"] + len("a" * x["n"]), {"n": (0, 9, 1), "g": 1}, budget=0)
    answers = gate.answer({"N": [2.0, 0, None]}, tolerance="5%")
    assert (list(answers.source), answers.y[0]) == (["simulation", "none", "none"], 5)
    assert "ZeroDivisionError" in answers.reason[1]
    assert gate.answer(pd.DataFrame({"n": []}), tolerance=1).empty


@pytest.mark.parametrize(
    "text",
    [
        'starting\n{"u": 1.5, "v": -2e3}\n',
        '{\n "u": 1.5,\n "v": -2000\n}',
        "u = 9\nstep 2\n  u = 1.5 MeV\r\nU = 300\nV: -2.0D+03\ndone\n",
        "u = 9\ru = 1.5\nv = -2000",
        "7 8\n1.5, -2000\n\n",
    ],
)
def test_a_commands_output_is_read_in_each_form(text):
    assert read_results(text, ["u", "v"]) == {"u": 1.5, "v": -2000}


def test_targets_that_differ_only_in_case_stay_apart():
    assert read_results("q = 1\nQ = 2", ["q", "Q"]) == {"q": 1, "Q": 2}
    assert read_results("Q = 2", ["q", "Q"]) == {"Q": 2}


@pytest.mark.parametrize("text", ["", "done", "1,5", "y = 1,5"])
def test_unclear_output_is_a_failure_and_never_a_number(text):
    with pytest.raises(SimulationError, match="must give y"):
        read_results(text, ["y"])


def test_a_commands_arguments_stay_text_and_its_failures_are_named(tmp_path):
    (tmp_path / "sim.sh").write_text(
        'printf %s "$1" > got; cat > seen; echo "y = $2" > out; echo oh >&2; exit $2'
    )
    command, hostile = Command(["sh", "sim.sh", "--k={k}", "{n}"], "out", tmp_path), "a; touch b $(id) {n}"
    assert command.run({"k": hostile, "n": 0}, ["y"], tmp_path / "run") == {"y": 0}
    assert (tmp_path / "run" / "got").read_text() == f"--k={hostile}"
    assert json.loads((tmp_path / "run" / "seen").read_text()) == {"k": hostile, "n": 0}
    with pytest.raises(SimulationError, match=r"exited with 3\. oh"):
        command.run({"k": "", "n": 3}, ["y"], tmp_path / "run")


def test_a_command_from_a_file_on_a_pool(run, tmp_path):
    table(40)[0].to_csv(tmp_path / "pool.csv", index=False)
    (tmp_path / "c.toml").write_text(
        'targets = "y"\nbudget = 20\nbatch = 9\npool = "pool.csv"\ntimeout = 60\n'
        f'[simulator]\ncommand = ["echo", "y = {{b}}"]\n{QUICK_TOML}'
    )
    assert run("learn", tmp_path / "c.toml", "--status")[1] == "Not started.\n"
    assert run("learn", tmp_path / "c.toml", "--workers", 1)[0] == 0
    results = read_status(tmp_path / "c").results
    assert list(results.y) == list(results.b)
    assert "Budget spent: 20 of 20" in run("learn", tmp_path / "c", "--status")[1]
    (tmp_path / "q.csv").write_text("a,b,c\n0.5,7,0.5\n")
    gate = ["learn", tmp_path / "c.toml", "--answer", tmp_path / "q.csv", "--tolerance", 0.1]
    assert "overwrite" in run(*gate, "-o", tmp_path / "pool.csv")[2]
    _, out, _ = run(*gate)
    assert pd.read_csv(io.StringIO(out))[["y", "source"]].to_numpy().tolist() == [[7, "simulation"]]


def test_an_aperture_study_is_a_simulator(run, tmp_path):
    aperture = pytest.importorskip("caveat.aperture")
    (tmp_path / "ring.toml").write_text(
        '[lattice]\npreset = "small_ring"\n[parameters]\nbeam = 1\nseed = [1, 2, 3]\n'
        "[scan]\nturns = 30\nangles = 3\nstep = 1.0\n"
    )
    (tmp_path / "c.toml").write_text(
        'targets = ["da_mean"]\nbudget = 16\ninitial = 8\nworkers = 1\n'
        f'[simulator]\nstudy = "ring.toml"\n[inputs]\nchromaticity = 2\nseed = [1, 2, 3]\n{QUICK_TOML}'
    )
    status, _, messages = run("learn", tmp_path / "c.toml")
    assert status == 0, messages
    assert "seed (3 categories)" in messages
    last = read_status(tmp_path / "c").results.query("origin == 'chosen' and status == 'done'").iloc[-1]
    settings = last[["seed", "qx", "qy", "chromaticity", "octupole_current"]].to_dict()
    assert (
        aperture.Simulator(aperture.Study.read(tmp_path / "ring.toml"))(settings)[0]["da_mean"]
        == last.da_mean
    )


LOGGING = """
import os, time
def simulate(x):
    folder = os.path.dirname(__file__)
    with open(f"{folder}/log", "a+") as log:
        print(x["a"], file=log, flush=True)
        log.seek(0)
        if len(log.readlines()) == 17:
            with open(f"{folder}/hung", "w") as file:
                print(os.getpid(), file=file)
            time.sleep(600)
    return x["a"] ** 2
"""


def logging_campaign(folder):
    """Its 17th simulation hangs, in the first round of chosen points."""
    (folder / "logging_simulator.py").write_text(LOGGING)
    (folder / "c.toml").write_text(
        'targets = "y"\nbudget = 20\nchecks = 5\ninitial = 10\nrule = "variance"\nworkers = 1\n[simulator]\n'
        f'function = "logging_simulator.py:simulate"\n[inputs]\na = {{low = 0, high = 1}}\n{QUICK_TOML}'
    )
    return folder / "c.toml"


def test_the_file_gives_the_model_its_limits(run, tmp_path):
    file = logging_campaign(tmp_path)
    file.write_text(file.read_text().replace("budget = 20", "budget = 16") + "limits = {y = [0, inf]}\n")
    assert run("learn", file)[0] == 0
    assert caveat.load(tmp_path / "c/model.caveat").summary_.limits == ["y is at least 0 (given)"]


def test_a_running_campaign_can_be_read_but_not_joined_and_survives_a_kill(run, tmp_path):
    file = logging_campaign(tmp_path)
    driver = subprocess.Popen([sys.executable, "-m", "caveat", "learn", file], stderr=subprocess.DEVNULL)
    try:
        wait_until((tmp_path / "hung").exists)
        status = read_status(tmp_path / "c")
        assert (status.state, status.counts, len(status.curve)) == ("running", {"done": 16, "waiting": 2}, 1)
        assert "Another process is writing" in run("learn", file)[2]
    finally:
        driver.kill()
        driver.wait()
    assert read_status(tmp_path / "c").state == "interrupted"
    assert run("learn", file)[0] == 0
    log = [float(line) for line in (tmp_path / "log").read_text().split()]
    assert log[:16] + log[17:] == list(read_status(tmp_path / "c").results.a)
    assert len(set(log)) == 20


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget", "budgit", "Did you mean budget"),
        ("budget = 20", "budget = 8", "15 in all"),
        ("budget = 20", "budget = ", "TOML"),
        ("budget = 20", "budget = 20\ntarget_error = {z = 1}", "must name targets"),
        ('"variance"', '"best"', "rule should be"),
        ('"y"', '"a"', "names of their own"),
        ("steps = 5", "limits = {z = [0, inf]}", "limits must name targets"),
        ("steps", "stpes", "surrogate.stpes is not a setting"),
        ("{low = 0, high = 1}", "[0, 1]", "range or two values"),
        ("{low = 0, high = 1}", "[0, 1, 0.1]", "stepped range or three values"),
        ("{low = 0, high = 1}", "{min = 0, max = 1}", "the keys are low, high"),
        ("high = 1}", "high = 1}\ntarget_error = 0.1", "target_error belongs above"),
        ("[simulator]", "[simulator]\ntimeout = 60", "timeout belongs above"),
        ("steps = 5", 'categorical = ["z*"]', "A pattern must match"),
        ('function = "logging_simulator.py:simulate"', 'command = ["echo", "{a:.3f}"]', "no format"),
        ('function = "logging_simulator.py:simulate"', 'command = ["echo", ">", "out"]', "No shell"),
        ("logging_simulator.py", "absent.py", "file must exist"),
        (":simulate", ":absent", "no attribute 'absent'"),
        ('function = "logging_simulator.py:simulate"', 'command = "echo {a}"', "list of arguments"),
        ('function = "logging_simulator.py:simulate"', 'command = ["echo", "{b}"]', "must name an input"),
        ('function = "logging_simulator.py:simulate"', 'command = ["./absent"]', "can be run"),
        ('function = "logging_simulator.py:simulate"', 'command = ["echo"]', "needs a timeout"),
    ],
)
def test_a_mistake_in_the_file_is_named(run, tmp_path, old, new, message):
    file = logging_campaign(tmp_path)
    file.write_text(file.read_text().replace(old, new))
    status, _, messages = run("learn", file)
    assert (status, message in messages) == (1, True), messages


def test_a_folder_under_the_home_directory_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    file = logging_campaign(tmp_path)
    file.write_text('folder = "~/runs"\n' + file.read_text())
    assert CampaignFile.read(file)[0].folder_from(file) == tmp_path / "home" / "runs"


@pytest.fixture
def stored(tmp_path):
    """Written in format 1, and killed with two points of its second round still to run."""
    return shutil.copytree(STORED, tmp_path / "stored") / "campaign-1.toml"


def test_a_stored_campaign_opens_whole_and_resumes(run, stored):
    folder = stored.with_suffix("")
    before = read_status(folder)
    assert (before.state, before.budget) == ("interrupted", 14)
    assert before.counts == {"done": 11, "failed": 1, "waiting": 2}
    assert dict(before.results.origin.value_counts()) == {"chosen": 6, "initial": 4, "check": 4, "start": 2}
    assert list(before.curve.simulations) == [8, 11]
    assert caveat.load(folder / "working.caveat").summary_.rows == 9

    assert run("learn", stored, "--budget", 16)[0] == 0
    after, settled = read_status(folder), before.results.query("status != 'waiting'")
    assert (after.state, after.spent) == ("budget spent", 16)
    pd.testing.assert_frame_equal(after.results.loc[settled.index], settled)
    pd.testing.assert_frame_equal(after.results[["a", "kind"]][:16], before.results[["a", "kind"]])
    pd.testing.assert_frame_equal(after.curve[:2], before.curve)
    done = after.results.query("status == 'done'")
    assert (len(done), list(done.y)) == (17, list(done.a))


def test_a_lowered_budget_holds_for_points_that_are_planned_already(run, stored):
    assert run("learn", stored, "--budget", 13)[0] == 0
    assert read_status(stored.with_suffix("")).counts == {"done": 12, "failed": 1, "waiting": 1}


@pytest.mark.parametrize("batch", ["000001.json", "000003.json"])
def test_a_folder_that_lacks_a_batch_is_refused(run, stored, batch):
    (stored.with_suffix("") / "batches" / batch).unlink()
    assert f"got no batches/{batch}" in run("learn", stored)[2]


def test_the_example_file_is_valid_and_its_simulator_runs():
    path = ROOT / "examples" / "campaign" / "beam.toml"
    file, section = CampaignFile.read(path)
    point = {"length": 2.0, "height": 0.1, "layers": 1, "material": "steel"}
    assert set(point) == set(file.inputs)
    assert section.build(path.parent)(point)["deflection"] == pytest.approx(
        1000 * 8 / (3 * 210e9 * 0.05e-3 / 12)
    )


def test_the_python_in_the_docs_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "campaigns.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert list(names["answers"].source) == ["surrogate", "simulation"]
