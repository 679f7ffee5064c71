"""`caveat export`."""

from pathlib import Path
from typing import Annotated

import typer

from caveat.cli.shared import Level, ModelFile, Tolerances, parse_tolerances
from caveat.extras import how_to_get
from caveat.io.files import check_output


def export(
    model: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    level: Level = 0.9,
    tolerance: Tolerances = None,
) -> None:
    """Write one ONNX file, from raw inputs to mean, std, interval and verdict."""
    from caveat.estimate import VERDICTS
    from caveat.export.codes import category_numbers
    from caveat.export.graph import can_check
    from caveat.io.frames import listing
    from caveat.surrogate import load

    check_output(output, model)
    surrogate = load(model)
    surrogate.export(output, parse_tolerances(tolerance, surrogate.targets_), level)
    lines = [f"inputs: {listing(surrogate.inputs_)}"]
    for name, labels in surrogate.overview_.columns.categories.items():
        codes = [f"{number:.15g} for {label}" for label, number in category_numbers(labels).items()]
        lines.append(f"  {name}: {listing(codes)}")
    lines += [
        f"mean, std, lower, upper ({100 * level:g} %): {listing(surrogate.targets_)}",
        f"trust: {listing([f'{code} for {verdict}' for code, verdict in enumerate(VERDICTS)])}",
        f"Wrote {output}, which agrees with the model in onnxruntime."
        if can_check()
        else f"Wrote {output}. It was not checked against the model, as that needs "
        + how_to_get("onnx", "onnxruntime"),
    ]
    typer.echo("\n".join(lines), err=True)
