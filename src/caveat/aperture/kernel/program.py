"""A ring as the kernel runs it, and the ways to send particles round it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

import numba
import numpy as np

from caveat.aperture.kernel import loops
from caveat.aperture.kernel.devices import check_device
from caveat.aperture.kernel.lanes import WIDTH

CORES: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
"""Those that this process may run on, or as many as the variable NUMBA_NUM_THREADS says."""
WORK_BETWEEN_PAUSES = 2e9
"""Coefficients × particles × turns in one compiled call: a fraction of a second, so that Ctrl-C is heard."""


@dataclass(frozen=True)
class Watch:
    """Amplitudes to watch for: the length of `normalise` · (x, px, y, py, ζ, pζ, 1) after each turn."""

    normalise: np.ndarray
    thresholds: np.ndarray


NO_WATCH = Watch(np.zeros((4, 7)), np.zeros(0))


@dataclass(frozen=True)
class Program:
    codes: np.ndarray
    """[operations, 2]: the code and the multipole order."""
    coefficients: np.ndarray
    beta0: float
    limit: float
    """A particle is lost where |x| or |y| passes this many metres."""

    def turn(self, coordinates: np.ndarray) -> np.ndarray:
        """[6, particles] after one turn, with no losses."""
        return self._record(coordinates, len(self.codes), 1)[0]

    def trace(self, coordinates: np.ndarray) -> np.ndarray:
        """[operations, 6, particles]: the coordinates after each operation of one turn."""
        return self._record(coordinates, 1, len(self.codes))

    def survive(
        self,
        coordinates: np.ndarray,
        turns: int,
        watch: Watch = NO_WATCH,
        threads: int | None = None,
        device: str = "cpu",
    ) -> tuple[np.ndarray, np.ndarray]:
        """The turns completed within each threshold and, last, within the limit: [thresholds + 1, particles].

        Also the final coordinates, which for a lost particle are those at the start of its last turn.
        """
        check_device(device)
        ring = self.codes, self.coefficients, self.beta0, self.limit, watch.normalise, watch.thresholds
        if device == "cuda":
            from caveat.aperture.kernel import gpu

            return gpu.survive(ring, coordinates, turns)
        count = coordinates.shape[1]
        times = np.full((len(watch.thresholds) + 1, count), turns, dtype=np.int64)
        final = np.empty((6, count))
        stop = Event()

        def track(ids: np.ndarray) -> None:
            state = loops.blocks(coordinates[:, ids])
            spare, alive, done = state.copy(), len(ids), 0
            while alive and done < turns and not stop.is_set():
                work = (len(self.coefficients) + 100) * max(alive, WIDTH)
                until = min(turns, done + 1 + int(WORK_BETWEEN_PAUSES / work))
                alive = loops.survive(*ring, state, spare, ids, alive, done, until, times, final)
                done = until
            final[:, ids[:alive]] = state[:6, :alive]

        threads = max(1, min(threads or CORES, -(-count // WIDTH)))
        # Neighbours tend to be lost together, so they are dealt out to different threads.
        with ThreadPoolExecutor(threads) as pool:
            try:
                list(pool.map(track, (np.arange(first, count, threads) for first in range(threads))))
            finally:
                stop.set()
        return times, final

    def losses(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For particles that are lost in the coming turn: after which operation, and at what coordinates."""
        operation, final = np.full(coordinates.shape[1], -1), np.empty(coordinates.shape)
        state = loops.blocks(coordinates)
        loops.locate(self.codes, self.coefficients, self.beta0, self.limit, state, operation, final)
        return operation, final

    def _record(self, coordinates: np.ndarray, stride: int, steps: int) -> np.ndarray:
        seen = np.empty((steps, 6, coordinates.shape[1]))
        loops.record(self.codes, self.coefficients, self.beta0, loops.blocks(coordinates), stride, seen)
        return seen
