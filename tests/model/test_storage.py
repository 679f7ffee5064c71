"""The model file."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from places import STORED
from problems import quick, table
from safetensors import safe_open

import caveat
from caveat import CaveatError
from caveat.model.storage import MODEL_FILE

MODELS = STORED / "models"
X, Y = table(60)
X["kind"] = ["p", "q", "r"] * 20


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "small.caveat"
    quick(network="mlp").fit(X, Y).save(path)
    return path


@pytest.mark.parametrize("network", ["auto", "mlp", "small", "gp"])
def test_a_reloaded_model_gives_the_same_answers(network, tmp_path):
    options = {"features": {"ab": "a * b"}, "baseline": ["ab", "sin(c)"], "tolerance": {"y": "20%"}}
    y = pd.DataFrame({"y": Y.mask(X.a > 0.8), "z": np.exp(Y)})
    model = quick(network=network, log_target={"z": True}, **options).fit(X, y)
    model.save(tmp_path / "model.caveat")
    loaded, x = caveat.load(tmp_path / "model.caveat"), X.assign(a=2 * X.a)
    pd.testing.assert_frame_equal(
        loaded.estimate(x).to_frame(), model.estimate(x).to_frame(), check_exact=True
    )
    np.testing.assert_array_equal(*(each.estimate_function(x, "y * z").std for each in (loaded, model)))
    assert loaded.get_params() == model.get_params()
    assert str(loaded.summary_) == str(model.summary_)


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.caveat")), ids=lambda path: path.stem)
def test_files_of_released_formats_still_give_their_answers(path):
    expected = pd.read_csv(path.with_suffix(".csv"))
    found = caveat.load(path).estimate(expected).to_frame().drop(columns="trust_reason")
    means, bars = found.filter(like="_pred").columns, found.filter(regex="_(std|lower|upper)$").columns
    pd.testing.assert_frame_equal(found[means], expected[means], rtol=1e-3)
    kept = (found.trust == expected.trust) & (expected.trust == "trusted")
    pd.testing.assert_frame_equal(found.loc[kept, bars], expected.loc[kept, bars], rtol=1e-3)
    assert kept.any()
    # Outside, today's formula holds.
    stds, outside = found.filter(like="_std").columns, expected.trust == "extrapolated"
    assert (found.loc[outside, stds] > 0.9 * expected.loc[outside, stds]).all(axis=None)
    assert not ((found.trust == "trusted") & (expected.trust != "trusted")).any()
    if path.stem in ("format-1-gp", "format-2-gp"):
        assert outside.any()
        assert set(found.trust[outside]) == {"unreliable"}


def test_each_format_has_a_stored_file_which_can_be_saved_again(tmp_path):
    for version in range(1, MODEL_FILE.version + 1):
        path = min(MODELS.glob(f"format-{version}-*.caveat"))
        rows, model = pd.read_csv(path.with_suffix(".csv")), caveat.load(path)
        model.save(tmp_path / "again.caveat")
        again = caveat.load(tmp_path / "again.caveat")
        pd.testing.assert_frame_equal(again.estimate(rows).to_frame(), model.estimate(rows).to_frame())


def test_an_old_process_says_why_it_is_unreliable_outside_its_data():
    rows = pd.read_csv(MODELS / "format-2-gp.csv")
    estimate = caveat.load(MODELS / "format-2-gp.caveat").estimate(rows[rows.trust == "extrapolated"])
    assert estimate.trust_reason[0].endswith("before caveat 0.3.0 are too narrow; fit it again")


def rewritten(source, path, **changes):
    with safe_open(source, "numpy") as file:
        header = file.metadata()
    safetensors.numpy.save_file(safetensors.numpy.load_file(source), path, header | changes)
    return path


def test_the_file_is_safetensors_and_json(saved):
    with safe_open(saved, "numpy") as file:
        header = file.metadata()
    assert header["format_version"] == str(MODEL_FILE.version)
    assert json.loads(header["description"])["model"]["columns"] == ["a", "b", "c", "kind"]


def test_a_newer_or_foreign_file_is_refused_by_name(saved, tmp_path):
    with pytest.raises(CaveatError, match=r"newer\.caveat has model format 99.*Upgrade"):
        caveat.load(rewritten(saved, tmp_path / "newer.caveat", format_version="99"))
    with pytest.raises(CaveatError, match="not a caveat model"):
        caveat.load(rewritten(saved, tmp_path / "other.caveat", format="pt"))
    with pytest.raises(CaveatError, match="for `caveat aperture predict`"):
        caveat.load(rewritten(saved, tmp_path / "ring.caveat", format="caveat-aperture"))
    with pytest.raises(CaveatError, match="file that exists"):
        caveat.load(tmp_path / "absent.caveat")


@given(st.floats(0, 0.999), st.booleans())
def test_a_file_cut_short_or_changed_is_refused(saved, place, cut):
    contents = bytearray(saved.read_bytes())
    position = int(place * len(contents))
    contents[position] ^= 0x11
    damaged = saved.with_name("damaged.caveat")
    damaged.write_bytes(contents[:position] if cut else contents)
    with pytest.raises(CaveatError, match=r"damaged\.caveat"):
        caveat.load(damaged)


def test_a_pickle_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "old.caveat").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(CaveatError, match="not a caveat model"):
        caveat.load(tmp_path / "old.caveat")
    assert not (tmp_path / "ran").exists()
