"""Formulas, the roles of columns, the choice of a log scale, and rows that belong together."""

import numpy as np
import pandas as pd
import pytest
import torch

from caveat import CaveatError
from caveat.encoding.columns import Columns
from caveat.encoding.formulas import evaluate
from caveat.encoding.groups import find_configurations, join_groups
from caveat.encoding.inputs import UNSEEN, Cells
from caveat.encoding.log_scale import wants_log
from caveat.encoding.repeats import find_designs

A = np.array([0.5, 2.0, 7.0])
COLUMNS = {"a": torch.tensor(A), "k [1/m]": torch.tensor(2 * A)}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-a ** (2 / 3) + 1", 1 - A ** (2 / 3)),
        ("`k [1/m]` % 3 * pi", 2 * A % 3 * np.pi),
        ("where(a > 1, log(a), 0) - (a == 7)", np.where(A > 1, np.log(A), 0) - (A == 7)),
        ("min(abs(a - 2), abs(a - 8), 1.2)", [1.2, 0, 1]),
        ("3", [3, 3, 3]),
        ("9 ** 9 ** 9 ** 9", [np.inf] * 3),
    ],
)
def test_formulas_compute_what_they_say(formula, expected):
    np.testing.assert_allclose(evaluate(formula, COLUMNS), expected)


@pytest.mark.parametrize(
    "formula",
    [
        "a.numpy()",
        "open('x')",
        "'text'",
        "a[0]",
        "a = 1",
        "a +",
        "0 < a < 1",
        "a ^ 2",
        "sin",
        "log(a, 2)",
        "min()",
    ],
)
def test_anything_but_arithmetic_is_refused(formula):
    with pytest.raises(CaveatError):
        evaluate(formula, COLUMNS)


def roles(y=None, **columns):
    frame = pd.DataFrame(columns)
    return Columns.infer(
        frame, np.zeros((len(frame), 1)) if y is None else y[:, None], np.arange(len(frame)), set(), set()
    )


def test_a_scan_is_not_taken_for_an_id():
    x = np.random.default_rng(0).random(20)
    assert roles(n=np.arange(20), fixed=1.0).numbers == ["n"]
    assert roles(refractive_index=x, energy=np.arange(20) * 5).numbers == ["refractive_index", "energy"]
    assert roles(x=x, turn=np.arange(20) + 300).numbers == ["x", "turn"]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (lambda x, noise: np.exp(2 * x[:, 0] + x[:, 1] + 0.1 * noise), True),
        (lambda x, noise: 10 + 2 * x[:, 0] + 0.3 * noise, False),
        (lambda x, noise: x[:, 0] ** 2, False),
        (lambda x, noise: np.where(x[:, 0] < -1, 1e-16 * np.abs(noise), 2 + x[:, 0]), False),
        (lambda x, noise: np.exp(30 * x[:, 0]), True),
        (lambda x, noise: np.exp(3 * x[:, 0]) - 0.5, False),
    ],
)
def test_a_log_scale_is_chosen_where_errors_and_effects_multiply(target, expected):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.7, 1.7, (300, 2))
    assert wants_log(x, target(x, rng.standard_normal(300))) == expected


def configurations(columns):
    return find_configurations(
        list(columns), np.arange(len(columns[0])), len(columns), np.random.default_rng(0)
    )


def test_configurations_are_found_in_any_row_order_and_whatever_varies_within_them():
    rng = np.random.default_rng(0)
    settings = np.repeat(rng.integers(0, [40, 40, 16, 2], (300, 4)), 12, axis=0)
    within = np.column_stack(
        [np.tile(np.arange(12), 300), np.tile(np.arange(12) ** 2, 300), rng.random(3600)]
    )
    assert configurations(rng.permutation(np.hstack([settings, within])).T) == [0, 1, 2, 3]


def test_scattered_rows_and_coarse_grids_have_no_configurations():
    assert configurations(np.random.default_rng(0).random((4, 500))) == []
    assert configurations(np.indices((5, 5, 5, 4)).reshape(4, -1)) == []


def test_groups_that_share_a_design_are_joined_unless_all_do():
    named = np.repeat(np.arange(4), 2)
    assert join_groups(np.array([0, 1, 1, 2, 3, 4, 5, 6]), named).tolist() == [0, 0, 0, 0, 1, 1, 2, 2]
    assert join_groups(np.tile([0, 1], 4), named).tolist() == named.tolist()


def test_a_counter_that_the_target_follows_is_an_input_unless_the_file_was_sorted():
    x, turn = np.random.default_rng(0).random(120), np.arange(1, 121)
    assert roles(np.sin(turn / 10) + x, turn=turn, x=x).numbers == ["turn", "x"]
    assert roles(x, turn=turn, x=x).numbers == ["x"]
    assert roles(np.sort(x), turn=turn, x=x).numbers == ["x"]
    assert roles(np.sin(9 * np.sort(x)), turn=turn, x=np.sort(x)).numbers == ["x"]


def test_rounded_copies_are_one_design_and_a_fine_scan_is_not():
    x = np.random.default_rng(0).standard_normal((200, 3))
    assert find_designs(np.vstack([x, x.round(4)])).tolist() == [*range(200)] * 2
    assert find_designs(np.tile(np.linspace(-1, 1, 3000), (10, 1)).T).max() == 2999


def test_a_coarse_grid_gets_a_log_scale_only_over_many_decades():
    x = np.indices((3, 3, 3)).reshape(3, -1).T - 1.0
    assert not wants_log(x, np.exp(x.sum(axis=1)))
    assert wants_log(x, np.exp(3 * x.sum(axis=1)))


@pytest.mark.parametrize(("known", "cell"), [("0.50", 0.5), ("0.5", "0.50")])
def test_a_category_that_is_a_number_matches_in_any_spelling(known, cell):
    columns = Columns(numbers=[], constants={}, categories={"gap": ["open", known]}, left_out={})
    cells = Cells.read(pd.DataFrame({"gap": [cell, 0.7]}), columns)
    assert cells.codes["gap"].tolist() == [1, UNSEEN]
