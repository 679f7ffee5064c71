"""Which inputs and targets are modelled as their logarithms."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from caveat._util.rows import distinct_rows
from caveat.encoding.inputs import Cells, InputEncoder
from caveat.encoding.log_scale import allows_log, spans_decades, wants_log
from caveat.methods.gp.trial import prefers_log, trial_rows, try_scales

MAX_TRIED_TARGETS = 12
VOTING_TARGETS = 3
SAMPLE_ROWS = 2000
INPUT_MARGIN = 0.3
"""In log evidence a row. It favours evenly spread inputs, from which the networks learn more easily."""


def choose_input_scales(
    inputs: InputEncoder, cells: Cells, y: np.ndarray, asked: Sequence[bool | None]
) -> InputEncoder:
    """Takes skewed inputs off their log scales, if the targets are simpler in the inputs as they are."""
    if not inputs.log_floor.any():
        return inputs
    plain, sample = inputs.without_logs(cells), np.random.default_rng(0).permutation(len(y))[:SAMPLE_ROWS]
    encoded = [(each.encode(cells.rows(sample)), each.origins) for each in (inputs, plain)]
    designs, gains = distinct_rows(encoded[0][0].numpy()), []
    for target in np.unique(np.linspace(0, y.shape[1] - 1, VOTING_TARGETS).round().astype(int)):
        if len(rows := trial_rows(y[sample, target], designs)):
            values = y[sample[rows], target]
            logs = _open_scales(values, asked[target])
            surprises = [
                min(each.surprise for each in try_scales(x[rows], origins, values, logs))
                for x, origins in encoded
            ]
            gains.append(surprises[0] - surprises[1])
    return plain if gains and np.mean(gains) > INPUT_MARGIN else inputs


def _open_scales(values: np.ndarray, asked: bool | None) -> list[bool]:
    if asked is False or not allows_log(values):
        return [False]
    return [True] if asked or spans_decades(values) else [False, True]


def choose_logs(
    asked: Sequence[bool | None],
    x: Tensor,
    origins: Tensor | None,
    y: np.ndarray,
    groups: np.ndarray,
    earlier: np.ndarray | None = None,
) -> list[bool]:
    """What the user `asked` for stands. Otherwise a quadratic's choice goes on trial.

    In a warm start the `earlier` choice does, since a change of scale costs the earlier weights.
    """
    chosen, tried = [], sum(each is None for each in asked) <= MAX_TRIED_TARGETS
    for target, (log, values) in enumerate(zip(asked, y.T, strict=True)):
        if log is None:
            known = slice(None) if np.isfinite(values).all() else np.isfinite(values)
            log = wants_log(x.numpy()[known], values[known]) if earlier is None else earlier[target]
            log = bool(log and values[known].min() > 0)
            log = prefers_log(x, origins, values, groups, log) if tried else log
        chosen.append(bool(log))
    return chosen
