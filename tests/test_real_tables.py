"""Real tables fit, reload and predict. These skip without the reference data."""

import numpy as np
import pytest
from problems import coverage, default
from sklearn.model_selection import KFold

import caveat

COMPOSITE = [
    "Initial_stiffness",
    "Ultimate_strain",
    "Pseudo_ductile_strain",
    "Ultimate_strength",
    "Yield_strength",
]


@pytest.mark.parametrize(
    ("file", "targets"),
    [("airfoil_self_noise.dat", ["Pressure"]), ("xs.csv", ["k"]), ("composite_material.csv", COMPOSITE)],
)
def test_a_table_fits_from_the_command_line(run, data_dir, tmp_path, file, targets):
    source, saved = data_dir / "tables" / file, tmp_path / "model.caveat"
    status, _, err = run("fit", source, *(f"--target={name}" for name in targets), "-o", saved)
    assert status == 0, err
    model, rows = caveat.load(saved), caveat.read_table(source)
    assert min(target.r2 for target in model.summary_.targets) > 0.8
    run("predict", saved, source, "-o", tmp_path / "predicted.csv")
    written = caveat.read_table(tmp_path / "predicted.csv")
    np.testing.assert_array_equal(
        written[[f"{name}_pred" for name in targets]].squeeze(), model.predict(rows)
    )


def test_matter_power_fits_and_reloads(data_dir, tmp_path):
    x, y = (
        np.loadtxt(data_dir / "tables" / "matter_power" / f"train_{part}_fidelity_0.txt")
        for part in ("input", "output")
    )
    model = default().fit(x[:40], y[:40])
    model.save(tmp_path / "power.caveat")
    np.testing.assert_array_equal(caveat.load(tmp_path / "power.caveat").predict(x), model.predict(x))
    assert model.score(x[40:], y[40:]) > 0.99
    # The bins miss together, so ten rows are too few to measure coverage: hold out each of the fifty.
    covered = [
        coverage(default().fit(x[train], y[train]).estimate(x[test]), y[test])
        for train, test in KFold(5).split(x)
    ]
    assert np.mean(covered) > 0.8
