"""Verdicts and bars on tables that are not random samples of the queries."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from places import STORED
from problems import coverage, default, quick, table, truth
from report_reading import Parsed, drawn_texts
from scipy.optimize import minimize

import caveat
from caveat import Campaign, CaveatWarning, make_report
from caveat.report.model_plots import plot_failures

NEW = table(1500, seed=1)[0]


def frame(values):
    return pd.DataFrame(values, columns=list("abc")[: values.shape[1]])


def misled(estimate, y):
    """The share of all rows that are trusted and outside their interval."""
    lower, upper = estimate.interval()
    return np.mean((estimate.trust == "trusted") & ~((lower <= y) & (y <= upper)))


def test_a_scan_of_one_input_at_a_time_shows_no_interactions():
    x = frame(np.vstack([np.where(np.arange(3) == j, np.linspace(0, 1, 7)[:, None], 0.4) for j in range(3)]))
    model = quick().fit(x, x.a * x.b + x.c)
    assert np.mean(model.estimate(NEW).trust == "trusted") < 0.01
    assert (model.estimate(x).trust == "trusted").all()
    assert "the design shows few or no interactions" in str(model.summary_)
    assert not make_report(model).answer.startswith("Yes")


def test_inputs_that_were_always_equal_vouch_for_no_row_where_they_differ():
    x = table(80)[0].pipe(lambda x: x.assign(b=x.a))
    apart = NEW.assign(a=0.1 + 0.7 * NEW.a).pipe(lambda x: x.assign(b=x.a + 0.08))
    model = quick().fit(x, truth(x))
    estimate = model.estimate(apart)
    assert set(estimate.trust) == {"unreliable"}
    assert estimate.trust_reason[0].startswith("a and b were always equal in training")
    assert np.mean(model.estimate(NEW.assign(b=NEW.a)).trust == "trusted") > 0.9


def test_which_rows_are_trusted_does_not_depend_on_the_target():
    x, wider = table(100)[0], 1.2 * NEW - 0.1
    first, second = (quick().fit(x, y).estimate(wider).trust == "trusted" for y in (x.a**2, np.sin(5 * x.c)))
    assert 0.3 < first.mean() < 0.9
    np.testing.assert_array_equal(first, second)


def test_between_two_levels_a_row_is_unreliable_however_near_one_of_them():
    x = table(90)[0].assign(b=[0.0, 1.0] * 45)
    model = quick().fit(x, truth(x))
    estimate = model.estimate(pd.DataFrame({"a": 0.5, "b": [0.0, 0.02, 0.5, 1.0], "c": 0.5}))
    assert list(estimate.trust) == ["trusted", "unreliable", "unreliable", "trusted"]
    assert "between its only two values in training, 0 and 1" in estimate.trust_reason[2]
    assert "b took only two values, so the design shows no curvature" in str(model.summary_)


@pytest.mark.parametrize("inputs", [2, 3])
def test_new_trajectories_are_covered_or_not_trusted(inputs):
    def trajectories(count):
        rate, phase = rng.uniform(2, 5, (count, 1, inputs)), rng.uniform(0, 6, (count, 1, inputs))
        x = 0.5 + 0.5 * np.sin(rate * np.linspace(0, 1, 50)[:, None] + phase).reshape(-1, inputs)
        return x, np.sin(4 * x[:, 0]) * np.cos(3 * x[:, 1]) + x[:, -1]

    rng = np.random.default_rng(5)
    model, (x, y) = default(network="gp").fit(*trajectories(4)), trajectories(20)
    assert misled(model.estimate(x), y) < 0.1
    assert "stretches of a path" in str(model.summary_)


def test_designs_that_were_run_again_with_small_changes_are_held_out_together():
    rng = np.random.default_rng(0)
    x = frame(rng.random((40, 3)).repeat(3, axis=0) + 0.005 * rng.standard_normal((120, 3))).sample(
        frac=1, random_state=0
    )
    model = default(network="gp").fit(x, np.sin(7 * x.a) * np.cos(5 * x.b) + x.c)
    estimate = model.estimate(NEW)
    assert model.summary_.group_count == 40
    assert np.mean(estimate.trust == "trusted") > 0.85
    assert coverage(estimate, np.sin(7 * NEW.a) * np.cos(5 * NEW.b) + NEW.c) > 0.8


def test_an_optimiser_s_history_misleads_on_few_rows():
    history = []

    def bowl(x):
        return (x.a - 0.3) ** 2 + 2 * (x.b - 0.6) ** 2 + (x.c - 0.5) ** 2 + 0.2 * np.sin(6 * x.a * x.c)

    def objective(point):
        history.append(point.copy())
        return bowl(frame(point[None]))[0]

    start = np.random.default_rng(0).random((4, 3))
    minimize(objective, start[0], method="Nelder-Mead", options={"maxfev": 100, "initial_simplex": start})
    x = frame(np.array(history))
    assert misled(default().fit(x, bowl(x)).estimate(NEW), bowl(NEW)) < 0.1


def failing(x):
    return truth(x).mask(x.a + x.b > 1.3).rename("y")


def solver(point):
    if point["a"] + point["b"] > 1.3:
        raise RuntimeError("diverged")
    return float(truth(point))


def test_where_runs_fail_rows_are_unreliable_and_the_gate_does_not_answer(tmp_path):
    x = table(200)[0]
    model = quick().fit(x, failing(x))
    estimate, failed = model.estimate(x), failing(x).isna()
    assert set(estimate.trust[failed]) == {"unreliable"}
    assert "runs near here often failed" in estimate.trust_reason[np.argmin((x.a + x.b).where(failed, 9))]
    assert np.mean(model.estimate(NEW[NEW.a + NEW.b < 1.15]).trust == "trusted") > 0.93
    page = make_report(model)
    assert page.answer.endswith("not where runs fail.")
    assert any("runs fail here" in drawn_texts(plot) for plot in Parsed(page.html()).plots())

    campaign = Campaign(
        tmp_path, solver, dict.fromkeys("abc", (0, 1)), ["y"], budget=20, workers=1, progress=False
    )
    queries = pd.DataFrame({"a": [0.3, 0.68], "b": [0.4, 0.68], "c": 0.5})
    assert list(campaign.answer(queries, tolerance=10.0, model=model).source) == ["surrogate", "none"]


def test_a_few_fine_runs_among_coarse_ones_get_their_own_bars_and_scores():
    def fine(x):
        return truth(x) + 0.4 * np.sin(9 * x.a) * np.cos(7 * x.b)

    covered = []
    for seed in range(6):
        x = table(160, seed)[0].assign(mesh=["fine"] * 10 + ["coarse"] * 150)
        model = default(network="gp", rehearse=False).fit(x, fine(x).where(x.mesh == "fine", truth(x)))
        covered.append(coverage(model.estimate(NEW.assign(mesh="fine")), fine(NEW)))
        scores = {each.label: each for each in model.summary_.categories}
        assert (scores["fine"].rows, scores["coarse"].rows) == (10, 150)
        assert scores["fine"].rmse > 3 * scores["coarse"].rmse
    assert np.mean(covered) > 0.8
    assert "mesh = fine" in str(model.summary_)
    assert "mesh = fine" in make_report(model).html()


def test_a_gross_input_is_named_and_the_range_is_that_of_the_other_rows():
    x, y = table(120)
    x.loc[[7, 50], "a"] = 1e30
    with pytest.warns(CaveatWarning, match=r"a = 1e\+30 in data row 8 and 1 more"):
        model = quick().fit(x, y)
    estimate = model.estimate(pd.DataFrame({"a": [0.5, 3.0], "b": 0.5, "c": 0.5}))
    assert list(estimate.trust) == ["trusted", "unreliable"]
    assert f"to {x.a[x.a < 2].max():.6g}" in estimate.trust_reason[1]


@pytest.mark.parametrize(("code", "rows"), [(-1, 35), (-9999, 3), (1e30, 2), (3e4, 1)])
def test_a_code_for_a_failed_run_is_named_and_fits_like_an_empty_cell(code, rows):
    x, y = table(100)
    y, failed = y + 30, x.b.rank() <= rows
    with pytest.warns(CaveatWarning, match=r"y = .* --missing CODE"):
        coded = quick(network="mlp").fit(x, y.mask(failed, code))
    empty = quick(network="mlp").fit(x, y.mask(failed))
    pd.testing.assert_frame_equal(coded.estimate(NEW).to_frame(), empty.estimate(NEW).to_frame())
    assert quick(network="mlp", keep_outliers=True).fit(x, y.mask(failed, code)).summary_.skipped == 0


def test_a_counter_with_gaps_is_no_input(run, tmp_path):
    x, y = table(80)
    x.mask(x < 0.05).assign(number=range(80), y=y).to_csv(tmp_path / "runs.csv", index=False)
    arguments = "--target", "y", "--skip-incomplete", "--steps", 5, "-o", tmp_path / "y.caveat"
    assert run("fit", tmp_path / "runs.csv", *arguments)[0] == 0
    assert caveat.load(tmp_path / "y.caveat").inputs_ == ["a", "b", "c"]


def test_a_rehearsal_fits_its_baseline_without_the_rows_that_it_removes():
    x = table(150)[0]
    y = x.b + 8 * np.maximum(x.a - 0.8, 0)
    # The second term is zero on every row that the cut keeps, so nothing could have foretold it.
    model = quick(baseline=["b", "max(a - 0.8, 0)"]).fit(x, y + 0.01 * np.sin(9 * x.a))
    (scene,) = (each for each in model.summary_.scenes if (each.input, each.removed) == ("a", "highest"))
    assert scene.error_outside[0] > 30


def test_with_a_baseline_an_unseen_category_still_gets_the_whole_target_s_spread():
    x, y = table(90)
    x, y = x.assign(metal=["Al", "Cu"] * 45), y + 100 * x.a
    estimate = quick(baseline=["a"]).fit(x, y).estimate(x[:1].assign(metal="Fe"))
    assert estimate.std[0] >= y.std()


def test_on_a_log_scale_the_rehearsed_width_is_not_capped():
    x, beyond = table(200)[0], NEW[:200].assign(a=1.2)
    model = quick(network="mlp", log_target=True, steps=100).fit(x, np.exp(np.sin(14 * x.a)))
    estimate = model.estimate(beyond)
    assert np.mean(estimate.trust == "extrapolated") > 0.5
    assert np.median(estimate.scale) > 0.8 * np.sin(14 * x.a).std()


def test_a_model_of_0_3_0_gets_the_new_verdicts_when_it_loads():
    tied, failed = (caveat.load(STORED / "models" / f"format-3-{name}.caveat") for name in ("tied", "blend"))
    estimate = tied.estimate(pd.DataFrame({"a": 0.5, "b": [0.5, 0.56], "c": 0.5}))
    assert [verdict == "trusted" for verdict in estimate.trust] == [True, False]
    assert estimate.trust_reason[1].startswith("a and b were always equal in training")
    assert "a and b were always equal" in str(tied.summary_)
    estimate = failed.estimate(pd.DataFrame({"a": [0.4, 0.85], "b": [0.4, 0.8], "c": 0.5, "metal": "Al"}))
    assert list(estimate.trust) == ["trusted", "unreliable"]
    assert "often failed" in estimate.trust_reason[1]


def clustered(count, each):
    rng = np.random.default_rng(0)
    return frame(rng.random((count, 2)).repeat(each, axis=0) + 0.002 * rng.standard_normal((count * each, 2)))


@pytest.mark.parametrize("network", ["gp", "small"])
@pytest.mark.parametrize("x", [table(60)[0].sort_values("a", ignore_index=True), clustered(5, 12)])
def test_a_target_that_is_known_only_where_a_rehearsal_would_cut_is_fitted(x, network):
    y = pd.DataFrame({"u": x.a + x.b, "v": (x.a * x.b)[:10]})
    estimate = quick(network=network).fit(x, y).estimate(x)
    assert np.isfinite(estimate.std).all()
    assert np.mean(estimate.trust[10:] == "unreliable") > 0.9


def test_a_target_that_is_known_in_one_of_many_clusters_is_refused_by_name():
    x = clustered(25, 4)
    with pytest.raises(caveat.CaveatError, match=r"3 or more clusters .* got 1 for 'v'"):
        quick().fit(x, pd.DataFrame({"u": x.a + x.b, "v": (x.a * x.b)[:4]}))


def test_a_category_that_always_fails_is_not_given_another_s_name():
    x = table(90)[0].assign(metal=["brass", "iron", "tin"] * 30)
    model = quick().fit(x, truth(x).where(x.metal != "tin"))
    assert model.summary_.failing[0].endswith("with a category of metal that never gave a result")
    assert set(model.overview_.failures.metal[True]) == {"(other)"}


def test_every_category_in_which_runs_often_fail_is_named():
    x = table(120)[0].assign(metal=["brass", "iron", "tin", "zinc"] * 30)
    model = quick().fit(x, truth(x).where(x.metal.isin(["brass", "zinc"]) | (x.index < 24)))
    assert model.summary_.failing[0].endswith("metal = iron, tin")


def test_a_gross_input_does_not_stretch_the_plot_of_failures():
    x = table(120)[0]
    y, x.loc[7, "a"] = failing(x), 1e30
    with pytest.warns(CaveatWarning, match="a = 1e"):
        assert quick().fit(x, y).overview_.failures.a.max() < 1.01


def test_a_rare_category_on_a_scale_of_its_own_is_no_outlier():
    x = table(100)[0].assign(material=["rubber"] * 8 + ["steel"] * 92)
    model = quick().fit(x, (2 + x.a) * np.where(x.material == "rubber", 1000, 1))
    assert (model.summary_.skipped, model.summary_.outliers) == (0, [])


def test_failures_are_plotted_on_an_input_s_own_scale():
    x = table(120)[0]
    model, axis = quick().fit(x.assign(a=1e4**x.a), failing(x)), Figure().add_subplot()
    plot_failures(axis, model)
    scales = {axis.get_xlabel(): axis.get_xscale(), axis.get_ylabel(): axis.get_yscale()}
    assert scales == {"a": "log", "b": "linear"}
