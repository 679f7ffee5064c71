"""How far from a point a model's predictions stay usable."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from caveat.estimate import Estimate
from caveat.model import Model
from caveat.tables.frames import find_column, to_numbers
from caveat.verdicts import UNRELIABLE

STEPS = 200
SPANS_SEARCHED = 2.0
"""Past the data's edge, in units of the input's range. No rehearsal goes that far."""


def find_reach(
    model: Model, point: pd.DataFrame, names: list[str], estimate: Callable[[pd.DataFrame], Estimate]
) -> pd.DataFrame:
    """Walks from the one-row `point` along each input, to the last value before a prediction is unreliable."""
    lines = {}
    for name in names:
        column, position = (
            find_column(point, name, model.inputs.columns.needed),
            model.inputs.scaled.index(name),
        )
        start = float(to_numbers(point[column])[0])

        def walk(first: float, last: float, column: str = column) -> tuple[np.ndarray, Estimate]:
            values = (
                np.geomspace(first, last, STEPS)
                if model.inputs.log_floor[position] and first > 0
                else np.linspace(first, last, STEPS)
            )  # noqa: B023
            return values, estimate(point.iloc[[0] * STEPS].assign(**{column: values}))

        span = model.domain.support.span[position]
        limits = model.domain.support.ends[position, [0, -1]] + SPANS_SEARCHED * span * np.array([-1, 1])
        line: dict[str, float | str] = {"value": start}
        for side, limit in zip(("lower", "upper"), model.inputs.decode_number(position, limits), strict=True):
            first, last = start, limit
            # The second walk refines the step on which the first one stopped.
            for _ in range(2):
                values, found = walk(first, last)
                stop = int(np.argmax(np.append(found.trust[:-1] == UNRELIABLE, True)))
                first, last = values[max(stop - 1, 0)], values[stop]
            line[side] = first if stop else np.nan
            line[f"{side}_reason"] = found.trust_reason[stop]
        lines[name] = line
    return pd.DataFrame.from_dict(lines, orient="index").rename_axis("input")[
        ["value", "lower", "upper", "lower_reason", "upper_reason"]
    ]
