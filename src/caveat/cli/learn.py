"""`caveat learn`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caveat.cli.groups import with_groups
from caveat.cli.reading import Reading
from caveat.cli.shared import Level, TableOutput, Tolerances, check_table_output, parse_tolerances
from caveat.errors import CaveatError
from caveat.io.files import check_output

if TYPE_CHECKING:
    from caveat.campaigns.campaign import Campaign


@with_groups
def learn(
    file: Annotated[Path, typer.Argument(metavar="CAMPAIGN", help="A campaign's TOML file.")],
    reading: Reading,
    status: Annotated[
        bool, typer.Option("--status", help="Only say how it stands, even while it runs. Its folder will do.")
    ] = False,
    budget: Annotated[int | None, typer.Option(help="In place of the file's.")] = None,
    workers: Annotated[int | None, typer.Option(help="Local processes. Default: one a core.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, or its JSON file, to run on.")
    ] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run failed simulations again.")
    ] = False,
    answer: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Queries: the surrogate answers those it can, the simulator the rest."
        ),
    ] = None,
    tolerance: Tolerances = None,
    level: Level = 0.9,
    output: TableOutput = None,
) -> None:
    """Run or resume a campaign: simulate, learn, and choose what to simulate next."""
    if (answer is None) != (not tolerance) or (output and not answer) or (status and answer):
        raise CaveatError("--answer needs --tolerance; both, and --output, have no other use.")
    if status:
        from caveat.campaigns.file import CampaignFile
        from caveat.campaigns.status import read_status

        folder = file if file.is_dir() else CampaignFile.read(file)[0].folder_from(file)
        typer.echo(read_status(folder) if folder.exists() else "Not started.")
        return
    from caveat.io.writing import write_table

    check_table_output(output, file, answer)
    place = {"workers": workers, "scheduler": scheduler} if workers is not None or scheduler else {}
    campaign = _read_campaign(file, reading, place | ({} if budget is None else {"budget": budget}), output)
    if answer is None:
        model = campaign.run(retry_failed)
        typer.echo(
            f"\n{model.summary_}\n\nSaved {campaign.folder / 'model.caveat'}, results.csv and status.html",
            err=True,
        )
        return
    limits = parse_tolerances(tolerance, campaign.plan.targets)
    answers = campaign.answer(reading.read(answer), limits, level, retry_failed=retry_failed)
    write_table(answers, output)
    counts = ", ".join(f"{count:,} {source}" for source, count in answers.source.value_counts().items())
    typer.echo(f"Sources: {counts or 'none'}", err=True)


def _read_campaign(path: Path, reading: Reading, overrides: dict[str, Any], output: Path | None) -> Campaign:
    from caveat.campaigns.file import CampaignFile, beside

    file, section = CampaignFile.read(path)
    if output is not None:
        check_output(output, *(beside(path, name) for name in (file.pool, file.start) if name))
    inputs = file.inputs if file.pool is None else reading.read(beside(path, file.pool))
    options = file.model_dump(exclude={"simulator", "inputs", "pool", "folder"})
    if file.start is not None:
        options["start"] = reading.read(beside(path, file.start))
    if file.scheduler is not None and file.scheduler.endswith(".json"):
        options["scheduler"] = beside(path, file.scheduler)
    simulator: Any
    if section.study is None:
        simulator = section.build(path.parent)
    else:
        from caveat.aperture import Study
        from caveat.aperture.learning import StudySimulator, bounds_of
        from caveat.design.space import replace_axes

        simulator = StudySimulator(study := Study.read(beside(path, section.study)))
        if file.pool is None:
            inputs = replace_axes(bounds_of(study), file.inputs or {})

    from caveat.campaigns.campaign import Campaign

    return Campaign(file.folder_from(path), simulator, inputs, **options | overrides)
