"""Models that between them use every part of the prediction path, and rows to put to them."""

from functools import cache

import numpy as np
import pandas as pd
from problems import quick, table, truth

LABELS = {"material": {"iron": 0, "lead": 1, "tin": 2}, "seed": {3: 3, 7: 7}}


@cache
def rich():
    """Small networks, log scales, formulas, a constant, categories, and a target with its own region."""
    x, y = table(120)
    rng = np.random.default_rng(1)
    x = x.assign(
        material=rng.choice(["iron", "lead"], 120),
        fixed=2.0,
        flux=np.exp(8 * rng.random(120)),
        seed=rng.choice([3, 7], 120),
    )
    x.loc[:1, "material"] = "tin"
    targets = pd.DataFrame({"y": y + (x.material == "lead"), "z": np.exp(2 * y).where(x.a < 0.7)})
    options = {"features": {"root": "sqrt(a + 0.3) * b"}, "baseline": ["log(flux)", "root"]}
    return quick(network="small", steps=8, log_target={"z": True}, categorical=["seed"], **options).fit(
        x, targets
    ), x


@cache
def scan():
    """Configurations, each run at a few levels, with no noise: a blend of nearly singular processes."""
    settings = np.repeat(np.random.default_rng(0).random((30, 2)), 5, axis=0)
    x = pd.DataFrame(settings, columns=["a", "b"]).assign(c=np.tile(np.linspace(0, 1, 5), 30))
    return quick(network="gp").fit(
        x, pd.DataFrame({"y": truth(x), "z": np.cos(x.a * x.c).where(x.b < 0.9)})
    ), x


@cache
def plain():
    x, y = table(100)
    return quick(network="mlp").fit(x, y), x


@cache
def related():
    """Two inputs on a circle and two that are equal, with noise that jumps along a fifth."""
    x, y = table(150)
    y += 4 * (x.c > 0.7) * np.random.default_rng(1).standard_normal(150)
    x = x.assign(a=np.cos(6 * x.a), sine=np.sin(6 * x.a), twin=x.b)
    return quick(network="mlp").fit(x, y), x


def questions(x, rows=400):
    """Training rows, then rows with one number moved by a little or a lot."""
    rng = np.random.default_rng(2)
    asked = x.sample(rows, replace=True, random_state=0).reset_index(drop=True)
    numbers = [name for name in x if name not in LABELS]
    moved = rng.choice(numbers, rows)
    for name in numbers:
        step = (x[name].std() or 1) * rng.choice([0, 0.1, 0.5, 3], rows) * rng.standard_normal(rows)
        asked[name] += step * (moved == name)
    return asked


def as_matrix(frame):
    codes = {
        name: frame[name].map(lambda label, known=known: known.get(label, 99), na_action="ignore")
        for name, known in LABELS.items()
        if name in frame
    }
    return frame.assign(**codes).to_numpy(float, copy=True)


def assert_same(answer, estimate, level=0.9):
    """To a hundred-thousandth of the targets' spread, or of the value."""
    *numbers, trust = answer
    for found, wanted in zip(numbers, (estimate.mean, estimate.std, *estimate.interval(level)), strict=True):
        np.testing.assert_allclose(found, wanted.reshape(len(trust), -1), rtol=1e-5, atol=1e-5)
    assert np.array(["trusted", "extrapolated", "unreliable"])[trust].tolist() == estimate.trust.tolist()
