"""Scores of models on the rays of configurations that they have not seen."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from caveat.analysis import COVERAGE_LEVELS
from caveat.aperture.surrogate.data import ApertureData
from caveat.aperture.surrogate.model import ApertureModel
from caveat.studies import DEFAULT, coverages, means_with_errors


def ray_scores(
    model: ApertureModel,
    test: ApertureData,
    rays: pd.DataFrame,
    others: Mapping[str, Mapping[str, np.ndarray]],
) -> pd.DataFrame:
    """The MAE in σ and the coverage in per cent, with standard errors from resampling the settings.

    `rays` are rows of `PaperRows(test).table()`. `others` give their `mean` for each, and perhaps bounds.
    """
    turns = np.unique(rays.turns)
    band = model.predict(test.settings, turns.tolist()).rays
    assert band is not None
    cells = rays.config, np.searchsorted(test.angles, rays.angle), np.searchsorted(turns, rays.turns)
    ours = {"mean": band.value[cells]}
    for level in COVERAGE_LEVELS:
        ours[f"lower {level}"], ours[f"upper {level}"] = (each[cells] for each in band.interval(level))

    def line(answers: Mapping[str, np.ndarray]) -> dict[str, float]:
        by_row = pd.DataFrame({"MAE": (rays.da - answers["mean"]).abs()})
        if len(answers) > 1:
            by_row = by_row.assign(**coverages(rays.da, answers))
        return means_with_errors(by_row, pd.Series(test.groups[rays.config]))

    return pd.DataFrame({"model": name, **line(each)} for name, each in {DEFAULT: ours, **others}.items())
