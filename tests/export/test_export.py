"""The ONNX file, run in onnxruntime."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from exported import as_matrix, assert_same, plain, questions, related, rich, scan
from places import ROOT
from problems import default, table
from torch import nn

import caveat
from caveat import CaveatError
from caveat.encoding.formulas import FUNCTIONS, evaluate
from caveat.export.checking import check_graph
from caveat.export.module import SurrogateModule
from caveat.export.substitution import Substitution

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

TOLERANCE = {"y": 0.3, "z": "30%"}
ALONE = """
import sys
import numpy as np, onnxruntime
sys.modules["torch"] = sys.modules["caveat"] = None
rows = np.tile(np.load("rows.npy"), (1000, 1))
fields = onnxruntime.InferenceSession("y.onnx").run(None, {"inputs": rows})
np.savez("answer.npz", *(field[-400:] for field in fields))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0] if sys.platform == "linux" else 0)
"""


def answer(path, rows):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: rows})


@pytest.fixture(scope="module")
def rich_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("graphs") / "rich.onnx"
    rich()[0].export(path, TOLERANCE, level=0.8)
    return path


def test_the_graph_gives_the_estimate_and_its_verdicts(rich_file):
    model, x = rich()
    asked = questions(x)
    asked.loc[:3, "b"] = [np.nan, np.inf, 1e300, -1e300]
    asked.loc[4:6, "material"] = ["gold", None, "tin"]
    asked.loc[7, "seed"], asked.loc[8, "a"], asked.loc[9, "flux"] = 1, -0.4, 0.0
    estimate = model.estimate(asked, TOLERANCE, 0.8)
    assert_same(answer(rich_file, as_matrix(asked)), estimate, 0.8)

    assert set(estimate.trust) == {"trusted", "extrapolated", "unreliable"}
    reasons = "\n".join(estimate.trust_reason)
    for cause in (
        "missing",
        "not seen",
        "fewer than",
        "always",
        "not finite",
        "no exact value of z",
        "further",
        "tolerance",
    ):
        assert cause in reasons


def test_any_number_of_rows_gives_the_same_answers(rich_file):
    session, rows = onnxruntime.InferenceSession(rich_file), as_matrix(questions(rich()[1], 300))
    whole = session.run(None, {"inputs": rows})
    for count in (0, 1, 2, 128, 129, 257):
        for part, field in zip(session.run(None, {"inputs": rows[:count]}), whole, strict=True):
            np.testing.assert_allclose(part, field[:count], rtol=1e-5, atol=1e-6, strict=True)


def test_the_file_is_standard_and_describes_itself(rich_file):
    graph = onnx.load(rich_file)
    onnx.checker.check_model(graph, full_check=True)
    assert [opset.domain for opset in graph.opset_import] == [""]
    assert str(Path(caveat.__file__).parent).encode() not in rich_file.read_bytes()
    session = onnxruntime.InferenceSession(rich_file)
    assert [(end.name, end.type, end.shape) for end in session.get_inputs() + session.get_outputs()] == [
        ("inputs", "tensor(double)", ["rows", 7]),
        *((name, "tensor(double)", ["rows", 2]) for name in ("mean", "std", "lower", "upper")),
        ("trust", "tensor(int64)", ["rows"]),
    ]
    assert {entry.key: json.loads(entry.value) for entry in graph.metadata_props} == {
        "inputs": ["a", "b", "c", "material", "fixed", "flux", "seed"],
        "categories": {"material": {"iron": 0, "lead": 1, "tin": 2}, "seed": {"3": 3, "7": 7}},
        "targets": ["y", "z"],
        "verdicts": ["trusted", "extrapolated", "unreliable"],
        "level": 0.8,
        "tolerance": TOLERANCE,
    }


@pytest.mark.parametrize(
    ("tolerance", "level", "message"), [(TOLERANCE, 0.81, "lower of"), (None, 0.8, "whose verdict")]
)
def test_the_check_notices_a_graph_that_differs(rich_file, tolerance, level, message):
    model = rich()[0]
    with pytest.raises(CaveatError, match=message):
        check_graph(
            rich_file.read_bytes(), SurrogateModule(model.model_, model.inputs_, tolerance, level), tolerance
        )


@pytest.mark.parametrize(("network", "rows"), [("gp", 1100), ("small", 40)])
def test_members_on_inducing_points_and_on_screened_inputs_export(network, rows, tmp_path):
    x = np.random.default_rng(0).random((rows + 50, 45))
    y = np.sin(4 * x[:, 30]) + np.abs(x[:, 7] - 0.5)
    model = default(network=network, steps=8, rehearse=False).fit(x[:rows], y[:rows])
    model.export(tmp_path / "y.onnx")
    assert_same(answer(tmp_path / "y.onnx", x[rows:]), model.estimate(x[rows:]))
    assert len(set(model.suggest(x[rows:], 5))) == 5


def test_levels_and_configurations_keep_their_narrow_bars(tmp_path):
    model, x = scan()
    assert model.summary_.configuration == ["a", "b"]
    assert len(model.model_.ensemble.networks) > 1
    model.export(tmp_path / "scan.ONNX")
    asked = questions(x)
    found, estimate = answer(tmp_path / "scan.ONNX", as_matrix(asked)), model.estimate(asked)
    assert_same(found, estimate)
    np.testing.assert_allclose(found[1], estimate.std, rtol=0.01)
    assert any("in a gap" in reason for reason in estimate.trust_reason)


def test_the_command_writes_a_file_that_runs_alone_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, x = plain()
    model.save("y.caveat")
    # In a process of its own, to see what libraries print as it ends.
    command = [sys.executable, "-m", "caveat", "export", "y.caveat", "-o", "y.onnx"]
    ended = subprocess.run([*command, "--level", "0.5", "--tolerance", "40%"], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (0, "")
    assert ended.stderr.startswith("inputs: a, b, c\n")
    assert ended.stderr.endswith("agrees with the model in onnxruntime.\n")
    np.save("rows.npy", as_matrix(questions(x)))
    peak = subprocess.run([sys.executable, "-c", ALONE], check=True, capture_output=True).stdout
    with np.load("answer.npz") as found:
        assert_same(list(found.values()), model.estimate(questions(x), "40%", 0.5), 0.5)
    # In kB. The distances alone of all 400,000 rows would take 320 MB.
    assert int(peak) < 250_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "y.caveat"], "must not overwrite"),
        (["-o", "absent/y.onnx"], "must exist"),
        (["-o", "y.pt"], "must end in .onnx"),
        (["-o", "y.onnx", "--level", "90"], "between 0 and 1"),
        (["-o", "y.onnx", "--tolerance", "w=1"], "must name targets"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    plain()[0].save("y.caveat")
    status, _, err = run("export", "y.caveat", *options)
    assert status == 1
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["y.caveat"]


@pytest.mark.parametrize("name", ["y.pt", "y.caveat", "y.json", "y.onnx.gz"])
def test_a_name_that_promises_another_format_is_refused_and_its_file_kept(tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(CaveatError, match=rf"must end in \.onnx; got .*{name}"):
        plain()[0].export(tmp_path / name)
    assert (tmp_path / name).read_text() == "earlier"


def test_dropout_passes_and_their_central_range_export(tmp_path):
    x, y = table(60)
    options = {"network": "relu", "members": 2, "passes": 7, "spread": "central68", "calibrate": False}
    model = default(method="mixed", steps=5, **options).fit(x, y)
    model.export(tmp_path / "mixed")
    found = answer(tmp_path / "mixed", as_matrix(x))
    assert_same(found, model.estimate(x))
    low, high = np.quantile(model.predict_members(x), [0.16, 0.84], axis=0)
    np.testing.assert_allclose(found[1][:, 0], (high - low) / 2, rtol=1e-4)


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "laplace", "width": 4}, "'laplace'"),
        ({"method": "mixed", "network": "relu", "members": 66, "passes": 2}, "64 copies .* got 66"),
        ({"method": "constant", "network": Branching(3, 1)}, "your own module"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(tmp_path, options, message):
    model = default(steps=2, rehearse=False, **options).fit(*table(40))
    with pytest.raises(CaveatError, match=message):
        model.export(tmp_path / "y.onnx")
    assert not list(tmp_path.iterdir())


def test_every_function_and_operator_of_a_formula_keeps_float64():
    from caveat.export.tracing import trace

    pairs = {"atan2", "min", "max", "mean"}
    formulas = [f"{name}(a, b)" if name in pairs else f"{name}(a)" for name in FUNCTIONS if name != "where"]
    formulas += [
        f"a {sign} b" for sign in ("+", "-", "*", "/", "//", "%", "**", "<", "<=", ">", ">=", "==", "!=")
    ]
    formulas += ["where(a > b, -a, +b)", "a * 1.000001 + 1e-12", "a % 0.1", "a // 0.1", "pi * atan(0.3) * a"]

    def compute(rows):
        return [evaluate(formula, {"a": rows[:, 0], "b": rows[:, 1]}) for formula in formulas]

    values = torch.tensor([-40, -2.5, -1, -0.3, 0, 1e-9, 0.1, 0.7, 1, 2, 7.5], dtype=torch.float64)
    rows = torch.cartesian_prod(values, values)
    found = answer(trace(compute, rows).SerializeToString(), rows.numpy())
    for formula, one, wanted in zip(formulas, found, compute(rows), strict=True):
        np.testing.assert_allclose(one, wanted, rtol=1e-13, atol=1e-14, err_msg=formula)


def test_substitution_solves_a_nearly_singular_system_in_bands():
    x = torch.linspace(0, 1, 700, dtype=torch.float64)
    covariance = (-((x[:, None] - x) ** 2)).exp()
    factor = torch.linalg.cholesky(covariance + 1e-11 * torch.eye(700))[None]
    solver, b = Substitution(factor), covariance[None, :, ::50]
    assert len(solver.bands) > 1
    left, wanted = (
        1 - w.square().sum(1) for w in (solver(b), torch.linalg.solve_triangular(factor, b, upper=False))
    )
    torch.testing.assert_close(left, wanted, rtol=0, atol=1e-14)


def test_the_python_in_the_manual_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "export.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    # The page's function is sin(4 a) b, at a = b = 0.5.
    np.testing.assert_allclose(names["mean"][0], np.sin(2) / 2, atol=0.01)
    np.testing.assert_allclose(names["x"].grad, [[2 * np.cos(2), np.sin(2)]], atol=0.05)


def test_the_graph_knows_the_design_s_relations_and_where_the_noise_is(tmp_path):
    model, x = related()
    model.export(tmp_path / "related.onnx")
    asked = questions(x)
    estimate = model.estimate(asked)
    assert_same(answer(tmp_path / "related.onnx", as_matrix(asked)), estimate)
    for cause in ("lay on one curve", "were always equal"):
        assert cause in "\n".join(estimate.trust_reason)
    trusted = estimate.trust == "trusted"
    assert estimate.std[trusted & (asked.c > 0.8)].min() > estimate.std[trusted & (asked.c < 0.6)].mean()
