"""The table to learn from, and which of its columns play which part."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from caveat.cli.reading import Reading
from caveat.cli.shared import Noise, TableFile, TargetTable
from caveat.errors import CaveatError

if TYPE_CHECKING:
    import pandas as pd


class Examples(NamedTuple):
    x: pd.DataFrame
    y: pd.DataFrame | pd.Series
    groups: pd.DataFrame | None
    censored: pd.DataFrame | None
    noise: pd.DataFrame | None
    inputs: list[str] | None
    """The columns that the user named, if any."""
    targets: list[str]


@dataclass(frozen=True, kw_only=True)
class Roles:
    table: TableFile
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A column to predict. Repeat it, or give 'bin_*' or first..last."),
    ] = None
    target_table: TargetTable = None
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
    noise: Noise = None
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column not to learn from. Repeat for more.")
    ] = None
    skip_incomplete: Annotated[
        bool, typer.Option("--skip-incomplete", help="Leave out the rows that have an empty input.")
    ] = False
    reading: Reading

    @property
    def files(self) -> list[Path]:
        """What an output must not overwrite."""
        return [self.table, *filter(None, [self.target_table])]

    def read(self) -> Examples:
        from caveat.io.frames import find_columns, listing

        rows, outputs = self.reading.read_both(self.table, self.target_table)
        groups, censored, noise, ignored = (
            find_columns(rows, names or []) for names in (self.group, self.censored, self.noise, self.ignore)
        )
        flags = censored + noise
        taken = {*groups, *flags, *ignored}
        targets = find_columns(rows, self.target or [], taken) or [n for n in outputs if n not in taken]
        if not targets:
            raise CaveatError(f"--target must name a column to predict ({listing(list(rows))}); got none.")
        # The second table's other columns are results too, which a new design would not have.
        ignored += outputs
        chosen = find_columns(rows, self.inputs or [], {*targets, *flags, *ignored})
        if clash := set(targets) & {*chosen, *groups, *flags} or set(flags) & set(chosen):
            raise CaveatError(
                f"A target, its noise or a censored flag can have no other role; got {clash.pop()!r} twice."
            )
        # Whole numbers and text only label their groups. Other numbers are settings that affect the target.
        labels = [name for name in groups if rows[name].dtype.kind != "f" or not (rows[name] % 1).any()]
        inputs = chosen or list(rows.columns.difference([*targets, *labels, *flags, *ignored], sort=False))
        if self.skip_incomplete:
            rows = _complete(rows, inputs)
        return Examples(
            x=rows[inputs],
            y=rows[targets[0]] if len(targets) == 1 else rows[targets],
            groups=rows[groups] if groups else None,
            censored=rows[censored] if censored else None,
            noise=rows[noise] if noise else None,
            inputs=chosen or None,
            targets=targets,
        )


def _complete(rows: pd.DataFrame, inputs: list[str]) -> pd.DataFrame:
    empty = rows[inputs].isna()
    # A column with no value at all is left out by the fit.
    empty = empty.loc[:, ~empty.all()]
    skipped = empty.any(axis=1)
    if not skipped.any():
        return rows
    counts = empty.sum()
    typer.echo(
        f"Left out for an empty input: {skipped.sum():,} of {len(rows):,} rows; "
        f"{counts.idxmax()} is empty in {counts.max():,}",
        err=True,
    )
    return rows[~skipped].reset_index(drop=True)
