"""`caveat compare`."""

from pathlib import Path
from typing import Annotated

import typer

from caveat.cli.groups import with_groups
from caveat.cli.roles import Roles
from caveat.cli.settings import Common, Training
from caveat.errors import CaveatError


@with_groups
def compare(
    roles: Roles,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder. Run again to resume.")],
    common: Common,
    training: Training,
    members: Annotated[int, typer.Option(metavar="B", help="Bagged networks. The paper has 128.")] = 32,
    passes: Annotated[int, typer.Option(metavar="T", help="Dropout passes.")] = 128,
    error: Annotated[
        str, typer.Option(metavar="NAME", help="What the search follows: absolute or relative.")
    ] = "absolute",
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="Groups the errors in a plot. Default: the main input.")
    ] = None,
    also: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Add bootstrap, epochs, laplace or constant.")
    ] = None,
) -> None:
    """Compare dropout, bagging, their mixture and the default on one target, scored on test rows."""
    if roles.noise:
        raise CaveatError(
            "compare scores bars on rows as they are, and takes no --noise. Use --ignore for that column."
        )
    examples = roles.read()

    from caveat.studies.comparison.run import compare

    comparison = compare(
        examples.x,
        examples.y,
        examples.groups,
        output=output,
        censored=examples.censored,
        members=members,
        passes=passes,
        error=error,
        by=by,
        also=also or (),
        inputs=examples.inputs,
        **common.options(examples.targets),
        **training.options(),
    )
    typer.echo(repr(comparison))
    typer.echo(f"\nBest interval score: {comparison.best}. Saved {output / 'report.html'}", err=True)
