"""The Gaussian processes that the benchmarks compare with."""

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


def botorch_process(x, y, x_test):
    """Mean and standard deviation from BoTorch's default, on inputs scaled to the unit cube as it asks."""
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(0)
    model = SingleTaskGP(torch.tensor(x), torch.tensor(y), input_transform=Normalize(x.shape[1]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    with torch.no_grad():
        # In parts, or it would work out the covariance of all test rows.
        parts = [model.posterior(rows, observation_noise=True) for rows in torch.tensor(x_test).split(200)]
        mean, variance = (torch.cat([getattr(each, name) for each in parts]) for name in ("mean", "variance"))
    return mean.numpy(), variance.sqrt().numpy()


def smt_kriging(x, y, x_test):
    """Mean and standard deviation from SMT's default kriging, one for each column of `y`."""
    from smt.surrogate_models import KRG

    predictions = []
    for target in y.T:
        model = KRG(print_global=False)
        model.set_training_values(x, target)
        model.train()
        predictions.append([model.predict_values(x_test)[:, 0], model.predict_variances(x_test)[:, 0] ** 0.5])
    mean, std = np.array(predictions).transpose(1, 2, 0)
    return mean, std
