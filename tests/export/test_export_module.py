"""The surrogate as a torch module."""

import copy
import pickle

import numpy as np
import pytest
import torch
from exported import as_matrix, assert_same, plain, questions, related, rich, scan
from problems import quick, table

from caveat import CaveatError, CaveatWarning


@pytest.mark.parametrize("case", [rich, scan, plain, related])
def test_the_module_gives_the_estimate(case):
    model, x = case()
    asked = questions(x)
    answer = model.to_torch("80%", level=0.7)(torch.from_numpy(as_matrix(asked)))
    assert_same([field.numpy() for field in answer], model.estimate(asked, "80%", 0.7), 0.7)


@pytest.mark.parametrize("case", [rich, scan, plain])
def test_gradients_match_finite_differences_inside_the_data_and_outside(case):
    model, x = case()
    module, rng = model.to_torch(), np.random.default_rng(0)
    rows = as_matrix(x[:40])
    direction = np.zeros(rows.shape)
    direction[:, :3] = rng.standard_normal((40, 3))
    rows[:, :3] = rng.uniform(-0.2, 1.3, (40, 3))
    rows, direction, step = torch.tensor(rows, requires_grad=True), torch.tensor(direction), 1e-5
    answer, ahead, behind = (module(rows + shift * direction) for shift in (0, step, -step))
    assert len(answer.trust.unique()) > 1
    for field in ("mean", "std"):
        (gradient,) = torch.autograd.grad(getattr(answer, field).sum(), rows, retain_graph=True)
        difference = (getattr(ahead, field) - getattr(behind, field)).sum(dim=1) / (2 * step)
        torch.testing.assert_close((gradient * direction).sum(dim=1), difference, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("case", [rich, scan, plain])
def test_gradients_are_finite_on_the_training_rows_and_beside_a_missing_one(case):
    model, x = case()
    # In inference mode first, since constants that are made there cannot serve gradients later.
    with torch.inference_mode():
        module = model.to_torch()
    rows = torch.from_numpy(as_matrix(x))
    rows[0, 0] = torch.nan
    answer = module(rows.requires_grad_())
    (answer.mean + answer.std + answer.upper)[1:].sum().backward()
    assert answer.mean[0].isnan().all()
    assert rows.grad[1:].isfinite().all()
    assert rows.grad[1:, 0].abs().min() > 0


def test_the_branch_that_a_formula_does_not_take_leaves_its_slope_alone():
    x, _ = table(40)
    formula = "where(a > 0.5, sqrt(a - 0.5), 2 * a)"
    y = np.where(x.a > 0.5, np.sqrt(np.abs(x.a - 0.5)), 2 * x.a)
    module = quick(network="mlp", baseline=[formula], rehearse=False).fit(x, y).to_torch()
    rows = torch.tensor([[0.2, 0.5, 0.5], [0.75, 0.5, 0.5]], dtype=torch.float64, requires_grad=True)
    module(rows).mean.sum().backward()
    np.testing.assert_allclose(rows.grad, [[2, 0, 0], [1, 0, 0]], atol=1e-8)


def test_leading_axes_and_float32_are_taken_and_the_model_is_left_alone():
    model, x = plain()
    before, module = model.predict(x), pickle.loads(pickle.dumps(copy.deepcopy(model.to_torch())))
    rows = torch.tensor(x[:12].to_numpy(), dtype=torch.float32)
    answer = module(rows.reshape(3, 4, 3))
    assert (answer.mean.shape, answer.trust.shape) == ((3, 4, 1), (3, 4))
    np.testing.assert_allclose(answer.mean.flatten(), before[:12], atol=1e-5)
    assert module(rows[0]).std.shape == (1,)
    assert module(rows[:0]).std.shape == (0, 1)
    assert not list(module.parameters())
    np.testing.assert_array_equal(model.predict(x), before)
    with pytest.raises(CaveatError, match=r"3 inputs \(a, b, c\); got the shape \(12, 2\)"):
        module(rows[:, :2])


def test_a_level_that_the_data_cannot_support_is_infinite_and_says_so():
    model, x = plain()
    with pytest.warns(CaveatWarning, match="infinite"):
        answer = model.to_torch(level=0.999)(torch.tensor(x.to_numpy()))
    assert answer.upper.isposinf().all()
    assert answer.std.isfinite().all()
