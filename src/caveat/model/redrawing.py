"""Gives a model of format 4 today's applicability domain, from the training rows that it holds as anchors."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from caveat._util.rows import distinct_rows
from caveat.domain.anchors import ALL_ROWS_UP_TO, are_many
from caveat.domain.applicability import ApplicabilityDomain
from caveat.domain.categories import SeenCategories
from caveat.domain.cuts import Rehearsed, removals
from caveat.domain.explain import describe_design, describe_failures
from caveat.domain.failures import find_failure_regions
from caveat.domain.neighbours import Neighbours
from caveat.domain.support import Support
from caveat.encoding.groups import find_configurations
from caveat.encoding.inputs import InputEncoder
from caveat.io.stored import Description, array_of


def redraw_domain(model: Description, arrays: Mapping[str, np.ndarray]) -> None:
    inputs, rng = InputEncoder.model_validate(model["inputs"], context=arrays), np.random.default_rng(0)
    whole, *partial = model["domain"]["regions"]
    weights, weighted = (array_of(whole[name], arrays) for name in ("weights", "anchors"))
    if len(weighted) > ALL_ROWS_UP_TO:
        raise ValueError(f"a model has at most {ALL_ROWS_UP_TO} anchors")
    model["anchors"] = {"weights": weights, "points": weighted, "radius": whole["radius"]}
    points, numbers = torch.from_numpy(weighted / weights), len(inputs.columns.numbers)
    domain = model["domain"] = ApplicabilityDomain.fit(
        points,
        inputs,
        Support.model_validate(whole["support"], context=arrays),
        [SeenCategories.model_validate(each, context=arrays) for each in model["domain"]["categories"]],
        _groups(model, points[:, :numbers], rng),
    )

    rehearsed = model["rehearsed"]
    cuts = (
        removals(points, weights[:numbers], np.arange(len(points))).values()
        if rehearsed.pop("distance")
        else ()
    )
    leverages = [domain.leverage.given(points[~cut])(points[cut]).numpy() for cut in cuts]
    rehearsed["leverage"] = rehearsed["by_edges"] = Rehearsed.of([], leverages, []).leverage

    failed = array_of(model["simulated"]["failed"], arrays)[:, : len(weights)]
    runs, names = np.vstack([points, failed]), model["targets"]["names"]
    lacking = np.zeros((len(runs), len(names)), bool)
    lacking[len(points) :] = True
    for region in partial:
        known = Neighbours(torch.from_numpy(array_of(region["anchors"], arrays)))
        distance = known.nearest(torch.from_numpy(weighted), 1)[0].numpy()
        # Of a large table, each region kept other rows.
        apart = region["radius"] if model["summary"]["rows"] > ALL_ROWS_UP_TO else 1e-6
        lacking[: len(points), region["targets"]] = distance > apart
    model["failures"] = find_failure_regions(runs, lacking, rng)
    model["summary"]["blind_spots"] = describe_design(domain, inputs)
    model["summary"]["failing"] = [
        describe_failures(region, torch.from_numpy(runs), inputs, names) for region in model["failures"]
    ]


def _groups(model: Description, points: Tensor, rng: np.random.Generator) -> np.ndarray:
    """The file does not say which anchors were held out together, but shared configurations show it."""
    rows = np.arange(len(points))
    if model["configurations"] or model["summary"]["grouped_by"] is not None:
        shared = find_configurations(list(points.numpy().T), rows, points.shape[1], rng)
        if shared and are_many(groups := distinct_rows(points.numpy()[:, shared])):
            return groups
    return rows
