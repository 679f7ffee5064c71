"""The commands, as a user types them."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from problems import quick, rmse, table

import caveat
from caveat import progress

X, Y = table(80)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(y=Y).to_csv("runs.csv", index=False)
    quick().fit(X, Y).save("y.caveat")
    return tmp_path


def test_fit_sums_up_and_saves_what_python_would(run, folder):
    rows = X.assign(run=np.arange(80), config=np.arange(80) // 2, y=Y.mask(X.index == 3))
    rows.to_csv("runs.csv", index=False, sep=";", decimal=",")
    status, out, err = run(
        "fit",
        "runs.csv",
        "--target",
        "y",
        "--group",
        "config",
        "-o",
        "new.caveat",
        "--steps",
        20,
        "--seed",
        3,
    )
    assert (status, out) == (0, "")
    for text in (
        "79 used; 1 skipped",
        "a, b, c",
        "run (a running ID)",
        "40 groups of config",
        "RMSE",
        "coverage",
        "process",
    ):
        assert text in err
    same = caveat.Surrogate(steps=20, random_state=3).fit(X, rows.y, rows.config)
    np.testing.assert_array_equal(caveat.load("new.caveat").predict(X), same.predict(X))


def test_fit_takes_inputs_features_baselines_and_bounds(run, folder):
    X.assign(y=Y, z=-Y, bound=(Y > 1.8).astype(str)).to_csv("runs.csv", index=False)
    options = [
        "--input",
        "a",
        "--input",
        "B",
        "--feature",
        "ab = a * b",
        "--baseline",
        "ab",
        "--censored",
        "bound",
    ]
    status, _, err = run(
        "fit", "runs.csv", "--target", "y", "--target", "z", "-o", "new.caveat", "--steps", 20, *options
    )
    model = caveat.load("new.caveat")
    assert status == 0, err
    assert (model.inputs_, model.targets_, model.features) == (["a", "b"], ["y", "z"], {"ab": "a * b"})
    assert model.summary_.targets[0].censored == (Y > 1.8).sum() > 0
    scores = json.loads(run("evaluate", "new.caveat", "runs.csv", "--censored", "bound", "--json")[1])
    assert scores["y"]["all"]["rows"] == (Y <= 1.8).sum()


def test_predict_writes_the_inputs_then_the_estimate(run, folder):
    (folder / "new.csv").write_text("note,c,b,a\nfirst,0.5,0.5,0.5\nsecond,0.5,,0.5\nthird,0.5,0.5,9\n")
    status, out, _ = run("predict", "y.caveat", "new.csv", "--level", 0.68)
    written = pd.read_csv(io.StringIO(out))
    assert status == 0
    assert list(written) == [
        "note",
        "c",
        "b",
        "a",
        "y_pred",
        "y_std",
        "y_lower",
        "y_upper",
        "trust",
        "trust_reason",
    ]
    assert list(written.trust) == ["trusted", "unreliable", "unreliable"]
    np.testing.assert_allclose(written.y_upper, caveat.load("y.caveat").estimate(written).interval(0.68)[1])
    run("predict", "y.caveat", "new.csv", "-o", "out.csv", "--tolerance", "0.01%")
    assert "tolerance" in pd.read_csv("out.csv").trust_reason[0]
    assert "y_pred_input" in run("predict", "y.caveat", "out.csv")[1]


def test_an_unsupported_level_is_explained(run, folder):
    status, out, err = run("predict", "y.caveat", "runs.csv", "--level", 0.999)
    assert status == 0
    assert "Warning: The 99.9 % interval is infinite: 80 independent rows" in err
    assert np.isinf(pd.read_csv(io.StringIO(out)).y_upper).all()


def test_evaluate_prints_a_table_or_json(run, folder):
    scores = json.loads(run("evaluate", "y.caveat", "runs.csv", "--json")[1])["y"]
    assert scores["all"]["rmse"] == pytest.approx(rmse(caveat.load("y.caveat").predict(X), Y))
    text = run("evaluate", "y.caveat", "runs.csv")[1]
    assert all(name in text for name in [*scores, *scores["all"]])


def test_reach_is_a_table(run, folder):
    out = run("reach", "y.caveat", "--at", "a=0.5", "--at", "b=0.5", "--at", "c=0.5", "--along", "a")[1]
    reach = pd.read_csv(io.StringIO(out)).iloc[0]
    assert -1 < reach.lower < 0 < 1 < reach.upper < 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv --target y -o m.caveat", "absent.csv"),
        ("fit runs.csv --target yy -o m.caveat", "Did you mean 'y'?"),
        ("fit runs.csv --target y --input y -o m.caveat", "no other role"),
        ("fit runs.csv --target y -o runs.csv", "must not overwrite an input"),
        ("fit runs.csv --target y -o no/m.caveat", "folder of the output must exist"),
        ("fit runs.csv --target y -o m.caveat --method magic", "got 'magic'"),
        ("fit runs.csv --target y -o m.caveat --feature a*b", "NAME=VALUE"),
        ("predict runs.csv runs.csv", "not a caveat model"),
        ("predict y.caveat runs.csv --level 90", "such as 0.9"),
        ("predict y.caveat runs.csv --tolerance big", "positive number"),
        ("predict y.caveat runs.csv --tolerance z=1", "must name targets"),
        ("reach y.caveat --at a=0.5", "no column 'b'"),
    ],
)
def test_a_mistake_is_one_message(run, folder, arguments, message):
    status, out, err = run(*arguments.split())
    assert (status, out) == (1, "")
    assert message in err
    assert sorted(path.name for path in folder.iterdir()) == ["runs.csv", "y.caveat"]


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "caveat", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout
    assert "typer" in done.stderr
    assert "torch" not in done.stderr


def test_long_work_shows_its_progress(run, folder, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.0)
    err = run("fit", "runs.csv", "--target", "y", "-o", "new.caveat", "--steps", 2)[2]
    assert "Training: 100%" in err
    assert "Rehearsing extrapolation: 100%" in err


@pytest.mark.parametrize(("step", "kept"), [(1, False), (0.5, True)])
def test_a_group_that_is_a_setting_stays_an_input(run, folder, step, kept):
    X.assign(y=Y, energy=step * (X.index // 8)).to_csv("runs.csv", index=False)
    err = run("fit", "runs.csv", "--target", "y", "--group", "energy", "-o", "new.caveat", "--steps", 5)[2]
    assert ("energy" in caveat.load("new.caveat").inputs_) == kept
    assert ("only the group: energy" in err) != kept
