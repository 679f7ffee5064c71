"""`caveat aperture`."""

from pathlib import Path
from typing import Annotated

import typer

from caveat.cli import aperture_model, aperture_search
from caveat.errors import CaveatError

app = typer.Typer(help="Dynamic aperture.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def scan(
    study: Annotated[Path, typer.Argument(help="The study, a TOML file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder to fill, or to resume in.")
    ] = None,
    workers: aperture_search.Workers = None,
    scheduler: aperture_search.Scheduler = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Give the cost, and stop.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no estimate and no progress.")] = False,
) -> None:
    """Track a study's configurations, and write their apertures as Parquet."""
    from caveat import aperture
    from caveat.campaigns.running import usable_cores

    if estimate:
        typer.echo(aperture.estimate_cost(study).describe(workers or usable_cores()))
        return
    if output is None:
        raise CaveatError("A scan needs a folder, as -o DIR; got none.")
    result = aperture.scan(study, output, workers=workers, scheduler=scheduler, progress=not quiet)
    typer.echo(result.summary())
    if len(result.unfinished):
        raise typer.Exit(1)


for command in (aperture_model.fit, aperture_model.predict, aperture_search.optimise, aperture_search.study):
    app.command()(command)
app.command("map")(aperture_search.tune_map)
