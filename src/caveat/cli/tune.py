"""`caveat tune`."""

from pathlib import Path
from typing import Annotated

import typer

from caveat.cli.groups import with_groups
from caveat.cli.roles import Roles
from caveat.cli.settings import Common, Method, Training
from caveat.cli.shared import Tolerances, parse_tolerances
from caveat.io.files import check_output


@with_groups
def tune(
    roles: Roles,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    common: Common,
    method: Method,
    training: Training,
    seconds: Annotated[float, typer.Option(help="The time budget, with the final fit.")] = 300,
    trials: Annotated[int | None, typer.Option(help="Stop after this many, if there is time left.")] = None,
    sampler: Annotated[str, typer.Option(metavar="NAME", help="tpe or random.")] = "tpe",
    tolerance: Tolerances = None,
) -> None:
    """Search the networks' settings, save the best model, and list the trials. Given settings stay fixed."""
    check_output(output, *roles.files)
    examples = roles.read()

    from caveat.io.writing import write_table
    from caveat.studies.tuning import tune

    tuned = tune(
        examples.x,
        examples.y,
        examples.groups,
        censored=examples.censored,
        noise=examples.noise,
        seconds=seconds,
        trials=trials,
        sampler=sampler,
        tolerance=parse_tolerances(tolerance, examples.targets),
        inputs=examples.inputs,
        **common.options(examples.targets),
        **method.options(),
        **training.options(),
    )
    tuned.model.save(output)
    write_table(tuned.trials.reset_index(), None)
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in tuned.settings.items())
    typer.echo(f"{tuned.model.summary_}\n\nBest: {flags or 'the defaults'}\nSaved {output}", err=True)
