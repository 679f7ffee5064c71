"""The networks and their optimisers, against automatic differentiation, scikit-learn and brute force."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern

from caveat.io.progress import ignore
from caveat.methods.blend import choose_weights, needed_kinds
from caveat.methods.gp.kernel import Kernel
from caveat.methods.gp.likelihood import Sample, cost_and_gradient
from caveat.methods.gp.posterior import Posterior
from caveat.methods.mlp.network import Perceptrons
from caveat.methods.small.levenberg import fit_weights
from caveat.methods.small.network import Layout, SmallNetworks
from caveat.training.data import TrainingSet
from caveat.training.folds import Folds
from caveat.training.loop import Schedule, train


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


X = 2 * torch.rand(40, 2, generator=generator(), dtype=torch.float64) - 1
Y = torch.sin(3 * X[:, :1]) * X[:, 1:]
SETTINGS = torch.tensor([[0.3, -0.2, 0.4, -0.6, -1.0, -2.0, -0.3, 0.2, -2.0]], dtype=torch.float64)


def test_the_process_agrees_with_scikit_learn():
    settings = SETTINGS.clone()
    settings[0, 2:6] = torch.tensor([0, 0, -30, -30])
    kernel, lengths = Kernel(settings), np.exp([-0.3, 0.2])
    reference = float(kernel.smooth_variance) * RBF(lengths)
    reference += float(kernel.rough_variance) * Matern(lengths * np.exp(-0.2), nu=2.5)
    process = GaussianProcessRegressor(reference, alpha=float(kernel.noise), optimizer=None).fit(X, Y[:, 0])
    mean, covariance = process.predict(1.3 * X, return_cov=True)
    posterior = Posterior(kernel, X, Y)
    predicted = posterior.predict(1.3 * X)
    np.testing.assert_allclose(predicted.mean.flatten(), mean, atol=1e-6)
    np.testing.assert_allclose(
        (predicted.variance / posterior.signal).flatten(), covariance.diagonal(), atol=1e-6
    )
    paired = posterior.predict(1.3 * X[:-1], 1.3 * X[1:]).variance / posterior.signal
    np.testing.assert_allclose(paired.flatten(), covariance.diagonal(1), atol=1e-6)


def test_leaving_a_group_out_in_closed_form_equals_refitting_without_it():
    groups = torch.randint(12, (40,), generator=generator())
    whole = Posterior(Kernel(SETTINGS), X, Y)
    left_out = whole.leave_out(groups)
    for group in groups.unique():
        rest = Posterior(Kernel(SETTINGS), X[groups != group], Y[groups != group])
        direct = rest.predict(X[groups == group])
        torch.testing.assert_close(left_out.mean[:, groups == group], direct.mean)
        torch.testing.assert_close(
            left_out.variance[:, groups == group] / whole.signal, direct.variance / rest.signal
        )


def test_the_evidence_gradient_agrees_with_finite_differences():
    used = torch.arange(40) % 5 > 0

    def negative_log_likelihood(settings):
        kernel, y = Kernel(settings), Y[used, 0]
        covariance = kernel(X[used], X[used])[0] + kernel.noise * torch.eye(len(y))
        return (torch.logdet(covariance) + len(y) * torch.log(y @ torch.linalg.solve(covariance, y))) / 2

    cost, gradient = cost_and_gradient(Kernel(SETTINGS), Sample(X[None], Y[None], used[None]))
    assert float(cost) == pytest.approx(float(negative_log_likelihood(SETTINGS)) - 16 * np.log(32))
    steps = 1e-6 * torch.eye(9, dtype=torch.float64)
    expected = [
        (negative_log_likelihood(SETTINGS + h) - negative_log_likelihood(SETTINGS - h)) / 2e-6 for h in steps
    ]
    np.testing.assert_allclose(gradient[0], expected, rtol=1e-4, atol=1e-5)


def test_the_small_networks_jacobian_agrees_with_automatic_differentiation():
    layout = Layout(2, 5, 3)
    weights = layout.initial(1, generator())
    expected = torch.autograd.functional.jacobian(lambda w: layout.predict(w[None], X)[0], weights[0])
    torch.testing.assert_close(layout.linearise(weights, X, X.new_ones(1, 40))[1][0], expected.T)


def test_the_evidence_finds_the_noise_and_the_curvature_gives_the_error_of_the_fit():
    x = 2 * torch.rand(400, 3, generator=generator(), dtype=torch.float64) - 1
    clean = torch.sin(2 * x[:, 0]) + x[:, 1] ** 2
    y = clean + 0.05 * torch.randn(8, 400, generator=generator(1), dtype=torch.float64)
    layout = Layout(3, 6, 4)
    solution = fit_weights(layout, layout.initial(8, generator()), x, y, torch.ones(8, 400), 60, ignore)
    assert solution.noise.sqrt().mean() == pytest.approx(0.05, rel=0.05)
    first_layer = solution.weights[:, :18].reshape(8, 3, 6).square().sum(dim=2).median(dim=0).values
    assert first_layer[2] < 0.01 * first_layer[0]
    members = SmallNetworks.of(
        layout, solution.weights[None], solution.noise[None], solution.curvature[None]
    )(x)
    assert members.variance.mean() / (members.mean[..., 0] - clean).square().mean() == pytest.approx(
        1, abs=0.4
    )


def trained(y, weights, **options):
    network = Perceptrons.initial(len(weights), [2, 16, 16, 1], 2, 2, generator())
    data = TrainingSet(X, y, torch.zeros(40, 1, dtype=torch.bool), 2)
    history = train(network, data, weights, Schedule(100, 20, 0.02), np.random.default_rng(0), **options)
    return network, history


def test_a_member_learns_nothing_from_rows_of_weight_zero():
    weights = torch.ones(2, 40)
    weights[0, :10] = 0
    spoiled = Y + 5 * (torch.arange(40) < 10)[:, None]
    clean, other = (trained(y, weights)[0](X).mean for y in (Y, spoiled))
    assert torch.equal(clean[0], other[0])
    assert (clean[1] - other[1]).abs().max() > 1


def test_data_weights_pull_a_member_towards_its_heavier_rows():
    network = Perceptrons.initial(2, [1, 4, 1], 1, 0, generator())
    data = TrainingSet(
        torch.zeros(2, 1), torch.tensor([[0.0], [1.0]]), torch.zeros(2, 1, dtype=torch.bool), 1
    )
    train(
        network,
        data,
        torch.tensor([[3.0, 1], [1, 4]]),
        Schedule(300, 2, 0.03, loss="mse"),
        np.random.default_rng(0),
    )
    assert network(torch.zeros(1, 1)).mean.flatten().tolist() == pytest.approx([0.25, 0.8], abs=0.01)


def test_training_stops_early_and_returns_to_its_best_check():
    seen = []

    def score(members):
        seen.append(members(X).mean.clone())
        return abs(len(seen) - 3)

    network, history = trained(Y, torch.ones(2, 40), score=score)
    assert history[-1][0] < 50
    assert torch.equal(network(X).mean, seen[2])


@given(st.integers(3, 200), st.integers(2, 8), st.integers(0, 100))
def test_folds_are_even_and_keep_groups_whole(count, folds, seed):
    groups = np.repeat(np.arange(count), 2)
    left_out = Folds.plan(groups, np.ones((len(groups), 1), bool), seed).left_out(folds, repeats=2)
    assert (left_out.sum(axis=0) == 2).all()
    assert (left_out[:, ::2] == left_out[:, 1::2]).all()
    assert np.ptp(left_out.sum(axis=1)) <= 2


@given(st.integers(8, 100), st.integers(1, 100))
def test_a_row_keeps_its_fold_when_rows_are_appended(count, more):
    before, after = (
        Folds.plan(np.arange(n), np.ones((n, 1), bool), 1).left_out(6, 2) for n in (count, count + more)
    )
    assert (before == after[:, :count]).all()


def test_a_large_table_is_calibrated_on_a_bounded_sample_that_holds_its_rare_targets():
    known = np.column_stack([np.ones(500_000, bool), np.arange(500_000) % 5000 == 0])
    folds = Folds.plan(np.arange(500_000), known, 0)
    assert 7000 < len(folds.rows) < 10_000
    assert known[folds.rows, 1].sum() == 100
    assert folds.left_out(4, 2).mean() < 0.01


def test_blend_weights_minimise_the_error():
    rng = np.random.default_rng(0)
    errors = (rng.standard_normal((3, 4000)) * [[1], [2], [50]] + 0.5 * rng.standard_normal(4000))[..., None]
    sum_to_one = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = minimize(
        lambda w: np.mean((w @ errors[..., 0]) ** 2),
        np.ones(3) / 3,
        bounds=[(0, 1)] * 3,
        constraints=sum_to_one,
    )
    assert choose_weights(errors, np.arange(4000), rng)[0][:, 0] == pytest.approx(best.x, abs=0.01)


def test_a_kind_is_needed_if_it_lowers_the_error_of_any_target():
    shared, *own = np.random.default_rng(0).standard_normal((4, 4000, 2))
    errors = shared + np.array(own) * np.array([[0.1, 2], [0.15, 2], [1, 0.1]])[:, None]
    assert needed_kinds(errors) == [0, 2]
    assert needed_kinds(errors[..., :1]) == [0]


def test_a_rows_own_error_plays_no_part_in_the_weights_that_judge_it():
    errors = np.random.default_rng(0).standard_normal((2, 30, 1))
    changed = errors.copy()
    changed[0, 7] = 3
    (first, first_by_row), (second, second_by_row) = (
        choose_weights(values, np.arange(30), np.random.default_rng(1)) for values in (errors, changed)
    )
    assert not np.allclose(first, second)
    np.testing.assert_allclose(first_by_row[:, 7], second_by_row[:, 7])
