"""Chooses rows of a pool of candidates."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from caveat._util.rows import first_rows
from caveat.design.candidates import Candidates
from caveat.design.diverse import Diverse
from caveat.design.past import Past
from caveat.design.rules import TooFewCandidates, check_request
from caveat.design.variance import largest_variances
from caveat.encoding.inputs import Cells
from caveat.errors import CaveatError
from caveat.io.frames import as_frame
from caveat.model.arguments import read_groups
from caveat.model.state import Model

CHOICE, CANDIDATES = range(2)
"""The random streams of a suggestion."""


@torch.no_grad()
def choose_from_pool(
    model: Model, pool: Cells, n: int, rule: str, groups: Any, pending: Cells | None, seed: int | None
) -> np.ndarray:
    """Positions in `pool`, in the order of choice. A group is passed over unless all its rows are new."""
    check_request(n, rule, seed)
    past, pending = Past(model), pool.rows(slice(0)) if pending is None else pending
    keys, new = past.screen(pool, pending)
    candidates = _candidates(pool, keys, new, groups)
    if len(candidates) < n:
        raise TooFewCandidates(
            f"Choosing {n:,} needs as many distinct {'rows' if groups is None else 'groups'} that are "
            f"complete, and neither simulated nor pending; got {len(candidates):,}.",
            len(candidates),
        )
    rng = generator(model, seed, CHOICE)
    if rule == "random":
        chosen = rng.permutation(len(candidates))[:n]
    elif rule == "variance":
        chosen = largest_variances(model, candidates, n)
    else:
        chosen = Diverse(past, candidates, pending, rng).choose(n)
    positions = candidates.positions(chosen)
    # Groups may overlap.
    return positions[first_rows(keys[positions])]


def generator(model: Model, seed: int | None, stream: int) -> np.random.Generator:
    """It moves on as rows are added, and never repeats the user's own draws from the same seed."""
    return np.random.default_rng(None if seed is None else [seed, model.summary.rows, 7, stream])


def _candidates(pool: Cells, keys: np.ndarray, new: np.ndarray, groups: Any) -> Candidates:
    if groups is None:
        rows = np.flatnonzero(new)
        rows = rows[first_rows(keys[rows])]
        return Candidates.of(pool, rows, rows)
    if np.ndim(groups) == 0 or len(groups) != len(pool):
        found = repr(groups) if np.ndim(groups) == 0 else len(groups)
        raise CaveatError(f"groups needs a label for each of the {len(pool)} rows; got {found}.")
    labels = read_groups(as_frame(pd.DataFrame(groups), "groups"), np.arange(len(pool)))
    rows = np.flatnonzero(~np.isin(labels, labels[~new]))
    # A group that only repeats earlier ones is no choice.
    rows = rows[np.isin(labels[rows], labels[rows[first_rows(keys[rows])]])]
    return Candidates.of(pool, rows, labels[rows])
