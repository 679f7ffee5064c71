"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from caveat.errors import CaveatError
from caveat.io.files import PathLike, check_output

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file written by fit.")]
TableFile = Annotated[
    Path,
    typer.Argument(metavar="TABLE", help="Text, TFS, Excel, Parquet, NPZ or HDF5; - for standard input."),
]
TargetTable = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A second table that holds the targets, row for row.")
]
TableOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file, in place of standard output."),
]
Level = Annotated[float, typer.Option(help="The probability of the interval.")]
Seed = Annotated[int, typer.Option(help="The same seed repeats a fit.")]
Tolerances = Annotated[
    list[str] | None,
    typer.Option(
        "--tolerance",
        metavar="[TARGET=]X",
        help="The error that you can accept, such as 0.2 or 5%. Rows that may miss by more are unreliable.",
    ),
]
Noise = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL", help="Known standard deviations of the targets: one column, or one a target."
    ),
]
Separator = Annotated[str | None, typer.Option(help="Where the table is ambiguous: , ; | tab or space.")]
Decimal = Annotated[str | None, typer.Option(help="Where the table is ambiguous: . or ,")]


def check_table_output(output: Path | None, *inputs: PathLike | None) -> None:
    if output is not None:
        check_output(output, *inputs)
        # It loads pandas, which `--help` need not wait for.
        from caveat.io.writing import table_format

        table_format(output)


def parse_tolerances(entries: list[str] | None, targets: list[str]) -> dict[str, str] | None:
    """An entry with no name is for every target that has none of its own."""
    if not entries:
        return None
    limits = {name: limit for name, _, limit in (entry.rpartition("=") for entry in entries)}
    return (dict.fromkeys(targets, limits.pop("")) if "" in limits else {}) | limits


def parse_limits(entries: list[str] | None, targets: list[str]) -> dict[str, tuple[float | None, ...]] | None:
    """They name their targets as tolerances do."""
    limits = {}
    for name, text in (parse_tolerances(entries, targets) or {}).items():
        try:
            low, high = (float(end) if end.strip() else None for end in text.split(":"))
        except ValueError:
            raise CaveatError(f"--limits takes LOW:HIGH, such as 0:1 or 0:; got {text!r}.") from None
        limits[name] = low, high
    return {**limits} or None


def parse_pairs(entries: list[str] | None, option: str) -> dict[str, str]:
    pairs = {}
    for entry in entries or []:
        name, _, value = (piece.strip() for piece in entry.partition("="))
        if not name or not value or name in pairs:
            raise CaveatError(f"{option} takes NAME=VALUE, once for each name; got {entry!r}.")
        pairs[name] = value
    return pairs
