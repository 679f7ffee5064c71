"""Shares torch's threads among independent jobs. Within one job, small matrices cannot keep two busy."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from threading import Barrier, BrokenBarrierError, Event, Lock

import torch

from caveat.io.progress import Advance, part

type Job[Result] = Callable[[Advance], Result]


def in_turn[Result](jobs: Sequence[Job[Result]], costs: Sequence[float], advance: Advance) -> list[Result]:
    return [job(part(advance, cost / sum(costs))) for job, cost in zip(jobs, costs, strict=True)]


def side_by_side[Result](
    jobs: Sequence[Job[Result]], costs: Sequence[float], advance: Advance
) -> list[Result]:
    """The jobs' results, in order. After an error or Ctrl-C, the others end when they next advance."""
    threads = torch.get_num_threads()
    workers = min(threads, len(jobs))
    if workers == 1:
        return in_turn(jobs, costs, advance)
    started, ended, advancing = Barrier(workers + 1), Event(), Lock()

    def take_share() -> None:
        # A thread takes the process's count on first use, which would overwrite one set before.
        torch.get_num_threads()
        torch.set_num_threads(threads // workers)
        with suppress(BrokenBarrierError):
            started.wait()

    def shared_advance(share: float) -> None:
        if ended.is_set():
            raise CancelledError
        with advancing:
            advance(share)

    pool = ThreadPoolExecutor(workers, initializer=take_share)
    try:
        futures = {
            index: pool.submit(
                copy_context().run, jobs[index], part(shared_advance, costs[index] / sum(costs))
            )
            for index in sorted(range(len(jobs)), key=lambda index: -costs[index])
        }
        started.wait()
        # A worker's count has also become the process's, which the user's new threads would take.
        torch.set_num_threads(threads)
        for future in wait(futures.values(), return_when=FIRST_EXCEPTION).done:
            future.result()
        return [futures[index].result() for index in range(len(jobs))]
    finally:
        ended.set()
        started.abort()
        pool.shutdown(cancel_futures=True)
