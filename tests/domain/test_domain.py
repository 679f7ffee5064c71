"""The applicability domain, with no model."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from caveat.domain.clusters import find_clusters
from caveat.domain.explain import describe_design, explain_outside
from caveat.domain.failures import find_failure_regions
from caveat.domain.leverage import NUGGET, SLACK, Leverage
from caveat.domain.relations import find_relations
from caveat.domain.survey import Survey
from caveat.encoding.columns import Columns
from caveat.encoding.inputs import Cells, InputEncoder


class Judge:
    def __init__(self, x):
        self.names = list("abcdefgh")[: x.shape[1]] + [f"x{j}" for j in range(8, x.shape[1])]
        columns, rows = (
            Columns(numbers=self.names, constants={}, categories={}, left_out={}),
            np.arange(len(x)),
        )
        cells = Cells.of_numbers(x, self.names, columns)
        self.inputs = InputEncoder.fit(cells, columns, {}, rows)
        x = self.inputs.encode(cells)
        self.survey = Survey(x, self.inputs, cells, rows, rows, True, np.random.default_rng(0))
        self.domain = self.survey.domain

    def reasons(self, x):
        """Empty for a row among the data."""
        points = self.inputs.encode(Cells.of_numbers(x, self.names, self.inputs.columns))
        position, found = self.domain.locate(points), np.full(len(x), "", object)
        rows = np.flatnonzero(position.outside)
        found[rows] = explain_outside(rows, torch.from_numpy(x), points, position, self.inputs, self.domain)
        return pd.Series(found)


def random(rows, inputs, seed=0):
    return np.random.default_rng(seed).random((rows, inputs))


def tie(x):
    return np.column_stack([x[:, 0], x[:, 0], x[:, 2:]])


def follow(x):
    return np.column_stack([x[:, 0], x[:, 0] + 0.06 * (x[:, 1] - 0.5), x[:, 2:]])


def mix(x):
    return np.column_stack([x[:, :3] / x[:, :3].sum(axis=1, keepdims=True), x[:, 3:]])


def encircle(x):
    return np.column_stack(
        [0.5 + np.cos(2 * np.pi * x[:, 0]) / 2, 0.5 + np.sin(2 * np.pi * x[:, 0]) / 2, x[:, 2:]]
    )


def scan(x):
    return np.where(np.arange(len(x))[:, None] % x.shape[1] == np.arange(x.shape[1]), x, 0.5)


@pytest.mark.parametrize("inputs", [3, 8])
@pytest.mark.parametrize(
    ("design", "reason", "unseen"),
    [
        (tie, "a and b were always equal in training", "nothing of their separate effects"),
        (follow, "a and b always moved together in training", "nothing of their separate effects"),
        (mix, "a, b and c always summed to 1 in training", "nothing of their separate effects"),
        (encircle, "a and b lay on one curve in training", "nothing of their separate effects"),
        (scan, "were never varied together in training", "few or no interactions"),
    ],
)
def test_rows_that_break_a_relation_are_outside_and_it_is_named(design, reason, unseen, inputs):
    judge = Judge(design(random(150, inputs)))
    apart = judge.reasons(0.1 + 0.7 * random(500, inputs, seed=1))
    assert np.mean(apart != "") > 0.8
    assert apart[apart != ""].str.endswith(reason).mean() > 0.7
    assert np.mean(judge.reasons(design(random(500, inputs, seed=2))) == "") > 0.85
    (remark,) = describe_design(judge.domain, judge.inputs)
    assert remark.endswith(unseen)


@pytest.mark.parametrize("rows", [30, 200])
@pytest.mark.parametrize("inputs", [2, 10, 100])
def test_a_random_design_has_no_relations_and_holds_fresh_rows(rows, inputs):
    judges = [Judge(random(rows, inputs, seed)) for seed in range(6)]
    assert not any(describe_design(each.domain, each.inputs) for each in judges)
    assert np.mean([each.reasons(random(300, inputs, seed=9)) == "" for each in judges]) >= 0.93


def test_a_small_hole_in_a_large_table_is_outside():
    x = random(2500, 2)
    judge = Judge(x[np.hypot(*(x - 0.4).T) > 0.08])
    assert list(judge.reasons(np.array([[0.4, 0.4], [0.7, 0.4]])) == "") == [False, True]


def test_leverage_is_a_gaussian_process_s_variance_with_each_group_left_out():
    x, groups = 3 * random(24, 3), np.arange(24) // 3

    def variance(known, asked):
        peer = GaussianProcessRegressor(RBF(leverage.length), alpha=NUGGET, optimizer=None).fit(
            known, np.zeros(len(known))
        )
        return peer.predict(asked, return_std=True)[1] ** 2 + NUGGET

    leverage, new = Leverage.fit(torch.from_numpy(x), groups), 4 * random(20, 3, seed=1)
    np.testing.assert_allclose(leverage(torch.from_numpy(new)), variance(x, new), rtol=1e-3)
    furthest = max(variance(x[groups != group], x[groups == group]).max() for group in range(8))
    assert leverage.limit == pytest.approx(SLACK * furthest, rel=1e-3)


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(3, 30))
def test_tight_clusters_are_found_in_any_order(seed, inputs, count):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(6 * count) % count)
    offsets = rng.permuted(np.tile(np.eye(inputs)[0], (count, 1)), axis=1)[labels]
    places = pd.Series(labels).groupby(labels).cumcount().to_numpy()[:, None]
    x = rng.random((count, inputs))[labels] + 1e-5 * offsets * places**1.2
    np.testing.assert_array_equal(find_clusters(torch.from_numpy(x), rng).clusters, pd.factorize(labels)[0])


@pytest.mark.parametrize(
    "x",
    [
        random(300, 2),
        random(2000, 2),
        random(30, 2),
        random(60, 5),
        random(40, 50),
        np.indices((9, 9, 4)).reshape(3, -1).T / 1.0,
    ],
)
def test_scattered_rows_and_grids_have_no_clusters_or_paths(x):
    assert all(found is None for found in find_clusters(torch.from_numpy(x), np.random.default_rng(0)))


@pytest.mark.parametrize(
    "fails",
    [
        lambda x: x[:, 0] + x[:, 1] > 1.3,
        lambda x: np.abs(x[:, 2] - 0.5) < 0.1,
        lambda x: np.hypot(*(x[:, :2].T - 0.4)) < 0.22,
    ],
    ids=["corner", "band", "pocket"],
)
def test_a_region_of_failures_is_learned_among_idle_inputs(fails):
    x, new = random(250, 6), random(2000, 6, seed=1)
    (region,) = find_failure_regions((x - 0.5) / 0.29, fails(x)[:, None], np.random.default_rng(0))
    flagged = region.holds(torch.from_numpy((new - 0.5) / 0.29)).numpy()
    assert flagged[fails(new)].mean() > 0.9
    assert flagged[~fails(new)].mean() < 0.12


@pytest.mark.parametrize("share", [0.02, 0.2, 0.8])
def test_failures_at_random_make_no_region(share):
    rng = np.random.default_rng(0)
    assert not find_failure_regions(rng.standard_normal((250, 4)), rng.random((250, 1)) < share, rng)


@pytest.mark.parametrize(("rows", "levels", "others"), [(60, 3, 1), (600, 15, 1), (600, 4, 2)])
def test_the_levels_of_a_count_are_no_clusters_or_paths(rows, levels, others):
    counts = np.random.default_rng(1).integers(levels, size=rows)
    survey = Judge(np.column_stack([counts, random(rows, others)])).survey
    assert survey.clusters is None
    assert survey.fold_groups is None


def test_clusters_are_found_beside_an_input_of_levels():
    x = random(30, 2).repeat(4, axis=0) + 0.001 * random(120, 2, seed=1)
    survey = Judge(np.column_stack([np.arange(120) % 2, x])).survey
    np.testing.assert_array_equal(survey.fold_groups, np.arange(30).repeat(4))


@pytest.mark.parametrize("levels", [[0, 0.01, 1], [0, 1, 2, 500], [0, 0.001, 0.999, 1]])
def test_an_input_that_keeps_near_two_values_is_tied_to_no_other(levels):
    assert not Judge(np.column_stack([np.resize(levels, 60), random(60, 2)])).domain.relations


def test_fractions_sum_to_one_with_a_trace_on_a_log_scale():
    def mixture(rows, seed):
        trace, other = 10 ** (-0.5 - 3.5 * random(rows, 1, seed)), 0.6 * random(rows, 1, seed + 9)
        return np.hstack([trace, other, 1 - trace - other])

    judge, new = Judge(mixture(80, 0)), mixture(300, 1)
    assert judge.inputs.log_floor[0] > 0
    assert np.mean(judge.reasons(new) == "") > 0.85
    off = judge.reasons(new + np.array([0, 0, 0.005]))
    assert (off != "").all()
    assert np.mean(off == "a, b and c always summed to 1 in training") > 0.9


@given(st.integers(0, 10_000), st.sampled_from([12, 30, 200]))
def test_independent_inputs_that_span_decades_have_no_relations(seed, rows):
    x = torch.from_numpy(np.random.default_rng(seed).standard_normal((rows, 4)))
    assert not any(each.log_stds for each in find_relations(x, np.full(4, 3.0)))
