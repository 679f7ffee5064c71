"""What a comparison found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from caveat.studies.comparison.scores import agreement_table, coverage_table

DEFAULT = "caveat's default"


@dataclass(frozen=True, repr=False)
class Comparison:
    target: str
    error: str
    """"absolute" or "relative": which the search went by."""
    rows: pd.DataFrame
    """The scored rows, by position: `part`, `group`, `truth`, and the `plain` network's prediction."""
    inputs: pd.DataFrame
    bars: dict[str, pd.DataFrame]
    """For each method, on those rows: `mean`, `sigma` and the intervals' bounds."""
    landscape: pd.DataFrame
    """The search: each placement and rate, with its rough scores."""
    chosen: pd.DataFrame
    """The placement and rate that is best by each measure."""
    costs: pd.DataFrame
    passes: np.ndarray
    """(passes, some validation rows), from the dropout that is best by Pearson."""
    facts: dict[str, str]

    @cached_property
    def table1(self) -> pd.DataFrame:
        return agreement_table(self.bars, self.rows)

    @cached_property
    def table2(self) -> pd.DataFrame:
        return coverage_table(self.bars, self.rows).merge(self.costs, on="method")

    @property
    def best(self) -> str:
        """The method with the lowest interval score on the test rows."""
        return str(self.table2.sort_values("interval score").method.iloc[0])

    def shown(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Both tables for the test rows, as text with each figure beside its standard error."""
        table1 = self.table1[(self.table1.error == self.error) & (self.table1.set == "test")]
        return as_text(table1.drop(columns=["error", "set"])), as_text(self.table2)

    def __repr__(self) -> str:
        return "\n\n".join(
            table.to_string(index=False, float_format="{:.3g}".format) for table in self.shown()
        )


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    paired = [name for name in table if f"± {name}" in table]
    texts = {name: list(map(_beside_error, table[name], table[f"± {name}"], strict=True)) for name in paired}
    return table.assign(**texts).drop(columns=[f"± {name}" for name in paired])


def _beside_error(value: float, error: float) -> str:
    if not np.isfinite(value):
        return "–" if np.isnan(value) else "∞"
    return f"{value:.3g} ± {error:.2g}" if np.isfinite(error) else f"{value:.3g}"
