"""The default surrogate of the dynamic aperture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from caveat.aperture.surrogate.data import ApertureData, Origin
from caveat.aperture.surrogate.fitting import fit_state
from caveat.aperture.surrogate.prediction import predict_surface
from caveat.aperture.surrogate.queries import read_emittances, read_settings, read_turns
from caveat.aperture.surrogate.state import MEAN, RAYS, SMALLEST, State
from caveat.aperture.surrogate.storage import APERTURE_FILE
from caveat.aperture.surrogate.surface import Surface
from caveat.errors import CaveatError
from caveat.io import PathLike
from caveat.surrogate import Surrogate

MAX_VALUES = 50_000_000


@dataclass(frozen=True, repr=False)
class ApertureModel:
    """From a machine's settings to the aperture at every angle and turn count, with bars and verdicts."""

    state: State

    @classmethod
    def fit(
        cls,
        data: ApertureData | Origin,
        *,
        threshold: str | None = None,
        steps: int | None = None,
        random_state: int = 0,
        device: str = "cpu",
        progress: bool = True,
    ) -> Self:
        """`data` may also be a scan, its folder, or a table of rays. A model is of one `threshold`."""
        if steps is not None and steps < 1:
            raise CaveatError(f"steps must be 1 or more; got {steps}.")
        data = data if isinstance(data, ApertureData) else ApertureData.read(data)
        return cls(fit_state(data.at(threshold), steps, random_state, device, progress))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return cls(APERTURE_FILE.read(path))

    def save(self, path: PathLike) -> None:
        APERTURE_FILE.write(path, self.state)

    def predict(
        self,
        settings: pd.DataFrame | pd.Series | Mapping[str, Any] | list[dict[str, Any]],
        turns: int | Sequence[int] | None = None,
        emittance: float | Sequence[float] | None = None,
        *,
        rough: bool = False,
    ) -> Surface:
        """Without a `seed` among the settings, the bars are for any seed. `turns` are by default the scan's.

        `emittance` is normalised, in metres, for both planes or each; columns `emittance_x` and `emittance_y`
        give one for each row. `rough` gives only the mean, from fewer angles, for maps and searches.
        """
        state = self.state
        table = read_settings(settings, self._domain_models[0].inputs_, state.fixed)
        turns_asked = read_turns(
            state.turns if turns is None else turns, state.turns[0], np.inf if state.law else state.turns[-1]
        )
        if (values := len(table) * len(turns_asked) * (1 if rough else len(state.angles))) > MAX_VALUES:
            raise CaveatError(f"One prediction may have {MAX_VALUES:,} apertures; got {values:,}.")
        emittances = read_emittances(table, emittance, state.emittance)
        owners = np.searchsorted(list(state.scouts)[:-1], turns_asked).tolist()
        domain = {owner: self._domain_models[owner].estimate(table) for owner in set(owners)}
        return predict_surface(
            state, table, [domain[each] for each in owners], turns_asked, emittances, rough
        )

    @property
    def settings(self) -> list[str]:
        """Those that a prediction needs."""
        return [name for name in self._domain_models[0].inputs_ if name not in self.state.fixed]

    def scores(self) -> pd.DataFrame:
        """On held-out settings, by turn bin: the MAE in σ, and the coverage of the 90 % interval."""
        state = self.state
        table = {"turns": state.turns, "settings": state.bars[MEAN].calibration.group_count}
        for name, label in {RAYS: "ray", MEAN: "mean", SMALLEST: "smallest"}.items():
            table[f"{label} MAE"] = state.bars[name].mae * state.encoding.radius
            table[f"{label} coverage"] = state.bars[name].coverage
        return pd.DataFrame(table)

    def __repr__(self) -> str:
        state, table = self.state, self.scores()
        ranges = ", ".join(f"{name} {low:g} to {high:g}" for name, (low, high) in state.ranges.items())
        formats = {name: ("{:.1%}" if "coverage" in name else "{:.2f}").format for name in table.columns[2:]}
        law = "Nothing can be said beyond the tracked turns."
        if state.law:
            law = f"The scaling law is rehearsed up to {round(state.law.reach * state.turns[-1]):,} turns."
        return (
            f"Aperture at {state.threshold}, from {state.configurations:,} configurations at "
            f"{len(state.angles)} angles: {ranges}.\nHeld-out errors in σ, and coverage at 90 %:\n"
            f"{table.to_string(index=False, formatters=formats)}\n{law}"
        )

    @cached_property
    def _domain_models(self) -> list[Surrogate]:
        return list(map(Surrogate.of_contents, self.state.scouts.values()))
