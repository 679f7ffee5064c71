"""`caveat demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from caveat.cli.shared import Seed
from caveat.errors import CaveatError
from caveat.io.files import check_output


def demo(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The HTML report. Default: in a new temporary folder."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="A .png, .pdf or .svg file for charts of the verdicts and the bars.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Fit real nuclear masses, then predict further and further from them. Needs no download."""
    if output is not None:
        check_output(output)
        if plot is not None and plot.resolve() == output.resolve():
            raise CaveatError(f"The report and the plot need a file each; got {output} for both.")

    from caveat.nuclear import read_masses
    from caveat.nuclear.demo import Demo
    from caveat.nuclear.figures import check_figure, save_figure
    from caveat.nuclear.quantities import BINDING

    if plot is not None:
        check_figure(plot)
    typer.echo("Fitting measured nuclear masses (AME2020, from periodictable)", err=True)
    result = Demo.run(read_masses(), seed)
    typer.echo(result.report())
    if plot is not None:
        save_figure(plot, result.predictions, [BINDING])
        typer.echo(f"Saved {plot}", err=True)
    page = result.page()
    # Unless it is asked to, a demonstration leaves nothing among the user's files.
    output = output or Path(tempfile.mkdtemp(prefix="caveat-demo-")) / "report.html"
    page.save(output)
    typer.echo(f"\nOpen the report in a browser: {output.resolve().as_uri()}", err=True)
