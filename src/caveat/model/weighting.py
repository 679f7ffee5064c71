"""Turns the known noise of the rows into how much each counts in training."""

from dataclasses import replace

import numpy as np
import torch

from caveat.methods.gp.scatter import find_scatter
from caveat.model.preparation import Prepared

MAX_TRIED_TARGETS = 12
"""The others take the median of what these show."""


def weighted(table: Prepared) -> Prepared:
    """A row's variance is its known one plus a scatter that all share, or exact rows would count alone."""
    known, data = table.known_variance(slice(None)), table.task.data
    if known is None:
        return table
    exact = ~data.y.isnan().numpy()
    variances, weights, found = np.ones_like(known), np.ones_like(known), list[tuple[float, float]]()
    for target, rows in enumerate(exact.T):
        if np.ptp(own := known[rows, target]) == 0:
            continue
        own = own / own.mean()
        if len(found) < MAX_TRIED_TARGETS:
            distinct = table.task.distinct[rows]
            x, y = data.x[rows][distinct], data.y[rows, target][distinct]
            found.append(find_scatter(x, y, torch.from_numpy(own[distinct])))
            scatter, error = found[-1]
        else:
            scatter, error = np.median(found, axis=0)
        variances[rows, target] = (own + scatter) / np.exp(np.log(own + scatter).mean())
        weights[rows, target] = 1 / (own + error) / np.mean(1 / (own + error))
    if found:
        data = replace(data, variances=torch.from_numpy(variances), weights=torch.from_numpy(weights))
    return replace(table, task=replace(table.task, data=data))
