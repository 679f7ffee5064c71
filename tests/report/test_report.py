"""Whole reports, their plots, and the command."""

import re

import numpy as np
import pandas as pd
import pytest
from places import ROOT, STORED
from problems import quick, rmse, table
from report_reading import Parsed, drawn_texts

import caveat
from caveat.report import plots
from caveat.report.drawing import new_axis
from caveat.report.model_page import make_report
from caveat.report.slices import typical_point

OLD = STORED / "models" / "format-1-small.caveat"
SCRIPT, FORMULA, SUM = "<script>", "$x_$", "=1+1"


@pytest.fixture(scope="module")
def awkward():
    x, y = table(90)
    x = pd.DataFrame({SCRIPT: 10 ** (4 * x.a), SUM: np.where(x.b > 0.5, FORMULA, SCRIPT), "fixed": 2.5})
    return quick(network="mlp").fit(x[:60], y[:60].rename(FORMULA)), x.assign(**{FORMULA: y})[60:]


@pytest.fixture(scope="module")
def line():
    """Its data have a gap, from 2 to 5."""
    a = np.concatenate([np.linspace(1, 2, 30), np.linspace(5, 6, 30)])
    y = 3 * a + 0.1 * np.random.default_rng(0).standard_normal(60)
    return quick(network="gp").fit(pd.DataFrame({"a": a}), y)


def test_the_command_writes_every_section_and_names_stay_text(awkward, run, tmp_path):
    model, test = awkward
    model.save(tmp_path / "m.caveat")
    inputs, targets = tmp_path / "inputs.csv", tmp_path / "targets.csv"
    test.drop(columns=FORMULA).to_csv(inputs, index_label="run", sep=";", decimal=",")
    test[FORMULA][::-1].to_csv(targets, index_label="run")
    options = ["--target-table", targets, "--target", "$*", "-o", tmp_path / "r.html"]
    code, out, err = run("report", tmp_path / "m.caveat", inputs, *options)
    assert (code, out) == (0, "")
    page = Parsed((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert err.splitlines()[0] in page.texts
    trusted = test[model.estimate(test).trust == "trusted"]
    assert f"RMS error is {rmse(model.predict(trusted), trusted[FORMULA]):.3g} for" in " ".join(page.texts)
    assert "script" not in dict(page.tags)
    assert {SCRIPT, FORMULA, SUM, "always 2.5", "test, trusted", "How the model was made"} <= set(page.texts)
    labels = {text for plot in page.plots() for text in drawn_texts(plot)}
    assert {SCRIPT, FORMULA, SUM, f"True {FORMULA}", f"{SCRIPT}, highest"} <= labels
    assert {
        "Share covered",
        "Size of the error",
        "Covered at 90 %",
        "Share of the variation",
        "Step",
    } <= labels


def test_a_summary_in_a_notebook_keeps_names_as_text(awkward):
    summary = awkward[0].summary_
    shown = Parsed(summary._repr_html_())
    assert "script" not in dict(shown.tags)
    assert {FORMULA, f"{summary.targets[0].rmse:.3g}", f"{SCRIPT}, {SUM} (2 categories)"} <= set(shown.texts)


def test_a_model_of_format_1_gets_a_report():
    text = " ".join(Parsed(make_report(caveat.load(OLD), tolerance="2%").html()).texts)
    assert all(words in text for words in ("No test table", "no training curve", "meet your tolerance"))


def test_many_targets_are_all_tabled_and_the_worst_is_plotted():
    rng = np.random.default_rng(0)
    x = rng.random((30, 1))
    y = np.sin(x * np.linspace(1, 3, 49)) + np.where(np.arange(49) == 17, 0.1, 0.001) * rng.normal(
        size=(30, 49)
    )
    page = Parsed(make_report(quick(network="gp", rehearse=False).fit(x, y)).html())
    assert {f"y{target}" for target in range(49)} | {"y17: predicted against true."} <= set(page.texts)
    assert len(page.plots()) < 20


def test_a_slice_shows_the_predictions_the_verdicts_and_the_data(line):
    plots.plot_slice(axis := new_axis(), line)
    curves = {curve.get_label(): curve.get_xydata() for curve in axis.lines}
    for verdict in ("trusted", "extrapolated", "unreliable"):
        a, mean = curves[verdict][::2][np.isfinite(curves[verdict][::2, 1])].T
        estimate = line.estimate(a[:, None])
        assert set(estimate.trust) == {verdict}
        np.testing.assert_allclose(mean, estimate.mean)
    np.testing.assert_allclose([grey.get_bbox().intervalx for grey in axis.patches], [(1, 2), (5, 6)])


def test_one_input_with_gaps_gives_no_gaps_to_another():
    x, y = table(40)
    model = quick(network="gp", rehearse=False).fit(x.assign(b=np.arange(40) % 3 - 1), y)
    assert model.overview_.stretches("a").tolist() == [[x.a.min(), x.a.max()]]
    assert model.overview_.stretches("b").tolist() == [[-1, -1], [0, 0], [1, 1]]


def test_slices_pass_through_a_training_row_or_the_point_given(line, awkward):
    assert min(abs(typical_point(line)["a"] - edge) for edge in (2, 5)) < 1e-12
    point = typical_point(awkward[0], {SCRIPT: "30", SUM: FORMULA})
    assert point == {SCRIPT: 30, SUM: FORMULA, "fixed": 2.5}
    with pytest.raises(caveat.CaveatError, match="Slices need a known"):
        typical_point(awkward[0], {SUM: "gold"})


def test_plots_of_checks_draw_the_numbers(line):
    a = np.linspace(1.1, 1.9, 200)[:, None]
    estimate = line.estimate(a)
    # The true values are the predicted quantiles, so the calibration is exact.
    y = np.array([estimate.quantile((row + 0.5) / 200)[row] for row in range(200)])
    checks = plots.Checks(estimate, y)
    plots.plot_parity(axis := new_axis(), checks)
    points = axis.lines[-1].get_xydata()
    np.testing.assert_allclose(
        points[points[:, 0].argsort()], np.column_stack([y, estimate.mean])[y.argsort()]
    )
    plots.plot_calibration(axis := new_axis(), checks)
    np.testing.assert_allclose(*axis.lines[-1].get_data(), atol=0.011)
    plots.plot_errors(axis := new_axis(), checks)
    assert np.mean(np.greater(*axis.lines[1].get_data())) == 0.9
    plots.plot_residuals(axis := new_axis(), checks)
    assert np.mean(np.abs(axis.lines[-1].get_ydata()) < 1) == 0.9
    plots.plot_coverage(axis := new_axis(), checks)
    assert axis.patches[0].get_height() == 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "nope"], "can be plotted. The table has no column 'nope'. It has z."),
        (["--target-table", OLD.with_suffix(".csv")], "got no table"),
        (["--at", "nope=1"], "The input must be one of"),
        (["--at", "a=high"], "a is missing or not a finite number"),
        (["--level", "90"], "A level must lie between 0 and 1"),
        (["--group", "a"], "got no table"),
        ([OLD.with_suffix(".csv")], "The table has no column 'z'"),
        (["-o", OLD], "must not overwrite an input"),
    ],
)
def test_a_mistake_gets_a_message_and_no_file(run, tmp_path, arguments, message):
    code, _, err = run("report", OLD, "-o", tmp_path / "r.html", *arguments)
    assert (code, list(tmp_path.iterdir())) == (1, [])
    assert message in err


def test_the_python_in_the_manual_runs(tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "report.md").read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {})
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "study.html", "checks.pdf"}
