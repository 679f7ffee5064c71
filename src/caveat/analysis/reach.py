"""How far from a point a model's predictions stay usable."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from caveat.estimate import UNRELIABLE, Estimate
from caveat.io.frames import find_column, to_numbers
from caveat.model.state import Model

STEPS = 200
SPANS_SEARCHED = 2.0
"""Past the data's edge, in units of the input's range. No rehearsal goes that far."""


def find_reach(
    model: Model, point: pd.DataFrame, name: str, estimate: Callable[[pd.DataFrame], Estimate]
) -> dict[str, float | str]:
    """Walks both ways from the one-row `point`, to the last value of `name` that is not unreliable."""
    column, position = find_column(point, name, model.inputs.columns.needed), model.inputs.scaled.index(name)
    start = float(to_numbers(point[column])[0])
    spaced = np.geomspace if model.inputs.log_floor[position] and start > 0 else np.linspace
    support = model.domain.whole.support
    limits = support.ends[position, [0, -1]] + SPANS_SEARCHED * support.span[position] * np.array([-1, 1])
    ends, reasons = {}, {}
    for side, limit in zip(("lower", "upper"), model.inputs.decode_number(position, limits), strict=True):
        first, last = start, limit
        # The second walk refines the step on which the first one stopped.
        for _ in range(2):
            values = spaced(first, last, STEPS)
            found = estimate(point.iloc[[0] * STEPS].assign(**{column: values}))
            stop = int(np.argmax(np.append(found.trust[:-1] == UNRELIABLE, True)))
            first, last = values[max(stop - 1, 0)], values[stop]
        ends[side], reasons[f"{side}_reason"] = first if stop else np.nan, found.trust_reason[stop]
    return {"value": start, **ends, **reasons}
