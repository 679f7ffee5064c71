"""Real tables fit, reload and predict. These skip without the reference data."""

import io

import numpy as np
import pandas as pd
import pytest
from problems import coverage, default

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
    written = pd.read_csv(io.StringIO(run("predict", saved, source)[1]), float_precision="round_trip")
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
    assert coverage(model.estimate(x[40:]), y[40:]).mean() > 0.8
