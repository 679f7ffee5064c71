"""`caveat aperture fit` and `predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from caveat.cli.groups import with_groups
from caveat.cli.reading import Reading
from caveat.cli.shared import Level, ModelFile, Seed, TableFile, TableOutput, check_table_output
from caveat.errors import CaveatError
from caveat.io.files import check_output

if TYPE_CHECKING:
    import pandas as pd


@with_groups
def fit(
    scans: Annotated[
        list[Path], typer.Argument(metavar="SCAN...", help="A scan's folder, or a table of rays.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    reading: Reading,
    chosen: Annotated[
        list[Path] | None,
        typer.Option(metavar="SCAN", help="One that is no random sample: it trains, but does not calibrate."),
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(help="Such as 5.7. Default: the lattice's limit; for a transformer, all.")
    ] = None,
    network: Annotated[
        str, typer.Option(metavar="NAME", help="default, or the paper's transformer or transformer-paper.")
    ] = "default",
    augment: Annotated[bool, typer.Option(help="Train a transformer on other emittances too.")] = True,
    steps: Annotated[int | None, typer.Option(help="Of training. Default: by the scan's size.")] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu or cuda.")] = "cpu",
    seed: Seed = 0,
) -> None:
    """Fit a surrogate of the aperture to scans, and save it."""
    if network not in ("default", "transformer", "transformer-paper"):
        raise CaveatError(f"--network must be default, transformer or transformer-paper; got {network!r}.")
    check_output(output, *scans, *(chosen or []))

    from caveat.aperture.paper.rows import fit_paper_model
    from caveat.aperture.surrogate.data import ApertureData
    from caveat.aperture.surrogate.model import ApertureModel

    random, others = (
        [path if path.is_dir() else reading.read(path) for path in each] for each in (scans, chosen or [])
    )
    data = ApertureData.read(*random, chosen=others)
    if network == "default":
        model = ApertureModel.fit(data, threshold=threshold, steps=steps, device=device, random_state=seed)
        model.save(output)
        typer.echo(f"{model}\n\nSaved {output}", err=True)
        return
    data = data if threshold is None else data.at(threshold)
    surrogate = fit_paper_model(data, network, augment=augment, steps=steps, device=device, random_state=seed)
    surrogate.save(output)
    typer.echo(f"{surrogate.summary_}\n\nSaved {output}", err=True)


@with_groups
def predict(
    model: ModelFile,
    table: TableFile,
    reading: Reading,
    output: TableOutput = None,
    turns: Annotated[
        list[int] | None, typer.Option(help="Repeat for more. Default: the scan's bins.")
    ] = None,
    emittance: Annotated[
        list[float] | None, typer.Option(help="Normalised, in metres. Give it twice for x and y.")
    ] = None,
    rays: Annotated[
        bool, typer.Option("--rays", help="Each angle, in place of the mean and smallest.")
    ] = False,
    threshold: Annotated[str | None, typer.Option(help="For a transformer of several thresholds.")] = None,
    level: Level = 0.9,
) -> None:
    """Predict the aperture of each configuration in a table, with error bars and verdicts."""
    from caveat.aperture.surrogate.model import ApertureModel
    from caveat.aperture.surrogate.storage import APERTURE_FILE
    from caveat.io.stored import stored_format
    from caveat.io.writing import write_table

    check_table_output(output, model, table)
    settings = reading.read(table)
    if stored_format(model) == APERTURE_FILE.name:
        default = ApertureModel.load(model)
        if threshold is not None:
            raise CaveatError(
                f"This model is of the threshold {default.state.threshold} alone; got --threshold."
            )
        surface = default.predict(settings, turns, emittance)
        predictions = surface.rays_frame(level) if rays else surface.to_frame(level)
    else:
        predictions = _by_rows(model, settings, turns, emittance, threshold, level)
    write_table(predictions, output)
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in predictions.trust.value_counts().items())
    typer.echo(f"Rows: {counts}", err=True)


def _by_rows(
    path: Path,
    settings: pd.DataFrame,
    turns: list[int] | None,
    emittance: list[float] | None,
    threshold: str | None,
    level: float,
) -> pd.DataFrame:
    """A transformer answers ray by ray, and needs the optics too."""
    import numpy as np

    from caveat.aperture.paper.rows import ray_rows
    from caveat.aperture.surrogate.data import EMITTANCES, find_threshold
    from caveat.aperture.surrogate.queries import check_columns, read_emittances
    from caveat.surrogate import load

    model = load(path)
    if not turns:
        raise CaveatError("A transformer's prediction needs --turns; got none.")
    if not {*EMITTANCES, "threshold"} <= set(model.inputs_):
        raise CaveatError(f"{path} must be a model of `caveat aperture fit`; got one for `caveat predict`.")
    check_columns(settings, model.inputs_)
    columns = model.overview_.columns
    # One that learned many emittances or thresholds does not know which the scan was made for.
    emittances = read_emittances(settings, emittance, columns.constants.get(EMITTANCES[0]))
    names = columns.categories["threshold"]
    if threshold is None and len(names) > 1:
        raise CaveatError(f"This transformer needs --threshold, one of {', '.join(names)}; got none.")
    settings = settings.assign(
        **dict(zip(EMITTANCES, emittances.T, strict=True)), threshold=names[find_threshold(names, threshold)]
    )
    angles = np.unique(model.overview_.held_out.numbers["angle"])
    rows = ray_rows(settings, angles, turns)
    return rows[[name for name in rows if name in ("config", "angle", "turns", *model.inputs_)]].join(
        model.estimate(rows).to_frame(level)
    )
