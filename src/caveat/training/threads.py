"""Shares torch's threads among independent jobs. Within one job, small matrices cannot keep two busy."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextvars import copy_context
from threading import Event, Lock
from typing import TypeVar

import torch

from caveat.progress import Advance, part

Result = TypeVar("Result")
Job = Callable[[Advance], Result]


def side_by_side(jobs: Sequence[Job[Result]], costs: Sequence[float], advance: Advance) -> list[Result]:
    """The jobs' results, in order. After an error or Ctrl-C, the others end when they next advance."""
    threads, shares = torch.get_num_threads(), [cost / sum(costs) for cost in costs]
    workers = min(threads, len(jobs))
    if workers == 1:
        return [job(part(advance, share)) for job, share in zip(jobs, shares, strict=True)]
    ended, in_turn = Event(), Lock()

    def shared_advance(share: float) -> None:
        if ended.is_set():
            raise CancelledError
        with in_turn:
            advance(share)

    def run(index: int) -> Result:
        # A thread takes the process's count on first use, which would overwrite one set before.
        torch.get_num_threads()
        torch.set_num_threads(threads // workers)
        return jobs[index](part(shared_advance, shares[index]))

    pool = ThreadPoolExecutor(workers)
    try:
        longest_first = sorted(range(len(jobs)), key=lambda index: -costs[index])
        futures = {index: pool.submit(copy_context().run, run, index) for index in longest_first}
        for future in wait(futures.values(), return_when=FIRST_EXCEPTION).done:
            future.result()
        return [futures[index].result() for index in range(len(jobs))]
    finally:
        ended.set()
        pool.shutdown(cancel_futures=True)
        # A worker's count is also the one that any later thread starts with.
        torch.set_num_threads(threads)
