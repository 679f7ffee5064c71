"""One fit of caveat or of a peer, as `speed.versus` runs it: in a process and an environment of its own.

Each takes the training inputs and targets and the test inputs, all with two axes. It gives the test rows'
`mean`, and `lower` and `upper` if it has intervals. Each imports its own library, as no environment has all.
"""

import signal
import sys
import time
from functools import partial
from importlib import import_module

import numpy as np
from scipy.stats import norm

from benchmarks.common.measured import timed

LEVEL = 0.9
GRACE = 1.25
"""A fit that cannot stop itself at the limit is killed at this multiple of it."""
KERNEL_SEARCH_ROWS, KERNEL_ROWS = 1000, 10_000
AUTOEMULATE_KERNEL_ROWS = 3000


def gaussian(mean, std):
    half = norm.ppf((1 + LEVEL) / 2) * std
    return {"mean": mean, "lower": mean - half, "upper": mean + half}


def default_caveat(x, y, x_test, seed, limit):
    from caveat import Surrogate

    estimate = Surrogate(random_state=seed, progress=False).fit(x, y).estimate(x_test)
    lower, upper = estimate.interval(LEVEL)
    return {"mean": estimate.mean, "lower": lower, "upper": upper}


def realmlp(x, y, x_test, seed, limit):
    """pytabkit's tuned defaults."""
    import torch
    from pytabkit import RealMLP_TD_Regressor

    model = RealMLP_TD_Regressor(random_state=seed, device="cpu", n_threads=torch.get_num_threads())
    model.fit(x, y.squeeze(), time_to_fit_in_seconds=limit)
    return {"mean": model.predict(x_test).reshape(len(x_test), -1)}


def tabm(x, y, x_test, seed, limit, arch_type):
    """The package's default network. It has no training loop, so this follows pytabkit's, with a limit."""
    import torch
    from sklearn.preprocessing import QuantileTransformer, StandardScaler
    from tabm import TabM

    deadline, rng = time.perf_counter() + limit, np.random.default_rng(seed)
    torch.manual_seed(seed)
    validation, train = np.split(rng.permutation(len(x)), [len(x) // 5])
    varying = np.ptp(x[train], axis=0) > 0
    x, x_test = x[:, varying], x_test[:, varying]
    # A little noise parts the quantiles of an input that has few values.
    noisy = x[train] + 1e-3 * x[train].std(axis=0) * rng.standard_normal(x[train].shape)
    quantiles = QuantileTransformer(
        n_quantiles=int(np.clip(len(train) // 30, 10, 1000)), output_distribution="normal", subsample=None
    ).fit(noisy)
    scaler = StandardScaler().fit(y[train])
    x, x_test, y = (
        torch.tensor(each, dtype=torch.float32)
        for each in (quantiles.transform(x), quantiles.transform(x_test), scaler.transform(y))
    )
    model = TabM.make(n_num_features=x.shape[1], d_out=y.shape[1], arch_type=arch_type)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, weight_decay=0.0, fused=True)

    @torch.no_grad()
    def predict(rows):
        model.eval()
        return torch.cat([model(part).mean(dim=1) for part in rows.split(256)])

    errors = []
    while not errors or (len(errors) - 1 - np.argmin(errors) <= 16 and time.perf_counter() < deadline):
        model.train()
        orders = rng.permuted(np.tile(train[:, None], model.k), axis=0)
        for rows in torch.from_numpy(orders).split(256):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x[rows]), y[rows]).backward()
            optimizer.step()
            if time.perf_counter() > deadline:
                break
        errors.append(float((predict(x[validation]) - y[validation]).square().mean()))
        if errors[-1] == min(errors):
            best = {name: value.clone() for name, value in model.state_dict().items()}
    model.load_state_dict(best)
    return {"mean": scaler.inverse_transform(predict(x_test).double().numpy())}


def autoemulate(x, y, x_test, seed, limit, model_params):
    """The best of its default emulators. It is spared the bootstrap of their scores, which fits nothing."""
    import torch
    from autoemulate import AutoEmulate

    # Its other defaults factorise a matrix of rows × rows, which would leave a large table with no answer.
    models = ["PolynomialRegression", "MLP", "EnsembleMLP"] if len(x) > AUTOEMULATE_KERNEL_ROWS else None
    x, x_test, y = (torch.tensor(each, dtype=torch.float32) for each in (x, x_test, y))
    search = AutoEmulate(
        x, y, models=models, model_params=model_params, n_bootstraps=None, random_seed=seed, device="cpu"
    )
    mean, variance = search.best_result().model.predict_mean_and_variance(x_test)
    return {"mean": mean.numpy()} if variance is None else gaussian(mean.numpy(), variance.sqrt().numpy())


def gaussian_process(x, y, x_test, seed, limit):
    from benchmarks.common.peers import matern_process

    rows = np.random.default_rng(seed).permutation(len(x))[:KERNEL_ROWS]
    return gaussian(*matern_process(x[rows], y[rows], x_test, KERNEL_SEARCH_ROWS))


def mapie(x, y, x_test, seed, limit):
    """Five-fold CV+ around gradient boosting, so that it too learns from every row."""
    from mapie.regression import CrossConformalRegressor
    from sklearn.ensemble import HistGradientBoostingRegressor

    trees = HistGradientBoostingRegressor(max_iter=500, min_samples_leaf=5, random_state=seed)
    answers = []
    for target in y.T:
        model = CrossConformalRegressor(trees, confidence_level=LEVEL, random_state=seed)
        mean, bounds = model.fit_conformalize(x, target).predict_interval(x_test)
        answers.append([mean, *bounds[..., 0].T])
    return dict(zip(("mean", "lower", "upper"), np.transpose(answers, (1, 2, 0)), strict=True))


# With each, the modules that are imported before the clock starts. Torch's optimisers load its compiler.
CONTESTANTS = {
    "caveat": (default_caveat, ["caveat.surrogate"]),
    "realmlp": (realmlp, ["pytabkit", "pytorch_lightning", "torch._dynamo"]),
    "tabm": (partial(tabm, arch_type="tabm"), ["tabm", "sklearn.preprocessing", "torch._dynamo"]),
    "tabm-packed": (
        partial(tabm, arch_type="tabm-packed"),
        ["tabm", "sklearn.preprocessing", "torch._dynamo"],
    ),
    "autoemulate": (partial(autoemulate, model_params=None), ["autoemulate", "torch._dynamo"]),
    "autoemulate-untuned": (partial(autoemulate, model_params={}), ["autoemulate", "torch._dynamo"]),
    "process": (gaussian_process, ["peers"]),
    "mapie": (mapie, ["mapie.regression", "sklearn.ensemble"]),
}


def main(name, problem, answer, seed, limit):
    contestant, modules = CONTESTANTS[name]
    for module in modules:
        import_module(module)
    arrays = dict(np.load(problem))
    # With no handler the signal ends the process, even inside a long matrix product.
    signal.setitimer(signal.ITIMER_REAL, GRACE * float(limit))
    seconds, predictions = timed(lambda: contestant(**arrays, seed=int(seed), limit=float(limit)))
    signal.setitimer(signal.ITIMER_REAL, 0)
    np.savez(answer, seconds=seconds, **predictions)


if __name__ == "__main__":
    main(*sys.argv[1:])
