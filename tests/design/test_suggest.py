"""What `suggest` chooses, and what it must never choose."""

import io
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from places import STORED
from problems import quick, rmse, table, truth

import caveat
from caveat import CaveatError
from caveat.design import diverse
from caveat.design.greedy import reduce_variance
from caveat.design.space import Space

RULES = ["diverse", "variance", "random"]
MODELS = STORED / "models"
BOUNDS = {"a": (0, 1), "b": (0, 1), "c": (0, 1)}


@pytest.fixture(autouse=True)
def short_lists(monkeypatch):
    monkeypatch.setattr(diverse, "SHORTLIST_ROWS", 400)
    monkeypatch.setattr(diverse, "SCREENED_ROWS", 800)


def process(x, y):
    return quick(network="gp", rehearse=False).fit(x, y)


@pytest.fixture(scope="module")
def model():
    return quick(rehearse=False).fit(*table(40, noise=0))


@pytest.fixture(scope="module")
def mixed():
    x, y = table(60, noise=0)
    x = x.assign(kind=["steel", "iron"] * 30, layers=np.arange(60) % 5 + 1, g=9.81)
    return quick(network="mlp", rehearse=False).fit(x, y + x.layers)


@pytest.mark.parametrize("size", [1, 3])
def test_each_pick_is_the_one_that_leaves_the_least_variance(size):
    rng = np.random.default_rng(0)
    root, count = rng.standard_normal((38, 50)), 36 // size
    covariance, noise, weights = root @ root.T, 1 + rng.random(38), rng.random(38)

    def remaining(picks):
        rows = [36, 37, *(pick * size + j for pick in picks for j in range(size))]
        seen = covariance[np.ix_(rows, rows)] + np.diag(noise[rows])
        return weights @ np.diag(covariance - covariance[:, rows] @ np.linalg.solve(seen, covariance[rows]))

    expected = []
    for _ in range(5):
        expected.append(min(set(range(count)) - set(expected), key=lambda pick: remaining([*expected, pick])))
    arrays = map(torch.tensor, (covariance, noise, weights, np.ones(count)))
    assert reduce_variance(*arrays, size, 5) == expected


@pytest.mark.parametrize("rule", RULES)
def test_only_new_complete_distinct_rows_are_chosen(model, rule):
    trained, new, waiting = table(40)[0], table(12, seed=1)[0], table(5, seed=2)[0]
    rounded = trained.map(lambda value: float(f"{value:.6g}"))
    parts = [trained, rounded, waiting.astype("float32"), new.assign(b=np.nan), new, new * (1 + 2e-16)]
    pool = pd.concat(parts, ignore_index=True)[["c", "a", "b"]]
    assert sorted(model.suggest(pool, 12, rule=rule, pending=waiting)) == list(range(97, 109))
    with pytest.raises(CaveatError, match="neither simulated nor pending; got 12"):
        model.suggest(pool, 13, rule=rule, pending=waiting)


def test_a_large_saved_model_remembers_every_row(tmp_path):
    x, y = table(4000)
    quick(network="mlp", steps=2, rehearse=False).fit(x, y.where(x.index % 7 > 0)).save(tmp_path / "m.caveat")
    pool = pd.concat([x, table(3, seed=1)[0]])
    assert sorted(caveat.load(tmp_path / "m.caveat").suggest(pool, 3, rule="random")) == [4000, 4001, 4002]


@pytest.mark.parametrize("kind", ["gp", "mlp", "small"])
def test_a_model_of_format_1_suggests(kind):
    old, pool = caveat.load(MODELS / f"format-1-{kind}.caveat"), pd.read_csv(MODELS / f"format-1-{kind}.csv")
    assert len(set(old.suggest(pool, 3))) == 3


@pytest.mark.parametrize("method", ["dropout", "bagging", "laplace", "constant"])
def test_every_method_spreads_its_batch(method):
    fitted = caveat.Surrogate(method, steps=30, rehearse=False, progress=False, random_state=0)
    pool = table(30, seed=1)[0]
    clumps = pd.concat([pool + 1e-3 * step for step in range(10)])
    assert len(set(fitted.fit(*table(40)).suggest(clumps, 8) % 30)) >= 6


def test_the_variance_rule_takes_the_largest_variances():
    fitted = caveat.Surrogate("bagging", calibrate=False, steps=30, progress=False, random_state=0)
    pool = table(200, seed=1)[0]
    std = fitted.fit(*table(40)).estimate(pool).std
    assert list(fitted.suggest(pool, 5, rule="variance")) == list(np.argsort(-std)[:5])


def test_the_default_beats_random_choice():
    (test, answers), errors = table(1000, seed=1, noise=0), {"diverse": [], "random": []}
    for seed in (0, 2, 4):
        x, y = table(600, seed, noise=0)
        first = process(x[:20], y[:20])
        for rule, found in errors.items():
            rows = np.r_[:20, first.suggest(x, 25, rule=rule)]
            found.append(rmse(process(x.iloc[rows], y.iloc[rows]).predict(test), answers))
    assert np.mean(errors["diverse"]) < 0.8 * np.mean(errors["random"])


def test_a_batch_keeps_clear_of_pending_rows(model):
    pool = table(300, seed=1)[0]
    first = model.suggest(pool, 5)
    assert list(model.suggest(pool, 5)) == list(first)
    assert not set(model.suggest(pool, 5, pending=pool.iloc[first] + 1e-3)) & set(first)


def test_a_region_in_which_simulations_fail_is_left_alone():
    x, pool = table(80)[0], table(400, seed=1)[0]
    chosen = process(x, truth(x).where(x.c < 0.6)).suggest(pool, 20)
    assert pool.c[chosen].max() < 0.7


def test_a_large_batch_is_shared_out_over_the_pool(monkeypatch):
    monkeypatch.setattr(diverse, "MAX_AT_ONCE", 40)
    pool = table(900, seed=1)[0]
    chosen = process(*table(40)).suggest(pool, 150, pending=table(30, seed=2)[0])
    assert len(set(chosen)) == 150
    octants = np.bincount((pool.to_numpy()[chosen] > 0.5) @ [1, 2, 4], minlength=8)
    assert octants.min() >= 5


@pytest.mark.parametrize("rule", RULES)
def test_groups_are_chosen_whole(model, rule):
    pool = pd.concat([table(150, seed=1)[0], table(40)[0][:1]], ignore_index=True)
    groups = np.append(np.random.default_rng(0).integers(12, size=150), 0).astype(str)
    chosen = model.suggest(pool, 4, rule=rule, groups=groups)
    assert len(set(groups[chosen])) == 4
    assert sorted(chosen) == list(np.flatnonzero(np.isin(groups, groups[chosen])))
    assert "0" not in groups[model.suggest(pool, 11, rule=rule, groups=groups)]


def test_bounds_hold_steps_categories_and_constants(mixed):
    chosen = mixed.suggest_within({"A": (0, 1), "b": (0.1, 0.7, 0.1), "c": 0.5, "layers": (1, 9, 2)}, 30)
    assert list(chosen) == ["a", "b", "c", "kind", "layers", "g"]
    assert chosen.a.between(0, 1).all()
    assert set(chosen.b) <= {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7}
    assert set(chosen.layers) <= {1, 3, 5, 7, 9}
    assert (set(chosen.kind), set(chosen.c), set(chosen.g)) == ({"iron", "steel"}, {0.5}, {9.81})


def test_the_last_points_of_a_grid_are_found():
    x = pd.DataFrame(product(np.arange(6) * 0.1, np.arange(5) * 0.1), columns=["a", "b"])
    chosen = process(x[2:], np.sin(x.a + x.b)[2:]).suggest_within({"a": (0, 0.5, 0.1), "b": (0, 0.4, 0.1)}, 2)
    assert sorted(chosen.to_numpy().tolist()) == [[0, 0], [0, 0.1]]


def test_a_group_within_bounds_scans_the_other_inputs(model):
    chosen = model.suggest_within({**BOUNDS, "c": (0, 1, 0.25)}, 3, group="a..b")
    assert chosen.groupby(["a", "b"]).c.apply(list).tolist() == [[0, 0.25, 0.5, 0.75, 1]] * 3


@given(st.integers(-999, 999), st.integers(1, 99), st.integers(0, 40), st.integers(-12, 6))
def test_a_stepped_range_holds_the_values_as_typed(low, step, steps, exponent):
    typed = [float(f"{low + step * k}e{exponent}") for k in range(steps + 1)]
    assert Space({"a": (typed[0], typed[-1], float(f"{step}e{exponent}"))}).grid().a.tolist() == typed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": (1, 0)}, "in that order"),
        ({"a": [0, 1]}, "range or two values"),
        ({"a": (0, np.inf)}, "finite"),
        ({"a": (0, 1, 0)}, "step"),
        ({"a": {"low": 0, "high": 1, "log": True}}, "positive"),
        ({"a": ["x", "y"]}, "number input"),
        ({"d": (0, 1)}, "inputs are a, b, c"),
    ],
)
def test_bad_bounds_are_named(model, change, message):
    with pytest.raises(CaveatError, match=message):
        model.suggest_within({**BOUNDS, **change})


def test_the_command_line(run, mixed, model, tmp_path):
    path, pool = tmp_path / "m.caveat", table(50, seed=1)[0].assign(name=[f"run{i // 2}" for i in range(50)])
    model.save(path)
    pool.to_csv(tmp_path / "pool.csv", index=False)
    common = ["suggest", path, "--pool", tmp_path / "pool.csv"]
    assert run(*common, "-n", 4, "-o", tmp_path / "first.csv")[0] == 0
    first = pd.read_csv(tmp_path / "first.csv")
    assert list(first.name) == list(pool.name[model.suggest(pool, 4)])
    second = pd.read_csv(io.StringIO(run(*common, "--group", "nam*", "--pending", tmp_path / "first.csv")[1]))
    assert (len(second), set(second.name) & set(first.name)) == (20, set())
    assert "overwrite" in run(*common, "-o", tmp_path / "pool.csv")[2]
    assert "rule must be" in run(*common, "--rule", "best")[2]
    assert "neither" in run("suggest", path)[2]

    mixed.save(path)
    entries = ["a=-1:1", "b=0.01:1:log", "c=0,1", "layers=2:4:1", "kind=iron"]
    status, out, _ = run("suggest", path, *(f"--bounds={entry}" for entry in entries))
    chosen = pd.read_csv(io.StringIO(out))
    assert (status, len(chosen), set(chosen.kind), chosen.layers.dtype) == (0, 10, {"iron"}, int)
    (tmp_path / "b.toml").write_text("[inputs]\na = {low = 0, high = 1}\nb = 0.5\nc = [0, 0.5, 1]")
    assert "none for layers (trained from 1 to 5)" in run("suggest", path, "--bounds", tmp_path / "b.toml")[2]
