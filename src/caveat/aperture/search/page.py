"""The report of an optimisation."""

import numpy as np
import pandas as pd

from caveat.aperture.search.maps import Where, add_tune_map, tune_map
from caveat.aperture.surrogate.data import TUNES
from caveat.aperture.surrogate.model import ApertureModel
from caveat.report.page import Page


def add_optimum(page: Page, model: ApertureModel, finalists: pd.DataFrame, at: Where) -> None:
    """The finalists, and the tune maps at the best one's other settings."""
    best, names = finalists.iloc[0], [name for name in model.settings if name in finalists]
    detail = "Not confirmed: these are the model's figures alone."
    if "tracked" in finalists:
        detail = (
            f"Tracking gave {best.tracked:.1f} σ on average, and {best.tracked_worst:.1f} σ at the least."
        )
    page.notice(
        ", ".join(f"{name} = {best[name]:g}" for name in names),
        f"Predicted at {best.turns:,} turns: {best.predicted:.1f} σ, and at least {best.lower:.1f} σ.",
        detail,
        tone="good" if "tracked" in finalists and best.tracked_worst >= best.lower else "caution",
    )
    page.table(finalists, "Apertures are in σ.", dict.fromkeys(names, ".6g"))
    where = {name: best[name] for name in names if name not in TUNES}
    where |= {name: value for name, value in at.items() if name in (*TUNES, "seed")}
    if all(name in model.state.ranges and np.ndim(where.get(name, ())) for name in TUNES):
        for beam in [at["beam"]] if "beam" in at else model.state.encoding.beams:
            beam_only = {"beam": beam} if "beam" in (*model.settings, *model.state.fixed) else {}
            add_tune_map(page, tune_map(model, where | beam_only, int(best.turns)), finalists)
