"""Kinds of table on which the default once lost to a plain Gaussian process, and the race between kinds."""

import warnings

import numpy as np
import pytest
import torch
from problems import default, quick, rmse, table
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from caveat.methods.race import Race, is_hopeless


def plain_process(x, y, new):
    kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), nu=2.5) + WhiteKernel(1e-3, (1e-10, 1))
    with warnings.catch_warnings(action="ignore"):
        process = make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))
        return process.fit(x, y).predict(new)


def skewed(rows, seed):
    return np.exp(0.7 * np.random.default_rng(seed).standard_normal((rows, 4)))


def sum_of_effects(x):
    """Positive over two decades, but its logarithm is the harder to learn."""
    a, b, c, d = x.T
    return a * a + 5 * b * c + 0.1 * d


@pytest.mark.parametrize(
    "function",
    [lambda a, b, c: a**1.5 * np.exp(-b / 3) / (1 + c), lambda a, b, c: a * np.sin(b / 2) + np.sqrt(c) + 9],
    ids=["product", "sum"],
)
def test_the_held_out_nodes_of_a_full_grid(function):
    nodes = np.stack(np.meshgrid([1, 2, 4, 8], np.linspace(1, 9, 6), [0.1, 0.3, 1, 3, 10]), axis=-1)
    new, x = np.split(np.random.default_rng(0).permutation(nodes.reshape(-1, 3)), [30])
    y, truth = function(*x.T), function(*new.T)
    assert rmse(default(rehearse=False).fit(x, y).predict(new), truth) < rmse(plain_process(x, y, new), truth)


def test_a_log_scale_that_predicts_worse_is_not_chosen_and_bounds_stay_sane_past_an_edge():
    x, new = skewed(120, 0), skewed(2000, 1)
    y, truth = sum_of_effects(x), sum_of_effects(new)
    model = default().fit(x, y)
    assert not model.summary_.targets[0].log
    assert not model.model_.inputs.log_floor.any()
    # Both errors are those of the few rows far out in the tails.
    assert rmse(model.predict(new), truth) < 1.5 * rmse(plain_process(x, y, new), truth)
    beyond = x * [2, 1, 1, 1]
    assert model.estimate(beyond).interval(0.9)[1].max() < 10 * sum_of_effects(beyond).max()


def test_a_power_law_is_learned_from_few_rows_and_holds_past_the_data():
    def law(x):
        return x[:, 0] ** 1.7 * x[:, 1] ** -0.6 * x[:, 2] ** 0.25 / x[:, 3]

    x, new = (np.random.default_rng(0).uniform(1, high, (rows, 4)) for rows, high in ((25, 9), (300, 12)))
    model = default(rehearse=False).fit(x, law(x))
    assert np.abs(model.predict(new) / law(new) - 1).max() < 0.02


def test_a_kind_that_lags_far_behind_is_stopped_early_and_keeps_its_curve():
    x, y = table(100, noise=0)
    raced, alone = (default(network=name, rehearse=False).fit(x, y) for name in ("auto", "mlp"))
    assert 0 < raced.training_curve_.step.max() < alone.training_curve_.step.max() / 4


def test_a_kind_that_is_better_is_not_stopped():
    x = np.random.default_rng(0).random((150, 2))
    blend = default(rehearse=False).fit(x, (x.sum(axis=1) > 1) - x[:, 0]).summary_.targets[0].blend
    assert sum(weight for label, weight in blend.items() if "networks" in label) > 0.5


def test_a_kind_races_against_the_best_rival_for_each_target():
    error = torch.ones(10, 2)
    assert Race().lag(error).tolist() == [0, 0]
    race = Race([error * torch.tensor([0.1, 4]), error * torch.tensor([3, 2])])
    assert race.lag(error).tolist() == pytest.approx([10, 0.5])
    allowed = {0.2: 8.0, 0.6: 2.0}
    assert [is_hopeless(5, done, allowed) for done in (0.1, 0.3, 0.4, 1)] == [False, False, True, True]


def test_a_fit_in_inference_mode_is_the_usual_one():
    x, y = table(40)
    with torch.inference_mode():
        model = quick(network="mlp").fit(x, y)
    np.testing.assert_array_equal(model.predict(x), quick(network="mlp").fit(x, y).predict(x))


def test_tensors_that_require_gradients_are_read_as_numbers():
    x, y = (each.to_numpy() for each in table(40))
    tensors = [torch.tensor(each, requires_grad=True) for each in (x, y)]
    np.testing.assert_array_equal(quick().fit(*tensors).predict(tensors[0]), quick().fit(x, y).predict(x))


def test_suggestions_before_a_fit_say_that_there_is_none():
    with pytest.raises(NotFittedError):
        quick().suggest(table(40)[0])
    with pytest.raises(NotFittedError):
        quick().suggest_within({"a": (0, 1)})
