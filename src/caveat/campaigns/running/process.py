"""One worker process, which can be killed with all that it started, and never outlives its owner."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from multiprocessing import Pipe
from typing import Any

from caveat.campaigns.running.outcome import Outcome
from caveat.errors import CaveatError

SECONDS_BETWEEN_CHECKS = 0.1
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
# Waits for its input to close, which the system does when the owner dies, then kills its own process group.
# A thread of the worker could not: a simulation in compiled code may hold the interpreter for hours.
WATCHDOG = ("/bin/sh", "-c", "trap '' HUP; read _; kill -s KILL 0")
# The owner's import path goes by argument. In PYTHONPATH it would reach any other Python that a job starts.
SERVE = (
    "import sys; sys.path[:] = sys.argv[2:]; del sys.argv[2:]; "
    "from caveat.campaigns.running.serving import serve; serve(int(sys.argv.pop()))"
)


def thread_limits(threads: int, overriding: bool = False) -> dict[str, str]:
    return {name: str(threads) for name in THREAD_LIMITS if overriding or name not in os.environ}


class WorkerProcess:
    """A fresh interpreter, not a fork: it inherits no threads and does not run the user's script again."""

    def __init__(self, simulation: bytes, limits: dict[str, str]) -> None:
        self._unsent: bytes | None = simulation
        self.last_used = time.monotonic()
        self._watchdog = subprocess.Popen(WATCHDOG, stdin=subprocess.PIPE, process_group=0)
        self._connection, theirs = Pipe()
        path = map(os.path.abspath, sys.path)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", SERVE, str(theirs.fileno()), *path],
                stdin=subprocess.DEVNULL,
                stdout=2,  # What a simulation prints is a message, not a result.
                pass_fds=[theirs.fileno()],
                process_group=self._watchdog.pid,
                env=os.environ | limits,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, key: str, job: bytes, timeout: float | None, abandoned: Callable[[], bool]) -> Outcome:
        """The time limit starts once the simulation is loaded. A process that overruns it is killed."""
        self._load(abandoned)
        start = time.monotonic()
        try:
            return self._ask((key, job), timeout, abandoned)
        except TimeoutError:
            return Outcome(key, "timeout", f"No result within {timeout:g} s.", time.monotonic() - start)
        except EOFError, OSError:
            return Outcome(key, "crashed", f"The process {self._ending()}.", time.monotonic() - start)
        finally:
            self.last_used = time.monotonic()

    def close(self) -> None:
        if not self._connection.closed:
            self._connection.close()
            self._watchdog.communicate()
            self._process.kill()  # In case the simulation has left the group.
            self._process.wait()

    def _load(self, abandoned: Callable[[], bool]) -> None:
        if self._unsent is None:
            return
        try:
            problem = self._ask(self._unsent, None, abandoned)
        except EOFError, OSError:
            problem = f"the process {self._ending()}"
        self._unsent = None
        if problem:
            self.close()
            raise CaveatError(f"The workers must be able to load the simulation; got: {problem}")

    def _ask(self, message: Any, timeout: float | None, abandoned: Callable[[], bool]) -> Any:
        start = time.monotonic()
        try:
            self._connection.send(message)
            while not self._connection.poll(SECONDS_BETWEEN_CHECKS):
                if abandoned():
                    raise CancelledError
                if timeout is not None and time.monotonic() - start > timeout:
                    raise TimeoutError
                # A child of the dead process may be holding the connection open.
                if not self.alive and not self._connection.poll():
                    raise EOFError
            return self._connection.recv()
        except BaseException:
            self.close()
            raise

    def _ending(self) -> str:
        return ending(self._process.wait())


def ending(code: int) -> str:
    return f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
