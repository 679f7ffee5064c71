"""The report's figures agree with independent ones, and its answer follows the evidence."""

import numpy as np
import pandas as pd
import pytest
from problems import quick, table, truth
from scipy import stats

from caveat import CaveatError
from caveat.report.answer import answer
from caveat.report.checks import Checks, share_in_groups
from caveat.report.review import Review
from caveat.report.wording import share, span


@pytest.fixture(scope="module")
def model():
    return quick(network="gp").fit(*table(80))


@pytest.fixture(scope="module")
def mixed():
    """Uncalibrated, with a target that is only noise."""
    x, y = table(80)
    y = pd.DataFrame({"signal": np.exp(4 * y), "noise": np.random.default_rng(1).standard_normal(len(y))})
    return quick(network="gp", calibrate=False, rehearse=False, log_target=[True, False]).fit(x, y)


def drawn(model, x, covered):
    """True values that the 90 % intervals cover on just that share of the rows, for each target."""
    estimate = model.estimate(x)
    order = np.arange(len(x))[:, None] * 0.618034 % 1
    missed = (order >= np.array(covered, ndmin=1)).reshape(estimate.mean.shape)
    return np.where(missed, estimate.quantile(0.96), estimate.mean)


def test_held_out_figures_are_those_of_the_fit(mixed):
    scores = Checks.held_out(mixed).scores()
    expected = [(target.rmse, target.r2, target.coverage) for target in mixed.summary_.targets]
    np.testing.assert_allclose(scores[["rmse", "r2", "coverage"]], expected)


def test_test_figures_are_those_of_evaluate(model):
    x, y = table(300, seed=1)
    x.loc[:80, "a"] *= 2
    x.loc[0, "b"], y[1] = np.nan, np.nan
    checks, expected = Checks.on_test(model, x.assign(Y=y)), model.evaluate(x, y).loc["y"]
    assert list(checks.verdicts) == ["trusted", "extrapolated", "unreliable"]
    for verdict in checks.verdicts:
        found = checks.scores(verdict).loc["y", ["rows", "rmse", "r2", "coverage"]]
        np.testing.assert_allclose(found, expected.loc[verdict, ["rows", "rmse", "r2", "coverage_90"]])


def test_lower_bounds_are_not_scored(model):
    x, y = table(50, seed=1)
    assert Checks.on_test(model, x, y, censored=np.arange(50) < 20).coverage().rows == 30
    with pytest.raises(CaveatError, match="needs a row with all inputs and a target"):
        Checks.on_test(model, x, y, censored=np.ones(50))


@pytest.mark.parametrize("hits", [0, 1, 33, 40])
@pytest.mark.parametrize("copies", [1, 25])
def test_copies_of_a_row_are_no_more_evidence_than_the_row(hits, copies):
    found = share_in_groups(copies * (np.arange(40) < hits), np.full(40, copies), 0.95)
    np.testing.assert_allclose(found, [hits / 40, *stats.binomtest(hits, 40).proportion_ci()], atol=1e-9)


def test_the_confidence_interval_holds_for_rows_that_miss_together():
    rng, trials = np.random.default_rng(0), np.full(40, 20)
    found = np.array(
        [share_in_groups(rng.binomial(trials, rng.beta(2.7, 0.3, 40)), trials, 0.95) for _ in range(500)]
    )
    assert 0.92 < np.mean((found[:, 1] <= 0.9) & (found[:, 2] >= 0.9)) < 0.995


def test_a_good_model_gets_a_yes(model):
    headline, details, tone = answer(Review.of(model, *table(400, seed=1)))
    assert (headline[:4], tone) == ("Yes,", "good")
    assert "No test table" not in " ".join(details)
    assert "No test table was given" in " ".join(answer(Review.of(model)).details)


@pytest.mark.parametrize(
    ("rows", "covered", "tone", "words"),
    [
        (2000, 0.885, "good", "Yes"),
        (2000, 0.85, "caution", "its error bars are too narrow"),
        (2000, 0.7, "bad", "its error bars are much too narrow"),
        (12, 0.75, "caution", "may be too narrow"),
    ],
)
def test_a_shortfall_is_judged_by_its_size_and_its_evidence(model, rows, covered, tone, words):
    x = 0.25 + table(rows, seed=1)[0] / 2
    found = answer(Review.of(model, x, drawn(model, x, covered)))
    assert found.tone == tone
    assert words in found.headline


def test_one_narrow_target_is_named(mixed):
    x = 0.25 + table(500, seed=1)[0] / 2
    found = answer(Review.of(mixed, x, drawn(mixed, x, [0.75, 1.0])))
    assert any("intervals of signal covered 75 %" in detail for detail in found.details)


def test_a_change_of_regime_outside_is_reported(model):
    x, y = table(400, seed=1)
    x.loc[:100, "a"] = 1.15
    found = answer(Review.of(model, x, y.where(x.a < 1.1, truth(x) + 3)))
    assert found.headline == "Only among its training data: outside, its error bars are too narrow."


def test_a_useless_target_and_no_calibration_are_both_told(mixed):
    headline, details, tone = answer(Review.of(mixed))
    assert (headline, tone) == ("Not for noise: it does little or no better than a guess.", "bad")
    assert "calibration off" in " ".join(details)
    assert "did not rehearse" in " ".join(details)


def test_an_accurate_model_with_no_calibration_gets_no_yes():
    found = answer(Review.of(quick(network="gp", calibrate=False, rehearse=False).fit(*table(80))))
    assert found.headline == "For its predictions only: its error bars are not calibrated."


def test_a_target_that_few_runs_gave_does_not_hide_behind_the_others():
    x, y = table(100)
    model = quick(network="gp", rehearse=False).fit(
        x, pd.DataFrame({"y": y, "rare": (2 * x.a).where(x.index < 12)})
    )
    assert (
        answer(Review.of(model)).headline == "With care for rare: too few rows have checked its error bars."
    )


def test_training_rows_are_no_test(model):
    x, y = table(80)
    assert "trained on test rows" in answer(Review.of(model, x, y)).headline
    assert Review.of(model, x + 1e-9, y).repeated == 0


@pytest.mark.parametrize(
    ("options", "headline"),
    [
        ({"tolerance": 0.01}, "Not at your tolerance."),
        ({"level": 0.99}, "No: it has too few rows to set error bars."),
    ],
)
def test_what_cannot_be_had_gets_a_no(model, options, headline):
    assert answer(Review.of(model, **options))[::2] == (headline, "bad")


def test_numbers_keep_what_tells_them_apart():
    assert [share(value) for value in (0.00031, 0.5, 0.9999, 1, 1e9)] == [
        "0.031 %",
        "50 %",
        "99.9 %",
        "100 %",
        "1e+11 %",
    ]
    assert span(1e9 + 0.25, 1e9 + 0.75) == "1000000000.25 to 1000000000.75"
    assert span(1.23456e-9, 98765.4) == "1.235e-09 to 98770"


def test_a_zero_on_a_log_scale_is_a_miss_and_is_told(mixed):
    x = 0.25 + table(100, seed=1)[0] / 2
    y = mixed.predict(x)
    y[:2, 0] = 0, -1
    review = Review.of(mixed, x, y)
    assert review.test.coverage(target=0).share == 0.98
    assert any("2 test values of signal are zero or less" in detail for detail in answer(review).details)
