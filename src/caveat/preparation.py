"""From the user's tables to a training task: checks, encodings, groups and folds."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from caveat.errors import CaveatError, CaveatWarning
from caveat.methods.learner import Task
from caveat.methods.second_opinion import settle_scales
from caveat.methods.warm import Recoding
from caveat.model import Model
from caveat.networks import Network
from caveat.options import Options
from caveat.simulated import Simulated, digest, row_keys
from caveat.tables.columns import Columns
from caveat.tables.expressions import names_in
from caveat.tables.frames import (
    as_frame,
    find_column,
    find_columns,
    has_names,
    refuse_cells,
    to_labels,
    to_numbers,
)
from caveat.tables.groups import distinct_rows, join_groups
from caveat.tables.inputs import Cells, InputEncoder, with_features
from caveat.tables.repeats import find_designs, find_originals
from caveat.tables.targets import TargetEncoder, baseline_terms, read_targets
from caveat.training.data import TrainingSet
from caveat.training.folds import Folds
from caveat.verdicts import for_each_target

MIN_GROUPS = 3
MAX_ROWS = 100_000_000
FLOAT64_ROWS = 100_000
"""Only the gradient-trained networks see a larger table, and they work in float32."""
ENCODED_AT_ONCE = 100_000
STRAY = 50.0
"""In units of the range that holds four fifths of a column."""


@dataclass(frozen=True)
class Source:
    """What the user gave to `fit`."""

    frame: pd.DataFrame
    outputs: pd.DataFrame
    groups: pd.DataFrame | None
    censored: Any
    representative: Any
    named: bool
    flat: bool

    @classmethod
    def of(cls, X: Any, y: Any, groups: Any, censored: Any, representative: Any) -> Self:
        if y is None:
            raise CaveatError("Surrogate requires y to be passed, but the target y is None.")
        frame, y = as_frame(X, "x"), y if isinstance(y, pd.Series | pd.DataFrame) else np.asarray(y)
        flat = y.ndim == 1
        outputs = as_frame(_named_column(y, "y") if flat else y, "y")
        if len(frame) != len(outputs):
            raise CaveatError(
                f"X and y must have the same number of rows; got {len(frame)} and {len(outputs)}."
            )
        if len(frame) > MAX_ROWS:
            raise CaveatError(f"A table may have {MAX_ROWS:,} rows; got {len(frame):,}.")
        if groups is not None:
            groups = _named_column(groups, "groups") if np.ndim(groups) < 2 else as_frame(groups, "groups")
            if len(groups) != len(frame):
                raise CaveatError(
                    f"groups needs a label for each of the {len(frame)} rows; got {len(groups)}."
                )
        return cls(frame, outputs, groups, censored, representative, has_names(X), flat)


def _named_column(values: Any, default: str) -> pd.DataFrame:
    column = pd.Series(values)
    return column.to_frame(column.name if isinstance(column.name, str) else default)


@dataclass(frozen=True)
class Prepared:
    """The rows that have a target."""

    source: Source
    cells: Cells
    inputs: InputEncoder
    targets: TargetEncoder
    y: np.ndarray
    terms: np.ndarray
    rows: np.ndarray
    """Their positions in the user's table."""
    designs: np.ndarray
    task: Task
    representative: np.ndarray
    """Whether each is part of a random sample of the rows that will be asked about."""

    @classmethod
    def of(cls, source: Source, options: Options, previous: Model | None) -> Self:
        frame, outputs = source.frame, source.outputs
        y = read_targets(outputs)
        for name, count in zip(outputs, np.isfinite(y).sum(axis=0), strict=True):
            if count < MIN_GROUPS:
                raise CaveatError(
                    f"A target needs {MIN_GROUPS} finite values or more; got {count} sample(s) in {name!r}."
                )
        rows = np.flatnonzero(np.isfinite(y).any(axis=1))
        bounds = read_censored(source.censored, y.shape, rows) & np.isfinite(y[rows])
        named = None if source.groups is None else read_groups(source.groups, rows)
        if len(rows) < len(y):
            frame, y = frame.iloc[rows], y[rows]

        columns = _infer_columns(frame, y, rows, options)
        for name in set(columns.numbers) & set(outputs):
            if np.array_equal(to_numbers(frame[name]), y[:, outputs.columns.get_loc(name)]):
                raise CaveatError(f"A target must not be an input too; got {name!r} in both X and y.")
        cells = Cells.read(frame, columns)
        inputs = InputEncoder.fit(cells, columns, options.features or {}, rows)
        x = torch.empty(
            len(y), inputs.width, dtype=torch.float64 if len(y) <= FLOAT64_ROWS else torch.float32
        )
        for start in range(0, len(y), ENCODED_AT_ONCE):
            x[start : start + ENCODED_AT_ONCE] = inputs.encode(
                cells.rows(slice(start, start + ENCODED_AT_ONCE))
            )

        baseline = options.baseline or []
        terms = baseline_terms(baseline, with_features(cells, inputs.features), len(y))
        for expression, term in zip(baseline, terms.T[1:], strict=True):
            refuse_cells(
                pd.Series(term, name=expression), ~np.isfinite(term), "A baseline term must be finite", rows
            )
        names = list(outputs)
        log = for_each_target(options.log_target, names, "log_target")
        targets = TargetEncoder.fit(names, y, x.numpy(), terms, baseline, log)

        designs = find_designs(x.numpy())
        joined = designs if named is None else join_groups(designs, named)
        _check_groups(joined, y, bounds, names)
        earlier = None if previous is None else _continued(previous, frame)
        if previous is not None and earlier is not None and previous.targets.names == names and not baseline:
            settled = settle_scales(previous.targets.log, targets.log, log, x, y, joined)
            if settled != list(targets.log):
                targets = TargetEncoder.fit(names, y, x.numpy(), terms, baseline, settled)
        data = TrainingSet(
            x, torch.from_numpy(targets.encode(y, terms)), torch.from_numpy(bounds), len(inputs.scaled)
        )
        seed = np.random.SeedSequence(options.random_state).generate_state(1).item()
        representative, known = _read_representative(source, rows), np.isfinite(y)
        if not representative.all():
            sampled = known & representative[:, None]
            _check_groups(joined, np.where(sampled, y, np.nan), bounds, names, "representative ")
            known = np.hstack([known, sampled])
        folds = Folds.plan(joined, known, seed if earlier is None else earlier.seed)
        task = Task(data, folds, find_originals(designs, data.y.numpy()))
        if previous is not None and earlier is not None and earlier.keeps_its_folds(folds):
            task = replace(task, previous=_carried_over(previous, inputs, targets))
        return cls(source, cells, inputs, targets, y, terms, rows, designs, task, representative)

    def simulated(self) -> Simulated:
        whole = len(self.rows) == len(self.source.frame)
        cells = self.cells if whole else Cells.read(self.source.frame, self.inputs.columns)
        return Simulated.of(cells, self.inputs, self.rows, self.task.folds)

    def strays(self) -> list[str]:
        """Each column's furthest value, if it dwarfs the rest: often a code for a failure, like −9999."""
        data, numbers = self.task.data, self.inputs.columns.numbers
        columns = [
            (name, data.x[:, j].numpy(), self.cells.numbers[name].numpy()) for j, name in enumerate(numbers)
        ]
        columns += zip(self.targets.names, data.y.numpy().T, self.y.T, strict=True)
        found = []
        for name, encoded, given in columns:
            low, high = np.nanquantile(encoded[:: 1 + len(encoded) // ENCODED_AT_ONCE], [0.1, 0.9])
            row = np.nanargmax(np.abs(encoded - (low + high) / 2))
            if abs(encoded[row] - (low + high) / 2) > STRAY * (high - low) > 0:
                found.append(f"{name} = {given[row]:g} in data row {self.rows[row] + 1}")
        return found


def _continued(previous: Model, frame: pd.DataFrame) -> Simulated | None:
    """What `previous` knows of its rows, if `frame` begins with them."""
    earlier, inputs = previous.simulated, previous.inputs
    if earlier is not None and set(inputs.columns.needed) <= set(frame):
        cells = Cells.read(frame.iloc[: earlier.rows], inputs.columns)
        if digest(row_keys(cells, inputs)) == earlier.inputs_digest:
            return earlier
    reason = "the last fit has no record of its rows" if earlier is None else "its rows do not come first"
    warnings.warn(f"This fit starts afresh, not from the last: {reason}.", CaveatWarning, stacklevel=4)
    return None


def _carried_over(previous: Model, inputs: InputEncoder, targets: TargetEncoder) -> dict[str, Network]:
    ensemble, recoding = (
        previous.ensemble,
        Recoding.between(previous.inputs, inputs, previous.targets, targets),
    )
    if recoding is None or ensemble.sampling is not None:
        return {}
    carried = zip(ensemble.labels, map(recoding.carry, ensemble.networks), strict=True)
    return {label: network for label, network in carried if network is not None}


def _read_representative(source: Source, rows: np.ndarray) -> np.ndarray:
    if source.representative is None:
        return np.ones(len(rows), bool)
    if np.shape(source.representative) != (len(source.frame),):
        raise CaveatError(
            f"representative needs a flag for each of the {len(source.frame)} rows; "
            f"got the shape {np.shape(source.representative)}."
        )
    return _read_flags(
        pd.Series(source.representative, name="representative").iloc[rows], "representative", rows
    )


def _read_flags(column: pd.Series, kind: str, rows: np.ndarray) -> np.ndarray:
    values = to_numbers(column)
    refuse_cells(column, ~np.isin(values, (0, 1)), f"A {kind} flag must be true or false, or 1 or 0", rows)
    return values == 1


def read_censored(censored: Any, shape: tuple[int, ...], rows: np.ndarray) -> np.ndarray:
    """Which targets of `rows` are only lower bounds, from one flag a row or one a value."""
    if censored is None:
        return np.zeros((len(rows), shape[1]), bool)
    frame = pd.DataFrame(censored)
    if len(frame) != shape[0] or frame.shape[1] not in (1, shape[1]):
        raise CaveatError(
            f"censored needs a flag for each row, or the shape of y, {shape}; got {frame.shape}."
        )
    flags = [_read_flags(column, "censored", rows) for _, column in frame.iloc[rows].items()]
    return np.broadcast_to(np.column_stack(flags), (len(rows), shape[1]))


def read_groups(frame: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    codes = []
    for _, column in frame.iloc[rows].items():
        codes.append(to_labels(column)[0])
        refuse_cells(column, codes[-1] < 0, "Every row needs a group", rows)
    return distinct_rows(np.column_stack(codes))


def _infer_columns(frame: pd.DataFrame, y: np.ndarray, rows: np.ndarray, options: Options) -> Columns:
    chosen = [find_column(frame, name) for name in options.inputs or []]
    categorical = set(find_columns(frame, options.categorical or []))
    formulas = [*(options.features or {}).values(), *(options.baseline or [])]
    kept = set(chosen).union(*map(names_in, formulas))
    columns = Columns.infer(
        frame[list(dict.fromkeys(chosen))] if chosen else frame, y, rows, categorical, kept
    )
    if not columns.numbers and all(len(labels) < 2 for labels in columns.categories.values()):
        unused = {**dict.fromkeys([*columns.constants, *columns.categories], "constant"), **columns.left_out}
        found = ", ".join(f"{name} ({reason})" for name, reason in unused.items()) or "no input columns"
        raise CaveatError(f"A fit needs an input that varies; got {found}.")
    return columns


def _check_groups(
    groups: np.ndarray, y: np.ndarray, censored: np.ndarray, names: list[str], kind: str = ""
) -> None:
    for name, exact in zip(names, (np.isfinite(y) & ~censored).T, strict=True):
        count = np.count_nonzero(np.bincount(groups[exact]))
        if count < MIN_GROUPS:
            raise CaveatError(
                f"Error bars need exact values in {MIN_GROUPS} or more {kind}groups or distinct rows; "
                f"got {count} for {name!r}."
            )
