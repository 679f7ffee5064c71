"""The aperture surrogate, on apertures that follow a known law."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from places import STORED
from scipy import special

import caveat
from caveat import CaveatError
from caveat.aperture import ApertureData, ApertureModel, PaperRows, optimise, tune_map
from caveat.aperture.search.maps import resonance_lines
from caveat.aperture.surrogate import survival
from caveat.aperture.surrogate.emittance import emittance_factor
from caveat.aperture.surrogate.hazard import CELLS, Hazards, ranked_probability_loss
from caveat.aperture.surrogate.scaling import ScalingLaw
from caveat.aperture.surrogate.storage import APERTURE_FILE
from caveat.training.body import point_estimates

ANGLES, TURNS = np.linspace(0.2, 1.4, 4), [30, 100, 300, 1000]
BEST = (4.27, 4.36)


def law(rays):
    peak = 16 - 60 * ((rays.qx - BEST[0]) ** 2 + (rays.qy - BEST[1]) ** 2) - 0.05 * rays.current.abs()
    return peak * (1 + 0.15 * np.cos(2 * rays.angle)) * (np.log(rays.turns / 0.01) / np.log(1e4)) ** -1.0


def scanned(count, seed=0, turns=TURNS):
    rng = np.random.default_rng(seed)
    tunes = dict(zip(("qx", "qy"), rng.uniform(4.1, 4.5, (2, count)), strict=True))
    settings = pd.DataFrame({"config": range(count), "beam": 1, "seed": rng.integers(1, 4, count), **tunes})
    settings["current"] = rng.uniform(-40, 40, count)
    grid = pd.MultiIndex.from_product([ANGLES, turns], names=["angle", "turns"]).to_frame(index=False)
    rays = settings.merge(grid, how="cross")
    noise = 0.03 * rng.standard_normal((count, 1)) + 0.05 * rng.standard_normal((count, len(ANGLES)))
    return rays.assign(da=law(rays) * (1 + noise.ravel().repeat(len(turns))))


@pytest.fixture(scope="module")
def model():
    return ApertureModel.fit(scanned(300), steps=120, progress=False)


@pytest.fixture(scope="module")
def new():
    return ApertureData.read(scanned(400, seed=1, turns=[*TURNS, 10_000]))


def covered(band, truth, level=0.9):
    lower, upper = band.interval(level)
    return np.mean((lower <= truth) & (truth <= upper))


def test_each_ray_the_mean_and_the_smallest_are_accurate_and_calibrated(model, new):
    truth, surface = new.da[:, 0, :, :4], model.predict(new.settings)
    assert np.abs(surface.rays.value - truth).mean() < 0.8
    rough = model.predict(new.settings, rough=True).mean
    pairs = [(surface.rays, truth), (surface.smallest, truth.min(axis=1))]
    for band, values in [*pairs, (surface.mean, truth.mean(axis=1)), (rough, truth.mean(axis=1))]:
        assert covered(band, values) == pytest.approx(0.91, abs=0.045)
        assert covered(band, values, 0.68) == pytest.approx(0.7, abs=0.07)
    assert (surface.smallest.value <= surface.rays.value.min(axis=1) + 1e-4).all()


def test_the_scaling_law_leads_a_decade_on_and_no_further(model, new):
    surface = model.predict(new.settings, [1000, 10_000, 20_000])
    assert np.abs(surface.mean.value[:, 1] - new.da[:, 0, :, 4].mean(axis=1)).mean() < 0.5
    assert covered(model.predict(new.settings, 10_000).rays, new.da[:, 0, :, 4:]) > 0.85
    assert list(pd.DataFrame(surface.trust).mode().iloc[0]) == ["trusted", "extrapolated", "unreliable"]
    assert (surface.mean.std[:, 1] > surface.mean.std[:, 0]).all()


@pytest.mark.parametrize("version", range(1, APERTURE_FILE.version + 1))
def test_a_file_of_each_format_still_gives_its_answers(version):
    path = STORED / f"aperture-model-{version}.caveat"
    expected = pd.read_csv(path.with_suffix(".csv"))
    found = ApertureModel.load(path).predict(expected.iloc[::2, :5], [100, 5000]).to_frame()[expected.columns]
    bars = expected.filter(regex="_(std|lower|upper)$").columns
    pd.testing.assert_frame_equal(
        found.drop(columns=bars), expected.drop(columns=bars), check_dtype=False, rtol=1e-3
    )
    # The last setting is outside the data, where today's formula holds.
    pd.testing.assert_frame_equal(found[bars][:-2], expected[bars][:-2], rtol=1e-3)
    assert (found.da_mean_std > 0.9 * expected.da_mean_std).all()


def test_the_law_recovers_its_own_curves():
    turns, kappa = np.array([10, 100, 200, 500, 1000]), np.array([[0.7], [0.7], [1.3]])
    curves = 40 / np.log(np.array([*turns, 10**5]) / 0.5) ** kappa
    fitted = ScalingLaw.fit(turns, curves[:2, :-1])
    assert np.exp(fitted.log_onset) == pytest.approx(0.5, rel=0.1)
    np.testing.assert_allclose(
        fitted.ratios(curves[:, 1:5], [10**5])[:, 0], curves[:, 5] / curves[:, 4], rtol=0.01
    )


@given(st.integers(0, 10**6))
def test_no_network_lets_survival_rise_with_turns_or_radius(seed):
    generator = torch.Generator().manual_seed(seed)
    network = Hazards.initial(2, torch.zeros(3, 2, 2), 1, np.array([30, 100, 1000]), 8, generator)
    wild = {
        name: 2 * torch.randn(each.shape, generator=generator) for name, each in network.weights().items()
    }
    logs = network.with_weights(wild).log_survival(
        torch.rand(5, 6, generator=generator), (30, 31, 77, 500, 1000)
    )
    for axis in (2, 3):
        assert (logs.diff(dim=axis) <= 1e-5 * logs.abs().max()).all()


def test_the_surface_never_rises_with_turns(model, new):
    surface = model.predict(new.settings[:50], np.geomspace(30, 10**5, 25).round())
    for band in (surface.rays, surface.mean, surface.smallest):
        assert (np.diff(band.value, axis=-1) <= 1e-4).all()


def test_moments_are_those_of_the_survival_curve():
    radii = (np.arange(CELLS) + 0.5) / CELLS
    normal = torch.tensor(special.ndtr(-(radii - np.array([[0.4], [0.5]])) / 0.08), dtype=torch.float32)
    found = survival.of_rays(normal)
    assert [float(each) for each in found] == pytest.approx([0.45, 0.08**2, 0.005], rel=0.03)
    rays = normal[:1].log().expand(2, 1, 5, 1, CELLS)
    independent = 0.4 + 0.08 * special.ndtri(1 - 0.5**0.2)
    assert float(survival.of_smallest(rays, 1.0).centre) == pytest.approx(independent, abs=0.002)
    assert float(survival.of_smallest(rays, 0.0).centre) == pytest.approx(0.4, abs=0.002)
    longer = survival.stretched(rays, torch.full((1, 5), 1.5))
    assert float(survival.of_smallest(longer, 0.0).centre) == pytest.approx(0.6, abs=0.005)


def test_a_censored_ray_costs_nothing_for_surviving_further():
    bound, lasting = torch.full((1, 1, 1), 0.5), point_estimates(torch.ones(1, 1, 1, CELLS))
    assert ranked_probability_loss(lasting, bound, torch.tensor([[[True]]])) == 0
    assert ranked_probability_loss(lasting, bound, None) == CELLS / 2


def test_emittance_scales_as_the_beam_size_does(model, new):
    assert emittance_factor([0, np.pi / 2], 2.5, 10.0, 0.625) == pytest.approx([0.5, 2])
    usual, large = (model.predict(new.settings[:5], emittance=each) for each in (None, 1e-5))
    for name in ("rays", "mean", "smallest"):
        np.testing.assert_allclose(
            getattr(large, name).interval(), np.divide(getattr(usual, name).interval(), 2)
        )
    flat = model.predict(new.settings[:5].assign(emittance_x=4e-6, emittance_y=1e-6))
    factors = emittance_factor(ANGLES, 2.5e-6, 4e-6, 1e-6)[:, None]
    np.testing.assert_allclose(flat.rays.value, usual.rays.value * factors)
    np.testing.assert_allclose(flat.mean.value, flat.rays.value.mean(axis=1), rtol=0.02)
    np.testing.assert_allclose(flat.smallest.value, flat.rays.value.min(axis=1), rtol=0.05)


def test_verdicts_name_what_the_model_has_not_seen(model):
    usual = {"qx": 4.3, "qy": 4.3, "current": 0.0, "seed": 1, "beam": 1}
    changes = [
        {},
        {"seed": np.nan},
        {"seed": 9},
        {"current": 44},
        {"current": 400},
        {"beam": 2},
        {"qx": np.nan},
    ]
    table = model.predict(pd.DataFrame([usual | each for each in changes]), 100).to_frame()
    assert list(table.trust) == ["trusted"] + ["extrapolated"] * 3 + ["unreliable"] * 3
    assert "seed" in table.trust_reason[2]
    assert table.da_mean_std[3] > 1.2 * table.da_mean_std[0]
    assert table.da_mean_pred.isna().tolist() == [False] * 6 + [True]


def test_a_setting_that_the_model_lacks_is_named(model, run, tmp_path):
    usual = pd.DataFrame([{"qx": 4.3, "QY": 4.3, "current": 0.0, "seed": 1, "status": "done", "da_mean": 9}])
    assert model.predict(usual, 100).trust.tolist() == [["trusted"]]
    model.save(tmp_path / "da.caveat")
    for table, expected in ((usual, 0), (usual.assign(delta=1e-3), 1)):
        table.to_csv(tmp_path / "new.csv")
        code, _, err = run("aperture", "predict", tmp_path / "da.caveat", tmp_path / "new.csv")
        assert code == expected, err
    assert "got delta, whose effect it does not know" in err


def test_what_the_scan_lacks_is_not_trusted_and_gets_wider_bars():
    """One seed, a wide gap in the turns, long runs at low tunes only, and one angle always censored."""
    rays = scanned(120, turns=[10, 1000, 3000]).assign(seed=1, emittance_x=4e-6, emittance_y=4e-6)
    rays = rays[(rays.turns < 3000) | (rays.qx < 4.25)]
    odd = ApertureModel.fit(rays.assign(censored=rays.angle == ANGLES[0]), steps=20, progress=False)
    assert odd.state.emittance == 4e-6
    asked = {"qx": [4.18, 4.45, 4.18], "qy": 4.3, "current": 0, "seed": [1, 1, 2]}
    surface = ApertureModel(odd.state.model_copy(update={"edge": None})).predict(asked, [100, 1000, 3000])
    assert surface.trust.tolist() == [
        ["extrapolated", "trusted", "trusted"],
        ["extrapolated", "trusted", "unreliable"],
        ["unreliable"] * 3,
    ]
    std = surface.rays.std[:, 1]
    assert min(std[0, 0] - std[0, 1], std[1, 2] - std[0, 2], std[2, 1] - std[0, 1]) > 0
    with pytest.warns(caveat.CaveatWarning, match="infinite"):
        surface.mean.interval()


def test_the_optimum_is_near_the_true_one(model):
    finalists = optimise(model, {"current": 10}, finalists=3)
    assert finalists.lower.is_monotonic_decreasing
    assert finalists.loc[0, ["qx", "qy"]].tolist() == pytest.approx(BEST, abs=0.07)
    asked = finalists[:1].merge(pd.DataFrame({"seed": [1, 2, 3]}), how="cross")
    assert finalists.lower[0] == pytest.approx(model.predict(asked, 1000).mean.interval()[0].min(), rel=1e-4)
    with pytest.raises(CaveatError, match="can vouch for none"):
        optimise(model, {"current": 1000})


def test_a_tune_in_the_half_integer_stop_band_is_unreliable(model):
    surface = model.predict({"beam": 1, "seed": 1, "qx": [4.4, 4.498], "qy": 4.3, "current": 0}, 1000)
    assert surface.trust[:, 0].tolist() == ["trusted", "unreliable"]
    assert "stop band" in surface.trust_reason[1, 0]


def test_a_map_holds_the_prediction_at_each_tune(model):
    table = tune_map(model, {"current": 10, "qx": (4.2, 4.3)}, points=5)
    assert (table.qx.min(), table.qx.max(), len(table)) == (4.2, 4.3, 25)
    np.testing.assert_allclose(table.da_mean_pred, model.predict(table, 1000).mean.value[:, 0], rtol=1e-4)
    lines = resonance_lines((4.3, 4.35), (4.3, 4.34), 3)
    assert sorted(lines) == [(0, 3, 13), (1, -1, 0), (1, 2, 13), (2, 1, 13), (3, 0, 13)]


def test_a_table_in_any_order_and_case_gives_the_same_data():
    rays = scanned(6).assign(threshold="1 m")
    rays = pd.concat([rays, rays.assign(threshold="5 sigma", da=4.0)])
    rays = rays[(rays.config > 1) | (rays.turns < 1000)]
    data = ApertureData.read(rays.sample(frac=1, random_state=0).rename(columns={"da": "DA", "qx": "Qx"}))
    assert data.thresholds == ["5 sigma", "1 m"]
    assert (data.at("5σ").da[np.isfinite(data.da[:, :1])] == 4).all()
    back, keys = PaperRows(data).table(), ["qx", "threshold", "angle", "turns"]
    merged = back.assign(angle=back.angle.round(6)).merge(rays.assign(angle=rays.angle.round(6)), on=keys)
    assert len(merged) == len(rays) == len(back)
    np.testing.assert_allclose(merged.da_x, merged.da_y, rtol=1e-6)


def test_augmented_rows_follow_the_formula_and_are_flatter():
    data, rng = ApertureData.read(scanned(20).query("config > 4 or turns < 1000")), np.random.default_rng(0)
    configs = rng.integers(20, size=20_000)
    rows = PaperRows(data).draw(configs, rng)
    assert (rows.config == configs).all()
    assert rows.turns[rows.config <= 4].max() == 300
    assert rows.emittance_x.nunique() == 12
    assert (rows.emittance_y / rows.emittance_x).std() == pytest.approx(0.1, abs=0.01)
    tracked = rows.merge(PaperRows(data).table(), on=["config", "angle", "turns"], suffixes=("", "_tracked"))
    x, y, angle = tracked.emittance_x, tracked.emittance_y, tracked.angle
    factor = np.sqrt(2.5e-6 * np.sqrt(x**2 * np.sin(angle) ** 2 + y**2 * np.cos(angle) ** 2) / (x * y))
    np.testing.assert_allclose(tracked.da, tracked.da_tracked * factor, rtol=1e-6)
    even = tracked.da_tracked * np.sqrt(2.5e-6 / rng.choice(x.unique(), len(x)))
    before, after = (np.histogram(values, 6, (2, 38))[0] for values in (even, rows.da))
    assert before.max() > 6 * before.min()
    assert after.max() < 2.5 * after.min()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rays: rays.assign(angle=np.degrees(rays.angle)), "in radians"),
        (lambda rays: pd.concat([rays, rays[:1]]), "one row for each turn count"),
        (lambda rays: rays.drop(columns="da"), "'da'"),
        (lambda rays: rays.assign(qx=rays.qx.where(rays.index != 7)), "qx must be a number.*8"),
        (lambda rays: rays[rays.config < 10], "20 different settings"),
        (lambda rays: rays.assign(censored=True), "not censored"),
        (lambda rays: rays.assign(degrees=np.degrees(rays.angle)), "'degrees', which follows angle"),
        (lambda rays: rays.assign(emittance_x=2e-6, emittance_y=3e-6), "one emittance"),
    ],
)
def test_a_table_that_cannot_serve_is_refused(spoil, message):
    with pytest.raises(CaveatError, match=message):
        ApertureModel.fit(spoil(scanned(30)), progress=False)


def test_the_commands_predict_what_python_does(model, new, run, tmp_path):
    file, table = tmp_path / "da.caveat", tmp_path / "new.csv"
    model.save(file)
    new.settings[:3].to_csv(table, index=False)
    options = ["--turns", 200, "--emittance", 2e-6, "--emittance", 3e-6, "-o", tmp_path / "out.parquet"]
    assert run("aperture", "predict", file, table, "--rays", *options)[0] == 0
    expected = model.predict(new.settings[:3], 200, (2e-6, 3e-6)).rays_frame()
    np.testing.assert_allclose(
        pd.read_parquet(tmp_path / "out.parquet").da_upper, expected.da_upper, rtol=1e-5
    )
    assert (
        run("aperture", "map", file, "--at", "current=5", "--points", 4, "--report", tmp_path / "map.html")[0]
        == 0
    )
    assert (tmp_path / "map.html").read_text().count("<img") == 2
    for arguments, message in [
        (["aperture", "predict", file, table, "--emittance", 2.5], "in metres"),
        (["aperture", "predict", file, table, "--turns", 5], "from 30"),
        (["aperture", "map", file], "none for current"),
        (["predict", file, table], "aperture predict"),
    ]:
        code, _, err = run(*arguments)
        assert code == 1
        assert message in err


def test_the_transformer_is_a_choice_of_the_same_commands(run, tmp_path, monkeypatch):
    monkeypatch.setattr("caveat.aperture.paper.rows.HELD_ROWS", 1500)
    rays, file = scanned(60), tmp_path / "bert.caveat"
    rays.assign(beta_max_x=100 * rays.qx).to_parquet(tmp_path / "rays.parquet")
    assert (
        run(
            "aperture",
            "fit",
            tmp_path / "rays.parquet",
            "--network",
            "transformer",
            "--steps",
            80,
            "-o",
            file,
        )[0]
        == 0
    )
    assert {"beta_max_x", "emittance_y", "seed", "beam"} < set(caveat.load(file).inputs_)
    pd.DataFrame({"seed": [1], "beam": 1, "qx": 4.3, "qy": 4.3, "current": 0, "beta_max_x": 430}).to_csv(
        tmp_path / "new.csv"
    )
    found = []
    for emittance in (1e-6, 2e-5):
        options = ["--turns", 100, "--emittance", emittance, "-o", tmp_path / "out.csv"]
        assert run("aperture", "predict", file, tmp_path / "new.csv", *options)[0] == 0
        found.append(pd.read_csv(tmp_path / "out.csv"))
    np.testing.assert_allclose(found[0].angle, ANGLES)
    pd.read_csv(tmp_path / "new.csv", index_col=0).assign(delta=1e-3).to_csv(tmp_path / "new.csv")
    assert "got delta" in run("aperture", "predict", file, tmp_path / "new.csv", *options)[2]
    assert (found[0].da_pred > 1.5 * found[1].da_pred).all()


def test_tunes_that_were_scanned_together_vouch_for_none_apart():
    rays = scanned(60).pipe(lambda rays: rays.assign(qy=rays.qx + 0.02))
    model = ApertureModel.fit(rays, steps=5, progress=False)
    surface = model.predict(pd.DataFrame({"qx": 4.3, "qy": [4.32, 4.35], "current": 0, "seed": 1}), 100)
    assert list(surface.trust[:, 0]) == ["trusted", "unreliable"]
    assert surface.trust_reason[1, 0].startswith("qx and qy always moved together in training")
