"""Error bars on functions of the outputs, and on differences between rows."""

import numpy as np
import pandas as pd
import pytest
from problems import coverage, default, quick, table

from caveat import CaveatError


def draw(rows, seed):
    """Two targets that share most of their noise."""
    x, y = table(rows, seed, noise=0.2)
    return x, pd.DataFrame(
        {"u": y, "v": y + x.b - 0.5 + 0.02 * np.random.default_rng(seed + 5).standard_normal(rows)}
    )


X_TEST, Y_TEST = draw(2000, 1)


@pytest.fixture(scope="module")
def model():
    return default(rehearse=False, network="gp").fit(*draw(400, 0))


@pytest.mark.parametrize(
    ("function", "true"),
    [
        ("v - u", Y_TEST.v - Y_TEST.u),
        ("min(u, v)", Y_TEST.min(axis=1)),
        ("mean(u, v) * (1 + 9 * a)", Y_TEST.mean(axis=1) * (1 + 9 * X_TEST.a)),
        (lambda columns: np.hypot(columns["u"], columns["v"]), np.hypot(Y_TEST.u, Y_TEST.v)),
    ],
)
def test_a_function_of_the_outputs_is_calibrated(model, function, true):
    assert coverage(model.estimate_function(X_TEST, function), true) == pytest.approx(0.9, abs=0.045)


def test_shared_errors_cancel_in_a_difference_of_targets(model):
    each, difference = model.estimate(X_TEST), model.estimate_function(X_TEST, "v - u", name="gap")
    np.testing.assert_allclose(difference.mean, each.mean[:, 1] - each.mean[:, 0], atol=1e-9)
    assert np.median(difference.std) < 0.4 * np.median(each.std)
    assert difference.to_frame().columns[0] == "gap_pred"


def test_a_function_keeps_a_missing_row_and_must_use_a_target(model):
    estimate = model.estimate_function(X_TEST[:2].assign(a=[0.5, np.nan]), "u + v")
    assert np.isnan(estimate.mean).tolist() == [False, True]
    with pytest.raises(CaveatError, match="must use a target"):
        model.estimate_function(X_TEST, "a + b")


@pytest.mark.parametrize("network", ["gp", "small", "auto"])
def test_the_models_errors_cancel_between_nearby_rows(network):
    def truth(x):
        return np.sin(5 * x.a * x.b) + np.cos(4 * x.c + x.a)

    x = table(40)[0]
    fitted, near = default(network=network, log_target=False).fit(x, truth(x)), X_TEST * 0.99
    difference = fitted.estimate_difference(X_TEST, near)
    assert coverage(difference, truth(X_TEST) - truth(near)) > 0.75
    assert np.median(difference.std) < 0.7 * np.median(fitted.estimate(X_TEST).std)


def test_noise_adds_in_a_difference_of_rows(model):
    other, y_other = draw(2000, 2)
    difference = model.estimate_difference(X_TEST, other)
    assert coverage(difference, Y_TEST - y_other) == pytest.approx([0.9, 0.9], abs=0.05)
    assert model.estimate_difference(X_TEST[:1], other[:1] + 5).trust[0] == "unreliable"


def test_a_difference_on_a_log_scale_is_refused():
    x, y = table(30)
    with pytest.raises(CaveatError, match="log_target=False"):
        quick(log_target=True).fit(x, np.exp(y)).estimate_difference(x, x)
