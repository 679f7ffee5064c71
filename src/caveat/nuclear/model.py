"""A surrogate of binding energies, which also gives separation energies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL, VERDICTS, Estimate
from caveat.io import PathLike, find_column, listing, to_numbers
from caveat.nuclear.formulas import BASELINE, FEATURES
from caveat.nuclear.masses import ESTIMATED
from caveat.nuclear.quantities import BINDING, check_quantity, daughters
from caveat.options import Limit, Tolerance, for_each_target
from caveat.surrogate import Surrogate, load

FEWEST_NUCLEONS = 6
"""Of each kind. Lighter nuclei are clusters, not drops, and would spoil the baseline."""
MIN_NUCLEI = 3 * len(BASELINE)


@dataclass(frozen=True)
class MassModel:
    """Energies are in MeV. `nuclei` is any table with columns N and Z."""

    surrogate: Surrogate

    @classmethod
    def fit(cls, masses: pd.DataFrame, *, estimated: bool = False, **options: Any) -> Self:
        """`masses` is as `read_masses` gives it; its estimates count only if asked for.

        `options` are those of `Surrogate`, and may replace the `features` and the `baseline`.
        """
        used = masses[masses[["N", "Z"]].min(axis=1) >= FEWEST_NUCLEONS]
        used = used if estimated else used[used.origin != ESTIMATED]
        if len(used) < MIN_NUCLEI:
            raise CaveatError(
                f"A mass model needs {MIN_NUCLEI} nuclei with N and Z of {FEWEST_NUCLEONS} or more; "
                f"got {len(used)}."
            )
        options = {"features": dict(FEATURES), "baseline": list(BASELINE), "inputs": ["N", "Z"], **options}
        return cls(Surrogate(**options).fit(used[["N", "Z"]], used[BINDING]))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        surrogate = load(path)
        if surrogate.targets_ != [BINDING] or set(surrogate.inputs_) != {"N", "Z"}:
            raise CaveatError(
                f"A mass model must predict {BINDING} from N and Z; got {listing(surrogate.targets_)} "
                f"from {listing(surrogate.inputs_)} in {path}."
            )
        return cls(surrogate)

    def save(self, path: PathLike) -> None:
        self.surrogate.save(path)

    def estimate(
        self,
        nuclei: pd.DataFrame,
        quantity: str = BINDING,
        tolerance: Limit = None,
        level: float = DEFAULT_LEVEL,
    ) -> Estimate:
        """A separation energy takes the worse verdict of its two nuclei, whose errors partly cancel."""
        check_quantity(quantity)
        counts = _counts(nuclei)
        if quantity == BINDING:
            return self.surrogate.estimate(counts, tolerance, level)
        difference = self.surrogate.estimate_difference(counts, daughters(counts, quantity), tolerance, level)
        # A reason that speaks of the tolerance starts with the name of the surrogate's target.
        reasons = np.array([text.replace(BINDING, quantity) for text in difference.trust_reason], object)
        return replace(difference, targets=[quantity], trust_reason=reasons)

    def predict(
        self,
        nuclei: pd.DataFrame,
        quantities: Sequence[str] | str = BINDING,
        tolerance: Tolerance = None,
        level: float = DEFAULT_LEVEL,
    ) -> pd.DataFrame:
        """N and Z, then the columns of `Estimate.to_frame` for each quantity. A row has its worst verdict."""
        names = [quantities] if isinstance(quantities, str) else list(dict.fromkeys(quantities))
        if not names:
            raise CaveatError("A prediction needs at least one quantity; got none.")
        frames = [
            self.estimate(nuclei, name, limit, level).to_frame(level)
            for name, limit in zip(names, for_each_target(tolerance, names, "tolerance"), strict=True)
        ]
        verdicts = np.array([frame[["trust", "trust_reason"]].to_numpy(object) for frame in frames])
        worst = np.argmax([frame.trust.map(VERDICTS.index) for frame in frames], axis=0)
        trust, reason = verdicts[worst, np.arange(len(nuclei))].T
        numbers = (frame.drop(columns=["trust", "trust_reason"]) for frame in frames)
        return pd.concat([_counts(nuclei), *numbers], axis=1).assign(trust=trust, trust_reason=reason)


def _counts(nuclei: pd.DataFrame) -> pd.DataFrame:
    """N and Z. As for any surrogate, a row that lacks one is kept, and is unreliable."""
    counts = {}
    for name in ("N", "Z"):
        values = to_numbers(nuclei[find_column(nuclei, name)])
        if (wrong := (values < 0) | (values > np.floor(values))).any():
            raise CaveatError(
                f"{name} must be a whole number, zero or more; got {values[wrong][0]:g} in data row "
                f"{wrong.argmax() + 1}."
            )
        counts[name] = values.astype(int) if (values < 2**31).all() else values
    return pd.DataFrame(counts, nuclei.index)
