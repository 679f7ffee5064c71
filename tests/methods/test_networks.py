"""The transformer, and users' own modules."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from problems import coverage, default, rmse, table
from torch import nn

import caveat
from caveat import CaveatError
from caveat.methods.published.transformer import SITES, Transformers, TransformerSize

X, Y = table(200)
NEW, NEW_Y = table(300, seed=1)


def module(inputs=3, rate=0.1):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return nn.Sequential(
            nn.Linear(inputs, 24), nn.BatchNorm1d(24), nn.SiLU(), nn.Dropout(rate), nn.Linear(24, 1)
        )


def test_the_transformer_is_torchs_encoder_between_an_embedding_and_a_pooled_head():
    generator = torch.Generator().manual_seed(0)
    network = Transformers.initial(2, [0, 1, 2, 2], 3, TransformerSize(2, 4, 16, 24), generator)
    state = {
        name: each[1] + 0.1 * torch.randn(each.shape[1:], generator=generator)
        for name, each in network.weights().items()
    }
    x = torch.randn(5, 4, generator=generator)

    columns = x[:, :, None] * state["embedding"][:, 0]
    hidden = torch.stack([columns[:, 0], columns[:, 1], columns[:, 2:].sum(dim=1)], dim=1) + state["position"]
    for block in range(2):
        layer = nn.TransformerEncoderLayer(16, 4, 24, 0.0, batch_first=True)
        dense = {
            "attend": "self_attn.in_proj_",
            "merge": "self_attn.out_proj.",
            "widen": "linear1.",
            "narrow": "linear2.",
        }
        loaded = {}
        for ours, theirs in dense.items():
            loaded[f"{theirs}weight"], loaded[f"{theirs}bias"] = (
                state[f"{ours}{block}"][:-1].T,
                state[f"{ours}{block}"][-1],
            )
        for ours, theirs in {"first_norm": "norm1", "second_norm": "norm2"}.items():
            loaded[f"{theirs}.weight"], loaded[f"{theirs}.bias"] = state[f"{ours}{block}"].flatten(1)
        layer.load_state_dict(loaded)
        hidden = layer(hidden)
    head = (hidden.mean(dim=1) @ state["head"][:-1] + state["head"][-1]).relu()
    ours = network.with_weights({name: each[None] for name, each in state.items()})
    torch.testing.assert_close(ours(x).mean[0], head @ state["output"][:-1] + state["output"][-1])


def test_the_small_transformer_learns_and_each_of_its_six_sites_acts(tmp_path):
    x = X.assign(kind=np.array(["u", "v", "w"])[np.arange(len(X)) % 3])
    model = default(method="dropout", network="transformer", steps=80, passes=8, rehearse=False).fit(x, Y)
    new = NEW.assign(kind="v")
    assert rmse(model.predict(new), NEW_Y) < 0.35 * Y.std()
    assert model.dropout_sites_ == SITES
    spreads = [model.predict_members(new[:5], [site], 0.3).std(axis=0) for site in SITES]
    assert len(np.unique(spreads)) == 30
    assert np.min(spreads) > 1e-3
    model.save(tmp_path / "model.caveat")
    again = caveat.load(tmp_path / "model.caveat")
    np.testing.assert_allclose(again.estimate(new[:1]).std, model.estimate(new).std[:1], rtol=1e-4)


def test_the_paper_size_transformer_takes_steps_and_predicts():
    options = {"optimizer": "adam", "loss": "mae", "calibrate": False, "passes": 2, "batch_size": 8}
    before, after = (
        default(
            method="constant", network="transformer-paper", **options | {"passes": None}, steps=steps
        ).fit(X[:30], Y[:30])
        for steps in (1, 4)
    )
    networks = [each.model_.ensemble.networks[0] for each in (before, after)]
    assert networks[0].shape == (12, 8, 128, 512)
    assert all(
        not torch.equal(each, networks[1].get_buffer(name)) for name, each in networks[0].weights().items()
    )
    assert np.isfinite(after.predict(NEW[:4])).all()
    assert (after.predict_members(NEW[:4], rate=0.5, passes=3).std(axis=0) > 0).all()


@pytest.mark.parametrize("method", ["ensemble", "dropout", "epochs"])
def test_a_module_is_trained_as_a_copy_and_reloads_with_its_code(method, tmp_path):
    own = module()
    before, random_state = copy.deepcopy(own.state_dict()), torch.get_rng_state()
    members = {} if method == "dropout" else {"members": 4}
    model = default(method=method, network=own, steps=80, rehearse=False, **members).fit(X, Y)
    assert torch.equal(random_state, torch.get_rng_state())
    assert own.training
    assert all(torch.equal(each, own.state_dict()[name]) for name, each in before.items())
    estimate = model.estimate(NEW)
    assert rmse(estimate.mean, NEW_Y) < 0.5 * Y.std()
    assert model.predict_members(NEW).std(axis=0).min() > 0

    model.save(tmp_path / "model.caveat")
    for again in (
        caveat.load(tmp_path / "model.caveat", network=module()),
        pickle.loads(pickle.dumps(model)),
    ):
        np.testing.assert_allclose(again.estimate(NEW[:1]).std, estimate.std[:1], rtol=1e-4)
    with pytest.raises(CaveatError, match="network=module"):
        caveat.load(tmp_path / "model.caveat")
    with pytest.raises(CaveatError, match=r"0\.weight is \(24, 3\); got \(24, 4\)"):
        caveat.load(tmp_path / "model.caveat", network=module(4))


def test_the_same_seed_repeats_the_fit_of_a_module():
    first, second = (default(method="dropout", network=module(), steps=5).fit(X, Y) for _ in range(2))
    np.testing.assert_array_equal(first.estimate(NEW).std, second.estimate(NEW).std)


def test_a_trained_module_keeps_its_answers_and_its_norms_and_gains_calibrated_bars():
    rng = np.random.default_rng(0)

    def rows(count):
        columns = {"id": np.arange(count) / count, "fixed": 7.0, "wide": 10 ** rng.uniform(-3, 1, count)}
        x = pd.DataFrame(columns | {"b": rng.normal(5, 1, count)})
        with torch.no_grad():
            plain = copy.deepcopy(own).eval()(torch.tensor(x.to_numpy(), dtype=torch.float32))[:, 0].numpy()
        return x, plain, plain + 0.3 * rng.standard_normal(count)

    own = module(4)
    x, _, y = rows(800)
    model = default(method="dropout", network=own, trained=True, dropout_search="rmse").fit(x, y)
    new, plain, truth = rows(1500)
    np.testing.assert_allclose(model.predict_members(new, rate=0)[0], plain, atol=1e-5)
    assert not own[1].running_mean.any()
    assert 0.86 < coverage(model.estimate(new), truth) < 0.94
    assert model.estimate(new.assign(b=50.0)[:1]).trust[0] == "unreliable"


class RowsInTheMiddle(nn.Module):
    """Calls one dropout layer twice, once with the rows on its second axis."""

    def __init__(self):
        super().__init__()
        self.embed, self.drop, self.out = nn.Linear(1, 5), nn.Dropout(0.2), nn.Linear(5, 1)

    def forward(self, x):
        return self.out(self.drop(self.drop(self.embed(x.T[..., None])).tanh().mean(dim=0)))[:, 0]


def test_a_row_has_the_same_bar_in_any_batch_wherever_the_module_keeps_its_rows():
    model = default(method="dropout", network=RowsInTheMiddle(), steps=3, calibrate=False).fit(X, Y)
    np.testing.assert_allclose(model.estimate(NEW[:3]).std, model.estimate(NEW).std[:3], rtol=1e-4)


class Bare(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.linspace(-1, 1, 60).reshape(3, 20))

    def forward(self, x):
        return (x @ self.weights).tanh().mean(dim=1)


def test_no_member_starts_from_weights_that_may_have_seen_its_held_out_rows():
    model = default(network=Bare(), members=4, steps=1, learning_rate=1e-6, rehearse=False).fit(X, Y)
    members = model.model_.ensemble.networks[0].trainable()["own/weights"].flatten(1)
    assert np.abs(np.corrcoef([*members, np.linspace(-1, 1, 60)]) - np.eye(5)).max() < 0.5


class AlwaysRandom(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.rand(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": nn.Linear(3, 1)}, "uses torch.nn.Dropout"),
        ({"network": module(rate=0.0)}, "rate above zero"),
        ({"network": module(5)}, r"\(rows, 3\) to one of \(rows, 1\); it failed"),
        ({"network": nn.Linear(3, 2)}, r"got \(2, 2\) for 2 rows"),
        ({"network": AlwaysRandom(3, 1)}, "same answer twice"),
        ({"network": module(), "trained": True, "steps": 5}, "trained already"),
        ({"network": nn.LazyLinear(1)}, "lazy layers"),
        ({"network": module().requires_grad_(False)}, "or else trained=True"),
        ({"network": module(), "batch_size": 1}, "failed on 1 row"),
        ({"trained": True}, "needs your module"),
    ],
)
def test_a_module_that_cannot_serve_is_refused(options, message):
    with pytest.raises(CaveatError, match=message):
        default(method="dropout", **options).fit(X, Y)
