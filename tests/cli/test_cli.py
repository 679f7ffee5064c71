"""The commands, as a user types them."""

import io
import json
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from problems import quick, rmse, table

import caveat
from caveat.cli import predict
from caveat.encoding.columns import Columns
from caveat.io import progress, writing

X, Y = table(80)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(X, Y)


@pytest.fixture
def folder(tmp_path, monkeypatch, fitted):
    monkeypatch.chdir(tmp_path)
    X.assign(y=Y).to_csv("runs.csv", index=False)
    fitted.save("y.caveat")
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
    (folder / "new.csv").write_text("note,c,b,a\n007,0.5,0.5,0.5\n008,0.5,,0.5\n009,0.5,0.5,09\n")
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
    assert out.splitlines()[1].strip('"').startswith("007")
    assert written.y_pred.notna().tolist() == [True, False, True]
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
        ("fit runs.csv -o m.caveat", "--target must name"),
        ("fit runs.csv --target z* -o m.caveat", "pattern must match"),
        ("fit - --target-table - -o m.caveat", "for both"),
        ("fit absent.csv --target-table runs.csv -o runs.csv", "must not overwrite an input"),
        ("predict y.caveat runs.csv --names a,b", "each of the 4 columns"),
        ("predict y.caveat runs.csv --encoding klingon", "such as cp1252"),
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


def test_inputs_and_targets_in_two_files_with_no_header(run, folder):
    np.savetxt("in.txt", X)
    np.savetxt("out.txt", np.column_stack([Y, -Y, 2 * Y]))
    both = ["in.txt", "--target-table", "out.txt"]
    run(
        "fit",
        *both,
        "--target",
        "y0..y1",
        "--ignore",
        "x2",
        "-o",
        "m.caveat",
        "--steps",
        5,
        "--network",
        "mlp",
    )
    model = caveat.load("m.caveat")
    assert (model.inputs_, model.targets_) == (["x0", "x1"], ["y0", "y1"])
    scores = json.loads(run("evaluate", "m.caveat", *both, "--json")[1])
    predicted = model.predict(caveat.read_table("in.txt"))
    assert scores["y1"]["all"]["rmse"] == pytest.approx(rmse(predicted[:, 1], -Y))


def test_the_owners_missing_code(run, folder):
    X.assign(a=X.a.mask(X.index < 3, -200), y=Y.mask(X.index == 9, -200)).to_csv("runs.csv", index=False)
    command = [
        "fit",
        "runs.csv",
        "--target",
        "y",
        "-o",
        "m.caveat",
        "--missing",
        "-200",
        "--steps",
        "5",
        "--network",
        "mlp",
    ]
    assert "--skip-incomplete leaves out" in run(*command)[2]
    err = run(*command, "--skip-incomplete")[2]
    assert "3 of 80 rows" in err
    assert "76 used; 1 skipped" in err


def test_a_number_column_in_brackets_or_a_respelled_category_is_named(run, folder):
    command = ["fit", "runs.csv", "--target", "y", "-o", "m.caveat", "--steps", "5", "--network", "mlp"]
    X.assign(a=["(1)", "(2)", "(3)", "4"] * 20, y=Y).to_csv("runs.csv", index=False)
    assert "got '(1)' in column 'a', data row 1" in run(*command)[2]
    X.assign(k=["Steel", "steel", "b\u00e9ton", "be\u0301ton"] * 20, y=Y).to_csv("runs.csv", index=False)
    err = run(*command)[2]
    assert "'Steel' and 'steel' in 'k' are two categories" in err
    assert "k (3 categories)" in err


@pytest.mark.parametrize("form", ["{}%", "{}.5 mm", "${},200", "{} 200", "{}'200.5", "{},5"])
def test_an_input_saved_with_its_format_is_not_taken_for_a_label(run, folder, form):
    X.assign(a=[form.format(i + 1) for i in range(80)], y=Y).to_csv("runs.csv", index=False)
    assert (
        f"got {form.format(1)!r} in column 'a'"
        in run("fit", "runs.csv", "--target", "y", "-o", "m.caveat")[2]
    )


@pytest.mark.parametrize("form", ["{}/03/2024", "{}.03.2024", "{}.00.00", "{}_mm", "{}Pb", "2024-03-{}"])
def test_dates_and_names_that_start_with_a_number_are_labels(form):
    frame = X[:12].assign(note=[form.format(i + 10) for i in range(12)])
    columns = Columns.infer(frame, Y[:12].to_numpy()[:, None], np.arange(12), (), ())
    assert columns.left_out == {"note": "a text label"}


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_predicting_in_blocks_from_standard_input_changes_nothing(run, folder, monkeypatch, name):
    rows = X.assign(a=X.a.mask(X.index == 70, 9), note=[None] * 79 + ["=1+1"], n=pd.array([1] * 79 + [None]))
    rows.to_csv("new.csv", index=False)
    run("predict", "y.caveat", "new.csv", "-o", "whole.csv", "--level", 0.999)
    monkeypatch.setattr(predict, "PREDICTIONS_AT_ONCE", 32)
    with open("new.csv") as file:
        monkeypatch.setattr("sys.stdin", file)
        err = run("predict", "y.caveat", "-", "-o", name, "--level", 0.999)[2]
    assert err.count("Warning") == 1
    parts, whole = (caveat.read_table(each).fillna({"trust_reason": ""}) for each in (name, "whole.csv"))
    pd.testing.assert_frame_equal(parts, whole, rtol=1e-5)
    assert ",'=1+1," in (folder / "whole.csv").read_text().replace('"', "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_old_output_and_nothing_else(run, folder, monkeypatch, number):
    lines = writing._lines

    def interrupted(*arguments):
        yield from lines(*arguments)
        signal.raise_signal(number)

    monkeypatch.setattr(writing, "_lines", interrupted)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    (folder / "out.csv").write_text("old")
    before = signal.signal(number, signal.default_int_handler)
    try:
        assert run("predict", "y.caveat", "runs.csv", "-o", "out.csv") == (128 + number, "", "")
    finally:
        signal.signal(number, before)
    assert (folder / "out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["out.csv", "runs.csv", "y.caveat"]


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_a_full_disk_is_one_message(run, folder, name):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
    try:
        status, _, err = run("predict", "y.caveat", "runs.csv", "-o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (status, err) == (1, f"Error: Cannot write {name}: File too large.")
    assert sorted(os.listdir()) == ["runs.csv", "y.caveat"]


def test_a_closed_pipe_is_silent_and_a_redirection_spares_the_input(folder):
    command = [sys.executable, "-m", "caveat", "predict", "y.caveat", "runs.csv"]
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
    with open("runs.csv", "a") as file:
        assert b"must not overwrite" in subprocess.run(command, stdout=file, stderr=subprocess.PIPE).stderr
