"""A campaign's folder: each point is written down before it is simulated, each outcome as it arrives."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from caveat.campaigns.running import Results
from caveat.errors import CaveatError
from caveat.io.files import PathLike, whole_file
from caveat.io.folders import read_settings

FORMAT = 1
START, INITIAL, CHECK, CHOSEN, QUERY = "start", "initial", "check", "chosen", "query"
"""Where a row came from: the user's table, the first design, the random sample, the rule, the trust gate."""
BUDGETED = (INITIAL, CHECK, CHOSEN)
WAITING = "waiting"
OWN_COLUMNS = ["simulation", "origin", "status", "reason", "seconds"]


class Ledger:
    """Reading takes no lock, since each file is written whole."""

    def __init__(self, folder: PathLike) -> None:
        self.folder, settings = Path(folder), read_settings(folder)
        if settings.get("campaign_format") != FORMAT:
            raise CaveatError(
                f"{folder} must hold a campaign of format {FORMAT}; got {settings.get('campaign_format')}."
            )
        self.inputs, self.targets = settings["input_names"], settings["targets"]
        self.results = Results(folder)

    def plan(self, points: pd.DataFrame, origin: str) -> None:
        (self.folder / "batches").mkdir(exist_ok=True)
        number = len(self._batches())
        keyed = {
            f"{number}-{index}": point for index, point in enumerate(points[self.inputs].to_dict("records"))
        }
        self.write(f"batches/{number:06}.json", {"origin": origin, "points": keyed})

    def check_whole(self) -> None:
        """A batch planned in the place of one that is lost would take over its results."""
        present = {int(Path(name).stem) for name in self._batches()}
        needed = {*range(len(present)), *(int(key.partition("-")[0]) for key in self.results.statuses())}
        if lost := needed - present:
            raise CaveatError(f"{self.folder} must be whole to go on; got no batches/{min(lost):06}.json.")

    def points(self) -> dict[str, dict[str, Any]]:
        return {
            key: point for batch in map(self.read, self._batches()) for key, point in batch["points"].items()
        }

    def table(self) -> pd.DataFrame:
        """The user's own rows, then every planned point in order, with all that its simulation gave."""
        batches, outcomes, rows = list(map(self.read, self._batches())), self.results.outcomes(), []
        for batch in batches:
            for key, point in batch["points"].items():
                own = {"simulation": key, "origin": batch["origin"], "status": WAITING, "reason": ""}
                if outcome := outcomes.get(key):
                    ended = {"status": outcome.status, "reason": outcome.reason, "seconds": outcome.seconds}
                    own = outcome.row | own | ended
                rows.append(own | point)
        if (self.folder / "start.parquet").exists():
            start = pd.read_parquet(self.folder / "start.parquet")
            done = start[self.targets].notna().any(axis=1)
            reasons = np.where(done, "", "No target is finite in the table.")
            start = start.assign(
                simulation="", origin=START, status=np.where(done, "done", "failed"), reason=reasons
            )
            rows = start.to_dict("records") + rows
        table, usual = pd.DataFrame(rows), [*self.inputs, *self.targets, *OWN_COLUMNS]
        table = table.reindex(columns=[*usual, *(name for name in table if name not in usual)])
        table[self.targets] = table[self.targets].astype(float).replace([np.inf, -np.inf], np.nan)
        return table

    def keep_start(self, start: pd.DataFrame) -> None:
        if not (self.folder / "start.parquet").exists():
            with whole_file(self.folder / "start.parquet") as temporary:
                start.to_parquet(temporary, index=False)

    def read(self, name: str, default: Any = None) -> Any:
        try:
            return json.loads((self.folder / name).read_bytes())
        except FileNotFoundError:
            return default
        except (OSError, ValueError) as error:
            raise CaveatError(f"Cannot read {self.folder / name}: {error}.") from None

    def write(self, name: str, content: Any) -> None:
        with whole_file(self.folder / name) as temporary:
            temporary.write_text(json.dumps(content, default=lambda value: value.item()))

    def _batches(self) -> list[str]:
        return sorted(
            f"batches/{path.name}" for path in self.folder.glob("batches/[0-9]*.json") if path.stem.isdigit()
        )
