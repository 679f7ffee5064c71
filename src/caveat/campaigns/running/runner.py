"""Runs the jobs that a folder has no outcome for yet."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import cloudpickle

from caveat.campaigns.running.local import Local
from caveat.campaigns.running.outcome import Outcome
from caveat.campaigns.running.pool import WorkerPool
from caveat.campaigns.running.process import thread_limits
from caveat.campaigns.running.results import Results
from caveat.errors import CaveatError
from caveat.extras import require

if TYPE_CHECKING:
    from caveat.campaigns.running.cluster import Cluster


class Runner:
    """A context in which worker processes live on from one `run` to the next.

    `simulate(job)` returns a mapping, a data frame, or the pair of them. Each process unpickles it once.
    `workers` is the number of local processes, by default one a core; `threads` is what each may use, by
    default its share of the cores, unless the environment sets a count. `scheduler` takes their place: a
    Dask scheduler's address, its JSON file, or a cluster object. `timeout` is in seconds for one job.
    """

    def __init__(
        self,
        simulate: Callable[[Any], Any],
        *,
        workers: int | None = None,
        threads: int | None = None,
        scheduler: Any = None,
        timeout: float | None = None,
    ) -> None:
        for name, value in {"workers": workers, "threads": threads, "timeout": timeout}.items():
            if value is not None and not value > 0:
                raise CaveatError(f"{name} must be positive; got {value}.")
        if os.name != "posix":
            raise CaveatError("Running simulations needs Linux, macOS or WSL.")
        simulation = _pickled(simulate, "The simulation")
        self._place: Local | Cluster
        if scheduler is None:
            workers = workers or usable_cores()
            limits = thread_limits(threads or max(1, usable_cores() // workers), overriding=bool(threads))
            self._place = Local(WorkerPool(simulation, limits, timeout), workers)
        elif workers or threads:
            raise CaveatError("Give either a scheduler or a number of local workers; got both.")
        else:
            require("cluster", "distributed")
            from caveat.campaigns.running import cluster

            self._place = cluster.Cluster(scheduler, simulation, timeout)

    @property
    def workers(self) -> int:
        """How many jobs can run at once just now."""
        return self._place.workers

    def run(
        self,
        jobs: Mapping[str, Any],
        results: Results,
        on_outcome: Callable[[Outcome], object] | None = None,
        *,
        retry_failed: bool = False,
    ) -> None:
        """Returns when every job has an outcome in `results`. `on_outcome` sees each new one, once stored."""
        if wrong := [key for key in jobs if not isinstance(key, str)]:
            raise CaveatError(f"The keys of jobs must be text; got {wrong[0]!r}.")
        settled = {key for key, status in results.statuses().items() if status == "done" or not retry_failed}

        def store(outcomes: list[Outcome]) -> None:
            results.add(outcomes)
            if on_outcome:
                for outcome in outcomes:
                    on_outcome(outcome)

        self._place.run(((key, _pickled(jobs[key], "A job")) for key in jobs if key not in settled), store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._place.close()


def usable_cores() -> int:
    """Within the limits that a batch system or a container sets."""
    from joblib import cpu_count

    return int(cpu_count())


def _pickled(value: Any, name: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise CaveatError(f"{name} must be picklable, to reach the workers; got: {error}.") from None
