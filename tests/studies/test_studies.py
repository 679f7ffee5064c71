"""`compare`, `tune` and the nuclear study."""

import numpy as np
import pandas as pd
import pytest
from problems import quick, rmse, table
from scipy import stats

import caveat
from caveat import CaveatError
from caveat.io import progress
from caveat.methods.published import search
from caveat.model.arguments import FitArguments
from caveat.nuclear import read_masses
from caveat.nuclear.study import plan
from caveat.nuclear.study.run import run_study
from caveat.options import Options
from caveat.studies.comparison import contest
from caveat.studies.comparison.plots import divergence_from_gaussian
from caveat.studies.comparison.scores import with_errors
from caveat.studies.comparison.split import Split

SMALL = {"members": 4, "passes": 8, "steps": 30, "width": 8, "progress": False}


def grouped(groups=100):
    x, y = table(groups)
    rows = x.assign(y=y, config=np.arange(groups)).iloc[np.arange(2 * groups) // 2].reset_index(drop=True)
    turn = np.arange(2 * groups) % 2
    return rows.assign(turn=turn, y=rows.y + 0.1 * turn + 0.02 * np.sin(np.arange(2 * groups) ** 2))


def compare(rows, output, **options):
    return caveat.compare(
        rows[["a", "b", "c", "turn"]], rows.y, rows.config, output=output, **SMALL | options
    )


@pytest.fixture(scope="module", autouse=True)
def smaller():
    """Fewer rates and a quicker default: these tests are of the protocol."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "RATES", np.array([0.01, 0.2]))
        fit = caveat.Surrogate.fit

        def brief(model, *data, **named):
            if model.method == "ensemble" and model.steps is None:
                model.set_params(steps=20, network="mlp", members=4)
            return fit(model, *data, **named)

        patch.setattr(caveat.Surrogate, "fit", brief)
        yield


@pytest.fixture(scope="module")
def compared(tmp_path_factory, smaller):
    folder = tmp_path_factory.mktemp("compare")
    return compare(grouped(), folder, also=["constant"]), folder


def test_the_tables_hold_the_papers_scores_of_each_method(compared):
    comparison, folder = compared
    assert len(comparison.landscape) == 63 * 2
    table1, table2 = (pd.read_csv(folder / f"table{number}.csv") for number in (1, 2))
    assert len(table2) == 8
    test = comparison.rows[comparison.rows.part == "test"]
    plain = caveat.load(folder / "steps" / "dropout.caveat")
    x, chosen = comparison.inputs.loc[test.index], comparison.chosen.iloc[0]
    passes = plain.predict_members(x, list(chosen.sites), chosen.rate, 8)
    mean, sigma = passes.mean(axis=0), passes.std(axis=0)
    error = np.abs(plain.predict_members(x, rate=0)[0] - grouped().y[test.index])

    lines = table1[(table1.method == "dropout (best Pearson)") & (table1.set == "test")].set_index("error")
    assert lines.Pearson["absolute"] == pytest.approx(stats.pearsonr(sigma, error).statistic, abs=1e-4)
    ratios = sigma / np.abs(mean) / (error / test.truth.abs())
    assert lines["log-RMSE"]["relative"] == pytest.approx(np.sqrt(np.mean(np.log10(ratios) ** 2)), abs=1e-4)
    line = table2.set_index("method").loc["dropout (best Pearson)"]
    assert line["95 %"] == pytest.approx(100 * np.mean(np.abs(test.truth - mean) <= 1.959964 * sigma))
    assert (folder / "report.html").read_text().count("<img") == 18


def test_test_rows_play_no_part_in_training_or_choosing(compared, tmp_path):
    comparison, _ = compared
    rows = grouped()
    assert rows.config.groupby(comparison.rows.part).nunique().to_dict() == {"test": 10, "validation": 10}
    assert comparison.rows.part.value_counts().to_dict() == {"test": 20, "validation": 20}
    rows.loc[comparison.rows.index[comparison.rows.part == "test"], "y"] += 5
    spoilt = compare(rows, tmp_path)
    pd.testing.assert_frame_equal(spoilt.landscape, comparison.landscape)
    for method, bars in spoilt.bars.items():
        pd.testing.assert_frame_equal(bars, comparison.bars[method])


def test_a_stopped_comparison_resumes_and_other_settings_are_refused(compared, monkeypatch):
    comparison, folder = compared
    (folder / "steps" / "bars-of-bagging.parquet").unlink()
    monkeypatch.setattr(caveat.Surrogate, "fit", None)
    monkeypatch.setattr(search, "agreement", None)
    monkeypatch.setattr("caveat.studies.comparison.run.write_results", lambda *_: None)
    pd.testing.assert_frame_equal(compare(grouped(), folder).bars["bagging"], comparison.bars["bagging"])
    with pytest.raises(CaveatError, match="passes was 8 and is now 9"):
        compare(grouped(), folder, passes=9)
    with pytest.raises(CaveatError, match="data was"):
        compare(grouped(101), folder)


def test_equal_inputs_stay_on_one_side_even_beside_a_running_id():
    x, y = table(60)
    twice = pd.concat([x, x.round(9)], ignore_index=True).assign(id=np.arange(120))
    split = Split.of(
        FitArguments.of(twice, pd.concat([y, y]), None, None, None), Options.check(quick().get_params())
    )
    assert (split.part[:60] == split.part[60:]).all()


def test_standard_errors_count_groups_and_not_rows():
    values = np.random.default_rng(0).standard_normal(100).repeat(20)
    line = with_errors(lambda weights: {"mean": weights @ values / weights.sum()}, pd.Series(values))
    assert line["± mean"] == pytest.approx(values.std() / 10, rel=0.15)


def test_the_divergence_from_a_gaussian_is_near_its_closed_form():
    rng = np.random.default_rng(0)
    normal, uniform = divergence_from_gaussian(np.array([rng.normal(3, 2, 50_000), rng.random(50_000)]).T)
    shares = np.diff(stats.uniform(-(3**0.5), 2 * 3**0.5).cdf(stats.norm.ppf(np.linspace(0, 1, 17))))
    assert normal < 1e-3
    assert uniform == pytest.approx(stats.entropy(shares, np.ones(16)), rel=0.1)


def test_the_compare_command_names_its_mistakes(run, tmp_path, monkeypatch):
    monkeypatch.setattr(contest, "Surrogate", None)
    grouped(20).to_csv(tmp_path / "runs.csv", index=False)
    for extra, message in [
        ([], "needs 50 groups"),
        (["--target", "a"], "of one target"),
        (["--also", "x"], "also takes"),
    ]:
        code, _, err = run("compare", tmp_path / "runs.csv", "--target", "y", "-o", tmp_path / "out", *extra)
        assert code == 1
        assert message in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_tuning_improves_on_poor_defaults_and_keeps_what_is_given(sampler):
    x, y = table(150)
    given = {"method": "constant", "network": "relu", "optimizer": "adam", "steps": 15, "rehearse": False}
    given |= {"random_state": 0, "progress": False}
    tuned = caveat.tune(x, y, trials=8, sampler=sampler, **given)
    assert len(tuned.trials) == 8
    assert tuned.model.steps == 15
    assert tuned.settings == tuned.trials.loc[tuned.trials.score.idxmin(), list(tuned.settings)].to_dict()
    new, truth = table(300, seed=1)
    assert rmse(tuned.model.predict(new), truth) < rmse(
        caveat.Surrogate(**given).fit(x, y).predict(new), truth
    )


def test_a_spent_budget_stops_a_trial_and_still_gives_a_model(run, tmp_path):
    x, y = table(40)
    with progress.deadline(0), pytest.raises(progress.OutOfTime):
        quick().fit(x, y)
    x.assign(y=y).to_csv(tmp_path / "runs.csv", index=False)
    options = ["--target", "y", "--seconds", 1e-9, "-o", tmp_path / "m.caveat"]
    code, out, err = run("tune", tmp_path / "runs.csv", *options)
    assert (code, len(out.splitlines())) == (0, 2)
    assert "Best: the defaults" in err
    assert caveat.load(tmp_path / "m.caveat").targets_ == ["y"]


def test_the_nuclear_study_reports_what_its_saved_networks_predict(tmp_path):
    masses = read_masses()
    masses = masses[masses.Z.isin([19, 20, 21, 81, 82, 83])]
    findings = run_study(tmp_path, masses, size=plan.Size(4, 6, 6, 1, 6), jobs=1, progress=False)
    chart = plan.model_charts(masses, None)["liquid drop"]
    lead = chart[(chart.Z == 82) & (chart.N[chart.known & (chart.Z == 82)].max() < chart.N)]
    members = caveat.load(tmp_path / "models" / "liquid-drop-bootstrap.caveat").predict_members(lead)
    line = pd.read_csv(tmp_path / "chains.csv").set_index(["chain", "method"]).loc["Pb", "bootstrap"]
    assert line["bar at +10"] == pytest.approx(members[:, 9].std(), rel=1e-3)
    assert line["residual at +10"] == pytest.approx(lead.energy.iloc[9] - members[:, 9].mean(), rel=1e-3)
    methods = findings.method_table().set_index("method")
    known = chart[chart.known]
    bootstrap = caveat.load(tmp_path / "models" / "liquid-drop-bootstrap.caveat")
    residuals = bootstrap.predict_members(known) - known.energy.to_numpy()
    assert methods.correlation["bootstrap"] == pytest.approx((np.corrcoef(residuals).sum() - 4) / 12)
    assert methods["median bar, beyond"]["constant"] == pytest.approx(
        methods["validation RMS"]["constant"], rel=1e-3
    )
    assert len(findings.parabola_table()) == 5
    assert "less time than the paper" in (tmp_path / "report.html").read_text()
