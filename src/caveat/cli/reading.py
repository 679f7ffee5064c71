"""The options that say how to read a table, for every command that takes one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Reading:
    separator: Annotated[
        str | None, typer.Option(help="Where the table is ambiguous: , ; | tab or space.")
    ] = None
    decimal: Annotated[str | None, typer.Option(help="Where the table is ambiguous: . or ,")] = None

    def read(self, path: Path) -> "pd.DataFrame":
        from caveat.tables.reading import read_table

        return read_table(path, separator=self.separator, decimal=self.decimal)
