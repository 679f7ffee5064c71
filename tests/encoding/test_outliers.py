"""What counts as a code or a gross outlier, and above all what does not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caveat.encoding.outliers import find_outliers

SOUND = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "eight decades": lambda rng, n: 10 ** rng.uniform(-4, 4, n),
    "lognormal": lambda rng, n: np.exp(3 * rng.standard_normal(n)),
    "saturating at -1": lambda rng, n: (2 * rng.standard_normal(n)).clip(min=-1),
    "counts from -1": lambda rng, n: rng.integers(-1, 30, n) * 1.0,
    "signs": lambda rng, n: rng.choice([-1.0, 1.0], n),
    "mostly zero": lambda rng, n: rng.random(n) * (rng.random(n) < 0.08),
    "a scan by decades": lambda rng, n: rng.choice([1e-6, 1e-3, 1, 1e3], n, p=[0.4, 0.3, 0.25, 0.05]),
}


@pytest.mark.parametrize("kind", SOUND)
@given(st.integers(0, 10_000), st.sampled_from([12, 50, 1000]))
def test_sound_columns_have_none(kind, seed, rows):
    assert not find_outliers(SOUND[kind](np.random.default_rng(seed), rows), coded=True).any()


@given(st.integers(0, 10_000), st.sampled_from([-1e30, -9999.0, 99999.0, 1e300]), st.integers(1, 5))
def test_exactly_the_spoiled_rows_are_found(seed, value, count):
    values = np.random.default_rng(seed).normal(5, 2, 60)
    values[:count], values[-1] = value, np.nan
    assert list(np.flatnonzero(find_outliers(values, coded=True))) == list(range(count))


@pytest.mark.parametrize("background", [0.0, 1.0, -30.0])
@pytest.mark.parametrize(
    "peak", [lambda x: 1 / (1 + (x / 0.001) ** 2), lambda x: -2 * np.exp(-((x / 0.008) ** 2))]
)
def test_a_sharp_resonance_is_kept(peak, background):
    values = background + peak(np.linspace(-0.5, 0.5, 51))
    assert not find_outliers(values, coded=True).any()


@pytest.mark.parametrize("spoiled", [[-1, 1e30], [1e-3]])
def test_values_on_either_side_of_a_narrow_positive_column_are_found(spoiled):
    values = np.append(spoiled, np.random.default_rng(0).normal(300, 0.1, 60))
    assert list(np.flatnonzero(find_outliers(values, coded=True))) == list(range(len(spoiled)))
