"""Decides what each input column is: a number, a constant, a category, or nothing to learn from."""

import re
import unicodedata
import warnings
from collections.abc import Collection
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from caveat.errors import CaveatError, CaveatWarning
from caveat.io.frames import MAX_WORDS_SEEN, refuse_cells, to_labels, to_numbers
from caveat.io.reading.rows import is_unit
from caveat.io.records import Record

MAX_CATEGORIES = 1000
MIN_ROWS_OF_UNNAMED_ID = 10
MIN_VALUES_OF_QUANTITY = 10
MAX_ORDER_ROWS = 100_000
_SKIP = "--skip-incomplete leaves out rows with an empty input, and --missing CODE makes a code empty."
_DRESSED_NUMBER = r"[(<>~$€£]?\s*[-+]?\d[\d.,]*\s*[)%*-]?"
_QUANTITY = r"^[$€£]?\s*[-+−]?\d+(?:[ '’.,]\d{3})*(?:[.,]\d+)?(?:[eE][-+]?\d+)?\s*((?:[^\W\d_]|[%°€$£]).*|)$"
_ID_NAME = re.compile(
    r"(.*[\W_])?(id|idx|index|uid)|.*[a-z](?-i:Id|ID)|#|no\.?|nr\.?|unnamed\W*_?\d+"
    r"|(run|job|case|sample|row|sim|simulation|trial|config)[\W_]?(no\.?|nr|num|number|id)?",
    re.IGNORECASE,
)


def is_constant(values: np.ndarray) -> bool:
    """Up to round-off."""
    return bool(np.ptp(values) <= 8 * np.finfo(float).eps * np.abs(values).max())


class Columns(Record):
    numbers: list[str]
    constants: dict[str, float]
    categories: dict[str, list[str]]
    left_out: dict[str, str]
    """With the reason."""

    @property
    def needed(self) -> list[str]:
        return [*self.numbers, *self.constants, *self.categories]

    @property
    def varying(self) -> list[str]:
        """The inputs in the order that importances and distances use."""
        return [*self.numbers, *self.categories]

    @classmethod
    def infer(
        cls,
        frame: pd.DataFrame,
        y: np.ndarray,
        rows: np.ndarray,
        categorical: Collection[str],
        kept: Collection[str],
    ) -> Self:
        """Columns in `kept` are never taken for labels. `rows` numbers the rows in messages."""
        numbers, counters = [], []
        constants, categories, left_out = {}, {}, {}
        for name, column in frame.items():
            chosen = name in kept or name in categorical
            if column.isna().all() and not chosen:
                left_out[name] = "empty"
            elif column.dtype.kind in "mM":
                if chosen:
                    raise CaveatError(f"An input must hold numbers or categories; got times in {name!r}.")
                left_out[name] = "a time stamp"
            elif name in categorical or (values := _numbers_of(column)) is None:
                codes, labels = to_labels(column)
                if name not in categorical and not isinstance(column.dtype, pd.CategoricalDtype):
                    _refuse_quantities(name, labels)
                if not chosen and _are_unique_labels(codes):
                    left_out[name] = "a text label"
                    continue
                refuse_cells(column, codes < 0, "Every input needs a value in training", rows, _SKIP)
                if len(labels) > MAX_CATEGORIES:
                    raise CaveatError(
                        f"An input may have {MAX_CATEGORIES} categories; got {len(labels)} in {name!r}. "
                        "Leave it out, or name it as the group."
                    )
                categories[name] = sorted(labels)
                _warn_of_twins(name, categories[name])
            else:
                refuse_cells(
                    column,
                    ~np.isfinite(values),
                    "A number input needs finite numbers in training",
                    rows,
                    _SKIP,
                )
                if is_constant(values):
                    constants[name] = float(values[0])
                elif not chosen and _is_running_id(name, values, rows):
                    counters.append(name)
                else:
                    numbers.append(name)
        scans = [name for name in counters if not _ID_NAME.fullmatch(name)]
        if not numbers and all(len(labels) < 2 for labels in categories.values()):
            # With nothing else to learn from, a counter is a scan.
            scans = counters
        elif scans and not _only_targets_follow_the_rows(y, [to_numbers(frame[name]) for name in numbers]):
            scans = []
        left_out.update({name: "a running ID" for name in counters if name not in scans})
        numbers = list(frame.columns[frame.columns.isin([*numbers, *scans])])
        return cls(numbers=numbers, constants=constants, categories=categories, left_out=left_out)


def _numbers_of(column: pd.Series) -> np.ndarray | None:
    """None for a text column. One that is mostly numbers is a number column with bad cells."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    values = to_numbers(column)
    count = np.count_nonzero(~np.isnan(values))
    if 0 < 2 * count < column.count():
        # Accountants write −5 as (5) or 5-.
        count += column[np.isnan(values)].astype(str).str.fullmatch(_DRESSED_NUMBER).sum()
    return values if 2 * count >= column.count() else None


def _refuse_quantities(name: str, labels: list[str]) -> None:
    """Such as 12 %, $5 or 1 200. A few of them can serve as categories; of many, nothing would be learned."""
    if len(labels) < MIN_VALUES_OF_QUANTITY or _ID_NAME.fullmatch(name):
        return
    units = pd.Series(labels[:MAX_WORDS_SEEN], dtype=object).str.extract(_QUANTITY, expand=False)
    for unit in units.mode():
        alike = units == unit
        if alike.mean() > 0.5 and (unit in ("", "$", "€", "£") or is_unit(unit)):
            raise CaveatError(
                f"A number input must hold plain numbers; got {labels[alike.argmax()]!r} in column {name!r}. "
                "Save it with no units or thousands separators, --ignore it, or name it as --categorical."
            )


def _warn_of_twins(name: str, labels: list[str]) -> None:
    """They are not merged, since Co is not CO."""
    seen: dict[str, str] = {}
    for label in labels:
        twin = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label:
            message = (
                f"{twin!r} and {label!r} in {name!r} are two categories. Spell them alike if they are one."
            )
            warnings.warn(message, CaveatWarning, stacklevel=2)
            return


def _are_unique_labels(codes: np.ndarray) -> bool:
    """Nearly every label stands on a row of its own, or on a row and its repeat."""
    filled = codes[codes >= 0]
    return bool(np.mean(np.bincount(filled)[filled] <= 2) > 0.8) and filled.max() > 0


def _only_targets_follow_the_rows(y: np.ndarray, inputs: list[np.ndarray]) -> bool:
    """Then a column that counts the rows is a real input, such as a turn, unless the file was sorted."""

    def follows(values: np.ndarray) -> bool:
        ranks = rankdata(values[:MAX_ORDER_ROWS])
        ranks = (ranks - ranks.mean()) / (ranks.std() or 1.0)
        drift = np.mean(ranks * np.linspace(-1, 1, len(ranks))) * 3**0.5
        return bool(max(abs(drift), np.mean(ranks[1:] * ranks[:-1])) > 3.5 / len(ranks) ** 0.5)

    targets = [pd.Series(values).dropna() for values in y.T]
    sorted_by_target = any(
        t.nunique() > 1 and (t.is_monotonic_increasing or t.is_monotonic_decreasing) for t in targets
    )
    return (
        any(follows(t.to_numpy()) for t in targets) and not sorted_by_target and not any(map(follows, inputs))
    )


def _is_running_id(name: str, values: np.ndarray, rows: np.ndarray) -> bool:
    if not np.array_equal(values, np.round(values)):
        return False
    if _ID_NAME.fullmatch(name):
        return 2 * len(pd.unique(values)) >= len(values)
    return len(values) >= MIN_ROWS_OF_UNNAMED_ID and any(
        np.array_equal(values, rows + first) for first in (0, 1)
    )
