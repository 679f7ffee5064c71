"""Calibration on plain arrays, against errors whose true sizes are known."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.optimize import approx_fprime

from caveat.uncertainty import Calibration, HeldOut, Prediction
from caveat.uncertainty.growth import Growth, Scene
from caveat.uncertainty.scale import TargetErrors, _objective


def claims(rows):
    ones = torch.ones(rows, 1, dtype=torch.float64)
    return Prediction(0 * ones, ones[..., None], ones, ones, 0 * ones)


def half_widths(x, size, new, rng, representative=None):
    """Of the 90 % intervals at the covariates `new`, from normal errors of the given `size` at `x`."""
    error = (size * rng.standard_normal(len(x)))[:, None]
    held_out = HeldOut(error, error > np.inf, claims(len(x)), 0 * error, np.arange(len(x)), x, representative)
    calibration, _ = Calibration.fit(held_out, np.ones((1, 1)), np.zeros(1), rng)
    scale = calibration.squared_scale(claims(len(new)), torch.from_numpy(new)).sqrt().numpy()[:, 0]
    return scale * stats.t.ppf(0.95, calibration.dof[0])


def true_coverage(half_width, size):
    return 2 * stats.norm.cdf(half_width / size) - 1


@pytest.mark.parametrize("fifth", [0, 2])
def test_a_fifth_of_an_input_with_thirty_times_the_noise_is_covered_and_spoils_no_other(fifth):
    rng = np.random.default_rng(fifth)
    new = rng.random((2000, 5))
    noisy = (5 * new[:, 3]).astype(int) == fifth
    tables = rng.random((8, 200, 5))
    widths = np.array(
        [half_widths(x, np.where((5 * x[:, 3]).astype(int) == fifth, 30, 1), new, rng) for x in tables]
    )
    assert true_coverage(widths[:, noisy], 30).mean() > 0.84
    assert true_coverage(widths[:, ~noisy], 1).mean() > 0.86
    assert np.median(widths[:, ~noisy]) < 1.4 * stats.norm.ppf(0.95)


def test_a_small_noisy_category_is_covered():
    rng, flags = np.random.default_rng(0), (np.arange(165) < 15)[:, None] * 1.0
    widths = np.array(
        [half_widths(flags, 1 + 29 * flags[:, 0], np.array([[0.0], [1.0]]), rng) for _ in range(20)]
    )
    covered = true_coverage(widths, np.array([1, 30])).mean(axis=0)
    assert (covered > 0.85).all()
    assert (covered < 0.97).all()


@pytest.mark.parametrize("rows", [10, 25])
def test_few_rows_seldom_give_bars_that_are_far_too_narrow(rows):
    rng = np.random.default_rng(0)
    new = rng.random((200, 3))
    covered = np.array(
        [true_coverage(half_widths(rng.random((rows, 3)), 1, new, rng), 1).mean() for _ in range(100)]
    )
    assert np.mean(covered < 0.75) < 0.07
    assert covered.mean() < 0.98


def test_the_bars_hold_for_every_sample_of_queries():
    rng, hard = np.random.default_rng(0), np.arange(600) >= 500
    x, samples = np.empty((600, 0)), np.column_stack([~hard, hard])
    easy, both = (half_widths(x, 1 + 2 * hard, x[:1], rng, each)[0] for each in (samples[:, :1], samples))
    assert easy == pytest.approx(1.645, rel=0.15)
    assert both == pytest.approx(3 * 1.645, rel=0.2)


def test_the_gradient_of_the_posterior_is_its_slope():
    rng = np.random.default_rng(0)
    rows = TargetErrors(
        rng.standard_normal(40), rng.random(40) < 0.2, np.arange(40) // 2, *rng.random((2, 40, 3))
    )
    point = 0.3 * rng.standard_normal(8)
    slope = approx_fprime(point, lambda each: _objective(each, rows)[0], 1e-7)
    np.testing.assert_allclose(_objective(point, rows)[1], slope, atol=1e-3)


def test_growth_covers_a_rehearsed_direction_and_passes_to_its_family():
    rng, distance = np.random.default_rng(0), np.linspace(0.01, 1, 4000)

    def scene(direction, slope):
        error = np.hypot(0.01, slope * distance) * rng.standard_normal(len(distance))
        return Scene(direction, distance**2, error[:, None], np.full((len(distance), 1), 1e-4))

    growth = Growth.fit([scene(0, 2.0), scene(2, 0.0)], np.array([0, 0, 1, 1]), np.array([200.0]))
    scales = growth.added(0.6**2 * torch.eye(4, dtype=torch.float64)).sqrt()[:, 0].numpy()
    np.testing.assert_allclose(scales[:2], 1.2, rtol=0.15)
    assert (scales[2:] < 0.02).all()
