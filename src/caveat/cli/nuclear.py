"""`caveat nuclear`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from caveat.cli.groups import with_groups
from caveat.cli.reading import Reading
from caveat.cli.shared import (
    Level,
    ModelFile,
    Seed,
    TableOutput,
    Tolerances,
    check_table_output,
    parse_tolerances,
)
from caveat.errors import CaveatError
from caveat.io.files import check_output

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(
    help="Nuclear binding and separation energies, in MeV.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def fit(
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    masses: Annotated[
        Path | None,
        typer.Argument(
            metavar="[MASSES]", help="An AME or MassExplorer table. Default: the masses in periodictable."
        ),
    ] = None,
    estimated: Annotated[
        bool, typer.Option("--estimated", help="Also learn from the masses that AME marks with #.")
    ] = False,
    network: Annotated[str, typer.Option(metavar="NAME", help="auto, mlp, small or gp.")] = "auto",
    rehearse: Annotated[bool, typer.Option(help="Learn how errors grow outside the data.")] = True,
    steps: Annotated[int | None, typer.Option(help="Of training. Default: by the table's size.")] = None,
    seed: Seed = 0,
) -> None:
    """Fit a mass model to a table of masses, and save it."""
    check_output(output, masses)

    from caveat.nuclear import MassModel, read_masses

    table = read_masses(masses)
    typer.echo(f"Masses in {masses or 'periodictable'}: {_counts(table.origin)}", err=True)
    model = MassModel.fit(
        table, estimated=estimated, network=network, rehearse=rehearse, steps=steps, random_state=seed
    )
    model.save(output)
    typer.echo(f"{model.surrogate.summary_}\n\nEnergies are in MeV. Saved {output}", err=True)


@app.command()
@with_groups
def predict(
    model: ModelFile,
    reading: Reading,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NUCLEUS]...", help="Such as Ca54 or 54Ca.")
    ] = None,
    chains: Annotated[
        list[str] | None,
        typer.Option(
            "--chain", metavar="ELEMENT", help="Ca for all its isotopes, or Ca40-60. Repeat for more."
        ),
    ] = None,
    whole_chart: Annotated[bool, typer.Option("--chart", help="The chain of every element.")] = False,
    table: Annotated[Path | None, typer.Option(help="A table with columns N and Z.")] = None,
    quantity: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="binding_energy (default), S_n, S_2n, S_p or S_2p. Repeat for more."
        ),
    ] = None,
    output: TableOutput = None,
    level: Level = 0.9,
    tolerance: Tolerances = None,
    plot: Annotated[
        Path | None,
        typer.Option(help="A .png, .pdf or .svg file: the chain of one element, or the chart of several."),
    ] = None,
    masses: Annotated[
        Path | None, typer.Option(help="The mass table to show in a chain's plot. Default: periodictable's.")
    ] = None,
) -> None:
    """Predict binding or separation energies, each with an error bar and a verdict."""
    ways = sum(map(bool, (names or chains, whole_chart, table)))
    if ways != 1:
        raise CaveatError(
            f"Choose nuclei in one way: by name or --chain, by --chart, or by --table; got {ways or 'none'}."
        )
    if masses is not None and plot is None:
        raise CaveatError("--masses is for a plot; got no --plot.")

    import pandas as pd

    from caveat.io.writing import write_table
    from caveat.nuclear import MassModel, chain, chart, named, read_masses
    from caveat.nuclear.quantities import BINDING

    check_table_output(output, model, table, masses)
    if plot is not None:
        from caveat.nuclear.figures import check_figure, save_figure

        check_figure(plot, model, table, masses)
    fitted = MassModel.load(model)
    if table is not None:
        rows = reading.read(table)
    elif whole_chart:
        rows = chart(fitted)
    else:
        rows = pd.concat(
            [*map(named, names or []), *(chain(text, fitted) for text in chains or [])], ignore_index=True
        )
    quantities = list(dict.fromkeys(quantity or [BINDING]))
    predictions = fitted.predict(rows, quantities, parse_tolerances(tolerance, quantities), level)
    if plot is not None:
        save_figure(plot, predictions, quantities, read_masses(masses))
    write_table(_beside(rows, predictions.drop(columns=["N", "Z"])), output)
    typer.echo(f"Nuclei: {_counts(predictions.trust)}", err=True)


@app.command()
def study(
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder. Run again to resume.")],
    masses: Annotated[
        Path | None,
        typer.Option(help="The AME edition that says which nuclei are known. Default: periodictable's."),
    ] = None,
    sly4: Annotated[
        Path | None, typer.Option(help="MassExplorer's SLy4 table, for the second model.")
    ] = None,
    size: Annotated[str, typer.Option(metavar="NAME", help="quick, or paper: about a core-hour.")] = "quick",
    jobs: Annotated[int | None, typer.Option(min=1, help="Fits at once. Default: one a core.")] = None,
    seed: Seed = 0,
) -> None:
    """Rerun the nuclear paper: its parabola, its four error bars, and the default beside them."""
    from caveat.nuclear import read_masses
    from caveat.nuclear.study.run import run_study

    second = None if sly4 is None else read_masses(sly4)
    findings = run_study(output, read_masses(masses), second, size=size, jobs=jobs, random_state=seed)
    for table in (findings.parabola_table(), findings.method_table()):
        typer.echo(table.to_string(index=False, float_format="{:.3g}".format, na_rep="–") + "\n")
    typer.echo(f"Energies are in keV per nucleon. Saved {output / 'report.html'}", err=True)


def _beside(rows: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """The table may be an earlier output, whose columns then give way."""
    for name in rows.columns.intersection(predictions.columns):
        free = f"{name}_input"
        while free in rows:
            free += "_"
        rows = rows.rename(columns={name: free})
    return rows.join(predictions)


def _counts(labels: pd.Series) -> str:
    return ", ".join(f"{count:,} {label}" for label, count in labels.value_counts().items()) or "none"
