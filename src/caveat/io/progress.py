"""Progress on standard error: a bar in a terminal or notebook, an occasional line in a log."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import Progress

Advance = Callable[[float], None]
"""Takes the share of a stage that has just been done."""

SECONDS_BEFORE_BAR = 0.5
SECONDS_BETWEEN_LINES = 10.0


_DEADLINE = ContextVar("deadline", default=math.inf)


class OutOfTime(Exception):
    """Raised in a stage that advances past the `deadline`."""


@contextmanager
def deadline(moment: float) -> Iterator[None]:
    """`moment` is on the clock of `time.monotonic`."""
    token = _DEADLINE.set(moment)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def _check_time(share: float) -> None:
    if time.monotonic() > _DEADLINE.get():
        raise OutOfTime


def ignore(share: float) -> None:
    """Stands for `Advance` where nobody watches."""


def part(advance: Advance, size: float) -> Advance:
    """For a piece of work that is `size` of its stage."""
    return lambda share: advance(share * size)


def say(message: str, shown: bool = True) -> None:
    if shown:
        Console(stderr=True).print(message, highlight=False, markup=False, emoji=False, soft_wrap=True)


@contextmanager
def stage(description: str, shown: bool = True) -> Iterator[Advance]:
    if not shown:
        yield _check_time
        return
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task(description, total=1.0)
    due = time.monotonic() + (SECONDS_BEFORE_BAR if live else SECONDS_BETWEEN_LINES)
    done = 0.0

    def advance(share: float) -> None:
        nonlocal due, done
        _check_time(share)
        done += share
        if time.monotonic() < due:
            return
        if live:
            bar.start()
            bar.update(task, completed=done)
        else:
            console.print(f"{description}: {done:.0%}", highlight=False)
            due = time.monotonic() + SECONDS_BETWEEN_LINES

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
