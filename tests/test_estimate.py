"""The result object, the metrics and the conformal quantile, against SciPy, scoringrules and MAPIE."""

import numpy as np
import pandas as pd
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st
from mapie.regression import SplitConformalRegressor
from problems import quick, table
from scipy import stats
from scipy.integrate import trapezoid
from sklearn import metrics
from sklearn.dummy import DummyRegressor

from caveat import CaveatError, Estimate
from caveat.analysis.metrics import score
from caveat.encoding.inputs import Cells
from caveat.uncertainty.conformal import conformal_quantile
from caveat.uncertainty.scale import StudentScale, TargetErrors

RNG = np.random.default_rng(0)
CENTRE, SCALE = RNG.normal(size=300), RNG.uniform(0.05, 0.3, 300)
Y = CENTRE + SCALE * RNG.standard_t(5, 300)


def estimate_of(centre=CENTRE, scale=SCALE, dof=5.0, log=False):
    rows = len(centre)
    return Estimate(
        targets=["y"],
        centre=centre[:, None],
        scale=scale[:, None],
        noise_share=np.full((rows, 1), 0.3),
        dof=np.array([dof]),
        log=np.array([log]),
        group_count=np.array([1000]),
        trust=np.where(centre > 1, "extrapolated", "trusted"),
        trust_reason=np.full(rows, ""),
        index=pd.RangeIndex(rows),
        flat=True,
    )


@given(st.floats(2.5, 200), st.floats(0.01, 0.99))
def test_std_interval_and_density_describe_one_distribution(dof, level):
    estimate, student = estimate_of(dof=dof), stats.t(dof, CENTRE, SCALE)
    np.testing.assert_allclose(estimate.std, student.std())
    np.testing.assert_allclose(estimate.interval(level), student.interval(level), atol=1e-9)
    np.testing.assert_allclose(estimate.log_prob(Y), student.logpdf(Y), atol=1e-9)
    np.testing.assert_allclose(np.hypot(estimate.epistemic, estimate.aleatoric), estimate.std)


def test_a_log_scale_has_a_median_and_a_jacobian():
    y = np.linspace(1e-3, 30, 30_000)
    estimate = estimate_of(np.full(len(y), 1.0), np.full(len(y), 0.2), log=True)
    density = np.exp(estimate.log_prob(y))
    lower, upper = (bound[0] for bound in estimate.interval(0.6827))
    assert trapezoid(density[y < estimate.mean], dx=y[1] - y[0]) == pytest.approx(0.5, abs=2e-3)
    assert trapezoid(density[(lower < y) & (y < upper)], dx=y[1] - y[0]) == pytest.approx(0.6827, abs=2e-3)
    assert estimate.std[0] == pytest.approx((upper - lower) / 2, rel=1e-3)
    assert np.isneginf(estimate.log_prob(-y)).all()


def test_metrics_agree_with_other_libraries():
    scores = score(estimate_of(), Y).loc["y"]
    lower, upper = stats.t(5, CENTRE, SCALE).interval(0.9)
    expected = {
        "rmse": metrics.root_mean_squared_error(Y, CENTRE),
        "mae": metrics.mean_absolute_error(Y, CENTRE),
        "r2": metrics.r2_score(Y, CENTRE),
        "nll": scoringrules.logs_t(Y, 5.0, CENTRE, SCALE).mean(),
        "crps": scoringrules.crps_t(Y, 5.0, CENTRE, SCALE).mean(),
        "interval_score": scoringrules.interval_score(Y, lower, upper, 0.1).mean(),
    }
    for level in (68, 90, 95):
        expected[f"coverage_{level}"] = np.mean(
            np.abs(Y - CENTRE) <= SCALE * stats.t(5).ppf(0.5 + level / 200)
        )
    assert scores.loc["all", list(expected)].to_dict() == pytest.approx(expected, rel=1e-3)
    assert scores.rmse["extrapolated"] == pytest.approx(
        metrics.root_mean_squared_error(Y[CENTRE > 1], CENTRE[CENTRE > 1])
    )


def test_crps_on_a_log_scale_agrees_with_the_lognormal():
    ours = score(estimate_of(dof=1e7, log=True), np.exp(Y)).crps["y", "all"]
    assert ours == pytest.approx(scoringrules.crps_lognormal(np.exp(Y), CENTRE, SCALE).mean(), rel=1e-3)


@given(st.integers(25, 300), st.sampled_from([0.5, 0.68, 0.8, 0.9, 0.95]))
def test_the_conformal_quantile_is_mapies(rows, level):
    x = np.zeros((rows, 1))
    zero = DummyRegressor(strategy="constant", constant=0.0).fit(x, Y[:rows])
    mapie = SplitConformalRegressor(zero, confidence_level=level).conformalize(x, Y[:rows])
    assert conformal_quantile(np.abs(Y[:rows]), level) == mapie.predict_interval(x[:1])[1][0, 1, 0]


def test_the_conformal_quantile_counts_groups():
    scores = np.arange(1.0, 101)
    assert conformal_quantile(scores, 0.9, groups=9) == 100
    assert conformal_quantile(scores, 0.9, groups=8) == np.inf


@pytest.mark.parametrize("bounded_share", [0.0, 0.4])
def test_the_scale_model_recovers_its_parameters(bounded_share):
    rng, rows = np.random.default_rng(1), 20_000
    variances, trend = np.column_stack([rng.exponential(size=rows), np.ones(rows)]), rng.normal(size=rows)
    error = np.sqrt(variances @ [4.0, 0.5] * np.exp(0.3 * trend)) * rng.standard_t(6, rows)
    limit = np.where(rng.random(rows) < bounded_share, rng.normal(size=rows), np.inf)
    fitted = StudentScale.fit(
        TargetErrors(np.minimum(error, limit), error > limit, np.arange(rows), variances, trend[:, None]),
        np.ones(2),
    )
    assert [*fitted.coefficients, *fitted.rises, fitted.dof] == pytest.approx([4.0, 0.5, 0.3, 6.0], rel=0.15)


def test_bad_levels_and_shapes_are_refused():
    with pytest.raises(CaveatError, match=r"such as 0\.9; got 90"):
        estimate_of().interval(90)
    with pytest.raises(CaveatError, match="shape"):
        estimate_of().log_prob(Y[:5])


@pytest.mark.parametrize("rows", [1, 300])
def test_every_way_of_reading_rows_gives_the_same_cells(rows):
    x, y = table(300)
    x = x.assign(run=np.arange(300), fixed=2)[["run", "c", "fixed", "a", "b"]]
    model = quick(network="mlp", steps=2, rehearse=False).fit(x, y).model_
    columns, asked = model.inputs.columns, x[:rows]
    for cells in (
        model.read_plain(asked.to_numpy()),
        model.read_plain(asked.to_numpy().tolist()),
        Cells.read(asked.iloc[:, ::-1], columns),
        Cells.read(asked.assign(note="text"), columns),
    ):
        np.testing.assert_array_equal(cells.block(columns).numbers, asked[["c", "a", "b", "fixed"]])
    assert model.read_plain(asked.to_numpy()[:, 1:]) is None
