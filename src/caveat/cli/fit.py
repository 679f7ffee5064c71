"""`caveat fit`."""

from pathlib import Path
from typing import Annotated

import typer

from caveat.cli.shared import Decimal, Seed, Separator, TableFile, Tolerances, parse_pairs, parse_tolerances
from caveat.errors import CaveatError
from caveat.files import check_output


def fit(
    table: TableFile,
    target: Annotated[list[str], typer.Option(metavar="COL", help="A column to predict. Repeat for more.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="COL", help="A column to learn from. Default: all others."),
    ] = None,
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Rows with the same value here are held out together."),
    ] = None,
    censored: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL", help="Flags targets that are only lower bounds: one column, or one a target."
        ),
    ] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A number column to treat as categories.")
    ] = None,
    feature: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FORMULA", help="A derived input.")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMULA", help="A term of a linear model whose residual is learned."),
    ] = None,
    log_target: Annotated[
        bool | None, typer.Option("--log-target/--no-log-target", help="Default: decided for each target.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="How members come to differ.")] = "ensemble",
    network: Annotated[str, typer.Option(metavar="NAME", help="auto, mlp, small or gp.")] = "auto",
    calibrate: Annotated[bool, typer.Option(help="Calibrate the error bars on held-out rows.")] = True,
    rehearse: Annotated[bool, typer.Option(help="Learn how errors grow outside the data.")] = True,
    tolerance: Tolerances = None,
    steps: Annotated[int | None, typer.Option(help="Of training. Default: by the table's size.")] = None,
    optimizer: Annotated[str, typer.Option(metavar="NAME", help="soap, adam or sgd.")] = "soap",
    loss: Annotated[str, typer.Option(metavar="NAME", help="likelihood, mse or mae.")] = "likelihood",
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu or cuda.")] = "cpu",
    seed: Seed = 0,
    separator: Separator = None,
    decimal: Decimal = None,
) -> None:
    """Fit a surrogate to a table of results, and save it."""
    from caveat.tables.frames import find_column
    from caveat.tables.reading import read_table

    check_output(output, table)
    rows = read_table(table, separator=separator, decimal=decimal)
    targets, chosen, groups, flags = (
        list(dict.fromkeys(find_column(rows, name) for name in names or []))
        for names in (target, inputs, group, censored)
    )
    if clash := set(targets) & {*chosen, *groups, *flags} or set(flags) & set(chosen):
        raise CaveatError(f"A target or a censored flag can have no other role; got {clash.pop()!r} twice.")

    from caveat.surrogate import Surrogate

    model = Surrogate(
        method,
        network=network,
        calibrate=calibrate,
        rehearse=rehearse,
        tolerance=parse_tolerances(tolerance, targets),
        features=parse_pairs(feature, "--feature") or None,
        baseline=baseline,
        inputs=chosen or None,
        categorical=categorical,
        log_target=log_target,
        steps=steps,
        optimizer=optimizer,
        loss=loss,
        device=device,
        random_state=seed,
    )
    # Whole numbers and text only label their groups. Other numbers are a setting that the target depends on.
    labels = [name for name in groups if rows[name].dtype.kind != "f" or not (rows[name] % 1).any()]
    x = rows[chosen] if chosen else rows.drop(columns=[*targets, *labels, *flags])
    y = rows[targets[0]] if len(targets) == 1 else rows[targets]
    model.fit(x, y, rows[groups] if groups else None, rows[flags] if flags else None)
    model.save(output)
    if unused := [name for name in groups if name not in model.inputs_]:
        typer.echo(
            f"Not an input, only the group: {', '.join(unused)}. To learn from it, use --input.",
            err=True,
        )
    typer.echo(f"{model.summary_}\n\nSaved {output}", err=True)
