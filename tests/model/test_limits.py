"""Targets with limits: given or found, with rows on them, and yes/no."""

import numpy as np
import pandas as pd
import pytest
import torch
from problems import default, quick, rmse, table, truth
from scipy import integrate, stats
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression

import caveat
from caveat import CaveatError
from caveat.encoding.limits import Ranges
from caveat.uncertainty.bounded import Bounded
from caveat.uncertainty.limits import Limits

X_TEST = table(2000, seed=1)[0]
INF = np.inf


def chance(x):
    return expit(5 * (truth(x) - 1.15))


def results(x, seed):
    rng, f = np.random.default_rng(seed), truth(x) - 1.15
    return pd.DataFrame(
        {
            "loss": (f + 0.1 * rng.standard_normal(len(x))).clip(0),
            "share": (0.5 + 1.5 * f).clip(0, 1),
            "broke": rng.random(len(x)) < chance(x),
            "free": f,
        }
    )


Y_TEST = results(X_TEST, 3).astype(float)


@pytest.fixture(scope="module")
def fitted():
    x = table(200)[0]
    return default().fit(x, results(x, 2))


def test_by_default_no_mean_or_bound_is_impossible_even_far_outside(fitted):
    x = pd.concat([X_TEST, 6 * X_TEST - 3])
    estimate = fitted.estimate(x)
    assert fitted.predict(x) == pytest.approx(estimate.mean, abs=1e-6)
    for values in (
        estimate.mean,
        *estimate.interval(0.99),
        estimate.quantile(1e-6),
        *fitted.predict_members(x),
    ):
        assert values[:, :3].min() >= 0
        assert values[:, 1:3].max() <= 1
    lower, upper = estimate.interval()
    assert np.all((lower <= estimate.mean) & (estimate.mean <= upper))
    assert lower[:, 3].min() < Y_TEST.free.min()
    assert "loss is at least 0 (found), share is at least 0 and at most 1 (found)" in str(fitted.summary_)


def test_rows_between_the_limits_are_covered_and_not_only_the_pile(fitted):
    lower, upper = fitted.estimate(X_TEST).interval()
    covered = (lower <= Y_TEST) & (upper >= Y_TEST)
    assert covered.mean().min() > 0.85
    assert 0.83 < covered.loss[Y_TEST.loss > 0].mean() < 0.98
    assert 0.83 < covered.share[Y_TEST.share % 1 > 0].mean() < 0.99


def test_the_mass_on_a_limit_is_the_chance_of_lying_there(fitted):
    mass = np.exp(fitted.estimate(X_TEST).log_prob(0 * Y_TEST))[:, 0]
    assert rmse(mass, stats.norm.cdf(-(truth(X_TEST) - 1.15) / 0.1)) < 0.12
    assert np.isfinite(fitted.evaluate(X_TEST, Y_TEST).xs("all", level="verdict")).all(axis=None)


def test_a_yes_no_target_gets_a_calibrated_probability(fitted):
    estimate, x = fitted.estimate(X_TEST), table(200)[0]
    p, peer = estimate.mean[:, 2], CalibratedClassifierCV(LogisticRegression()).fit(x, results(x, 2).broke)
    assert rmse(p, chance(X_TEST)) < min(0.12, rmse(peer.predict_proba(X_TEST)[:, 1], chance(X_TEST)))
    assert (chance(X_TEST) - p).groupby(pd.qcut(p, 4)).mean().abs().max() < 0.1
    assert estimate.std[:, 2] == pytest.approx(np.sqrt(p * (1 - p)))
    assert np.exp(estimate.log_prob(Y_TEST))[:, 2] == pytest.approx(np.where(Y_TEST.broke, p, 1 - p))
    assert np.array_equal(estimate.quantile(0.3)[:, 2], p > 0.7)


def test_functions_and_differences_keep_to_what_the_limits_allow(fitted):
    percent = fitted.estimate_function(X_TEST, "100 * share")
    lower, upper = percent.interval()
    assert (lower.min(), upper.max()) == (0, 100)
    assert (
        np.mean(((lower <= 100 * Y_TEST.share) & (100 * Y_TEST.share <= upper))[Y_TEST.share % 1 > 0]) > 0.8
    )
    other = X_TEST[::-1]
    difference = fitted.estimate_difference(X_TEST, other)
    assert difference.mean == pytest.approx(fitted.predict(X_TEST) - fitted.predict(other), abs=1e-6)
    assert np.abs(difference.interval(0.99))[..., 1:3].max() == 1


def test_a_tolerance_is_held_to_the_further_bound(fitted):
    estimate = fitted.estimate(X_TEST, tolerance={"share": 0.02})
    sure = estimate.trust == "trusted"
    assert 0 < sure.mean() < 1
    assert np.abs(np.array(estimate.interval()) - estimate.mean)[:, sure, 1].max() <= 0.02


def test_the_file_the_module_the_graph_and_the_report_have_the_limits(fitted, tmp_path):
    fitted.save(tmp_path / "m.caveat")
    loaded, x = caveat.load(tmp_path / "m.caveat"), X_TEST[:200]
    estimate = fitted.estimate(x)
    pd.testing.assert_frame_equal(loaded.estimate(x).to_frame(), estimate.to_frame())
    rows = torch.tensor(x.to_numpy(), requires_grad=True)
    found = loaded.to_torch()(rows)
    for values, wanted in zip(found, (estimate.mean, estimate.std, *estimate.interval()), strict=False):
        assert values.detach().numpy() == pytest.approx(wanted, abs=1e-4)
    assert torch.autograd.grad(sum(each.sum() for each in found[:4]), rows)[0].isfinite().all()
    assert "broke is 0 or 1" in caveat.make_report(loaded, X_TEST, Y_TEST, targets="broke").html()


def test_the_graph_agrees_with_the_model(tmp_path):
    runtime, x = pytest.importorskip("onnxruntime"), table(80)[0]
    model = quick(network="mlp", rehearse=False).fit(x, results(x, 2))
    model.export(tmp_path / "m.onnx", tolerance=0.5)
    found = runtime.InferenceSession(tmp_path / "m.onnx").run(None, {"inputs": X_TEST.to_numpy()[:50]})
    estimate = model.estimate(X_TEST[:50])
    assert np.array(found[:4]) == pytest.approx(
        np.array([estimate.mean, estimate.std, *estimate.interval()]), abs=1e-4
    )


@pytest.mark.parametrize(("centre", "dof"), [(0.5, 4.0), (0.05, 30.0), (-0.1, 3.0), (1.0, 8.0)])
def test_the_std_and_the_probabilities_are_those_of_a_clipped_student_t(centre, dof):
    one, t = np.ones((1, 1)), stats.t(dof, centre, 0.2)
    limits = Limits.plain(np.array([[0.0], [1.0]]))
    found = Bounded(centre * one, 0.2 * one, np.array([dof]), np.array([False]), np.array([99]), limits)
    first, second = (t.expect(lambda y, k=k: y**k, lb=0, ub=1) + t.sf(1) for k in (1, 2))
    assert found.std.item() == pytest.approx(np.sqrt(second - first**2), rel=0.03)
    density = lambda y: np.exp(found.log_prob(y * one)).item()  # noqa: E731
    assert (density(0), density(1), density(1.01)) == pytest.approx((t.cdf(0), t.sf(1), 0))
    assert density(0) + integrate.quad(density, 0, 1)[0] + density(1) == pytest.approx(1)


U = np.random.default_rng(0).random((300, 2))
GRID = np.mgrid[:6, :6].reshape(2, -1).T.astype(float)


@pytest.mark.parametrize(
    ("x", "y", "ends"),
    [
        (U, (U[:, 0] - 0.3).clip(0), (0, INF)),
        (U, (900 * U[:, 0]).clip(max=700), (-INF, 700)),
        (U, expit(20 * U[:, 0] - 10), (0, 1)),
        (U, 100 * expit(20 * U[:, 0] - 10), (0, 100)),
        (U, np.random.default_rng(1).poisson(U[:, 0]).astype(float), (0, INF)),
        (U, 1.0 * (U[:, 0] > 0.995), (0, 1)),
        # Positive, like a separation energy, or between 0 and 1 by chance.
        (U, 0.01 + 9 * U[:, 0], (-INF, INF)),
        (U, U[:, 0], (-INF, INF)),
        (U, np.round(3 + 20 * U[:, 0]), (-INF, INF)),
        (GRID, GRID[:, 0] * GRID[:, 1], (-INF, INF)),
        (GRID, GRID[:, 0] ** 2, (-INF, INF)),
        (U, np.zeros(300), (-INF, INF)),
    ],
)
def test_a_limit_is_found_only_where_rows_pile_up(x, y, ends):
    y = y[:, None]
    found = Ranges.of([None], x, y, np.zeros(y.shape, bool), np.arange(len(y)), np.array([False]))
    assert tuple(found.ends[:, 0]) == ends


@pytest.mark.parametrize("limits", [(0, 3), [(0, 3)], {"y": [0, 3]}, np.array([0, 3])])
def test_given_limits_hold_where_no_row_is_near_them_and_change_nothing_else(limits):
    (x, y), options = table(40), {"network": "mlp", "rehearse": False, "log_target": False}
    far, model = 10 * X_TEST[:200] - 5, quick(limits=limits, **options).fit(x, y.abs())
    free = np.array(quick(**options).fit(x, y.abs()).estimate(far).interval())
    assert free.min() < 0
    assert np.array_equal(model.estimate(far).interval(), free.clip(0, 3))
    assert model.summary_.limits == ["y is at least 0 and at most 3 (given)"]


def test_limits_hold_on_a_log_scale_and_after_a_warm_start():
    x = table(120)[0]
    y = np.exp(3 * truth(x)).clip(upper=50)
    model = (
        quick(network="gp", log_target=True, warm_start=True, rehearse=False).fit(x[:80], y[:80]).fit(x, y)
    )
    lower, upper = model.estimate(X_TEST).interval()
    assert lower.min() > 0
    assert upper.max() == model.predict(X_TEST).max() == model.overview_.held_out.truth.max() == 50
    assert model.summary_.targets[0].coverage > 0.85


@pytest.mark.parametrize("options", [{"limits": (None, None)}, {"calibrate": False}])
def test_no_limit_is_assumed_if_none_is_wanted(options):
    x = table(60)[0]
    model = quick(network="mlp", rehearse=False, **options).fit(x, results(x, 0).loss)
    assert model.estimate(X_TEST).interval()[0].min() < 0


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ((None, 5), r"must be at most 5; got 7.0 in column 'y', data row 4\."),
        ((1, 0), r"limits must be \(lower, upper\).*got \(1, 0\)\.$"),
        ((0, np.nan), "limits must be"),
        (1, "limits must be"),
        (("0", "1"), "limits must be"),
        ({"z": (0, 1)}, "limits must name targets"),
        ([(0, 9), None], "each of the 1 targets"),
    ],
)
def test_bad_limits_and_values_outside_them_are_refused(limits, message):
    x, y = table(30)
    y[3] = 7
    with pytest.raises(CaveatError, match=message):
        quick(limits=limits).fit(x, y)


@pytest.mark.parametrize("options", [{"network": "gp"}, {"method": "bagging", "baseline": ["a"]}])
@pytest.mark.parametrize("positive", [0, 2, 20])
def test_few_rows_off_a_limit_failed_runs_and_missing_inputs_are_borne(positive, options):
    x, y = table(40)
    y = pd.DataFrame({"size": y.abs() * (y.index < positive), "hit": 1.0 * (y.index < positive)})
    y.iloc[-1, 0] = np.nan
    model = quick(limits=[(0, None), (0, 1)], rehearse=False, **options).fit(
        x, y, noise=0.01 * (x[["a", "b"]] > 0.5)
    )
    asked = X_TEST[:20].mask(X_TEST[:20].a == X_TEST.a[0])
    for estimate in (model.estimate(asked), model.estimate_function(asked, "size * hit")):
        found = estimate.to_frame().select_dtypes("number").to_numpy()
        assert np.isnan(found[0]).all()
        assert np.all((found[1:] >= 0) & (found[1:] < 100))
