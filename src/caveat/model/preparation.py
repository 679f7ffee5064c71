"""From the user's tables to a training task: checks, encodings, groups and folds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch

from caveat.domain.points import as_points
from caveat.encoding.columns import Columns
from caveat.encoding.formulas import names_in
from caveat.encoding.groups import join_groups
from caveat.encoding.inputs import Cells, InputEncoder, with_features
from caveat.encoding.limits import Ranges, as_numbers, refuse_outside
from caveat.encoding.noise import read_noise
from caveat.encoding.outliers import find_outliers
from caveat.encoding.repeats import find_designs, find_originals
from caveat.encoding.targets import TargetEncoder, baseline_terms, read_targets
from caveat.errors import CaveatError
from caveat.io.frames import (
    find_column,
    find_columns,
    refuse_cells,
    to_numbers,
)
from caveat.methods.learner import Task
from caveat.model.arguments import FitArguments, read_censored, read_groups, read_representative
from caveat.model.scales import choose_input_scales, choose_logs
from caveat.model.simulated import Simulated
from caveat.options import Options, for_each_target
from caveat.training.data import TrainingSet
from caveat.training.folds import Folds

MIN_GROUPS = 3
GROUPS = "groups or distinct rows"
FLOAT64_ROWS = 100_000
"""A larger table is kept in float32, in which the gradient-trained networks work."""
ENCODED_AT_ONCE = 100_000


@dataclass(frozen=True)
class Prepared:
    """A checked and encoded table. Its arrays are of the rows that have a target."""

    source: FitArguments
    cells: Cells
    inputs: InputEncoder
    targets: TargetEncoder
    y: np.ndarray
    """In the user's units."""
    terms: np.ndarray
    """Of the baseline."""
    rows: np.ndarray
    """Their positions in the user's table."""
    designs: np.ndarray
    """Rows with equal inputs have the same number here."""
    task: Task
    samples: np.ndarray
    """(rows, samples): whether each is part of a random sample of the rows that will be asked about."""
    failed: np.ndarray
    """The positions in the user's table of the rows with no target, and no outlier among their inputs."""
    outliers: list[str]
    ranges: Ranges
    noise: np.ndarray | None
    """The known standard deviation of each value, in its units."""

    def known_variance(self, rows: np.ndarray | slice) -> np.ndarray | None:
        """Of the encoded targets."""
        if self.noise is None:
            return None
        units = np.where(self.targets.log, np.nan_to_num(self.y[rows], nan=1.0), 1.0) * self.targets.std
        return (self.noise[rows] / units) ** 2

    @property
    def representative(self) -> np.ndarray:
        """The first sample, which every reported figure is of."""
        return self.samples[:, 0]

    @classmethod
    def of(cls, source: FitArguments, options: Options) -> Self:
        frame, outputs = source.frame, source.outputs
        y = read_targets(outputs)
        sound, outliers = _set_aside(source, y, options)
        limits = options.limits_of(list(outputs))
        refuse_outside(y, limits, list(outputs))
        noise = None if source.noise is None else read_noise(source.noise, list(outputs), np.isfinite(y))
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
        log = for_each_target(options.log_target, list(outputs), "log_target")
        inputs = inputs if options.baseline else choose_input_scales(inputs, cells, y, log)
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
        designs = find_designs(x.numpy())
        joined = designs if named is None else join_groups(designs, named)
        _check_groups(joined, y, bounds, names)
        log = choose_logs([bool(each) for each in log] if baseline else log, x, inputs.origins, y, joined)
        targets = TargetEncoder.fit(names, y, terms, baseline, log)
        encoded = torch.from_numpy(targets.encode(y, terms))
        data = TrainingSet(x, encoded, torch.from_numpy(bounds), len(inputs.scaled), origins=inputs.origins)
        seed = np.random.SeedSequence(options.random_state).generate_state(1).item()
        samples = read_representative(source, rows)
        if not samples[:, 0].all():
            _check_groups(
                joined, np.where(samples[:, :1], y, np.nan), bounds, names, f"representative {GROUPS}"
            )
        task = plan_task(data, designs, joined, samples, seed)
        ranges = Ranges.of(limits, x.numpy(), y, bounds, designs, targets.log)
        noise = noise[rows] if noise is not None and noise.any() else None
        return cls(
            source,
            cells,
            inputs,
            targets,
            y,
            terms,
            rows,
            designs,
            task,
            samples,
            np.setdiff1d(sound, rows, assume_unique=True),
            outliers,
            ranges,
            noise,
        )

    def regrouped(self, groups: np.ndarray) -> Self:
        """With folds that keep these clusters, or stretches of paths, whole."""
        data, seed = self.task.data, self.task.folds.seed
        y = np.where(self.samples[:, :1], self.y, np.nan)
        _check_groups(groups, y, data.censored.numpy(), self.targets.names, "clusters or stretches of a path")
        return replace(self, task=plan_task(data, self.designs, groups, self.samples, seed))

    def simulated(self) -> Simulated:
        whole = len(self.rows) == len(self.source.frame)
        cells = self.cells if whole else Cells.read(self.source.frame, self.inputs.columns)
        return Simulated.of(cells, self.inputs, self.rows, self.failed, self.task.folds)

    def failed_points(self) -> np.ndarray:
        rows = self.failed
        cells = (
            Cells.read(self.source.frame.iloc[rows], self.inputs.columns)
            if len(rows)
            else self.cells.rows(rows)
        )
        points = as_points(self.inputs.encode(cells), self.inputs).numpy()
        return points[np.isfinite(points).all(axis=1)]


def _set_aside(source: FitArguments, y: np.ndarray, options: Options) -> tuple[np.ndarray, list[str]]:
    """Empties the targets that are outliers, or whose inputs are. Gives the sound rows, and the findings."""
    sound, found = np.ones(len(y), bool), list[str]()
    if options.keep_outliers:
        return np.flatnonzero(sound), found
    frame = source.frame[[find_column(source.frame, name) for name in options.inputs or source.frame]]
    labels = find_columns(source.frame, options.categorical or [])
    inputs = [
        (name, to_numbers(column), False)
        for name, column in frame.items()
        if column.dtype.kind in "iuf" and name not in labels
    ]
    ends = dict(zip(source.outputs, map(as_numbers, options.limits_of(list(source.outputs))), strict=True))
    for name, values, is_target in (
        *inputs,
        *((name, values, True) for name, values in zip(source.outputs, y.T, strict=True)),
    ):
        flags = find_outliers(values, coded=is_target)
        if is_target and np.isfinite(ends[name]).all():
            # The user has said what is possible.
            flags &= (values < ends[name][0]) | (values > ends[name][1])
        if is_target and flags.any():
            flags &= ~_in_categories_apart(frame.drop(columns=[each[0] for each in inputs]), values, flags)
        if len(rows := np.flatnonzero(flags)):
            more = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
            found.append(f"{name} = {values[rows[0]]:g} in data row {rows[0] + 1}{more}")
            if is_target:
                values[rows] = np.nan
            else:
                sound[rows] = False
    y[~sound] = np.nan
    return np.flatnonzero(sound), found


def _in_categories_apart(categories: pd.DataFrame, values: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """The rows of categories on a scale of their own: all of their values are flagged, and those vary."""
    found, known = np.zeros(len(values), bool), np.isfinite(values)
    rows = pd.DataFrame({"flag": flags, "value": values})[known]
    for _, column in categories.items():
        by_label = rows.groupby(pd.factorize(column)[0][known])
        found[known] |= by_label.flag.transform("all") & (by_label.value.transform("nunique") >= MIN_GROUPS)
    return found


def plan_task(
    data: TrainingSet, designs: np.ndarray, groups: np.ndarray, samples: np.ndarray, seed: int
) -> Task:
    known = ~data.y.isnan().numpy()
    if not samples.all():
        known = np.hstack([known, *(known & sample[:, None] for sample in samples.T)])
    return Task(data, Folds.plan(groups, known, seed), find_originals(designs, data.y.numpy()))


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
    groups: np.ndarray, y: np.ndarray, censored: np.ndarray, names: list[str], kind: str = GROUPS
) -> None:
    for name, exact in zip(names, (np.isfinite(y) & ~censored).T, strict=True):
        count = np.count_nonzero(np.bincount(groups[exact]))
        if count < MIN_GROUPS:
            raise CaveatError(
                f"Error bars need exact values in {MIN_GROUPS} or more {kind}; got {count} for {name!r}."
            )
