"""All that a report on one model is written from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from caveat._util.numbers import mean_and_spread
from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL, TRUSTED
from caveat.io.frames import find_column, to_numbers
from caveat.options import Tolerance
from caveat.report.checks import Checks
from caveat.surrogate import Surrogate
from caveat.uncertainty.student_t import check_level


class Rows(NamedTuple):
    """The rows of `checks` that have one verdict, or all of them."""

    checks: Checks
    verdict: str | None
    kind: str
    """As in "40 trusted test rows"."""

    def __str__(self) -> str:
        count = self.checks.coverage(self.verdict).rows
        return f"{count:,} {self.kind} row{'s' * (count != 1)}"


@dataclass(frozen=True)
class Review:
    model: Surrogate
    held_out: Checks
    test: Checks | None
    repeated: int
    """How many test rows are also among the held-out ones."""
    tolerance: Tolerance

    @classmethod
    def of(
        cls,
        model: Surrogate,
        X: Any = None,
        y: Any = None,
        groups: Any = None,
        censored: Any = None,
        tolerance: Tolerance = None,
        level: float = DEFAULT_LEVEL,
        noise: Any = None,
    ) -> Self:
        check_level(level)
        tolerance = model.tolerance if tolerance is None else tolerance
        held_out = Checks.held_out(model, tolerance, level)
        if X is None:
            if any(given is not None for given in (y, groups, censored, noise)):
                raise CaveatError("y, groups, censored and noise describe test rows; got them with no X.")
            return cls(model, held_out, None, 0, tolerance)
        test = Checks.on_test(
            model, X, y, groups=groups, censored=censored, noise=noise, tolerance=tolerance, level=level
        )
        return cls(model, held_out, test, _count_repeats(model, X, test, held_out), tolerance)

    @property
    def checks(self) -> Checks:
        """What the plots show."""
        return self.test or self.held_out

    @property
    def level(self) -> float:
        return self.held_out.level

    @property
    def trained_on_test(self) -> bool:
        """Of a large table the model keeps only a sample, so each match stands for many."""
        sampled = len(self.held_out.truth) / (self.model.summary_.rows - self.model.summary_.skipped)
        return self.repeated / sampled > 0.02 * len(self.checks.truth)

    @cached_property
    def inside(self) -> list[Rows]:
        """The evidence on predictions among the training data, the best first."""
        found = [Rows(self.held_out, None, "held-out")] * bool(self.held_out.scored.any())
        if self.test is not None and TRUSTED in self.test.verdicts:
            found.insert(len(found) if self.trained_on_test else 0, Rows(self.test, TRUSTED, "trusted test"))
        return found

    @cached_property
    def spread(self) -> pd.Series:
        """Of each target among the training rows, on the modelled scale. NaN for a constant one."""
        spreads = []
        for values in self.held_out.modelled.T:
            values = values[np.isfinite(values)]
            spreads.append(mean_and_spread(values)[1] if len(np.unique(values)) > 1 else np.nan)
        return pd.Series(spreads, self.model.targets_)

    def scores(self, checks: Checks, verdict: str | None = None) -> pd.DataFrame:
        """With each error `relative` to the training spread: a test's own spread may be far smaller."""
        scores = checks.scores(verdict)
        return scores.assign(relative=scores.modelled_rmse / self.spread[scores.index])


def _count_repeats(model: Surrogate, X: Any, test: Checks, held_out: Checks) -> int:
    """Test rows whose number inputs and targets are those of a held-out row, up to round-off."""
    numbers, inputs = model.overview_.held_out.numbers, model.overview_.inputs_of(X)

    def fingerprints(columns: list[np.ndarray]) -> pd.Series:
        digits, exponents = np.frexp(np.nan_to_num(np.column_stack(columns)))
        rounded = np.hstack([digits.round(12), exponents])
        return pd.util.hash_pandas_object(pd.DataFrame(rounded), index=False)

    tested = fingerprints(
        [*(to_numbers(inputs[find_column(inputs, name, model.inputs_)]) for name in numbers), *test.truth.T]
    )
    return int(tested.isin(fingerprints([*numbers.values(), *held_out.truth.T])).sum())
