"""`caveat evaluate`."""

import json
import math
from typing import Annotated, Any

import typer

from caveat.cli.groups import with_groups
from caveat.cli.reading import Reading
from caveat.cli.shared import Level, ModelFile, Noise, TableFile, TargetTable, Tolerances, parse_tolerances


@with_groups
def evaluate(
    model: ModelFile,
    table: TableFile,
    reading: Reading,
    target_table: TargetTable = None,
    as_json: Annotated[bool, typer.Option("--json", help="As {target: {verdict: {figure: value}}}.")] = False,
    censored: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Flags targets that are only lower bounds: not scored."),
    ] = None,
    noise: Noise = None,
    level: Level = 0.9,
    tolerance: Tolerances = None,
) -> None:
    """Score a model on test rows, over all of them and by verdict."""
    from caveat.analysis.metrics import score
    from caveat.io.frames import find_columns
    from caveat.report.checks import Checks
    from caveat.surrogate import load

    surrogate = load(model)
    rows = reading.read(table, target_table)
    checks = Checks.on_test(
        surrogate,
        rows,
        censored=rows[find_columns(rows, censored)] if censored else None,
        noise=rows[find_columns(rows, noise)] if noise else None,
        tolerance=parse_tolerances(tolerance, surrogate.targets_),
        level=level,
    )
    scores = score(checks.estimate, checks.truth, level)
    if (fewest := int(scores.rows.xs("all", level="verdict").min())) < len(rows):
        typer.echo(
            f"Not scored, for want of an input or an exact target: {len(rows) - fewest:,} rows", err=True
        )
    if not as_json:
        typer.echo(scores.to_string(float_format="{:.4g}".format))
        return
    nested: dict[str, dict[str, Any]] = {}
    for (target, verdict), figures in scores.to_dict("index").items():
        # JSON has no infinity or NaN.
        finite = {name: value if math.isfinite(value) else None for name, value in figures.items()}
        nested.setdefault(target, {})[verdict] = finite
    typer.echo(json.dumps(nested, indent=2))
