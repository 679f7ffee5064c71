"""Jobs on this machine: a thread for each worker process waits for its answer."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice

from caveat.campaigns.running.outcome import Outcome
from caveat.campaigns.running.pool import WorkerPool


class Local:
    def __init__(self, pool: WorkerPool, workers: int) -> None:
        self.pool, self.workers = pool, workers

    def run(self, jobs: Iterator[tuple[str, bytes]], store: Callable[[list[Outcome]], None]) -> None:
        stopped = threading.Event()
        running: set[Future[Outcome]] = set()
        with ThreadPoolExecutor(self.workers) as threads:
            try:
                while True:
                    # A worker's next job waits until its last is stored, so a kill costs it one job at most.
                    for key, job in islice(jobs, self.workers - len(running)):
                        running.add(threads.submit(self.pool.run, key, job, stopped.is_set))
                    if not running:
                        return
                    finished, running = wait(running, return_when=FIRST_COMPLETED)
                    store([each.result() for each in finished if not each.exception()])
                    for each in finished:
                        each.result()
            finally:
                stopped.set()

    def close(self) -> None:
        self.pool.dismiss()
