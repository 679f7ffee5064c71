"""Each published method against its formula, or a plain torch implementation of it."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from problems import coverage, default, table
from scipy import stats
from torch import nn

import caveat
from caveat import CaveatError
from caveat.methods import sampling
from caveat.methods.laplace import Curvature, prior_precision
from caveat.methods.published import search
from caveat.methods.published.relu import Rectifiers
from caveat.methods.published.resampling import draw_counts
from caveat.model.arguments import FitArguments
from caveat.model.preparation import Prepared
from caveat.options import Options
from caveat.training.data import TrainingSet
from caveat.training.loop import Schedule, train
from caveat.training.masks import PassMasks, TrainingMasks

X, Y = table(120)
NEW, NEW_Y = table(40, seed=1)
METHODS = ["bagging", "bootstrap", "dropout", "mixed", "epochs", "laplace", "constant"]


def raw(method, **options):
    small = {"network": "relu", "width": [12, 6], "steps": 30, "optimizer": "adam"}
    return default(method=method, calibrate=False, **small | options)


def counts(groups=None, **options):
    checked = Options.check(default(**options).get_params())
    return draw_counts(Prepared.of(FitArguments.of(X, Y, groups, None, None), checked).task, checked)


def as_torch(network, member=0):
    layers = []
    for _, weights, bias in network.layers:
        linear = nn.Linear(*network.get_buffer(weights).shape[:0:-1])
        linear.weight.data = network.get_buffer(weights)[member].clone()
        linear.bias.data = network.get_buffer(bias)[member, :, 0].clone()
        layers += [linear, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_saves_loads_and_gives_verdicts(method, tmp_path):
    y = pd.DataFrame({"y": Y, "other": np.where(X.a < 0.1, np.nan, X.b)})
    model = default(method=method, steps=40, width=8).fit(X, y)
    asked = pd.DataFrame({"a": [0.5, 0.5, 40.0], "b": [0.5, 1.06, 0.5], "c": 0.5})
    estimate = model.estimate(asked)
    assert list(estimate.trust) == ["trusted", "extrapolated", "unreliable"]
    model.save(tmp_path / "model.caveat")
    again = caveat.load(tmp_path / "model.caveat")
    pd.testing.assert_frame_equal(again.estimate(asked).to_frame(), estimate.to_frame())
    np.testing.assert_allclose(again.estimate(asked[1:2]).std, estimate.std[1:2], rtol=1e-4)


@pytest.mark.parametrize("method", ["bagging", "bootstrap", "dropout", "mixed", "epochs"])
def test_a_raw_bar_is_the_spread_of_the_members_even_outside_the_data(method):
    asked = pd.concat([NEW, NEW + 1])
    model = raw(method).fit(X, Y)
    members, estimate = model.predict_members(asked), model.estimate(asked)
    assert (members.std(axis=0) > 0).all()
    np.testing.assert_allclose(estimate.mean, members.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(estimate.std, members.std(axis=0), rtol=1e-4)
    assert not estimate.aleatoric.any()

    model = raw(method, spread="central68").fit(X, Y)
    low, high = np.percentile(model.predict_members(NEW), [16, 84], axis=0)
    np.testing.assert_allclose(model.estimate(NEW).std, (high - low) / 2, rtol=1e-4, atol=1e-8)


def test_the_constant_bar_is_the_rms_on_a_fifth_of_the_rows():
    model = raw("constant").fit(X, Y)
    left_out = counts(method="constant", calibrate=False)[0] == 0
    assert left_out.sum() == 24
    rms = np.sqrt(np.mean((model.predict(X[left_out]) - Y[left_out]) ** 2))
    np.testing.assert_allclose(model.estimate(pd.concat([NEW, NEW + 5])).std, rms, rtol=1e-5)


def test_each_method_draws_its_share_of_whole_groups():
    groups = np.arange(120) // 3
    for options, rows in [({"method": "bagging"}, 60), ({"method": "bootstrap"}, 96)]:
        drawn = counts(groups, **options)
        assert drawn.max() == 1
        assert (drawn.sum(axis=1) == rows).all()
        assert len(np.unique(drawn, axis=0)) == len(drawn)
        assert (drawn[:, ::3].repeat(3, axis=1) == drawn).all()
    drawn = counts(method="bagging", replacement=True, members=200)
    assert (drawn.sum(axis=1) == 120).all()
    assert np.mean(drawn == 0) == pytest.approx((1 - 1 / 120) ** 120, abs=0.01)


def test_held_out_errors_come_from_members_that_lack_the_row():
    noise = np.random.default_rng(0).standard_normal(len(X))
    options = {"members": 8, "width": [64, 64], "steps": None, "epochs": 200, "optimizer": "soap"}
    model = raw("bagging", **options).fit(X, noise)
    assert model.training_curve_.training_rms.iloc[-1] < 0.3
    assert model.summary_.targets[0].rmse > noise.std()


def test_training_as_published_is_torchs_own_adam_on_each_member():
    generator = torch.Generator().manual_seed(0)
    x, y = torch.randn(16, 2, generator=generator), torch.randn(16, 1, generator=generator)
    network = Rectifiers.initial(2, [2, 16, 8, 16, 1], generator)
    weights = torch.tensor([[1] * 16, [1, 2, 3, 1] * 4])
    peers = [as_torch(network, member) for member in range(2)]
    for peer, weight in zip(peers, weights, strict=True):
        optimizer = torch.optim.Adam(peer.parameters(), 1e-3)
        for _ in range(25):
            optimizer.zero_grad()
            ((peer(x) - y)[:, 0] ** 2 * weight).mean().backward()
            optimizer.step()
    schedule = Schedule(25, 16, 1e-3, "adam", "mse", anneal=False)
    train(network, TrainingSet(x, y, y.isnan(), 2), weights, schedule, np.random.default_rng(0))
    torch.testing.assert_close(network(x).mean, torch.stack([peer(x) for peer in peers]), atol=1e-5, rtol=0)


def test_snapshots_lie_along_one_run():
    options = {"steps": None, "epochs": 5, "anneal": False, "batch_size": 32, "snapshot_every": 2}
    short, long = (raw("epochs", members=members, **options).fit(X, Y) for members in (3, 5))
    np.testing.assert_allclose(short.predict_members(NEW), long.predict_members(NEW)[:3], rtol=1e-6)
    assert long.training_curve_.epoch.tail(6).tolist() == [5, 7, 9, 11, 13, 15]


def test_dropout_passes_are_distributed_like_torchs_dropout():
    model = raw("dropout", dropout_rate=0.01, prediction_rate=0.2, passes=1024).fit(X, Y)
    network, x = model.model_.ensemble.networks[0], torch.tensor([[0.3, -0.5, 1.0]])
    first, _, second, _, last = as_torch(network)
    peer = nn.Sequential(first, nn.ReLU(), nn.Dropout(0.2), second, nn.ReLU(), nn.Dropout(0.2), last)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        expected = peer(x.expand(4000, -1)).detach().flatten()
    assert stats.ks_2samp(model.model_.ensemble.members(x).flatten(), expected).pvalue > 0.01


@pytest.mark.parametrize("network", ["relu", "mlp"])
def test_one_neuron_off_gives_one_answer_for_each_neuron(network):
    options = {"network": network, "width": [8], "dropout_rate": 1 / 8, "exact_dropout": True}
    model = raw("dropout", **options).fit(X, Y)
    answers = np.unique(model.predict_members(NEW).round(5), axis=0)
    assert len(answers) == 8
    np.testing.assert_allclose(answers.mean(axis=0), model.predict_members(NEW, rate=0)[0], atol=1e-4)


@given(st.floats(0.02, 0.6), st.integers(0, 2**32))
def test_masks_drop_at_their_rate_and_keep_the_mean(rate, seed):
    training = TrainingMasks({"site": rate}, False, (4, 50), np.random.default_rng(seed), "cpu")
    passes = PassMasks({"site": rate}, False, 200, (seed, 0))
    for mask in (training("site", (100,)), passes.of(slice(None), "site", (100,))):
        assert float((mask == 0).double().mean()) == pytest.approx(rate, abs=0.02)
        assert float(mask.mean()) == pytest.approx(1, abs=0.05)
    assert training("elsewhere", (100,)) is None
    assert not torch.equal(training("site", (100,)), training("site", (100,)))


def test_mixed_holds_few_of_its_128_by_128_members_at_once(monkeypatch):
    model = raw("mixed", members=128, passes=128, steps=2, width=[4]).fit(X[:30], Y[:30])
    whole, held = model.predict_members(NEW), []
    assert whole.shape == (128 * 128, len(NEW))
    monkeypatch.setattr(sampling, "HELD_NUMBERS", 2**18)
    reduce = sampling.Sampling._reduce
    monkeypatch.setattr(
        sampling.Sampling, "_reduce", lambda *given: held.append(given[1].mean.numel()) or reduce(*given)
    )
    np.testing.assert_allclose(model.estimate(NEW).std, whole.std(axis=0), rtol=1e-4)
    assert max(held) <= 2**18


def test_laplace_is_the_covariance_matrix_of_least_squares():
    rng = np.random.default_rng(0)
    x = torch.tensor(rng.standard_normal((200, 3)), dtype=torch.float32)
    linear = Rectifiers({"weights0": torch.tensor([[[3.0, -2.0, 1.0]]]), "bias0": torch.ones(1, 1, 1)})
    fitted = Curvature.fit(linear, x, torch.ones(200, 1, dtype=bool), torch.tensor([0.01]), rng)
    design = np.column_stack([x, np.ones(200)])
    np.testing.assert_allclose(
        fitted.root @ fitted.root.T, 0.01 * np.linalg.inv(design.T @ design), atol=1e-8
    )


def test_laplace_agrees_with_derivatives_taken_row_by_row():
    model = raw("laplace").fit(X, Y)
    used, encode = counts(method="laplace", calibrate=False)[0] > 0, model.model_.inputs
    peer = as_torch(model.model_.ensemble.networks[0]).double()

    def jacobian(rows):
        outputs = peer(torch.tensor((rows.to_numpy() - encode.centre) / encode.std))[:, 0]
        gradients = (torch.autograd.grad(each, peer.parameters(), retain_graph=True) for each in outputs)
        return np.array([nn.utils.parameters_to_vector(each) for each in gradients]) * Y.std(ddof=0)

    hessian = jacobian(X[used]).T @ jacobian(X[used]) / np.mean((model.predict(X[~used]) - Y[~used]) ** 2)
    weights = nn.utils.parameters_to_vector(peer.parameters()).detach()
    alpha = prior_precision(torch.tensor(np.linalg.eigvalsh(hessian)).clamp(min=0), weights)
    covariance = np.linalg.inv(hessian + alpha * np.eye(len(hessian)))
    assert alpha * weights.square().sum() == pytest.approx(np.trace(hessian @ covariance), rel=1e-4)
    expected = np.einsum("ri,ij,rj->r", jacobian(NEW), covariance, jacobian(NEW)) ** 0.5
    np.testing.assert_allclose(model.estimate(NEW).std, expected, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_calibrated_bars_cover(method):
    x, y = table(2500, noise=0.2)
    several = {"members": 6} if method in ("bagging", "bootstrap", "mixed") else {}
    model = default(
        method=method, steps=60, width=12, depth=2, network="relu", rehearse=False, **several
    ).fit(x, y)
    new, truth = table(3000, seed=1, noise=0.2)
    assert 0.86 < coverage(model.estimate(new), truth) < 0.94
    noise = np.random.default_rng(2).normal(0, 0.2 * 2**0.5, len(new))
    assert coverage(model.estimate_difference(new, new + 1e-4), noise) > 0.84


def test_agreement_is_pearson_and_the_rms_of_log_ratios():
    sigma, error = np.random.default_rng(0).lognormal(size=(2, 50, 1))
    error[0] = np.nan
    found, pair = search.agreement(sigma, error), (sigma[1:, 0], error[1:, 0])
    assert found["pearson"] == pytest.approx(stats.pearsonr(*pair).statistic)
    assert found["log_pearson"] == pytest.approx(stats.pearsonr(*np.log(pair)).statistic)
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean(np.log10(pair[0] / pair[1]) ** 2)))
    twice = np.arange(50) % 2 + 1
    repeated = search.agreement(sigma.repeat(twice, 0), error.repeat(twice, 0))
    assert search.agreement(sigma, error, twice) == pytest.approx(repeated)


@pytest.mark.parametrize(("sites", "count"), [(1, 1), (6, 63), (24, 63)])
def test_placements_are_distinct_and_bounded(sites, count):
    assert len({tuple(each) for each in search.placements(list(map(str, range(sites)))) if each}) == count


def test_the_search_brings_a_raw_bar_to_the_size_of_the_error():
    options = {"dropout_rate": 1e-3, "steps": 100}
    untuned, tuned = (raw("dropout", **options, dropout_search=each).fit(X, Y) for each in (None, "rmse"))
    error = np.median(np.abs(tuned.predict_members(NEW, rate=0)[0] - NEW_Y))
    assert np.median(untuned.estimate(NEW).std) < error / 2 < np.median(tuned.estimate(NEW).std) < 2 * error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"passes": 8}, "passes is for dropout, mixed; got method='ensemble'"),
        ({"method": "laplace", "members": 8}, "members is for"),
        ({"method": "bagging", "network": "gp"}, "is for the ensemble"),
        ({"method": "bagging", "fraction": 1.0}, "must leave rows"),
        ({"method": "bagging", "fraction": 0.995, "members": 2}, "rows that the members left out"),
        ({"method": "dropout", "dropout_rate": 0.0}, "rate above zero"),
        ({"method": "dropout", "dropout_sites": ["pooled"]}, r"input, hidden1, hidden2.*got 'pooled'"),
        ({"method": "dropout", "steps": 5, "epochs": 5}, "steps has no meaning beside epochs"),
        ({"width": [8, 8]}, "width has no meaning as a list"),
        ({"network": "transformer", "width": 33}, "multiple of the 2 heads"),
        ({"method": "bagging", "members": 256, "width": 4096}, "All members may have"),
        ({"method": "constant", "network": "relu", "optimizer": "sgd", "learning_rate": 1e9}, "diverged"),
    ],
)
def test_a_setting_that_cannot_work_is_named(options, message):
    with pytest.raises(CaveatError, match=message):
        default(**options).fit(X, Y)


@pytest.mark.parametrize("method", METHODS)
def test_a_tiny_table_fits_and_admits_what_it_cannot_support(method):
    estimate = default(method=method, steps=5, width=4).fit(X[:6], Y[:6]).estimate(NEW)
    assert np.isfinite(estimate.mean).all()
    with pytest.warns(caveat.CaveatWarning, match="infinite"):
        estimate.interval(0.9)


def test_the_command_line_takes_a_method_and_its_settings(run, tmp_path):
    X.assign(y=Y).to_csv(tmp_path / "runs.csv", index=False)
    options = "--method dropout --network relu --width 12 --width 6 --steps 30 --optimizer adam --passes 9"
    options += " --dropout-site hidden2 --prediction-rate 0.3 --no-calibrate --target y"
    assert run("fit", tmp_path / "runs.csv", "-o", tmp_path / "m.caveat", *options.split())[0] == 0
    expected = raw("dropout", passes=9, dropout_sites=["hidden2"], prediction_rate=0.3).fit(X, Y)
    np.testing.assert_allclose(
        caveat.load(tmp_path / "m.caveat").estimate(NEW).std, expected.estimate(NEW).std, rtol=1e-3
    )


def test_networks_train_on_augmented_rows_and_never_ask_for_held_out_ones():
    asked, y = [], Y.where(np.arange(len(Y)) >= 10)

    def shifted(rows, rng):
        asked.append(rows)
        return X.iloc[rows], Y.iloc[rows] + 3, None

    model = raw("constant", steps=100, anneal=False, learning_rate=0.02).fit(X, y, augment=shifted)
    assert np.mean(model.predict(NEW) - NEW_Y) == pytest.approx(3, abs=0.2)
    assert len(np.unique(np.concatenate(asked))) == 88
    assert np.concatenate(asked).min() >= 10
    with pytest.raises(CaveatError, match="augment must give X and y"):
        raw("constant").fit(X, Y, augment=lambda rows, rng: (X, Y, None))
