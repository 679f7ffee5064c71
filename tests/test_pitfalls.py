"""Ordinary inputs on which other tools go wrong, under default settings."""

import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from problems import coverage, default, quick, rmse, table, truth

from caveat import CaveatError, CaveatWarning

X, Y = table(120)
X_TEST, Y_TEST = table(1500, seed=1)


@pytest.fixture(scope="module")
def model():
    return default().fit(X, Y)


@pytest.fixture(scope="module")
def materials():
    x, y = table(150)
    x["material"] = ["gold", *np.random.default_rng(0).choice(["iron", "lead"], 149)]
    x["field"] = 2.5
    return x, default().fit(x, y + (x.material == "lead"))


def test_the_fit_is_the_same_in_any_units(model):
    def convert(x):
        return x.assign(a=x.a * 1e-9, b=x.b * 1e-3 + 1e6)

    estimate = default().fit(convert(X), Y * 1e-9 + 1e-3).estimate(convert(X_TEST))
    usual = model.estimate(X_TEST)
    assert rmse((estimate.mean - 1e-3) * 1e9, usual.mean) < 0.3 * rmse(usual.mean, Y_TEST)
    assert np.median(estimate.std * 1e9 / usual.std) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("digits", [20, 5])
def test_every_row_twice_does_not_shrink_the_error_bars(digits):
    twice = default().fit(pd.concat([X, X.round(digits)]), pd.concat([Y, Y.round(digits)]))
    assert twice.summary_.group_count == len(X)
    assert twice.summary_.targets[0].rmse > 0.04
    assert 0.84 < coverage(twice.estimate(X_TEST), Y_TEST) < 0.97


def test_repeated_designs_cover_new_designs():
    x = pd.concat([X[:50]] * 4)
    y = truth(x) + 0.05 * np.random.default_rng(3).standard_normal(len(x))
    assert coverage(default().fit(x, y).estimate(X_TEST), Y_TEST) > 0.84


def scans(configurations, seed):
    """Each configuration has an offset of its own, which cannot be predicted for a new one."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.random((configurations, 2)), columns=["a", "b"]).assign(
        offset=rng.normal(0, 0.3, configurations)
    )
    x = x.merge(pd.DataFrame({"c": np.linspace(0, 1, 8)}), how="cross")
    return x[["a", "b", "c"]], truth(x) + x.offset + 0.01 * rng.standard_normal(len(x))


def test_rows_of_one_configuration_are_found_without_a_group():
    (x, y), (x_new, y_new) = scans(60, 0), scans(300, 1)
    fitted = default().fit(x, y)
    assert fitted.summary_.configuration == ["a", "b"]
    new = fitted.estimate(x_new)
    assert coverage(new, y_new) > 0.84
    assert np.mean(new.trust == "trusted") > 0.8
    assert np.median(fitted.estimate(x).std) < 0.3 * np.median(new.std)


def test_a_named_group_covers_new_configurations():
    (x, y), (x_new, y_new) = scans(60, 0), scans(300, 1)
    fitted = default().fit(x, y, groups=np.repeat(np.arange(60), 8))
    assert fitted.summary_.targets[0].rmse > 0.2
    assert 0.82 < coverage(fitted.estimate(x_new), y_new) < 0.98


def test_running_ids_and_labels_are_left_out():
    x = X.assign(n=np.arange(120), run_id=np.random.default_rng(0).permutation(120) * 7)
    x["name"] = [f"case {row}" for row in range(120)]
    fitted = quick().fit(x, Y)
    assert fitted.inputs_ == ["a", "b", "c"]
    for line in ("n (a running ID)", "run_id (a running ID)", "name (a text label)"):
        assert line in str(fitted.summary_)
    assert np.isfinite(fitted.predict(X_TEST)).all()


def test_a_target_over_eight_decades_gets_a_log_scale():
    fitted = default().fit(X, 10 ** (4 * Y - 4))
    estimate = fitted.estimate(X_TEST)
    assert fitted.summary_.targets[0].log
    assert (estimate.interval(0.99)[0] > 0).all()
    assert 0.84 < coverage(estimate, 10 ** (4 * Y_TEST - 4)) < 0.97


def test_failed_runs_are_skipped_value_by_value():
    y = pd.DataFrame({"first": Y, "second": -Y})
    y.loc[X.a > 0.5, "first"] = np.nan
    y.loc[[0, 1], "second"] = [np.inf, -np.inf]
    y.loc[2] = np.nan
    fitted = default().fit(X, y)
    assert [target.failed for target in fitted.summary_.targets] == list((~np.isfinite(y)).sum())
    assert fitted.summary_.skipped == (~np.isfinite(y)).all(axis=1).sum()
    estimate = fitted.estimate(X_TEST)
    assert rmse(estimate.mean[:, 1], -Y_TEST) < 0.08
    usable = estimate.trust != "unreliable"
    assert coverage(fitted.estimate(X_TEST[usable]), np.column_stack([Y_TEST, -Y_TEST])[usable]).min() > 0.8
    assert np.mean(estimate.trust[X_TEST.a > 0.7] == "trusted") < 0.05


@pytest.mark.parametrize(
    ("cell", "shown"), [(np.nan, "an empty cell"), ("failed", "'failed'"), (np.inf, "inf")]
)
def test_a_bad_input_cell_is_named(cell, shown):
    x = X.astype({"b": object})
    x.loc[16, "b"] = cell
    with pytest.raises(CaveatError, match=f"{shown}.* column 'b', data row 17"):
        default().fit(x, Y)


def test_an_empty_input_keeps_its_row_at_prediction(model):
    x = X_TEST[:3].copy()
    x.loc[1, "c"] = np.nan
    frame = model.estimate(x).to_frame()
    assert frame.y_pred.isna().tolist() == frame.y_upper.isna().tolist() == [False, True, False]
    assert frame.trust[1] == "unreliable"
    assert frame.trust_reason[1].startswith("c is missing")
    with pytest.raises(CaveatError, match="row 2, c is missing"):
        model.predict(x)


def test_columns_are_matched_by_name(model):
    shuffled = X_TEST[["c", "a", "b"]].assign(extra="text").rename(columns={"a": "A"})
    np.testing.assert_array_equal(model.predict(shuffled), model.predict(X_TEST))
    with pytest.raises(CaveatError, match="no column 'b'"):
        model.predict(X_TEST.drop(columns="b"))


def test_a_rare_category_fits_and_an_unseen_one_is_unreliable(materials):
    x, fitted = materials
    rows = x.iloc[[5, 5, 5]].assign(material=["iron", "lead", "tin"])
    estimate = fitted.estimate(rows)
    assert estimate.mean[1] - estimate.mean[0] == pytest.approx(1, abs=0.15)
    assert list(estimate.trust) == ["trusted", "trusted", "unreliable"]
    assert "material is a category not seen" in estimate.trust_reason[2]
    assert estimate.std[2] > 5 * estimate.std[0]
    rare = fitted.estimate(x[:20].assign(material="gold"))
    assert np.isfinite(rare.mean).all()
    assert set(rare.trust_reason) == {"this category of material has fewer than 5 independent training rows"}
    with pytest.warns(CaveatWarning, match="material"):
        fitted.predict(rows)


def test_an_input_that_was_constant_is_unreliable_when_varied(materials):
    x, fitted = materials
    estimate = fitted.estimate(x.iloc[[5, 5]].assign(field=[2.5, 2.6]))
    assert list(estimate.trust) == ["trusted", "unreliable"]
    assert estimate.trust_reason[1] == "field was always 2.5 in training"
    assert estimate.mean[1] == pytest.approx(estimate.mean[0])


def test_fifteen_rows_give_wide_intervals_and_no_level_beyond_their_support():
    estimates = [default().fit(*table(15, seed)).estimate(X_TEST) for seed in range(2, 6)]
    assert np.mean([coverage(estimate, Y_TEST) for estimate in estimates]) > 0.85
    assert np.isfinite(estimates[0].interval(0.9)).all()
    with pytest.warns(CaveatWarning, match="99 % interval is infinite: 15 independent rows"):
        lower, upper = estimates[0].interval(0.99)
    assert np.isposinf(upper).all()
    assert (lower <= 0).all()


def test_noise_free_and_constant_targets_are_finite_and_tight():
    def outputs(x):
        return np.column_stack([truth(x), np.full(len(x), 7.0), np.zeros(len(x))])

    estimate = default().fit(X, outputs(X)).estimate(X_TEST)
    assert (np.median(estimate.std, axis=0) < [1e-3, 1e-9, 1e-9]).all()
    assert (coverage(estimate, outputs(X_TEST)) > 0.8).all()
    assert np.isfinite(estimate.log_prob(outputs(X_TEST))).all()


def test_each_target_is_calibrated_alone():
    def outputs(rows, seed):
        return np.column_stack([table(rows, seed, noise)[1] for noise in (0.005, 0.5)])

    estimate = default().fit(table(200)[0], outputs(200, 0)).estimate(X_TEST)
    assert coverage(estimate, outputs(1500, 1)) == pytest.approx([0.9, 0.9], abs=0.06)
    assert np.median(estimate.aleatoric, axis=0) == pytest.approx([0.005, 0.5], rel=0.3)


def test_coverage_holds_where_large_targets_have_large_errors():
    def draw(rows, seed):
        x, _ = table(rows, seed)
        return x, 10 * x.a - 3 + (0.05 + x.a**2) * np.random.default_rng(seed + 9).standard_normal(rows)

    x, y = draw(4000, 1)
    fitted = default().fit(*draw(700, 0))
    for decile in (x.a < 0.1, x.a > 0.9):
        assert 0.83 < coverage(fitted.estimate(x[decile]), y[decile]) < 0.97


def test_a_seed_repeats_the_fit_and_leaves_global_state_alone(model):
    def global_state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before = global_state()
    again = default().fit(X, Y).estimate(X_TEST)
    networks = quick(network="mlp", random_state=None).fit(X, Y)
    assert global_state() == before
    np.testing.assert_array_equal(again.mean, model.predict(X_TEST))
    np.testing.assert_array_equal(again.std, model.estimate(X_TEST).std)
    assert (networks.estimate(X_TEST).epistemic > 0).all()
    assert not np.array_equal(
        networks.predict(X), quick(network="mlp", random_state=None).fit(X, Y).predict(X)
    )


def test_a_row_alone_and_in_a_batch_agree(model):
    batch, alone = model.estimate(X_TEST), model.estimate(X_TEST[700:701])
    assert alone.mean[0] == pytest.approx(batch.mean[700], abs=1e-6)
    assert alone.std[0] == pytest.approx(batch.std[700], rel=1e-4)


def test_a_million_rows_go_through_the_members_in_small_pieces():
    fitted = quick(network="mlp").fit(X[:40], Y[:40])
    largest = []
    fitted.model_.ensemble.networks[0].register_forward_pre_hook(
        lambda _, given: largest.append(len(given[0]))
    )
    x = pd.DataFrame(np.random.default_rng(0).uniform(0.3, 0.7, (10**6, 3)), columns=list("abc"))
    tracemalloc.start()
    assert len(fitted.predict(x)) == 10**6
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(largest) <= 4096
    assert peak < 150e6
