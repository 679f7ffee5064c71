"""The campaign that users hold."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from caveat.campaigns.command import Command
from caveat.campaigns.gate import answer_columns, answer_queries
from caveat.campaigns.ledger import FORMAT, OWN_COLUMNS, Ledger
from caveat.campaigns.models import Models, fit_options
from caveat.campaigns.plan import MIN_ROWS, Plan
from caveat.campaigns.points import columns_of, origin_of, point_keys, table_digest, typed_like
from caveat.campaigns.rounds import run_rounds
from caveat.campaigns.running import Runner
from caveat.campaigns.session import Session
from caveat.campaigns.simulator import Simulation, Simulator, name_of
from caveat.campaigns.status import Status, read_status
from caveat.encoding.targets import read_targets
from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL
from caveat.io.files import PathLike
from caveat.io.folders import work_folder
from caveat.io.frames import as_frame
from caveat.options import Tolerance
from caveat.surrogate import Surrogate


class Campaign:
    """Simulates, learns and chooses what to simulate next, in a folder from which it can always resume.

    Parameters
    ----------
    simulator
        A `Command`, or a function from a dictionary of inputs to a dictionary of outputs. A number, or a
        sequence in the order of `targets`, will do as well.
    inputs
        For each input, (low, high), (low, high, step), a list of values, or one fixed value. Or a data
        frame of candidates.
    budget
        The most simulations to run, check rows and failures included. Raise it to go on.
    target_error
        An RMSE at which to stop sooner: one for all targets, or a dictionary by name.
    start
        A table of results that you already have. They cost nothing of the budget.
    initial, batch
        The size of the first design, and of each later round. None follows the budget.
    checks
        How many random rows measure the error and calibrate the bars. None: a fifth of the budget, up to 200.
    rule
        "diverse", "variance" or "random".
    surrogate
        Options of `Surrogate`.
    version
        Your label for the simulator's code. A folder refuses to go on under another.
    workers, scheduler, timeout
        Local processes, by default one a core; or a Dask scheduler; and the seconds that one run may take.
    """

    def __init__(
        self,
        folder: PathLike,
        simulator: Simulator,
        inputs: Mapping[str, Any] | pd.DataFrame,
        targets: str | Sequence[str],
        *,
        budget: int = 0,
        target_error: float | Mapping[str, float] | None = None,
        start: pd.DataFrame | None = None,
        initial: int | None = None,
        batch: int | None = None,
        checks: int | None = None,
        rule: str = "diverse",
        surrogate: Mapping[str, Any] | None = None,
        seed: int = 0,
        version: str | int | None = None,
        workers: int | None = None,
        scheduler: Any = None,
        timeout: float | None = None,
        progress: bool = True,
    ) -> None:
        self.plan = Plan.check({name: value for name, value in locals().items() if name in Plan.model_fields})
        self.plan.target_errors()
        self.folder, self.simulator, self.scheduler, self.progress = (
            Path(folder),
            simulator,
            scheduler,
            progress,
        )
        self._origin = origin_of(inputs, self.plan.targets)
        columns = [*self._origin.names, *self.plan.targets, *OWN_COLUMNS]
        if clash := [name for name in columns if not isinstance(name, str) or columns.count(name) > 1]:
            raise CaveatError(
                f"Inputs and targets need names of their own, and none of {', '.join(OWN_COLUMNS)}; "
                f"got {clash[0]!r}."
            )
        if isinstance(simulator, Command):
            simulator.check(self._origin.names, local=scheduler is None)
            if timeout is None:
                raise CaveatError("A command needs a timeout, in seconds for one run; got none.")
        self._start = None if start is None else self._read_start(as_frame(start, "x"))
        self._options = fit_options(
            self._origin, self.plan.targets, {"random_state": self.plan.seed, **(surrogate or {})}
        )
        self._checked = False
        self._settings = {
            "campaign_format": FORMAT,
            "simulator": name_of(simulator),
            "version": version,
            "input_names": self._origin.names,
            "inputs": self._origin.fingerprint(),
            "targets": self.plan.targets,
            "start": None if self._start is None else table_digest(self._start),
        }

    def run(self, retry_failed: bool = False) -> Surrogate:
        """Goes on until the budget or the target error is reached, and gives the final model."""
        plan, existing = self.plan, 0 if self._start is None else len(self._start)
        least = plan.check_count + max(
            plan.initial_count(len(self._origin.names), existing), MIN_ROWS - existing
        )
        if plan.budget < least:
            raise CaveatError(
                f"The budget must cover the checks and the first design, {least} in all; got {plan.budget}."
            )
        with self._session() as session:
            return run_rounds(session, retry_failed)

    def answer(
        self,
        queries: Any,
        tolerance: Tolerance,
        level: float = DEFAULT_LEVEL,
        model: Surrogate | None = None,
        retry_failed: bool = False,
    ) -> pd.DataFrame:
        """The trust gate. A query that is not "trusted" within `tolerance` is simulated, and its result kept.

        Gives the inputs, each target with `_lower` and `_upper`, `source` and `reason`. The campaign's model
        learns from the new results when it is next needed. Another `model` may stand in for it.
        """
        if clash := set(self._origin.names) & set(answer_columns(self.plan.targets)):
            raise CaveatError(f"The answers have a column {clash.pop()!r}; got an input of that name too.")
        if isinstance(queries, Mapping):
            queries = pd.DataFrame(queries if any(map(np.ndim, queries.values())) else [queries])
        given = as_frame(queries, "x")
        points = typed_like(given, self._origin)
        with self._session() as session:
            answers = answer_queries(session, points, tolerance, level, model, retry_failed)
        return pd.concat([points, answers], axis=1).set_axis(given.index)

    def status(self) -> Status:
        """Its state, all results so far, and the learning curve."""
        return read_status(self.folder)

    @contextmanager
    def _session(self) -> Iterator[Session]:
        plan, simulation = (
            self.plan,
            Simulation(self.simulator, self.plan.targets, self.folder.absolute() / "runs"),
        )
        with (
            Runner(
                simulation, workers=plan.workers, scheduler=self.scheduler, timeout=plan.timeout
            ) as runner,
            work_folder(self.folder, self._settings) as folder,
        ):
            ledger = Ledger(folder)
            ledger.check_whole()
            # Once, before anything is added: a simulator may know results that are not its own.
            if not self._checked and hasattr(self.simulator, "check_campaign"):
                self.simulator.check_campaign(folder, ledger.table())
            self._checked = True
            if self._start is not None:
                ledger.keep_start(self._start)
            yield Session(
                plan,
                self._origin,
                ledger,
                runner,
                Models(ledger, self._options, self.progress),
                self.progress,
            )

    def _read_start(self, table: pd.DataFrame) -> pd.DataFrame:
        start = typed_like(table, self._origin)
        if (incomplete := point_keys(start, self._origin.labels) == 0).any():
            raise CaveatError(
                f"Every input needs a value in the start table; data row {incomplete.argmax() + 1} lacks one."
            )
        start[self.plan.targets] = read_targets(columns_of(table, self.plan.targets))
        return start
