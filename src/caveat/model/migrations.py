"""Brings the description in an older model file up to date, one format at a time.

A migration names the fields of its two formats as they were, and is never changed afterwards.
"""

from collections.abc import Mapping

import numpy as np

from caveat.io.stored import Description, array_of, rename
from caveat.model.members_migration import members_from_4
from caveat.model.redrawing import redraw_domain

Arrays = Mapping[str, np.ndarray]


def _from_1(contents: Description, arrays: Arrays) -> None:
    """Format 1 has no training curve, no errors of rehearsals, and no record of its rows but the anchors."""
    model = contents["model"]
    model["ensemble"] |= {"curve": None, "sampling": None}
    model["summary"]["scenes"] = []


def _from_2(contents: Description, arrays: Arrays) -> None:
    """Nothing is renamed. A Gaussian process's warps go straight past the data."""
    for network in contents["model"]["ensemble"]["networks"]:
        if network["kind"] == "gp":
            network["state"]["bends_on"] = np.array([False])


def _from_3(contents: Description, arrays: Arrays) -> None:
    model, straight = contents["model"], False
    for network in model["ensemble"]["networks"]:
        if network["kind"] == "gp":
            state = network["state"]
            rename(state, settings="hyperparameters", bundle="kernel_of")
            bends_on = array_of(state.pop("bends_on"), arrays).item()
            state["curved_past"], straight = np.array([0.8, 2.0]) * bends_on, straight or not bends_on
    for encoder in (model["inputs"], model["targets"]):
        rename(encoder, scale="std")
    for counted in (model["calibration"], model["summary"], *model["summary"]["targets"]):
        rename(counted, groups="group_count")
    rename(model["summary"], strays="outliers")
    regions = [{"targets": region["targets"], **region["domain"]} for region in model.pop("regions")]
    model["domain"] = {"regions": regions, "categories": model.pop("familiar")}

    model["rehearsed"] = {"distance": 0, "gap": 0, "beyond": "and the fit did not rehearse extrapolation"}
    if widening := model["widening"]:
        limits = {"distance": widening.pop("max_distance"), "gap": widening.pop("max_gap")}
        model["rehearsed"] = limits | {"beyond": "further than the fit rehearsed"}
        # The kink of a straight warp is an error that neither the process nor its rehearsal saw.
        if straight:
            beyond = "where the bars of a model from before caveat 0.3.0 are too narrow; fit it again"
            model["rehearsed"] = {"distance": 0, "gap": 0, "beyond": beyond}

    if model.get("simulated") is None:
        constants = len(model["inputs"]["columns"]["constants"])
        model["simulated"] = {
            "keys": np.empty(0, np.uint64),
            "failed": np.empty((0, len(array_of(regions[0]["weights"], arrays)) + constants)),
            "rows": 0,
            "inputs_digest": "",
            "groups_digest": "",
            "withheld": np.empty(0, np.uint8),
            "seed": 0,
        }


def _from_4(contents: Description, arrays: Arrays) -> None:
    """Bars among the data stay as they were. The verdicts are drawn anew from the anchors."""
    model, numbers = contents["model"], len(contents["model"]["inputs"]["columns"]["numbers"])
    trends_to_ramps(model["calibration"], arrays)
    model["growth"] = None
    if widening := model.pop("widening"):
        rates, remote = (array_of(widening[name], arrays) for name in ("rates", "remote_rate"))
        rates = np.vstack([rates.reshape(3 * numbers, len(remote)), remote])
        model["growth"] = {"rates": rates, "reference": widening["reference"]}
    if seen := model["configurations"]:
        model["configurations"] = {"extra": seen.pop("extra"), "seen": seen}
    model["summary"] |= {"clusters": 0, "clustered_folds": False, "categories": []}
    model["limits"] = None
    model["summary"] |= {"limits": [], "known_noise": []}
    members_from_4(contents, arrays)
    redraw_domain(model, arrays)


def trends_to_ramps(calibration: Description, arrays: Arrays, trends: int = 2) -> None:
    """Each was a straight line between two limits: in the prediction, and then in the sparsity."""
    slopes, limits = (
        array_of(calibration.pop(name), arrays)[..., :trends] for name in ("slopes", "trend_limits")
    )
    start, width = limits[:, 0], limits[:, 1] - limits[:, 0]
    at_start = np.exp((slopes * start).sum(axis=1, keepdims=True))
    calibration |= {
        "coefficients": array_of(calibration["coefficients"], arrays) * at_start,
        "covariate": np.tile(np.arange(trends), (len(slopes), 1)),
        "start": start,
        "width": np.where(width > 0, width, 1.0),
        "rise": slopes * width,
    }


MIGRATIONS = [_from_1, _from_2, _from_3, _from_4]
