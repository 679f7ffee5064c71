"""The compiled loops over particles and turns. Coordinates are the rows x, px, y, py, ζ, pζ of an array."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np

from caveat.aperture.kernel.lanes import WIDTH, load, spread, store
from caveat.aperture.kernel.maps import beyond, inlined, passage

REACH, AMPLITUDE = 6, 7
"""The rows of working space under the coordinates."""

SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def compiled(function: Callable) -> Any:
    # numba renews its cache only when a function's own file changes, so the name stands for the other files.
    function.__qualname__ += f"_{WIDTH}_{hashlib.sha256(SOURCES).hexdigest()[:12]}"
    # The loops allocate nothing, so their arrays need no reference counts.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
    dispatcher = numba.njit(**options)(function)
    # numba raises this where it finds no folder to write in. Each process then compiles for itself.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher


def blocks(coordinates: np.ndarray) -> np.ndarray:
    """The coordinates with working rows, and padded to whole blocks."""
    count = coordinates.shape[1]
    state = np.zeros((8, -(-count // WIDTH) * WIDTH))
    state[:6, :count] = coordinates
    return state


@compiled
def advance(codes: Any, c: Any, at: int, beta0: float, before: Any, after: Any, count: int) -> int:
    """Takes the first `count` particles through `codes`; gives where the next coefficients start."""
    end = at
    for i in range(0, count, WIDTH):
        transverse = load(before, 0, i), load(before, 1, i), load(before, 2, i), load(before, 3, i)
        start = (*transverse, load(before, 4, i), load(before, 5, i))
        coordinates, reach, end = passage(codes, c, at, beta0, start)
        for row in range(6):
            store(after, row, i, coordinates[row])
        store(after, REACH, i, reach)
    return end


@compiled
def record(codes: Any, c: Any, beta0: float, state: Any, stride: int, seen: Any) -> None:
    """Fills `seen[step, row, particle]` after each `stride` operations, going round as often as it takes."""
    at = first = np.intp(0)
    for step in range(len(seen)):
        at = advance(codes[first : first + stride], c, at, beta0, state, state, seen.shape[2])
        first += stride
        if first >= len(codes):
            at = first = np.intp(0)
        for row in range(seen.shape[1]):
            for i in range(seen.shape[2]):
                seen[step, row, i] = state[row, i]


@compiled
def locate(codes: Any, c: Any, beta0: float, limit: float, state: Any, operation: Any, final: Any) -> None:
    """Notes the first operation of a turn that takes each particle beyond `limit`, and where it leaves it."""
    at = np.intp(0)
    for step in range(len(codes)):
        at = advance(codes[step : step + 1], c, at, beta0, state, state, len(operation))
        for i in range(len(operation)):
            if operation[i] < 0 and (step == len(codes) - 1 or _beyond(state, i, limit)):
                operation[i] = step
                for row in range(6):
                    final[row, i] = state[row, i]


@inlined
def _beyond(state: Any, i: int, limit: float) -> bool:
    return beyond(state[0, i], state[2, i], state[REACH, i], limit)


@compiled
def survive(
    codes: Any,
    c: Any,
    beta0: float,
    limit: float,
    normalise: Any,
    thresholds: Any,
    state: Any,
    spare: Any,
    ids: Any,
    alive: int,
    first_turn: int,
    last_turn: int,
    times: Any,
    final: Any,
) -> int:
    """Tracks the first `alive` particles of `state`, which stay packed at the front; gives how many are left.

    `times[k, id]` is lowered to the turns completed before the amplitude `normalise` · (coordinates, 1) first
    passed `thresholds[k]`, and its last row to those before |x| or |y| passed `limit`. `final[:, id]` gets a
    lost particle's coordinates at the start of its last turn.
    """
    for turn in range(first_turn, last_turn):
        advance(codes, c, np.intp(0), beta0, state, spare, alive)
        for i in range(0, alive if len(thresholds) else 0, WIDTH):
            square = spread(0.0)
            for row in range(len(normalise)):
                normalised = spread(normalise[row, 6])
                for column in range(6):
                    normalised = normalised + normalise[row, column] * load(spare, column, i)
                square = square + normalised * normalised
            store(spare, AMPLITUDE, i, square)
        for i in range(alive - 1, -1, -1):
            lost = _beyond(spare, i, limit)
            for k in range(len(thresholds)):
                if lost or spare[AMPLITUDE, i] > thresholds[k] ** 2:
                    times[k, ids[i]] = min(times[k, ids[i]], turn)
            if lost:
                times[len(thresholds), ids[i]] = turn
                alive -= 1
                for row in range(6):
                    final[row, ids[i]] = state[row, i]
                    spare[row, i] = spare[row, alive]
                ids[i] = ids[alive]
        for i in range(0, alive, WIDTH):
            for row in range(6):
                store(state, row, i, load(spare, row, i))
    return alive
