"""`caveat aperture map`, `optimise` and `study`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from caveat.cli.shared import Level, ModelFile, Seed, TableOutput, check_table_output, parse_pairs
from caveat.errors import CaveatError
from caveat.io.files import check_output

At = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE", help="Fixes a setting; NAME=LOW:HIGH gives its range. Repeat for more."
    ),
]
Turns = Annotated[int | None, typer.Option(help="Default: the most that the model learned.")]
Report = Annotated[Path | None, typer.Option(help="An HTML page to write, with the tune maps.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Cores to track on. Default: all.")]
Scheduler = Annotated[str | None, typer.Option(help="A Dask scheduler's address or JSON file.")]


def tune_map(
    model: ModelFile,
    at: At = None,
    output: TableOutput = None,
    report: Report = None,
    turns: Turns = None,
    points: Annotated[int, typer.Option(help="Along each tune.")] = 81,
    level: Level = 0.9,
) -> None:
    """Predict the mean aperture and its uncertainty over the plane of the tunes."""
    check_table_output(output, model)
    if report is not None:
        check_output(report, model)

    from caveat.aperture.search import maps
    from caveat.aperture.surrogate.model import ApertureModel
    from caveat.io.writing import write_table
    from caveat.report.page import Page

    table = maps.tune_map(ApertureModel.load(model), _parse_where(at), turns, points, level)
    if report is not None:
        page = Page(
            "The aperture over the tunes", "Lines are resonances up to fifth order. Blank is unreliable."
        )
        maps.add_tune_map(page, table)
        page.save(report)
    write_table(table, output)


def optimise(
    model: ModelFile,
    at: At = None,
    study: Annotated[
        Path | None, typer.Option(help="The study file, to finish the search by tracking.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the tracking, the table and a report.")
    ] = None,
    turns: Turns = None,
    quantity: Annotated[
        str, typer.Option(metavar="NAME", help="mean or smallest, over the angles.")
    ] = "mean",
    finalists: Annotated[int, typer.Option(min=1, help="How many settings to give.")] = 8,
    tracked_seeds: Annotated[int, typer.Option(min=1, help="Error seeds to track each for.")] = 4,
    level: Level = 0.9,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
) -> None:
    """Find the settings with the best lower bound on the aperture over beams and error seeds."""
    if study is not None and output is None:
        raise CaveatError("Tracking needs a folder, as -o DIR; got none.")

    from caveat.aperture.search import optimum
    from caveat.aperture.search.page import add_optimum
    from caveat.aperture.surrogate.model import ApertureModel
    from caveat.io.folders import work_folder
    from caveat.io.writing import write_table
    from caveat.report.page import Page

    surrogate, where = ApertureModel.load(model), _parse_where(at)
    options: dict[str, Any] = {"turns": turns, "quantity": quantity, "level": level, "finalists": finalists}
    search = partial(optimum.optimise, surrogate, where, random_state=seed, **options)
    if output is None:
        table = search()
    else:
        # Each scan in the folder checks its own study and configurations.
        with work_folder(output, {"optimum": 1, "at": where, "seed": seed, **options}) as folder:
            table = search(
                study=study, folder=folder, tracked_seeds=tracked_seeds, workers=workers, scheduler=scheduler
            )
            write_table(table, folder / "finalists.csv")
            page = Page(f"The best settings for the {quantity} aperture")
            add_optimum(page, surrogate, table, where)
            page.save(folder / "report.html")
            typer.echo(f"Saved {folder / 'report.html'}", err=True)
    if study is None:
        typer.echo("Not confirmed by tracking; --study does that.", err=True)
    write_table(table, None)


def study(
    study: Annotated[
        Path | None, typer.Argument(help="A study file. Default: a quick one, on the built-in ring.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder. Run again to resume.")
    ] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Give the tracking's cost, and stop.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu or cuda, for training.")] = "cpu",
) -> None:
    """Rerun the dynamic-aperture paper: scan, active learning, transformer, comparison and report."""
    from caveat import aperture
    from caveat.campaigns.running import usable_cores

    if output is None and not estimate:
        raise CaveatError("A study needs a folder, as -o DIR; got none.")
    checked = aperture.read_study(study)
    if output is None or estimate:
        total = len(aperture.configurations(checked)) + (checked.paper.chosen if checked.paper else 0)
        whole = checked.changed(
            configurations={"sampling": "random", "count": total, "seeds_per_setting": None, "table": None}
        )
        typer.echo(aperture.estimate_cost(whole).describe(workers or usable_cores()))
        return
    result = aperture.run_study(checked, output, workers=workers, scheduler=scheduler, device=device)

    from caveat.studies.comparison.result import as_text

    typer.echo(f"{result.comparison!r}\n\n{as_text(result.accuracy).to_string(index=False)}")
    typer.echo(f"\nSaved {output / 'report.html'} and {output / 'aperture.caveat'}", err=True)


def _parse_where(entries: list[str] | None) -> dict[str, Any]:
    where: dict[str, Any] = {}
    for name, text in parse_pairs(entries, "--at").items():
        try:
            values = tuple(map(float, text.split(":", 1)))
        except ValueError:
            raise CaveatError(f"--at takes a number, or LOW:HIGH; got {text!r} for {name}.") from None
        where[name.lower() if name.lower() in ("qx", "qy") else name] = (
            values if len(values) > 1 else values[0]
        )
    return where
