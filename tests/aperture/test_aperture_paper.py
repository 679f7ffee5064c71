"""The whole paper on a small scan of the built-in ring, and a working point confirmed by tracking."""

import numpy as np
import pandas as pd
import pytest

from caveat import Surrogate, aperture
from caveat.aperture.surrogate import fitting
from caveat.methods.published import search

STUDY = """
[lattice]
preset = "small_ring"
[errors]
seeds = 2
[parameters]
beam = 1
chromaticity = 2
[configurations]
sampling = "grid"
count = 70
[scan]
turns = 100
angles = 3
step = 1.0
thresholds = [6.7]
emittance = 3e-6
[paper]
chosen = 6
rounds = 1
network = "mlp"
steps = 20
members = 2
passes = 2
rows = 1000
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    (folder / "study.toml").write_text(STUDY)
    fit = Surrogate.fit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "RATES", np.array([0.1]))
        patch.setattr(fitting, "STEPS", [30] * len(fitting.STEPS))
        brief = {"steps": 20, "network": "mlp", "width": 16}
        patch.setattr(
            Surrogate, "fit", lambda model, *data, **more: fit(model.set_params(**brief), *data, **more)
        )
        return folder, aperture.run_study(folder / "study.toml", folder / "out", workers=1, progress=False)


def test_the_study_learns_actively_and_scores_only_random_configurations(finished):
    folder, result = finished
    first, added = (aperture.Scan(folder / "out" / name).planned for name in ("scan", "round-1"))
    names = ["seed", "qx", "qy", "octupole_current"]
    assert len(pd.concat([first, added])[names].drop_duplicates()) == 76
    assert (added.qx * 200 - (added.qx * 200).round()).abs().max() < 1e-6
    assert result.comparison.inputs[names].merge(added[names]).empty
    assert {"dqx_djx", "beta_max_y", "threshold", "emittance_x"} < set(result.comparison.inputs)
    scored = len(result.comparison.inputs[names].drop_duplicates())
    assert result.model.state.configurations == len(result.data) - scored
    assert len(pd.read_csv(folder / "out" / "accuracy.csv").MAE.dropna()) == 2
    assert "What the paper found" in (folder / "out" / "report.html").read_text()


def test_a_scans_table_of_rays_states_its_emittance(finished):
    assert aperture.ApertureData.read(finished[0] / "out" / "scan" / "apertures.parquet").emittance == 3e-6


def test_finalists_are_confirmed_by_tracking_them(finished, run):
    folder, _ = finished
    options = [
        "--at",
        "octupole_current=20",
        "--study",
        folder / "study.toml",
        "--finalists",
        2,
        "--workers",
        1,
    ]
    code, _, err = run(
        "aperture", "optimise", folder / "out" / "aperture.caveat", *options, "-o", folder / "best"
    )
    assert code == 0, err
    best = pd.read_csv(folder / "best" / "finalists.csv").iloc[0]
    simulate = aperture.Simulator(aperture.Study.read(folder / "study.toml"))
    tracked = [
        simulate({"qx": best.qx, "qy": best.qy, "octupole_current": 20, "seed": seed})[0] for seed in (1, 2)
    ]
    assert best.tracked == pytest.approx(np.mean([each["da_mean"] for each in tracked]))
    assert best.tracked_worst == pytest.approx(min(each["da_mean"] for each in tracked))
    assert "Tracking gave" in (folder / "best" / "report.html").read_text()
