"""Progress on standard error: a bar in a terminal or notebook, an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

Advance = Callable[[float], None]
"""Takes the share of a stage that has just been done."""

SECONDS_BEFORE_BAR = 0.5
SECONDS_BETWEEN_LINES = 10.0


def ignore(share: float) -> None:
    """Stands for `Advance` where nobody watches."""


def part(advance: Advance, size: float) -> Advance:
    """For a piece of work that is `size` of its stage."""
    return lambda share: advance(share * size)


@contextmanager
def stage(description: str, shown: bool = True) -> Iterator[Advance]:
    if not shown:
        yield ignore
        return
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task(description, total=1.0)
    due = time.monotonic() + (SECONDS_BEFORE_BAR if live else SECONDS_BETWEEN_LINES)
    done = 0.0

    def advance(share: float) -> None:
        nonlocal due, done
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
