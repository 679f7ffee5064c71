"""Damaged tables and models give a CaveatError or a sound result. CAVEAT_FUZZ_CASES asks for a longer run."""

import gzip
import io
import json
import os
import random
import re
import warnings
import zipfile
from contextlib import suppress

import h5py
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from problems import quick, table
from safetensors import safe_open

import caveat
from caveat import CaveatError, CaveatWarning
from caveat.io.stored import _checksum

CASES = int(os.environ.get("CAVEAT_FUZZ_CASES", 25))
X, Y = table(40)
X["kind"] = ["p", "q"] * 20
PIECES = [*(bytes([byte]) for byte in b'",;|\t #%*$-.\n\r\0\xff'), b"\xff" * 8, b"9" * 400, b"Total", b"(m)"]
ODD_VALUES = [None, -1, 0, 10**12, 1e308, float("nan"), "", "0", "a", [], {}, [0, 99], True]


def saved_by(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def hdf5(file):
    with h5py.File(file, "w") as store:
        store.create_dataset("x", data=X[["a", "b"]], compression="gzip", fletcher32=True)
        store["y"] = Y


FORMS = {
    "csv": lambda: X[:8].to_csv().encode(),
    "european": lambda: b"Title\n\n" + X[:8].to_csv(sep=";", decimal=",").encode(),
    "aligned": lambda: b"# remark\n" + X[:8].to_string(index=False).encode(),
    "tfs": lambda: b'@ N %s "x"\n* A B\n$ %s %le\n"p q" 1.5\n"r" 2.5\n',
    "utf-16": lambda: X[:8].to_csv().encode("utf-16"),
    "gzip": lambda: gzip.compress(X.to_csv().encode(), mtime=0),
    "parquet": X.to_parquet,
    "excel": lambda: saved_by(X[:8].to_excel),
    "npz": lambda: saved_by(lambda file: np.savez_compressed(file, x=X[["a", "b"]], y=Y)),
    "npy": lambda: saved_by(lambda file: np.save(file, X[["a", "b"]][:4])),
    "hdf5": lambda: saved_by(hdf5),
}


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(content))
        piece = rng.choice([*PIECES, rng.randbytes(1), rng.randbytes(4), content[start : start + 30]])
        end = start + rng.choice([0, len(piece), len(piece), len(piece), 20, len(content)])
        content = content[:start] + piece + content[end:]
    return content


def damaged_inside(content, rng):
    """An archive whose own checksums are right."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        victim = rng.choice([name for name in old.namelist() if re.search("sheet|workbook|npy", name)])
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), rng) if name == victim else old.read(name))
    return file.getvalue()


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_table(form, tmp_path, capfd):
    path, content, refusals = tmp_path / "table", FORMS[form](), []
    for seed in range(CASES):
        damage = damaged_inside if form in ("excel", "npz") and seed % 2 else damaged
        path.write_bytes(damage(content, random.Random(seed)))
        try:
            with warnings.catch_warnings(action="ignore", category=CaveatWarning):
                rows = caveat.read_table(path)
        except CaveatError as error:
            refusals.append(str(error))
        else:
            assert 0 < len(rows) <= 10_000, seed
            if path.read_bytes().startswith(b"\x1f\x8b"):
                np.testing.assert_array_equal(rows.a, X.a)
    assert refusals
    assert all(text.startswith(f"Cannot read {path}: ") and len(text) < 1500 for text in refusals)
    assert capfd.readouterr().err == ""


def places(node):
    for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


def reshaped(array, rng):
    changes = [
        lambda: array[:1],
        lambda: array[..., :-1],
        lambda: array[:0],
        lambda: array[None],
        lambda: array.ravel(),
        lambda: np.concatenate([array, array]),
        lambda: array.astype(rng.choice([bool, np.int8, np.float16])),
        lambda: np.full(array.shape, rng.choice([np.nan, np.inf, -1.0, 0.0])),
        lambda: np.full(array.shape, rng.choice([-1, 10**12])),
    ]
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(rng.choice(changes)())


@pytest.mark.parametrize(
    "options",
    [{"network": "mlp", "features": {"ab": "a * b"}, "baseline": ["c"]}, {"network": "auto"}],
    ids=str,
)
def test_a_model_with_a_valid_checksum_and_wrong_contents(options, tmp_path):
    path, refused = tmp_path / "model.caveat", 0
    quick(steps=3, **options).fit(X, pd.DataFrame({"y": Y, "z": Y**2})).save(path)
    with safe_open(path, "numpy") as file:
        header = file.metadata()
    original = safetensors.numpy.load(path.read_bytes())
    asked = pd.concat([X[:3], X[:2].assign(a=1.05), X[:1].assign(b=50, kind="new"), X[:1].assign(c=np.nan)])
    for seed in range(3 * CASES):
        rng, arrays, description = random.Random(seed), dict(original), json.loads(header["description"])
        if seed % 2:
            key = rng.choice(sorted(arrays))
            arrays[key] = reshaped(arrays[key], rng)
        else:
            node, key = rng.choice(list(places(description)))
            node[key] = rng.choice([*ODD_VALUES, rng.choice(sorted(arrays))])
            if rng.random() < 0.2:
                del node[key]
        text = json.dumps(description)
        safetensors.numpy.save_file(
            arrays, path, header | {"description": text, "sha256": _checksum(text, arrays)}
        )
        try:
            model = caveat.load(path)
        except CaveatError as error:
            refused += str(error).startswith(f"{path} is damaged") and "\n" not in str(error)
            continue
        # A change may also give another, valid model, or a tolerance that is refused when it is used.
        with suppress(CaveatError), warnings.catch_warnings(action="ignore"):
            assert model.estimate(asked).to_frame().shape == (7, 10), seed
    assert refused > CASES
