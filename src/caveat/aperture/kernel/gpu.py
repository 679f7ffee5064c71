"""The loop over turns on an NVIDIA GPU: the same maps as on the CPU, and one particle in each thread."""

import warnings
from typing import Any

import numpy as np
from numba import cuda

from caveat.aperture.kernel.maps import beyond, passage

THREADS = 32
"""In a block. One warp, so that a few thousand particles spread over all the multiprocessors."""
WORK_IN_A_LAUNCH = 1e11
"""Coefficients × particles × turns. Between launches Ctrl-C is heard, and lost particles are dropped."""
IDLE_BELOW = 4096
"""Fewer particles than this are taken to need as long as this many."""


def survive(ring: tuple, coordinates: np.ndarray, turns: int) -> tuple[np.ndarray, np.ndarray]:
    """What `Program.survive` gives. `ring` is the first six arguments of `loops.survive`."""
    codes, coefficients, beta0, limit, normalise, thresholds = ring
    # The simulator's sums take the type of the codes, and would overflow a byte.
    ring = *map(cuda.to_device, (codes.astype(np.int32), coefficients, normalise, thresholds)), beta0, limit
    final = np.array(coordinates, dtype=float)
    times = np.full((len(thresholds) + 1, final.shape[1]), turns, dtype=np.int64)
    done = 0
    while done < turns and len(alive := np.flatnonzero(times[-1] == turns)):
        work = (len(coefficients) + 100) * max(len(alive), IDLE_BELOW)
        until = min(turns, done + 1 + int(WORK_IN_A_LAUNCH / work))
        state, lasted = (cuda.to_device(each.take(alive, axis=1)) for each in (final, times))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size .* GPU under-utilization")
            track[-(-len(alive) // THREADS), THREADS](*ring, done, until, state, lasted)
        final[:, alive], times[:, alive], done = state.copy_to_host(), lasted.copy_to_host(), until
    return times, final


@cuda.jit
def track(
    codes: Any,
    c: Any,
    normalise: Any,
    thresholds: Any,
    beta0: float,
    limit: float,
    first_turn: int,
    last_turn: int,
    state: Any,
    times: Any,
) -> None:
    """Moves `state` on and lowers `times`. A lost particle stays at the start of its last turn."""
    i: int = cuda.grid(1)  # type: ignore[call-arg]
    if i >= state.shape[1]:
        return
    before = state[0, i], state[1, i], state[2, i], state[3, i], state[4, i], state[5, i]
    for turn in range(first_turn, last_turn):
        after, reach, _ = passage(codes, c, 0, beta0, before)
        lost = beyond(after[0], after[2], reach, limit)
        square = 0.0
        for row in range(len(normalise) if len(thresholds) else 0):
            normalised = normalise[row, 6]
            for column in range(6):
                normalised += normalise[row, column] * after[column]
            square += normalised * normalised
        for k in range(len(thresholds)):
            if lost or square > thresholds[k] ** 2:
                times[k, i] = min(times[k, i], turn)
        if lost:
            times[len(thresholds), i] = turn
            break
        before = after
    for row in range(6):
        state[row, i] = before[row]
