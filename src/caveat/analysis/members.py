"""The members' own predictions, for those who want more than their mean and spread."""

from collections.abc import Sequence

import numpy as np
import torch

from caveat._util.pieces import ROWS_AT_ONCE
from caveat.encoding.inputs import Cells
from caveat.errors import CaveatError
from caveat.methods.published.architecture import check_sites
from caveat.methods.published.learner import PASSES
from caveat.methods.recipe import MAX_PASSES
from caveat.methods.sampling import Sampling
from caveat.model.state import Model
from caveat.training.body import Body

MAX_VALUES = 10**9


@torch.no_grad()
def predict_members(
    model: Model, cells: Cells, sites: Sequence[str] | None, rate: float | None, passes: int | None
) -> np.ndarray:
    ensemble, targets = model.ensemble, model.targets
    if (sites, rate, passes) != (None, None, None):
        ensemble = ensemble.model_copy(update={"sampling": _resampled(model, sites, rate, passes)})
    pieces = []
    for start in range(0, len(cells), ROWS_AT_ONCE):
        rows = cells.rows(slice(start, start + ROWS_AT_ONCE))
        block = rows.block(model.inputs.columns)
        members = ensemble.members(model.inputs.encode_block(block))
        values = targets.decode(members, targets.baseline_at(block, model.inputs)).numpy()
        if values.size * len(cells) > MAX_VALUES * len(rows):
            raise CaveatError(
                f"predict_members gives {MAX_VALUES:,} values at once; got {len(cells):,} rows of "
                f"{values.size // len(rows):,}."
            )
        pieces.append(model.in_units(values if model.limits is None else model.limits.expected(values)))
    whole = np.concatenate(pieces, axis=1) if pieces else np.empty((0, 0, len(targets.names)))
    return whole[..., 0] if model.flat else whole


def dropout_sites(model: Model) -> list[str]:
    network = model.ensemble.networks[0]
    return list(network.sites) if model.ensemble.sampling and isinstance(network, Body) else []


def _resampled(model: Model, sites: Sequence[str] | None, rate: float | None, passes: int | None) -> Sampling:
    sampling, network = model.ensemble.sampling, model.ensemble.networks[0]
    if sampling is None or not isinstance(network, Body) or not network.sites:
        raise CaveatError("sites, rate and passes need one kind of network with dropout sites; got none.")
    if rate is not None and not 0 <= rate < 1:
        raise CaveatError(f"rate must be from 0 to below 1; got {rate}.")
    if passes is not None and not 1 <= passes <= MAX_PASSES:
        raise CaveatError(f"passes must be from 1 to {MAX_PASSES:,}; got {passes}.")
    own = sampling.rates or {}
    if rate is None and not own:
        raise CaveatError("A model that was fitted without dropout at prediction needs a rate; got none.")
    chosen = check_sites(network, list(sites or own))
    rates = {site: own.get(site, max(own.values())) if rate is None else rate for site in chosen}
    passes = passes or (sampling.passes if own else PASSES["dropout"])
    update = {"rates": rates, "passes": passes} if any(rates.values()) else {"rates": None, "passes": 1}
    return sampling.model_copy(update=update)
