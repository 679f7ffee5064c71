"""Fitting again from the last weights, and figures that rest on representative rows."""

import numpy as np
import pandas as pd
import pytest
import torch
from problems import coverage, quick, rmse, table, truth

from caveat import CaveatError, CaveatWarning
from caveat.methods.mlp.learner import GradientSettings, PerceptronLearner
from caveat.methods.small.learner import SmallLearner
from caveat.methods.small.network import Layout
from caveat.model.arguments import FitArguments
from caveat.model.preparation import Prepared
from caveat.model.scales import choose_logs
from caveat.model.warm_start import warm_started
from caveat.training.transplant import transplant


def prepare(model, x, y, groups=None):
    return warm_started(
        Prepared.of(FitArguments.of(x, y, groups, None, None), model.options_), model.model_, model.options_
    )


def grown_table():
    """The later rows bring a new category, and move every mean and spread."""
    x, y = table(90)
    x = x.assign(kind=["q", "r"] * 30 + ["p"] * 30)
    x.loc[60:, "a"] += 0.3
    return x, y + 2.0 * (x.index >= 60)


@pytest.mark.parametrize(("network", "tolerance"), [("small", 1e-9), ("mlp", 0.1)])
def test_carried_networks_give_the_same_answers_in_the_new_units(network, tolerance):
    x, y = grown_table()
    model = quick(network=network, rehearse=False, log_target=False, steps=60).fit(x[:60], y[:60])
    new = prepare(model, x, y)
    (carried,), inputs = new.task.previous.values(), new.task.data.x[:60]
    if network == "small":
        wider = Layout(inputs.shape[1], 20, 15)
        weights = wider.initial(carried.weights.shape[1], torch.Generator())
        old = Layout(*carried.sizes.tolist()).matrices(carried.weights[0])
        assert transplant(old, wider.matrices(weights))
        mean = wider.predict(weights, inputs).mean(dim=0)
    else:
        mean = carried(inputs).mean.mean(dim=0)[:, 0]
    answers = mean.numpy() * new.targets.std + new.targets.coefficients[0]
    assert rmse(answers, model.predict(x[:60])) < tolerance * y[:60].std()


def test_training_goes_on_from_the_last_weights():
    (x, y), (test, answers) = table(100, noise=0), table(300, seed=1, noise=0)
    for network in ("mlp", "small", "gp"):
        model = quick(network=network, rehearse=False, warm_start=True, steps=60).fit(x[:80], y[:80])
        warm = rmse(model.set_params(steps=1).fit(x, y).predict(test), answers)
        assert warm < 0.5 * rmse(model.set_params(warm_start=False).fit(x, y).predict(test), answers)


@pytest.mark.parametrize(("network", "before", "after"), [("small", 290, 320), ("mlp", 2900, 20_000)])
def test_rows_keep_their_folds_when_the_table_outgrows_a_size(network, before, after):
    x, y = table(after)
    model = quick(network=network, members=None, steps=1, rehearse=False, random_state=None)
    model.fit(x[:before], y[:before])
    masks = []
    for rows in (before, after):
        task = prepare(model, x[:rows], y[:rows]).task
        learner = SmallLearner(task, 1) if network == "small" else PerceptronLearner(task, GradientSettings())
        assert learner.previous is not None
        masks.append(task.folds.left_out(learner.fold_count, repeats=2)[:, :before])
    assert masks[1].any()
    assert (masks[1] <= masks[0]).all()


def test_pure_noise_is_not_learned_over_many_warm_starts():
    x, y = table(130)[0], np.random.default_rng(1).standard_normal(130)
    model = quick(network="mlp", rehearse=False, warm_start=True, steps=60, random_state=None)
    for rows in range(90, 131, 10):
        model.fit(x[:rows], y[:rows])
    assert model.summary_.targets[0].rmse > 0.9 * y.std()


def test_weights_that_saw_a_held_out_row_are_not_used():
    x, y = table(60)
    model = quick(network="mlp", rehearse=False, steps=1).fit(x[:50], y[:50])
    assert prepare(model, x, y).task.previous
    assert not prepare(model, x, y, groups=np.arange(60) // 2).task.previous
    with pytest.warns(CaveatWarning, match="afresh"):
        assert not prepare(model, x[::-1], y[::-1]).task.previous


@pytest.mark.parametrize(
    "change", [{"members": 6}, {"width": 8}, {"width": 24}, {"depth": 2}, {"log_target": True}]
)
def test_settings_may_change_between_fits(change):
    x, y = table(50)
    model = quick(network="mlp", rehearse=False, warm_start=True, steps=40, log_target=False)
    model.fit(x[:40], y[:40] + 1).set_params(**change).fit(x, y + 1)
    assert rmse(model.predict(x), y + 1) < 0.6 * y.std()


@pytest.mark.parametrize("logarithmic", [True, False])
def test_a_disputed_log_scale_goes_to_the_one_that_predicts_better(logarithmic):
    x, y = table(60, noise=0)
    smooth = 3 * y if logarithmic else y + 0.01 - y.min()
    values = np.exp(smooth) if logarithmic else smooth
    arguments = torch.tensor(x.to_numpy()), None, values.to_numpy()[:, None], np.arange(60)
    assert choose_logs([None], *arguments, earlier=np.array([not logarithmic])) == [logarithmic]
    assert choose_logs([True], *arguments, earlier=np.array([False])) == [True]


def test_error_and_coverage_rest_on_the_representative_rows():
    rng = np.random.default_rng(0)
    x, (test, answers) = table(400)[0], table(2000, seed=1, noise=0.2)
    drawn = np.arange(400) < 150
    y = truth(x) + np.where(drawn, 0.2, 0.02) * rng.standard_normal(400)
    model = quick(network="gp", rehearse=False)
    assert coverage(model.fit(x, y).estimate(test), answers) < 0.8
    assert 0.85 < coverage(model.fit(x, y, representative=pd.Series(drawn)).estimate(test), answers) < 0.95
    assert model.summary_.targets[0].rmse == pytest.approx(0.2, rel=0.15)
    assert model.summary_.held_out_rows == model.summary_.targets[0].group_count == 150


@pytest.mark.parametrize(
    ("flags", "message"),
    [([1] * 5, "each of the 20"), ([2] * 20, "true or false"), ([0] * 20, "3 or more representative")],
)
def test_bad_representative_flags_are_named(flags, message):
    with pytest.raises(CaveatError, match=message):
        quick().fit(*table(20), representative=flags)
