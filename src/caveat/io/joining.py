"""Inputs and targets that were saved in two files."""

from itertools import product

import pandas as pd

from caveat.errors import CaveatError

MIN_ROWS_OF_ID = 10


def join_columns(inputs: pd.DataFrame, targets: pd.DataFrame) -> pd.DataFrame:
    """Rows are paired in order, unless columns that both have, such as a run's ID, pair them otherwise.

    Then a run that `targets` lacks has failed.
    """
    shared = list(inputs.columns.intersection(targets.columns))
    if len(shared) == targets.shape[1]:
        raise CaveatError("The table of targets needs a column that the first table lacks; got none.")
    if shared and not inputs[shared].equals(targets[shared]):
        targets = targets.reindex(_partners(inputs[shared], targets[shared])).set_axis(inputs.index)
    if len(inputs) != len(targets):
        raise CaveatError(
            f"The two tables need the same number of rows, or an ID column of the same name; got "
            f"{len(inputs):,} rows of inputs and {len(targets):,} of targets."
        )
    targets = targets.drop(columns=shared)
    _refuse_shuffled_ids(inputs, targets)
    return pd.concat([inputs, targets], axis=1)


def _refuse_shuffled_ids(inputs: pd.DataFrame, targets: pd.DataFrame) -> None:
    """An ID that has another name in each table pairs nothing, but shows that the order cannot either."""
    for (other, theirs), (name, ours) in product(_ids(targets).items(), _ids(inputs).items()):
        if ours.isin(theirs).all() and ours.tolist() != theirs.tolist():
            raise CaveatError(
                f"The two tables need their rows in one order; got the same IDs in {name!r} and {other!r}, "
                "in two orders. Give both columns one name, which then pairs the rows."
            )


def _ids(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns of text or whole numbers that tell all rows apart."""
    return {
        name: column
        for name, column in table.items()
        if len(column) >= MIN_ROWS_OF_ID and _is_text_or_whole(column) and column.is_unique
    }


def _is_text_or_whole(column: pd.Series) -> bool:
    return not (column % 1).any() if column.dtype.kind in "iuf" else pd.api.types.is_string_dtype(column)


def _partners(keys: pd.DataFrame, others: pd.DataFrame) -> pd.Index:
    """For each row of `keys`, the position of its like among `others`, or −1."""
    left, right = pd.MultiIndex.from_frame(keys), pd.MultiIndex.from_frame(others)
    if left.equals(right):
        return pd.RangeIndex(len(left))
    requirement = f"The columns that both tables have ({', '.join(keys)}) must pair their rows"
    for side in (left, right):
        if side.has_duplicates:
            raise CaveatError(f"{requirement}; got {_shown(side[side.duplicated()])} twice in one table.")
    if len(outliers := right[~right.isin(left)]):
        raise CaveatError(f"{requirement}; got {_shown(outliers)} only among the targets.")
    return pd.Index(right.get_indexer(left))


def _shown(keys: pd.MultiIndex) -> str:
    return ", ".join(map(str, keys[0]))
