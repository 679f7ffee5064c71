"""The table to learn from, and which of its columns play which part."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from caveat.cli.reading import Reading
from caveat.cli.shared import TableFile
from caveat.errors import CaveatError

if TYPE_CHECKING:
    import pandas as pd


class Examples(NamedTuple):
    x: "pd.DataFrame"
    y: "pd.DataFrame | pd.Series"
    groups: "pd.DataFrame | None"
    censored: "pd.DataFrame | None"
    inputs: list[str] | None
    """The columns that the user named, if any."""
    targets: list[str]


@dataclass(frozen=True, kw_only=True)
class Roles:
    table: TableFile
    target: Annotated[list[str], typer.Option(metavar="COL", help="A column to predict. Repeat for more.")]
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="COL", help="A column to learn from. Default: all others."),
    ] = None
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Rows with the same value here are held out together."),
    ] = None
    censored: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL", help="Flags targets that are only lower bounds: one column, or one a target."
        ),
    ] = None
    reading: Reading

    @property
    def files(self) -> list[Path]:
        """What an output must not overwrite."""
        return [self.table]

    def read(self) -> Examples:
        from caveat.tables.frames import find_column

        rows = self.reading.read(self.table)
        targets, chosen, groups, flags = (
            list(dict.fromkeys(find_column(rows, name) for name in names or []))
            for names in (self.target, self.inputs, self.group, self.censored)
        )
        if clash := set(targets) & {*chosen, *groups, *flags} or set(flags) & set(chosen):
            raise CaveatError(
                f"A target or a censored flag can have no other role; got {clash.pop()!r} twice."
            )
        # Whole numbers and text only label their groups. Other numbers are settings that affect the target.
        labels = [name for name in groups if rows[name].dtype.kind != "f" or not (rows[name] % 1).any()]
        return Examples(
            x=rows[chosen] if chosen else rows.drop(columns=[*targets, *labels, *flags]),
            y=rows[targets[0]] if len(targets) == 1 else rows[targets],
            groups=rows[groups] if groups else None,
            censored=rows[flags] if flags else None,
            inputs=chosen or None,
            targets=targets,
        )
