"""Tracks settings that a model has proposed, and ranks them by the result."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from caveat.aperture.scans.rays import threshold_names
from caveat.aperture.surrogate.data import ONLY_THRESHOLD
from caveat.aperture.surrogate.model import ApertureModel
from caveat.errors import CaveatError
from caveat.io import PathLike, listing

if TYPE_CHECKING:
    from caveat.aperture.study.file import Study


def confirm(
    model: ApertureModel,
    finalists: pd.DataFrame,
    study: Study | PathLike,
    folder: PathLike,
    *,
    seeds: Sequence[int] | int = 4,
    beams: Sequence[int] | None = None,
    quantity: str = "mean",
    **running: Any,
) -> pd.DataFrame:
    """Tracks each finalist into `folder`, for each beam and for `seeds`, or that many.

    Adds their average, `tracked`, with `tracked_std` and `tracked_worst`. A ring that cannot be matched
    has 0. The order is that of `ranked`. `running` are the options of `scan`.
    """
    from caveat.aperture.scans.scanning import scan
    from caveat.aperture.study.file import Study

    study = Study.of(study)
    if study.scan.emittance != model.state.emittance:
        raise CaveatError(
            f"The study's emittance must be {model.state.emittance:g}; got {study.scan.emittance:g}."
        )
    if lacking := [name for name in model.settings if name not in study.space]:
        raise CaveatError(f"The study must have the model's settings; got no {listing(lacking)}.")
    threshold = model.state.threshold
    if threshold.endswith("sigma") and threshold not in threshold_names(study.scan, 1.0):
        raise CaveatError(
            f"The study must have the model's threshold, {threshold}; got {study.scan.thresholds}."
        )
    available: Any = study.space["seed"]
    labels = {
        "beam": beams or study.space["beam"],
        "seed": available[:seeds] if isinstance(seeds, int) else seeds,
    }
    cases = pd.MultiIndex.from_product(labels.values(), names=list(labels)).to_frame(index=False)
    settings = finalists[[*(name for name in finalists if name in study.space), "turns"]]
    result = scan(study, folder, configurations=settings.merge(cases, how="cross"), **running)
    if len(lost := result.unfinished):
        raise CaveatError(
            f"Every finalist must be tracked; {len(lost)} runs did not finish. Run again to retry."
        )
    threshold = result.threshold(None if threshold == ONLY_THRESHOLD else threshold)
    rays = result.apertures(thresholds=threshold, turns=int(finalists.turns.iloc[0])).groupby("config").da
    tracked = (rays.mean() if quantity == "mean" else rays.min()).reindex(
        result.planned.config, fill_value=0.0
    )
    tracked = tracked.to_numpy().reshape(len(finalists), -1)
    return ranked(
        finalists.assign(
            tracked=tracked.mean(axis=1), tracked_std=tracked.std(axis=1), tracked_worst=tracked.min(axis=1)
        )
    )


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """By the average less one standard deviation."""
    order = np.argsort((table.tracked_std - table.tracked).to_numpy(), kind="stable")
    return table.iloc[order].reset_index(drop=True)
