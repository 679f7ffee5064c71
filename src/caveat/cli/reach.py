"""`caveat reach`."""

from typing import Annotated

import typer

from caveat.cli.shared import Level, ModelFile, Tolerances, parse_pairs, parse_tolerances


def reach(
    model: ModelFile,
    at: Annotated[
        list[str], typer.Option(metavar="INPUT=VALUE", help="The starting point: one for each input.")
    ],
    along: Annotated[
        list[str] | None, typer.Option(metavar="INPUT", help="Default: every number input.")
    ] = None,
    tolerance: Tolerances = None,
    level: Level = 0.9,
) -> None:
    """Show how far each input can move from a point before predictions become unreliable."""
    from caveat.io.writing import write_table
    from caveat.surrogate import load

    surrogate = load(model)
    found = surrogate.reach(
        parse_pairs(at, "--at"), along, parse_tolerances(tolerance, surrogate.targets_), level
    )
    write_table(found.reset_index(), None)
