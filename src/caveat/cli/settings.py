"""The options of a fit, in sets that commands share."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from caveat.cli.shared import Seed, parse_pairs


@dataclass(frozen=True)
class Common:
    """What holds for any method."""

    categorical: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A number column to treat as categories.")
    ] = None
    feature: Annotated[list[str] | None, typer.Option(metavar="NAME=FORMULA", help="A derived input.")] = None
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMULA", help="A term of a linear model whose residual is learned."),
    ] = None
    log_target: Annotated[
        bool | None, typer.Option("--log-target/--no-log-target", help="Default: decided for each target.")
    ] = None
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu or cuda.")] = "cpu"
    seed: Seed = 0

    def options(self) -> dict[str, Any]:
        options = asdict(self)
        options["features"] = parse_pairs(options.pop("feature"), "--feature") or None
        options["random_state"] = options.pop("seed")
        return options


@dataclass(frozen=True)
class Method:
    method: Annotated[str, typer.Option(metavar="NAME", help="How members come to differ.")] = "ensemble"
    network: Annotated[str, typer.Option(metavar="NAME", help="auto, mlp, small or gp.")] = "auto"
    calibrate: Annotated[bool, typer.Option(help="Calibrate the error bars on held-out rows.")] = True
    rehearse: Annotated[bool, typer.Option(help="Learn how errors grow outside the data.")] = True
    steps: Annotated[int | None, typer.Option(help="Of training. Default: by the table's size.")] = None
    optimizer: Annotated[str, typer.Option(metavar="NAME", help="soap, adam or sgd.")] = "soap"
    loss: Annotated[str, typer.Option(metavar="NAME", help="likelihood, mse or mae.")] = "likelihood"

    def options(self) -> dict[str, Any]:
        return asdict(self)
