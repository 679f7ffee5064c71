"""Jobs on a Dask cluster that the user has started.

Dask runs a task in a thread, which cannot be killed and whose crash takes other tasks with it. So each task
hands its job to a worker process, as on one machine, and time limits and crashes mean the same everywhere.
"""

import os
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed, get_worker
from distributed.comm import CommClosedError

from caveat.campaigns.running.outcome import Outcome
from caveat.campaigns.running.pool import WorkerPool
from caveat.campaigns.running.process import thread_limits
from caveat.errors import CaveatError

BACKLOG = 1000
"""Tasks queued beyond the cluster's threads: enough for an adaptive cluster to see that it should grow."""
SECONDS_TO_CONNECT = 10
SECONDS_BEFORE_DISMISSAL = 60.0

_pools: dict[str, WorkerPool] = {}
"""On a Dask worker: the pool of each driver that has sent it work."""


class Cluster:
    def __init__(self, scheduler: Any, simulation: bytes, timeout: float | None) -> None:
        is_file = isinstance(scheduler, str | os.PathLike) and os.fspath(scheduler).endswith(".json")
        if is_file and not os.path.isfile(scheduler):
            raise CaveatError(f"The scheduler file must exist; got {scheduler}.")
        where = {"scheduler_file": os.fspath(scheduler)} if is_file else {"address": scheduler}
        try:
            self._client = Client(**where, timeout=SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise CaveatError(f"Cannot reach a Dask scheduler at {scheduler}: {error}.") from None
        self._driver = secrets.token_hex(8)
        self._shared = (self._driver, simulation, timeout)

    @property
    def workers(self) -> int:
        with self._reaching():
            return sum(self._client.nthreads().values())

    def run(self, jobs: Iterator[tuple[str, bytes]], store: Callable[[list[Outcome]], None]) -> None:
        running: dict[Future, str] = {}
        arrivals = as_completed(loop=self._client.loop)
        most = self.workers + BACKLOG
        try:
            while True:
                for key, job in islice(jobs, most - len(running)):
                    name = f"caveat-{secrets.token_hex(16)}"
                    with self._reaching():
                        future = self._client.submit(_task, *self._shared, key.encode(), job, key=name)
                    running[future] = key
                    arrivals.add(future)
                if not running:
                    return
                future = next(arrivals)
                with self._reaching():
                    outcome = _outcome(future, running[future])
                # While a future is held, Dask would compute it again if its worker died.
                future.release()
                del running[future]
                store([outcome])
        finally:
            for future in running:
                future.release()

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.run(_dismiss, self._driver, on_error="ignore")
        self._client.close()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """A client that has lost its scheduler raises errors of many kinds, by how long ago that was."""
        try:
            yield
        except CaveatError:
            raise
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or self._client.status != "running":
                raise CaveatError(
                    "The Dask scheduler is gone. Finished results are kept; run again."
                ) from None
            raise CaveatError(
                "Dask could not run a job. The scheduler and every worker need this version of caveat; "
                f"got {type(error).__name__}: {error}"
            ) from error


def _outcome(future: Future, key: str) -> Outcome:
    try:
        return future.result()
    except KilledWorker:
        return Outcome(key, "crashed", "Every Dask worker that took this job died.")


def _task(driver: str, simulation: bytes, timeout: float | None, key: bytes, job: bytes) -> Outcome:
    """`key` is in bytes because Dask would replace text that happens to name a task."""
    for other in [pool for name, pool in list(_pools.items()) if name != driver]:
        other.dismiss(SECONDS_BEFORE_DISMISSAL)  # Its driver may have been killed.
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    pool = _pools.setdefault(driver, WorkerPool(simulation, thread_limits(1), timeout))
    return pool.run(key.decode(), job, abandoned=lambda: task is None or task.state == "cancelled")


def _dismiss(driver: str) -> None:
    if pool := _pools.pop(driver, None):
        pool.dismiss()
