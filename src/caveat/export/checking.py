"""Runs an exported graph, and compares it with `estimate` among the data, outside it and on bad rows."""

import numpy as np
import pandas as pd

from caveat._util.logarithm import in_units
from caveat.encoding.inputs import Cells
from caveat.errors import CaveatError
from caveat.estimate import VERDICTS
from caveat.export.module import Outputs, SurrogateModule
from caveat.model.tolerance import judge_width, measure_width
from caveat.options import Tolerance

AGREEMENT = 1e-4
"""In units of a target's spread."""
ROWS = 300


def trial_rows(module: SurrogateModule) -> np.ndarray:
    """Held-out rows, of which half are moved towards or past another, and the last are spoiled."""
    rng, numbers = np.random.default_rng(0), module.model.sample.numbers
    first, second = rng.integers(len(module.model.sample.groups), size=(2, ROWS))
    share = rng.uniform(-1, 1, ROWS) * (np.arange(ROWS) >= ROWS / 2)
    columns = [
        rng.choice(list(module.categories[name].values()), ROWS)
        if name in module.categories
        else numbers[name][first] + share * (numbers[name][second] - numbers[name][first])
        for name in module.inputs
    ]
    rows = np.column_stack(columns).astype(float)
    for row, column in enumerate(rng.permutation(rows.shape[1])[: ROWS // 10]):
        rows[-1 - 2 * row, column] = np.nan
        rows[-2 - 2 * row, column] *= 1.01
    return rows


def check_graph(graph: bytes, module: SurrogateModule, tolerance: Tolerance) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    rows = trial_rows(module)
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        found = Outputs(*session.run(Outputs._fields, {"inputs": rows}))
    # Its errors have no common base.
    except Exception as error:
        raise CaveatError(f"onnxruntime {onnxruntime.__version__} cannot run this model: {error}") from error
    compare(found, rows, module, tolerance)


def compare(found: Outputs, rows: np.ndarray, module: SurrogateModule, tolerance: Tolerance) -> None:
    model, frame = module.model, pd.DataFrame(rows, columns=module.inputs)
    for name, numbers in module.categories.items():
        labels = frame[name].map({number: label for label, number in numbers.items()})
        frame[name] = labels.astype(object).where(labels.notna() | frame[name].isna(), "\0unseen")
    estimate = model.estimate(Cells.read(frame, model.inputs.columns), frame.index)
    distribution, sample = estimate.distribution, model.sample
    usual = pd.DataFrame(in_units(sample.centre, model.targets.log))
    spread = np.fmax(usual.std().to_numpy(), model.targets.std * ~model.targets.log)
    middle = usual.median().to_numpy()
    expected = distribution.mean, distribution.std, *distribution.bounds(module.level)
    for name, values, wanted, origin in zip(
        Outputs._fields, found, expected, (middle, 0, middle, middle), strict=False
    ):
        # Far outside, values dwarf the spread, and so does their round-off.
        allowed = AGREEMENT * (spread + np.nan_to_num(np.abs(wanted - origin), posinf=0))
        wrong = ~np.isclose(values, wanted, rtol=1e-12, atol=allowed, equal_nan=True)
        if wrong.any():
            row, target = np.argwhere(wrong)[0]
            raise _differs(f"{name} of {module.targets[target]}", values[row, target], wanted[row, target])
    error, limit = measure_width(distribution, module.limits, module.level)
    trust = np.array(VERDICTS)[np.asarray(found.trust)]
    verdicts = judge_width(estimate, tolerance, module.level).trust
    if (wrong := (trust != verdicts) & ~np.isclose(error, limit, rtol=1e-3, atol=0).any(axis=1)).any():
        raise _differs("verdict", trust[wrong][0], verdicts[wrong][0])


def _differs(what: str, found: object, wanted: object) -> CaveatError:
    return CaveatError(
        f"The exported graph must agree with the model, whose {what} on a trial row is {wanted}; "
        f"got {found}. Nothing was written."
    )
