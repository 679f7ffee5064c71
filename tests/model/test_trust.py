"""Verdicts, error bars outside the data, tolerance and reach."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import coverage, default, quick, rmse, table, truth

from caveat import CaveatError

X, Y = table(250)
X_TEST, Y_TEST = table(2000, seed=1)


@pytest.fixture(scope="module")
def model():
    return default().fit(X, Y)


def along_a(*values):
    return pd.DataFrame({"a": values, "b": 0.5, "c": 0.5})


def test_verdicts_worsen_with_distance_and_name_the_input(model):
    estimate = model.estimate(along_a(0.5, 1.15, 2.0, -0.15))
    assert list(estimate.trust) == ["trusted", "extrapolated", "unreliable", "extrapolated"]
    where = f"the training range, {X.a.min():.6g} to {X.a.max():.6g}"
    assert list(estimate.trust_reason) == [
        "",
        f"a = 1.15 is {1.15 - X.a.max():.3g} above {where}",
        f"a = 2 is {2 - X.a.max():.3g} above {where}, further than the fit rehearsed",
        f"a = -0.15 is {X.a.min() + 0.15:.3g} below {where}",
    ]


def test_bars_widen_smoothly_and_only_in_their_epistemic_part(model):
    estimate = model.estimate(along_a(*np.linspace(0.9, 1.6, 500)))
    assert estimate.std[-1] > 2 * estimate.std[0]
    assert np.abs(np.diff(np.log(estimate.std))).max() < 0.03
    assert estimate.aleatoric[-1] < 1.5 * estimate.aleatoric[0]


def test_rehearsal_leaves_bars_inside_as_they_were_and_without_it_outside_is_unreliable(model):
    plain = default(rehearse=False).fit(X, Y)
    inside = model.estimate(X_TEST).trust == "trusted"
    ratio = (model.estimate(X_TEST).std / plain.estimate(X_TEST).std)[inside]
    assert np.mean(np.isclose(ratio, 1, rtol=1e-9)) > 0.98
    assert ratio.min() > 1 - 1e-9
    outside = plain.estimate(along_a(1.15))
    assert outside.trust[0] == "unreliable"
    assert "did not rehearse" in outside.trust_reason[0]


def test_rehearsal_raises_coverage_where_the_members_agree_and_are_wrong():
    def rippled(x):
        return 0.3 * np.sin(25 * x.a) + x.b

    x, far = table(400)[0], X_TEST.assign(a=1 + 0.25 * X_TEST.a)
    rehearsed, plain = (
        default(network="mlp", rehearse=on).fit(x, rippled(x)).estimate(far) for on in (True, False)
    )
    assert coverage(rehearsed, rippled(far)) > max(0.85, coverage(plain, rippled(far)) + 0.1)


def test_a_hole_is_named_and_covered():
    hole, test_hole = X.a.between(0.33, 0.67), X_TEST.a.between(0.37, 0.63)
    estimate = default().fit(X[~hole], Y[~hole]).estimate(X_TEST[test_hole])
    assert np.mean(estimate.trust == "extrapolated") > 0.9
    assert f"gap in the training data, from {X.a[X.a < 0.33].max():.6g} to" in estimate.trust_reason[0]
    assert coverage(estimate, Y_TEST[test_hole]) > 0.8


def test_a_new_combination_of_usual_values_is_not_trusted():
    x = X.assign(b=X.a + 0.05 * X.b)
    estimate = (
        default().fit(x, truth(x)).estimate(pd.DataFrame({"a": [0.2, 0.2], "b": [0.22, 0.8], "c": 0.5}))
    )
    assert estimate.trust[0] == "trusted"
    assert estimate.trust[1] != "trusted"
    assert "a and b always moved together" in estimate.trust_reason[1]


def test_between_the_levels_of_a_coarse_grid_bars_still_cover():
    nodes = pd.DataFrame(np.indices((4, 4, 4)).reshape(3, -1).T / 3, columns=list("abc"))
    fitted = default().fit(nodes, truth(nodes))
    assert coverage(fitted.estimate(X_TEST), truth(X_TEST)) > 0.85
    assert (fitted.estimate(nodes).trust == "trusted").all()
    assert rmse(fitted.predict(nodes), truth(nodes)) < 0.01


@pytest.mark.parametrize("rows", [60, 400])
def test_idle_inputs_neither_alarm_nor_hide_the_one_that_matters(rows):
    rng = np.random.default_rng(0)
    x, new = rng.random((rows, 30)), rng.random((1000, 30))
    fitted = quick().fit(x, np.sin(3 * x[:, 0]) + x[:, 1])
    assert np.mean(fitted.estimate(new).trust == "trusted") >= 0.9
    new[:, 0] += 1.15
    assert np.mean(fitted.estimate(new).trust == "trusted") <= 0.05


def test_a_region_of_nothing_but_lower_bounds_is_not_trusted():
    fitted = quick().fit(X, np.minimum(X.a, 0.6), censored=X.a > 0.6)
    assert [verdict == "trusted" for verdict in fitted.estimate(along_a(0.3, 0.9)).trust] == [True, False]


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_finite_input_gives_a_finite_estimate(model, value):
    estimate = model.estimate(along_a(value))
    assert np.isfinite([estimate.mean, estimate.std, estimate.epistemic, *estimate.interval()]).all()
    assert -1 < value < 2 or estimate.trust[0] == "unreliable"


def test_a_tolerance_is_absolute_or_relative(model):
    estimate = model.estimate(X_TEST)
    error, trusted = estimate.interval(0.8)[1] - estimate.mean, estimate.trust == "trusted"
    limit = float(np.median(error))
    for tolerance, allowed in [(limit, limit), ({"y": "6%"}, 0.06 * np.abs(estimate.mean))]:
        judged = model.estimate(X_TEST, tolerance, level=0.8)
        assert 0.1 < np.mean(error > allowed) < 0.9
        np.testing.assert_array_equal((judged.trust == "unreliable")[trusted], (error > allowed)[trusted])
    assert "more than the tolerance" in judged.trust_reason[np.argmax(error > allowed)]


def test_a_row_takes_the_verdict_of_its_worst_target():
    fitted = quick(tolerance={"rough": 0.1}).fit(
        X, pd.DataFrame({"smooth": truth(X), "rough": table(250, noise=1)[1]})
    )
    assert fitted.estimate(along_a(0.5)).trust_reason[0].startswith("rough may be off by")
    assert fitted.estimate(along_a(0.5), tolerance=[0.1, 10]).trust[0] == "trusted"


def test_reach_ends_where_the_tolerance_does(model):
    point = {"a": 0.5, "b": 0.5, "c": 0.5}
    tight, loose = (model.reach(point, "a", tolerance).loc["a"] for tolerance in (0.12, None))
    assert loose.lower < tight.lower < 0.5 < tight.upper < loose.upper
    assert "rehearsed" in loose.upper_reason
    edge = model.estimate(along_a(tight.upper, tight.upper + 1e-3), 0.12)
    assert [verdict == "unreliable" for verdict in edge.trust] == [False, True]
    assert model.reach(point, tolerance=1e-6)[["lower", "upper"]].isna().all(axis=None)
    with pytest.raises(CaveatError, match="number input"):
        model.reach(point, "d")


def test_evaluate_splits_its_figures_by_verdict(model):
    x = X_TEST.assign(a=2 * X_TEST.a)
    scores = model.evaluate(x, truth(x)).loc["y"]
    assert scores.rows["all"] == scores.rows.drop("all").sum() == len(x)
    assert scores.rmse["trusted"] < scores.rmse["extrapolated"] < scores.rmse["unreliable"]


def test_a_category_vouches_only_for_the_combinations_and_ranges_it_was_run_in():
    x = X.assign(metal=np.where((X.a < 0.4) & (X.index % 2 == 0), "Cu", "Al"))
    x["finish"] = np.where((x.metal == "Al") & (X.index % 3 == 0), "rough", "smooth")
    fitted = quick().fit(x, Y + 0.05 * (x.metal == "Cu"))
    estimate = fitted.estimate(
        along_a(0.2, 0.2, 0.8, 0.8).assign(metal=["Cu", "Cu", "Cu", "Al"], finish=["smooth", "rough"] * 2)
    )
    assert [verdict == "trusted" for verdict in estimate.trust] == [True, False, False, True]
    assert "combination of metal, finish" in estimate.trust_reason[1]


def test_a_few_configurations_do_not_vouch_for_new_ones():
    def scan(settings):
        x = pd.DataFrame(settings, columns=["a", "b"]).merge(
            pd.DataFrame({"c": np.linspace(0, 1, 15)}), how="cross"
        )
        return x, np.sin(6 * x.a) * np.cos(5 * x.b) + x.c**2

    settings = np.random.default_rng(0).random((8, 2))
    x, y = scan(
        [(a, b) for a in settings[:, 0] for b in settings[:, 1] if (a, b) not in map(tuple, settings)]
    )
    assert coverage(default().fit(*scan(settings)).estimate(x), y) > 0.75


def test_a_sparse_target_does_not_cancel_the_rehearsal_of_the_others():
    fitted = quick().fit(X, pd.DataFrame({"full": Y, "sparse": Y.where(X.index < 5)}))
    assert sorted(fitted.summary_.rehearsed) == ["a", "b", "c"]
    assert "5 independent rows or groups give an infinite 90 % interval" in str(fitted.summary_)
    assert np.isfinite(fitted.estimate(along_a(1.1)).std).all()


def test_a_noise_free_power_law_is_still_covered_just_outside_its_data():
    def law(x):
        return np.sqrt(0.3 + x.a) / (0.4 + x.b) + np.log(0.5 + x.c) - 1

    fitted = default(network="gp").fit(0.1 + 0.8 * X, law(0.1 + 0.8 * X))
    outside = X_TEST[fitted.estimate(X_TEST).trust == "extrapolated"]
    assert len(outside) > 500
    assert coverage(fitted.estimate(outside), law(outside)) > 0.8
    assert np.median(np.abs(fitted.predict(outside) - law(outside))) < 1e-4


def test_a_small_table_is_calibrated_on_bars_like_those_that_it_gives():
    def sparse(x):
        return np.sin(3 * x[:, 0] * x[:, 1]) + 2 * (x[:, 2] - 0.5) ** 2 + x[:, 3]

    rng, ratios = np.random.default_rng(0), []
    for _ in range(3):
        x, x_test = rng.random((40, 25)), rng.random((500, 25))
        fitted = default(network="gp", rehearse=False, log_target=False).fit(x, sparse(x))
        ratios.append(np.median(fitted.estimate(x_test).scale) / np.median(fitted.model_.sample.scale))
    assert 1 / 3 < min(ratios) <= max(ratios) < 3
