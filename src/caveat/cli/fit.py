"""`caveat fit`."""

from pathlib import Path
from typing import Annotated

import typer

from caveat.cli.groups import with_groups
from caveat.cli.roles import Roles
from caveat.cli.settings import Common, Method, Training
from caveat.cli.shared import Tolerances, parse_tolerances
from caveat.io.files import check_output


@with_groups
def fit(
    roles: Roles,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    common: Common,
    method: Method,
    training: Training,
    tolerance: Tolerances = None,
) -> None:
    """Fit a surrogate to a table of results, and save it."""
    check_output(output, *roles.files)
    examples = roles.read()

    from caveat.surrogate import Surrogate

    model = Surrogate(
        tolerance=parse_tolerances(tolerance, examples.targets),
        inputs=examples.inputs,
        **common.options(examples.targets),
        **method.options(),
        **training.options(),
    )
    model.fit(examples.x, examples.y, examples.groups, examples.censored, noise=examples.noise)
    model.save(output)
    groups = [] if examples.groups is None else list(examples.groups)
    if unused := [name for name in groups if name not in model.inputs_]:
        typer.echo(
            f"Not an input, only the group: {', '.join(unused)}. To learn from it, use --input.",
            err=True,
        )
    typer.echo(f"{model.summary_}\n\nSaved {output}", err=True)
