"""Which targets are modelled as their logarithms."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from caveat.encoding.log_scale import wants_log
from caveat.methods.gp.target_scale import prefers_log

MAX_TRIED_TARGETS = 12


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
