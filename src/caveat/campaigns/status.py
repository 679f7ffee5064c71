"""How a campaign stands. Any process may ask while it runs."""

from dataclasses import dataclass

import pandas as pd

from caveat.campaigns.ledger import BUDGETED, START, WAITING, Ledger
from caveat.io.files import PathLike
from caveat.io.folders import has_writer

STATE, CURVE = "state.json", "curve.json"
CURVE_COLUMNS = ["round", "simulations", "rows", "target", "rmse", "rmse_error", "coverage", "checks"]
REASONS_SHOWN = 5
RUN_FOLDER = r"/runs/\d+-\d+/"


@dataclass(frozen=True, repr=False)
class Status:
    state: str
    """"running", "interrupted", "not started", or why it ended."""
    budget: int
    results: pd.DataFrame
    """A row for each point: inputs, targets, `origin`, `status`, `reason`, and any other outputs."""
    curve: pd.DataFrame
    """A row for each round and target: RMSE, its standard error, and coverage at 90 %, on the check rows."""

    @property
    def spent(self) -> int:
        return spent(self.results[self.results.status != WAITING])

    @property
    def counts(self) -> dict[str, int]:
        return dict(self.results.status[self.results.origin != START].value_counts())

    @property
    def failures(self) -> pd.DataFrame:
        """The commonest reasons. Those that differ only in the run's folder count as the first of them."""
        failed = self.results[~self.results.status.isin(["done", WAITING]) & (self.results.origin != START)]
        alike = failed.reason.astype(str).str.replace(RUN_FOLDER, "", regex=True)
        failed = failed.assign(reason=failed.reason.groupby(alike).transform("first"))
        return failed[["status", "reason"]].value_counts().head(REASONS_SHOWN).reset_index()

    def headline(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.counts.items())
        return (
            f"{self.state.capitalize()}: {self.spent:,} of {self.budget:,} simulations"
            + f" ({counts})" * bool(counts)
            + "."
        )

    def latest(self) -> list[str]:
        return [
            f"{line.target}: RMSE {line.rmse:.3g} ± {line.rmse_error:.2g} on {line.checks} random rows, "
            f"{100 * line.coverage:.0f} % of them inside the 90 % interval."
            for line in self.curve[self.curve["round"] == self.curve["round"].max()].itertuples()
        ]

    def __repr__(self) -> str:
        lines = [
            self.headline(),
            *(f"{count} × {status}: {reason}" for status, reason, count in self.failures.values),
        ]
        if len(self.curve):
            lines += ["", self.curve.to_string(index=False, float_format="{:.3g}".format)]
        return "\n".join(lines)


def read_status(folder: PathLike) -> Status:
    """Of the campaign in `folder`, from its files alone, none of which it changes."""
    ledger = Ledger(folder)
    # A run may start or end meanwhile, so its writer is looked for on both sides of its state.
    alive = has_writer(ledger.folder)
    stored = ledger.read(STATE, {"state": "not started", "budget": 0})
    interrupted = stored["state"] == "running" and not (alive or has_writer(ledger.folder))
    state = "interrupted" if interrupted else stored["state"]
    return Status(
        state, stored["budget"], ledger.table(), pd.DataFrame(ledger.read(CURVE), columns=CURVE_COLUMNS)
    )


def spent(table: pd.DataFrame) -> int:
    return int(table.origin.isin(BUDGETED).sum())
