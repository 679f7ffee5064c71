"""What became of one job, in the form in which it travels and is stored: JSON and Parquet."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["done", "failed", "timeout", "crashed"]


class SimulationError(Exception):
    """Raised by a simulation that cannot give a result. The message is recorded as the reason."""


@dataclass(frozen=True)
class Outcome:
    key: str
    status: Status
    reason: str = ""
    seconds: float = 0.0
    row_json: str = "{}"
    parquet: bytes | None = None

    @classmethod
    def of(cls, key: str, result: Any, seconds: float) -> Outcome:
        """From what a simulation returned: a mapping, a data frame, or the pair of them."""
        row, table = result if isinstance(result, tuple) else _as_pair(result)
        parquet = None if table is None else table.to_parquet(index=False)
        return cls(key, "done", "", seconds, json.dumps(dict(row), default=_plain), parquet)

    @property
    def row(self) -> dict[str, Any]:
        return dict(json.loads(self.row_json))

    @property
    def table(self) -> pd.DataFrame | None:
        import pandas as pd

        return None if self.parquet is None else pd.read_parquet(io.BytesIO(self.parquet))


def _as_pair(result: Any) -> tuple[Mapping[str, Any], Any]:
    if isinstance(result, Mapping):
        return result, None
    if hasattr(result, "to_parquet"):
        return {}, result
    raise SimulationError(f"A simulation must return a mapping or a data frame; got {result!r:.80}.")


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise SimulationError(f"A result must hold numbers, text or arrays; got {value!r:.80}.")
