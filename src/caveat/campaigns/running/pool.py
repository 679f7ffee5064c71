"""The worker processes of one simulation on one machine, kept between jobs so that they can cache."""

import threading
import time
from collections.abc import Callable

from caveat.campaigns.running.outcome import Outcome
from caveat.campaigns.running.process import WorkerProcess


class WorkerPool:
    """Each calling thread borrows an idle process, or starts one."""

    def __init__(self, simulation: bytes, limits: dict[str, str], timeout: float | None) -> None:
        self.simulation, self.limits, self.timeout = simulation, limits, timeout
        self._idle: list[WorkerProcess] = []
        self._lock = threading.Lock()

    def run(self, key: str, job: bytes, abandoned: Callable[[], bool]) -> Outcome:
        process = self._borrow()
        outcome = process.run(key, job, self.timeout, abandoned)
        with self._lock:
            self._idle.append(process)
        return outcome

    def dismiss(self, idle_seconds: float = 0.0) -> None:
        """Ends the processes that have had no job for so long."""
        with self._lock:
            for process in [each for each in self._idle if time.monotonic() - each.last_used >= idle_seconds]:
                self._idle.remove(process)
                process.close()

    def _borrow(self) -> WorkerProcess:
        with self._lock:
            while self._idle:
                process = self._idle.pop()
                if process.alive:
                    return process
                process.close()
        return WorkerProcess(self.simulation, self.limits)
