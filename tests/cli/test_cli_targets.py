"""Limits and known noise on the command line."""

import json

import numpy as np
import pytest
from problems import quick, table

import caveat

FIT = "fit runs.csv --target y -o m.caveat --network mlp --steps 20 --members 4 --width 16 --no-rehearse"
X, Y = table(60)
Y, SIGMA = Y.abs().round(6), np.tile([0.0, 0.5], 30)


@pytest.fixture(autouse=True)
def _table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(y=Y, sigma=SIGMA).to_csv("runs.csv", index=False)


def test_the_commands_take_limits_and_noise_as_python_does(run):
    status, _, summary = run(*FIT.split(), "--limits", "y=-1:", "--noise", "sigma")
    assert (status, "y is at least -1 (given)" in summary) == (0, True), summary
    loaded = caveat.load("m.caveat")
    wanted = quick(network="mlp", rehearse=False, limits=(-1, np.inf)).fit(X, Y, noise=SIGMA)
    assert (loaded.inputs_, loaded.limits) == (list("abc"), {"y": (-1, None)})
    assert loaded.estimate(X).std == pytest.approx(wanted.estimate(X).std, rel=1e-3)
    scores = json.loads(run("evaluate", "m.caveat", "runs.csv", "--noise", "sigma", "--json")[1])
    assert scores["y"]["all"]["crps"] == pytest.approx(loaded.evaluate(X, Y, noise=SIGMA).crps.iloc[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--limits 0,1", "LOW:HIGH"),
        ("--limits 0:1", "at most 1; got"),
        ("--limits z=0:1", "must name targets"),
        ("--noise y", "no other role"),
    ],
)
def test_a_mistake_is_named(run, options, message):
    status, _, messages = run(*FIT.split(), *options.split())
    assert (status, message in messages) == (1, True), messages
