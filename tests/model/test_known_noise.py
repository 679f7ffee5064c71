"""Rows whose standard deviations are known."""

import numpy as np
import pandas as pd
import pytest
import torch
from problems import coverage, default, quick, rmse, table, truth
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import caveat
from caveat import CaveatError
from caveat.methods.gp.inducing import condense
from caveat.methods.gp.kernel import MIN_NOISE, OFF, Kernel
from caveat.methods.gp.likelihood import Sample, cost_and_gradient
from caveat.methods.gp.posterior import Posterior

X_TEST = table(1000, seed=1)[0]


def measured(x, seed=5):
    rng = np.random.default_rng(seed)
    sigma = rng.choice([0.0, 0.01, 0.4], len(x), p=[0.1, 0.4, 0.5])
    return (truth(x) + sigma * rng.standard_normal(len(x))).rename("y"), sigma


def test_noisy_rows_neither_pull_the_fit_nor_widen_its_bars(tmp_path):
    x = table(120)[0]
    y, sigma = measured(x)
    default().fit(x, y, noise=sigma).save(tmp_path / "m.caveat")
    model = caveat.load(tmp_path / "m.caveat")
    told, untold = model.estimate(X_TEST), default(network="gp", rehearse=False).fit(x, y).estimate(X_TEST)
    assert rmse(told.mean, truth(X_TEST)) < 0.2 * rmse(untold.mean, truth(X_TEST))
    assert told.std.mean() < 0.02
    assert coverage(told, truth(X_TEST)) > 0.8
    y_test, sigma_test = measured(X_TEST, 6)
    assert 0.85 < model.evaluate(X_TEST, y_test, noise=sigma_test).coverage_90.iloc[0] < 0.96
    assert 0.83 < model.summary_.targets[0].coverage < 0.98
    assert "known for y" in str(model.summary_)


@pytest.mark.parametrize("network", ["mlp", "small"])
def test_networks_heed_the_noise_too(network):
    x = table(120)[0]
    y, sigma = measured(x)
    model = default(network=network, rehearse=False, members=4, steps=150 if network == "mlp" else 25)
    told, untold = (
        rmse(model.fit(x, y, noise=each).predict(X_TEST), truth(X_TEST)) for each in (sigma, None)
    )
    assert told < 0.6 * untold


def test_scatter_that_the_known_noise_does_not_explain_stays_in_the_bars():
    (x, y), (x_test, y_test) = table(200, noise=0.1), table(1000, seed=1, noise=0.1)
    sigma = np.tile([0.001, 0.3], 100)
    y += sigma * np.random.default_rng(7).standard_normal(200)
    model = default(network="gp", rehearse=False).fit(x, y, noise=sigma)
    untold = default(network="gp", rehearse=False).fit(x, y)
    assert rmse(model.predict(x_test), truth(x_test)) < rmse(untold.predict(x_test), truth(x_test))
    assert 0.82 < coverage(model.estimate(x_test), y_test) < 0.97


def test_noise_of_zero_changes_nothing():
    x, y = table(40)
    first, second = (quick(rehearse=False).fit(x, y, noise=each).estimate(x).to_frame() for each in (0, None))
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_noise_follows_named_targets_failed_runs_and_a_log_scale():
    x = table(100)[0]
    y, sigma = measured(x)
    outputs = pd.DataFrame({"y": y, "z": np.exp(3 * truth(x))}).mask(x.a > 0.97)
    outputs["z"] *= np.exp(0.5 * (y - truth(x)))
    noise = pd.DataFrame({"z": 0.5 * sigma * outputs.z, "y": sigma})
    model = default(network="gp", rehearse=False, log_target={"z": True}).fit(x, outputs, noise=noise)
    assert rmse(np.log(model.predict(X_TEST)[:, 1]), 3 * truth(X_TEST)) < 0.03


def test_a_process_with_unequal_noise_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    x, variances = torch.tensor(rng.uniform(-1, 1, (500, 1))), torch.tensor(10 ** rng.uniform(-1, 1, 500))
    y, settings = (3 * x).sin() + torch.tensor(rng.normal(0, 0.1, (500, 1))), [0.5, 0, -OFF, -OFF, 0, -2]
    values = torch.tensor([settings], dtype=torch.float64)
    kernel, noise = Kernel(values), (np.exp(-4) + MIN_NOISE) * variances.numpy()
    peer = GaussianProcessRegressor(RBF(np.exp(-0.5)), alpha=noise, optimizer=None).fit(x, y).predict(x)
    exact, found = (
        Posterior(kernel, x, y, variances=variances),
        condense(kernel, x, y, torch.arange(500), 100, variances),
    )
    assert exact.mean(x).flatten() == pytest.approx(peer, abs=1e-5)
    condensed = Posterior(kernel, x[found.rows], found.y, variances=variances[found.rows])
    assert condensed.mean(x).flatten() == pytest.approx(peer, abs=1e-3)
    assert found.held_out.mean == pytest.approx(exact.leave_out(torch.arange(500)).mean, abs=1e-3)
    sample, step = Sample.whole(x, y, variances), 1e-5 * torch.eye(6)[-1].double()
    (above, _), (below, gradient) = (cost_and_gradient(Kernel(values + each), sample) for each in (step, 0))
    assert gradient[0, -1].item() == pytest.approx((above - below).item() / 1e-5, rel=1e-2)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (-1, "zero or more; got -1"),
        ([0.1] * 29 + [np.nan], "empty cell.*data row 30"),
        ([0.1] * 5, r"the shape of y, \(30,\); got \(5,\)"),
        ("large", "zero or more; got 'large'"),
    ],
)
def test_bad_noise_is_refused(noise, message):
    with pytest.raises(CaveatError, match=message):
        quick().fit(*table(30), noise=noise)
