"""Chooses points within bounds, from candidates that are drawn there."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from caveat.design.pool import CANDIDATES, choose_from_pool, generator
from caveat.design.rules import check_request
from caveat.design.space import Space
from caveat.encoding.inputs import Cells
from caveat.errors import CaveatError
from caveat.io.frames import find_columns, listing, to_numbers
from caveat.model.state import Model


def choose_within(
    model: Model,
    bounds: Mapping[str, Any],
    n: int,
    rule: str,
    group: str | Sequence[str] | None,
    pending: Cells | None,
    seed: int | None,
) -> pd.DataFrame:
    """A category or a constant that has no bounds takes the values that it had in training."""
    check_request(n, rule, seed)
    space = _complete(model, Space(bounds))
    names = find_columns(space.names, [group] if isinstance(group, str) else group or [])
    rng = generator(model, seed, CANDIDATES)
    pool = space.grouped_candidates(n, names, rng) if names else space.candidates(n, rng)
    cells = Cells.read(pool, model.inputs.columns)
    chosen = choose_from_pool(model, cells, n, rule, pool[names] if names else None, pending, seed)
    return pool.iloc[chosen].reset_index(drop=True)


def _complete(model: Model, given: Space) -> Space:
    columns = model.inputs.columns
    axes: dict[str, Any] = {name: {"values": labels} for name, labels in columns.categories.items()}
    axes |= columns.constants
    for name, axis in given.axes.items():
        name = _input_called(model, name)
        if name in columns.categories and axis.count == np.inf:
            raise CaveatError(f"{name} is a category, and needs values or a step; got a continuous range.")
        if name not in columns.categories and np.isnan(to_numbers(pd.Series(axis.values or [0]))).any():
            raise CaveatError(f"{name} is a number input; got the values {axis.values}.")
        axes[name] = axis
    ends = model.domain.whole.support.ends
    missing = [
        "{} (trained from {:.6g} to {:.6g})".format(name, *model.inputs.decode_number(j, ends[j, [0, -1]]))
        for j, name in enumerate(columns.numbers)
        if name not in axes
    ]
    if missing:
        raise CaveatError(f"Every number input needs bounds; got none for {listing(missing)}.")
    return Space({name: axes[name] for name in model.columns if name in axes})


def _input_called(model: Model, name: str) -> str:
    needed = model.inputs.columns.needed
    alike = [name] if name in needed else [each for each in needed if each.casefold() == str(name).casefold()]
    if len(alike) != 1:
        raise CaveatError(f"The model's inputs are {listing(needed)}; got {name!r}.")
    return alike[0]
