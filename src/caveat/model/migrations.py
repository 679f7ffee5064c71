"""Brings the description in an older model file up to date, one format at a time.

A migration names the fields of its two formats as they were, and is never changed afterwards.
"""

from collections.abc import Mapping

import numpy as np

from caveat.io.stored import Description, array_of, rename
from caveat.model.members_migration import members_from_4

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


MIGRATIONS = [_from_1, _from_2, _from_3, members_from_4]
