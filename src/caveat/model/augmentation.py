"""Lets the user's function stand in for training rows, so that an augmented table is never held whole."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from caveat.encoding.inputs import Cells, with_features
from caveat.encoding.targets import baseline_terms, read_targets
from caveat.errors import CaveatError
from caveat.io.frames import as_frame, has_names
from caveat.model.arguments import read_censored
from caveat.model.preparation import Prepared
from caveat.training.data import TrainingSet

Augment = Callable[[np.ndarray, np.random.Generator], tuple[Any, Any, Any]]
"""From positions in the table to (X, y, censored) of as many rows, each of the same group as its original."""


def augmented(table: Prepared, augment: Augment) -> Prepared:
    inputs, targets, data = table.inputs, table.targets, table.task.data

    def fresh(rows: np.ndarray, rng: np.random.Generator) -> TrainingSet:
        X, y, censored = augment(table.rows[rows], rng)
        frame, values = as_frame(X, "x"), read_targets(pd.DataFrame(y))
        if len(frame) != len(rows) or values.shape != (len(rows), len(targets.names)):
            raise CaveatError(
                f"augment must give X and y for the {len(rows):,} rows that it is asked for; "
                f"got {len(frame):,} rows and a y of shape {values.shape}."
            )
        frame = frame if has_names(X) else frame.set_axis(table.source.frame.columns, axis=1)
        cells = Cells.read(frame, inputs.columns)
        x = inputs.encode(cells)
        if x.isnan().any() or (values[:, targets.log] <= 0).any():
            raise CaveatError(
                "augment must give finite inputs, and positive targets on a log scale; got others."
            )
        terms = baseline_terms(targets.baseline, with_features(cells, inputs.features), len(rows))
        bounds = read_censored(censored, values.shape, np.arange(len(rows))) & np.isfinite(values)
        return TrainingSet(
            x,
            torch.from_numpy(targets.encode(values, terms)),
            torch.from_numpy(bounds),
            data.numbers,
            weights=None if data.weights is None else data.weights[rows],
        )

    return replace(table, task=replace(table.task, data=replace(data, augment=fresh)))
