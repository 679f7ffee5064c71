"""Small problems with known answers, shared by the tests."""

import numpy as np
import pandas as pd

from caveat import Surrogate


def truth(x):
    return np.sin(3 * x["a"]) + x["b"] ** 2 + 0.5 * x["a"] * x["c"]


def table(rows, seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.random((rows, 3)), columns=list("abc"))
    return x, (truth(x) + noise * rng.standard_normal(rows)).rename("y")


def default(**options):
    return Surrogate(**{"random_state": 0, "progress": False, **options})


def quick(**options):
    """For tests in which accuracy is not the point."""
    return default(**{"steps": 20, "members": 4, "width": 16, **options})


def coverage(estimate, y, level=0.9):
    lower, upper = estimate.interval(level)
    y = np.asarray(y)
    return np.mean((lower <= y) & (y <= upper), axis=0)


def rmse(predicted, y):
    return np.sqrt(np.mean((np.asarray(predicted) - np.asarray(y)) ** 2, axis=0))
