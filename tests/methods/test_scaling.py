"""No size of table or number of inputs at which the error jumps, and bounded members that stay honest."""

import numpy as np
import pytest
import torch
from problems import coverage, default, rmse
from sklearn.linear_model import LassoCV

import caveat
from caveat.methods.gp.families import Family
from caveat.methods.gp.inducing import VARIANCE_ROWS, condense
from caveat.methods.gp.kernel import Kernel
from caveat.methods.gp.posterior import Posterior
from caveat.methods.gp.screening import screen


def flow(x):
    """Smooth, with inputs of very unequal effect. It reads the last five columns."""
    a, b, c, d, e = x.T[-5:]
    return (0.5 + a) ** 2 * (2 + b - c) / (1.5 + d) + 0.02 * np.sin(3 * e) - 1


def rows(count, inputs, seed=0):
    x = np.random.default_rng(seed).random((count, inputs))
    return x, flow(x)


def error_of(model, inputs):
    x, y = rows(500, inputs, seed=1)
    return rmse(model.predict(x), y)


def test_a_large_table_is_no_worse_than_a_part_of_it(tmp_path):
    x, y = rows(3500, 5)
    part, whole = (default(rehearse=False).fit(x[:count], y[:count]) for count in (1000, 3500))
    assert error_of(whole, 5) < min(error_of(part, 5), 1e-4 * y.std())
    new, truth = rows(1000, 5, seed=1)
    assert 0.83 < coverage(whole.estimate(new), truth) < 0.97
    whole.save(tmp_path / "model.caveat")
    np.testing.assert_allclose(
        caveat.load(tmp_path / "model.caveat").predict(new), whole.predict(new), atol=1e-7
    )


def test_hundreds_of_idle_inputs_cost_little_accuracy():
    (x, y), (new, truth) = rows(120, 500), rows(500, 500, seed=1)
    alone = default(network="gp", rehearse=False).fit(x[:, -5:], y)
    among = default(rehearse=False).fit(x, y)
    error = rmse(among.predict(new), truth)
    assert error < 2 * rmse(alone.predict(new[:, -5:]), truth)
    assert error < 0.1 * rmse(LassoCV().fit(x, y).predict(new), truth)


def test_small_networks_find_their_inputs_among_many():
    x, y = rows(100, 60)
    assert error_of(default(network="small", rehearse=False, steps=40).fit(x, y), 60) < 0.05 * y.std()


@pytest.mark.parametrize("network", ["gp", "small"])
def test_screening_does_not_make_noise_look_predictable(network):
    rng = np.random.default_rng(0)
    x, y = rng.random((40, 300)), rng.standard_normal(40)
    assert (
        default(network=network, rehearse=False, steps=20).fit(x, y).summary_.targets[0].rmse > 0.95 * y.std()
    )


def test_screening_finds_an_input_that_acts_only_with_another():
    x = torch.from_numpy(2 * rows(150, 60)[0] - 1)
    y = x[:, 7] + x[:, 7] * x[:, 31]
    assert screen(x, y[:, None] / y.std()).nonzero().flatten().tolist() == [7, 31]


def noisy_problem(count):
    x, y = rows(count, 5)
    start = Family("", torch.zeros(5)).start(torch.ones(1, 5, dtype=torch.bool))
    noise = 0.05 * np.random.default_rng(1).standard_normal(count)
    start.values[0, -1] = -3
    return Kernel(start.values), torch.from_numpy(2 * x - 1), torch.from_numpy(y + noise)[:, None]


def test_inducing_points_give_nearly_the_exact_process():
    kernel, x, y = noisy_problem(900)
    found, exact = condense(kernel, x, y, torch.arange(900), 600), Posterior(kernel, x, y)
    condensed = Posterior(kernel, x[found.rows], found.y, VARIANCE_ROWS, found.exponent, found.gain)
    new = torch.from_numpy(2 * rows(300, 5, seed=1)[0] - 1)
    ours, theirs = condensed.predict(new), exact.predict(new)
    assert (ours.mean - theirs.mean).abs().max() < 0.01
    assert float(ours.noise.mean() / theirs.noise.mean()) == pytest.approx(1, abs=0.05)
    assert float((ours.variance / theirs.variance).median()) == pytest.approx(1, abs=0.2)
    assert (found.held_out.mean - exact.leave_out(torch.arange(900)).mean).abs().mean() < 0.002


@pytest.mark.parametrize("groups", [3, 40, 600])
def test_a_groups_own_targets_play_no_part_in_its_held_out_predictions(groups):
    kernel, x, y = noisy_problem(600)
    labels = torch.arange(600) % groups
    first, second = (
        condense(kernel, x, values, labels, 100).held_out.mean[0]
        for values in (y, y + (labels == 1)[:, None])
    )
    torch.testing.assert_close(first[labels == 1], second[labels == 1])
    assert not torch.allclose(first[labels != 1], second[labels != 1])


def test_each_target_of_a_large_table_is_fitted_on_the_rows_where_it_is_known():
    (x, y), (new, truth) = rows(1200, 5), rows(200, 5, seed=1)
    both = np.column_stack([y, np.where(np.arange(1200) % 3, np.nan, x[:, 0] * y)])
    model = default(network="gp", rehearse=False, steps=20).fit(x, both)
    assert (rmse(model.predict(new), np.column_stack([truth, new[:, 0] * truth])) < 0.01).all()
