"""The Gaussian process that the benchmarks compare with."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.preprocessing import StandardScaler


def matern_process(x, y, x_test, search_rows=None):
    """Mean and standard deviation from scikit-learn's Matérn 5/2 process, one for each column of `y`.

    It has a length per input and fitted noise. With `search_rows`, those are fitted on that many rows
    and the process is then conditioned on all of them.
    """
    scaler = StandardScaler().fit(x)
    x, x_test = scaler.transform(x), scaler.transform(x_test)
    lengths = np.full(x.shape[1], np.sqrt(x.shape[1]))
    kernel = ConstantKernel(1.0, (1e-3, 1e6)) * Matern(lengths, (1e-2, 1e5), nu=2.5)
    kernel += WhiteKernel(1e-2, (1e-10, 1.0))
    sample = np.random.default_rng(0).permutation(len(x))[:search_rows]
    predictions = []
    for target in y.T:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            process = GaussianProcessRegressor(kernel, normalize_y=True).fit(x[sample], target[sample])
            # On some tables L-BFGS-B gives up at its first step, which would leave the peer untrained.
            if np.allclose(process.kernel_.theta, kernel.theta, atol=1e-3):
                process.set_params(n_restarts_optimizer=2, random_state=0).fit(x[sample], target[sample])
        if len(sample) < len(x):
            process = GaussianProcessRegressor(process.kernel_, normalize_y=True, optimizer=None).fit(
                x, target
            )
        predictions.append(process.predict(x_test, return_std=True))
    mean, std = np.array(predictions).transpose(1, 2, 0)
    return mean, std
