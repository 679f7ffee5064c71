"""`caveat demo`."""

from pathlib import Path
from typing import Annotated

import typer

from caveat.cli.shared import Seed


def demo(
    plot: Annotated[
        Path | None, typer.Option(help="A .png, .pdf or .svg file for charts of the verdicts and the bars.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Fit real nuclear masses, then predict further and further from them. Needs no download."""
    from caveat.nuclear import read_masses
    from caveat.nuclear.demo import Demo
    from caveat.nuclear.quantities import BINDING

    if plot is not None:
        from caveat.nuclear.figures import check_figure, save_figure

        check_figure(plot)
    typer.echo("Fitting measured nuclear masses (AME2020, from periodictable)", err=True)
    result = Demo.run(read_masses(), seed)
    typer.echo(result.report())
    if plot is not None:
        save_figure(plot, result.predictions, [BINDING])
        typer.echo(f"Saved {plot}", err=True)
