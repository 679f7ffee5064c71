"""The scikit-learn contract, and the options."""

import numpy as np
import pandas as pd
import pytest
from problems import coverage, default, quick, rmse, table, truth
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from caveat import CaveatError
from caveat.errors import CaveatWarning

X, Y = table(100)
X_TEST, Y_TEST = table(1000, seed=1)


@parametrize_with_checks([quick(steps=8)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_and_in_cross_validation():
    assert cross_val_score(make_pipeline(StandardScaler(), quick()), X, Y, cv=3).min() > 0.9


@pytest.mark.parametrize(("network", "kind"), [("mlp", "gradient"), ("small", "small"), ("gp", "process")])
def test_each_kind_can_be_forced(network, kind):
    model = default(network=network).fit(X, Y)
    assert all(kind in label for label in model.summary_.targets[0].blend)
    assert rmse(model.predict(X_TEST), Y_TEST) < 0.09
    assert 0.82 < coverage(model.estimate(X_TEST), Y_TEST) < 0.98


@pytest.mark.parametrize(
    "options", [{"optimizer": "adam"}, {"optimizer": "sgd"}, {"loss": "mse"}, {"loss": "mae"}]
)
def test_other_optimisers_and_losses_learn(options):
    model = default(network="mlp", members=4, rehearse=False, **options).fit(X, Y)
    assert model.score(X_TEST, Y_TEST) > 0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "method should be 'ensemble', .* or 'constant'; got 'magic'"),
        ({"members": 5}, "members should be a multiple of 2"),
        ({"device": "cuda:99"}, "device must be one that this machine has"),
        ({"tolerance": "-1"}, "tolerance must be a positive number"),
        ({"tolerance": {"z": 1}}, "tolerance must name targets"),
        ({"features": {"a": "b"}}, "a name of its own"),
        ({"features": {"d": "log(a - 0.5)"}}, "A derived feature must be finite"),
        ({"baseline": ["mass"]}, "it may use a, b, c; got 'mass'"),
        ({"inputs": ["aa"]}, "Did you mean 'a'"),
        ({"network": "mlp", "optimizer": "sgd", "learning_rate": 1e9}, "Training diverged"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(CaveatError, match=message):
        quick(**options).fit(X, Y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y[:50]), "same number of rows"),
        ((X, Y * np.nan), "3 finite values"),
        ((X, Y, np.arange(100) % 2), "3 or more groups"),
        ((X, Y, np.arange(7)), "a label for each"),
        ((X, Y, None, ["maybe"] * 100), "true or false"),
        ((X.assign(y=Y), Y), "must not be an input too"),
        ((X * 0, Y), "an input that varies"),
        ((X, ["lost", *Y[1:]]), "got 'lost' in column 'y', data row 1"),
    ],
)
def test_bad_data_are_named(arguments, message):
    with pytest.raises(CaveatError, match=message):
        quick().fit(*arguments)


def test_a_feature_and_a_baseline_carry_knowledge_beyond_the_data():
    def law(x):
        return 3 * x.a**2 - 2 * x.a * x.b + 1

    far = X_TEST + 3
    model = quick(features={"ab": "a * b"}, baseline=["a ** 2", "ab"]).fit(X, law(X))
    np.testing.assert_allclose(model.predict(far), law(far), rtol=1e-9)


def test_a_baseline_with_many_terms_does_not_flatter_the_error():
    terms = [f"sin({k} * a + {k * k} * b)" for k in range(1, 16)]
    x, y = X[:25], np.random.default_rng(0).standard_normal(25)
    assert default(baseline=terms).fit(x, y).summary_.targets[0].rmse > y.std()


def test_lower_bounds_are_not_taken_for_values():
    x, y = table(500, noise=0.2)
    limit = np.random.default_rng(5).uniform(0.6, 2.2, 500)
    model = default().fit(x, np.minimum(y, limit), censored=y > limit)
    x_test, y_test = table(2000, seed=1, noise=0.2)
    assert model.summary_.targets[0].censored == (y > limit).sum() > 100
    assert np.mean(np.minimum(y, limit) - truth(x)) < -0.1
    assert abs(np.mean(model.predict(x_test) - truth(x_test))) < 0.04
    assert 0.85 < coverage(model.estimate(x_test), y_test) < 0.95


def test_number_columns_can_be_categories():
    x = X.assign(seed=np.arange(100) % 4)
    model = quick(categorical=["seed"]).fit(x, Y)
    assert list(model.estimate(x.iloc[[3, 3, 3]].assign(seed=["2", 2.0, 1.5])).trust) == [
        "trusted",
        "trusted",
        "unreliable",
    ]


def test_lists_of_mixed_cells_fit():
    rows = [[a, "odd" if row % 2 else "even"] for row, a in enumerate(X.a)]
    model = quick().fit(rows, X.a + np.arange(100) % 2)
    assert model.predict([[0.5, "odd"], [0.5, "even"]]) == pytest.approx([1.5, 0.5], abs=0.05)


def test_many_targets_keep_their_order():
    rates = np.linspace(0.5, 3, 20)[np.random.default_rng(0).permutation(20)]

    def outputs(x):
        return pd.DataFrame(np.sin(np.outer(x.a, rates)) + np.outer(x.b, rates)).add_prefix("bin")

    model = default().fit(X[:50], outputs(X[:50]))
    assert rmse(model.predict(X_TEST), outputs(X_TEST)).max() < 0.01


def test_uncalibrated_bars_are_gaussian():
    estimate = quick(calibrate=False).fit(X, Y).estimate(X_TEST)
    np.testing.assert_allclose(
        estimate.interval(0.999)[1] - estimate.mean, 3.290527 * estimate.std, rtol=1e-5
    )


def test_pure_noise_is_not_reported_as_learned():
    rng = np.random.default_rng(0)
    fits = [default(rehearse=False).fit(rng.random((40, 10)), rng.standard_normal(40)) for _ in range(4)]
    assert np.mean([fit.summary_.targets[0].r2 for fit in fits]) < 0.05


@pytest.mark.parametrize("network", ["auto", "mlp"])
def test_targets_that_share_no_rows_are_each_calibrated(network):
    y = pd.DataFrame({"even": Y.where(X.index % 2 == 0), "odd": Y.where(X.index % 2 == 1)})
    estimate = quick(network=network).fit(X, y).estimate(X_TEST)
    assert list(estimate.group_count) == [50, 50]
    assert coverage(estimate, np.column_stack([Y_TEST, Y_TEST])).min() > 0.8


def test_booleans_are_the_same_as_words():
    flags = X.assign(on=X.index % 2 == 0)
    words = flags.assign(on=flags.on.astype(str).str.upper())
    np.testing.assert_array_equal(quick().fit(flags, Y).predict(words), quick().fit(words, Y).predict(flags))


def test_evaluate_matches_targets_by_name_and_skips_failed_runs():
    y = pd.DataFrame({"u": Y, "v": -Y})
    model = quick().fit(X, y)
    untidy = (
        y.astype("Float64")
        .mask(X.a.gt(0.9).to_numpy()[:, None] & [True, True])
        .set_axis(["U", "V"], axis=1)[["V", "U"]]
    )
    pd.testing.assert_frame_equal(
        model.evaluate(X, untidy), model.evaluate(X[X.a <= 0.9], y[X.a <= 0.9].to_numpy())
    )


def test_a_code_for_a_failed_run_is_pointed_out():
    with pytest.warns(CaveatWarning, match="y = -9999 in data row 8"):
        assert "y = -9999 in data row 8" in str(quick().fit(X, Y.mask(X.index == 7, -9999)).summary_)
    assert not quick().fit(X, Y).summary_.outliers


@pytest.mark.parametrize("options", [{}, {"network": "small"}, {"method": "dropout", "members": None}])
def test_predict_gives_the_mean_of_estimate_also_between_the_levels_of_a_grid(options):
    grid = pd.MultiIndex.from_product([np.linspace(0, 1, 4)] * 3, names=list("abc")).to_frame(index=False)
    y = pd.DataFrame({"y": truth(grid), "z": np.exp(grid.a - grid.b)})
    model = quick(log_target={"z": True}, baseline=["a * b"], **options).fit(grid, y)
    x = 1.2 * table(1500)[0]
    np.testing.assert_array_equal(model.predict(x), model.estimate(x).mean)
