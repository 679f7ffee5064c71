"""Where a campaign's points come from, and when two of them are the same."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from caveat.design.space import Space
from caveat.errors import CaveatError
from caveat.io.frames import find_column, refuse_cells, to_labels, to_numbers

BITS = 40
"""Of a number, that tell it from another: about twelve digits."""


class Pool:
    """A table of candidates, which offers what a `Space` does."""

    def __init__(self, table: pd.DataFrame, targets: list[str]) -> None:
        self.table = table.drop(columns=targets, errors="ignore").reset_index(drop=True)
        if self.table.empty:
            raise CaveatError(f"A pool needs rows and input columns; got the shape {self.table.shape}.")
        for _, column in self.table.items():
            refuse_cells(
                column,
                (column.isna() | column.isin([np.inf, -np.inf])).to_numpy(),
                "A candidate needs every input",
            )
            if column.dtype.kind in "mM":
                raise CaveatError(f"A pool must hold numbers or text; got times in {column.name!r}.")
        self.names = list(self.table)
        self.labels = [name for name in self.names if self.table[name].dtype.kind not in "biuf"]

    def fingerprint(self) -> dict[str, Any]:
        return {"columns": self.names, "rows": table_digest(self.table)}

    def candidates(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        return self.table.sample(frac=1, random_state=rng, ignore_index=True)

    spread = candidates


Origin = Space | Pool


def origin_of(inputs: Mapping[str, Any] | pd.DataFrame, targets: list[str]) -> Origin:
    return Pool(inputs, targets) if isinstance(inputs, pd.DataFrame) else Space(inputs)


def columns_of(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Under those names, whatever their letter case in the table."""
    found = table[[find_column(table, name, names) for name in names]]
    return found.set_axis(names, axis=1).reset_index(drop=True)


def typed_like(table: pd.DataFrame, origin: Origin) -> pd.DataFrame:
    """The inputs of a user's table, as the simulator gets the campaign's own. Fixed ones may be left out."""
    usual = origin.table if isinstance(origin, Pool) else origin.at(np.zeros((1, len(origin.names))))
    given = {name.casefold() for name in table}
    fixed = (
        [] if isinstance(origin, Pool) else [name for name, axis in origin.axes.items() if axis.count == 1]
    )
    absent = {name: usual[name][0] for name in fixed if name.casefold() not in given}
    points = columns_of(table.assign(**absent), origin.names)
    for name, column in usual.items():
        if column.dtype.kind in "biuf":
            values = to_numbers(points[name])
            whole = column.dtype.kind != "f" and np.isfinite(values) & (np.rint(values) == values)
            # Whole numbers stay so, even beside an empty cell: a program may not accept 3.0 for 3.
            cast = bool if column.dtype.kind == "b" else int
            cells = [cast(value) if kept else value for value, kept in np.broadcast(values, whole)]
            points[name] = pd.Series(cells, dtype=object if np.any(whole) and not np.all(whole) else None)
        else:
            points[name] = points[name].map(lambda cell: str(cell).strip(), na_action="ignore")
    return points


def point_keys(points: pd.DataFrame, labels: Collection[str]) -> np.ndarray:
    """A hash of each row, whatever its types and its round-off; 0 for a row with an input missing."""
    columns, complete = {}, np.ones(len(points), bool)
    for name, column in points.items():
        if name in labels:
            codes, texts = to_labels(column)
            complete &= codes >= 0
            columns[name] = pd.util.hash_array(np.array([*texts, ""], object))[codes]
        else:
            values = to_numbers(column)
            complete &= np.isfinite(values)
            mantissa, exponent = np.frexp(values)
            columns[name] = np.ldexp(np.rint(np.ldexp(mantissa, BITS)), exponent - BITS) + 0.0
    return np.where(complete, pd.util.hash_pandas_object(pd.DataFrame(columns), index=False), np.uint64(0))


def table_digest(table: pd.DataFrame) -> str:
    """Of the content, however a file or a library spelt it."""
    plain = table.apply(lambda column: column.astype(float if column.dtype.kind in "biuf" else str))
    return hashlib.sha256(
        plain.to_csv(index=False, float_format="%.12g", lineterminator="\n").encode()
    ).hexdigest()
