"""The life of a worker process: load the simulation once, then answer one job after another."""

import pickle
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from caveat.campaigns.running.outcome import Outcome, SimulationError
from caveat.errors import CaveatError

REASON_CHARACTERS = 2000


def serve(descriptor: int) -> None:
    with suppress(EOFError, ConnectionError):
        _answer(Connection(descriptor))


def _answer(connection: Connection) -> None:
    try:
        simulate = pickle.loads(connection.recv())
    except Exception as error:
        connection.send(_reason(error))
        return
    connection.send("")
    while True:
        connection.send(_attempt(simulate, *connection.recv()))


def _attempt(simulate: Callable[[Any], Any], key: str, job: bytes) -> Outcome:
    start = time.monotonic()
    try:
        return Outcome.of(key, simulate(pickle.loads(job)), time.monotonic() - start)
    except (Exception, SystemExit) as error:
        return Outcome(key, "failed", _reason(error), time.monotonic() - start)
    finally:
        sys.stdout.flush()


def _reason(error: BaseException) -> str:
    text = str(error)[:REASON_CHARACTERS].encode(errors="replace").decode()
    if isinstance(error, SimulationError | CaveatError):
        return text
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {text} ({place.filename}, line {place.lineno})"
