"""Scores the papers' raw bootstrap bars, and the same method calibrated, on noisy rows that neither saw."""

import numpy as np
import pandas as pd

import caveat

rng = np.random.default_rng(0)
X = rng.random((1200, 2))
y = np.sin(4 * X[:, 0]) * X[:, 1] + 0.05 * rng.standard_normal(len(X))

scores = {}
for name, calibrate in {"raw": False, "calibrated": True}.items():
    model = caveat.Surrogate("bootstrap", members=12, steps=150, calibrate=calibrate, random_state=0)
    scores[name] = model.fit(X[:200], y[:200]).evaluate(X[200:], y[200:]).loc["y", "all"]

# The members agree with each other far better than with the noisy truth.
print(pd.DataFrame(scores).loc[["rmse", "coverage_68", "coverage_90", "coverage_95"]])
