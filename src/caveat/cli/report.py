"""`caveat report`."""

from pathlib import Path
from typing import Annotated

import typer

from caveat.cli.groups import with_groups
from caveat.cli.reading import Reading
from caveat.cli.shared import Level, ModelFile, Noise, TargetTable, Tolerances, parse_pairs, parse_tolerances
from caveat.errors import CaveatError
from caveat.io.files import check_output


@with_groups
def report(
    model: ModelFile,
    table: Annotated[
        Path | None,
        typer.Argument(metavar="[TEST]", help="Rows that the fit has not seen. Default: those it held out."),
    ] = None,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")],
    target: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A target to plot by itself, or 'bin_*'. Default: all, or four of many."
        ),
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT=VALUE", help="Where slices pass through. Default: a typical training row."
        ),
    ] = None,
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Test rows with the same value here are not independent evidence."),
    ] = None,
    censored: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Flags targets that are only lower bounds: not scored."),
    ] = None,
    level: Level = 0.9,
    noise: Noise = None,
    tolerance: Tolerances = None,
    target_table: TargetTable = None,
    reading: Reading,
) -> None:
    """Write one HTML page that says whether a model can be used, and where."""
    check_output(output, model, table, target_table)
    if table is None and (group or censored or noise or target_table):
        raise CaveatError(
            "--group, --censored, --noise and --target-table go with a test table; got no table."
        )

    from caveat.io.frames import find_columns
    from caveat.report.model_page import make_report
    from caveat.surrogate import load

    surrogate = load(model)
    rows = groups = flags = sigma = None
    if table is not None:
        rows = reading.read(table, target_table)
        groups, flags, sigma = (
            rows[find_columns(rows, names)] if names else None for names in (group, censored, noise)
        )
    page = make_report(
        surrogate,
        rows,
        groups=groups,
        censored=flags,
        noise=sigma,
        tolerance=parse_tolerances(tolerance, surrogate.targets_),
        level=level,
        targets=target,
        at=parse_pairs(at, "--at"),
        title=f"Can I use {model.name}?",
    )
    page.save(output)
    typer.echo(f"{page.answer}\nSaved {output}", err=True)
