"""However a command ends, it says at most one thing, and has cleaned up after itself."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from caveat.errors import CaveatError, CaveatWarning

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def run_app(app: Callable[[], None]) -> None:
    with warnings.catch_warnings(), _unwinding_on_signals():
        warnings.simplefilter("default", CaveatWarning)
        warnings.showwarning = _show_once(set())
        try:
            app()
        except CaveatError as error:
            sys.exit(f"Error: {error}")
        except MemoryError:
            sys.exit("Error: this machine has too little memory for the table.")
        except OSError as error:
            # Python would report the same failure again when it flushes standard output at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.exit(f"Error: {error}".replace(f"[Errno {error.errno}] ", ""))


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """A batch system's SIGTERM acts like Ctrl-C, so that temporary files go and workers are stopped."""
    received = []

    def stop(number: int, _: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    # Under nohup, or in the background, a signal stays ignored.
    before = {n: signal.signal(n, stop) for n in _STOPS if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    except BaseException:
        # A library that is interrupted, above all while it loads, may raise anything in its place.
        if received:
            sys.exit(128 + received[0])
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _show_once(shown: set[str]) -> Callable[..., None]:
    """Python forgets what it has shown whenever a library changes the filters, as for each block of rows."""

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            typer.echo(f"Warning: {message}", err=True)

    return show
