"""From the options of a fit to the learners that carry it out."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from caveat.errors import CaveatError
from caveat.methods.published.architecture import Supplied
from caveat.methods.published.learner import PublishedLearner
from caveat.methods.published.resampling import draw_counts, with_held_out_rows
from caveat.model.preparation import Prepared
from caveat.options import Options


def published_learner(
    table: Prepared, options: Options, module: nn.Module | None
) -> tuple[Prepared, PublishedLearner]:
    """Also gives the table again, with the rows that this method holds out."""
    counts = draw_counts(table.task, options)
    table = replace(table, task=with_held_out_rows(table.task, counts, table.targets.names))
    widths = [1] * len(table.inputs.scaled) + [len(each) for each in table.inputs.columns.categories.values()]
    tokens = np.repeat(np.arange(len(widths)), widths).tolist()
    supplied = Supplied(tokens, module, _user_units(table) if options.trained else {})
    return table, PublishedLearner(table.task, options, supplied, counts)


def _user_units(table: Prepared) -> dict[str, Tensor]:
    """What turns encoded rows back into the columns of X, and a module's answers into encoded targets."""
    inputs, names = table.inputs, list(table.source.frame)
    if others := [name for name in names if name not in (*inputs.scaled, *inputs.columns.constants)]:
        raise CaveatError(f"A trained module takes X as it is, so X must hold numbers; got {others[0]!r}.")
    arrays = {
        "centre": inputs.centre,
        "scale": inputs.std,
        "log_floor": inputs.log_floor,
        "placement": [[name == other for other in names] for name in inputs.scaled],
        "fixed": [inputs.columns.constants.get(name, 0.0) for name in names],
        "target_centre": table.targets.coefficients[0],
        "target_scale": table.targets.std,
    }
    return {name: torch.tensor(np.array(values, float)) for name, values in arrays.items()}
