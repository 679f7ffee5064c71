"""A campaign while it holds its folder and its workers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from caveat.campaigns.ledger import BUDGETED, WAITING, Ledger
from caveat.campaigns.models import Models
from caveat.campaigns.plan import MIN_ROWS, Plan
from caveat.campaigns.points import Origin, point_keys
from caveat.campaigns.running import Runner
from caveat.io.progress import say, stage
from caveat.io.writing import write_table


@dataclass(frozen=True)
class Session:
    plan: Plan
    origin: Origin
    ledger: Ledger
    runner: Runner
    models: Models
    progress: bool

    def simulate(self, keys: pd.Series) -> pd.DataFrame:
        """Runs those points, even if they failed before, and gives the table of all."""
        if len(keys):
            points = self.ledger.points()
            with stage(f"Simulating {len(keys):,} points", self.progress) as advance:
                jobs = {key: (key, points[key]) for key in keys}
                self.runner.run(
                    jobs, self.ledger.results, lambda _: advance(1 / len(jobs)), retry_failed=True
                )
        table = self.ledger.table()
        write_table(table, self.ledger.folder / "results.csv")
        return table

    def catch_up(self) -> pd.DataFrame:
        """Runs what was planned, as far as the budget reaches, which may since have been lowered."""
        table = self.ledger.table()
        runs = table[table.origin.isin(BUDGETED)]
        waiting = runs.simulation[runs.status == WAITING]
        return self.simulate(waiting.head(max(self.plan.budget - len(runs) + len(waiting), 0)))

    def keys(self, points: pd.DataFrame) -> np.ndarray:
        return point_keys(points[self.origin.names], self.origin.labels)

    def unseen(self, points: pd.DataFrame) -> pd.DataFrame:
        """Each of the points that are complete and were never planned, once."""
        keys = pd.Index(self.keys(points))
        return points[~keys.isin(self.keys(self.ledger.table())) & ~keys.duplicated() & (keys != 0)]

    def can_learn(self, rows: pd.DataFrame) -> bool:
        return bool(rows[self.plan.targets].count().min() >= MIN_ROWS)

    def say(self, message: str) -> None:
        say(message, self.progress)
