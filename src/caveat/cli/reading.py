"""The options that say how to read a table, for every command that takes one."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caveat.cli.shared import Decimal, Separator
from caveat.errors import CaveatError
from caveat.io.files import STANDARD_INPUT

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


@dataclass(frozen=True)
class Reading:
    separator: Separator = None
    decimal: Decimal = None
    missing: Annotated[
        list[str] | None,
        typer.Option(metavar="CODE", help="The table's code for a missing value. Repeat for more."),
    ] = None
    header: Annotated[
        int | None, typer.Option(metavar="LINE", help="Where in doubt: the line of the names, or 0 for none.")
    ] = None
    column_names: Annotated[
        str | None, typer.Option("--names", metavar="A,B,…", help="For all columns, in place of the table's.")
    ] = None
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="A workbook's sheet, or arrays such as 'train/*'.")
    ] = None
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of text that is not UTF-8, such as cp1252.")
    ] = None

    def read(self, path: Path, target_table: Path | None = None) -> pd.DataFrame:
        return self.read_both(path, target_table)[0]

    def read_both(self, path: Path, target_table: Path | None) -> tuple[pd.DataFrame, list[str]]:
        """The two tables side by side, and the columns that only the second has."""
        from caveat.io.joining import join_columns
        from caveat.io.reading.table import read_table

        if str(path) == str(target_table) == STANDARD_INPUT:
            raise CaveatError("Standard input can hold one table; got - for both.")
        rows = read_table(path, names=self.column_names, **self._options)
        if target_table is None:
            return rows, []
        both = join_columns(rows, read_table(target_table, prefix="y", **self._options))
        return both, list(both.columns[rows.shape[1] :])

    def stream(self, path: Path) -> Iterator[pa.Table]:
        from caveat.io.reading.table import stream_table

        return stream_table(path, names=self.column_names, **self._options)

    @property
    def _options(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "column_names"}
