"""The options of a fit, in sets that commands share."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from caveat.cli.shared import Seed, parse_limits, parse_pairs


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
    limits: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[TARGET=]LOW:HIGH",
            help="What a target cannot pass, such as 0:1 or 0:. Default: where rows pile up.",
        ),
    ] = None
    keep_outliers: Annotated[
        bool, typer.Option("--keep-outliers", help="Learn from values that dwarf the rest of their column.")
    ] = False
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu or cuda.")] = "cpu"
    seed: Seed = 0

    def options(self, targets: list[str]) -> dict[str, Any]:
        options = asdict(self)
        options["limits"] = parse_limits(self.limits, targets)
        options["features"] = parse_pairs(options.pop("feature"), "--feature") or None
        options["random_state"] = options.pop("seed")
        return options


def _name(text: str) -> Any:
    return typer.Option(metavar="NAME", help=text)


def _count(text: str) -> Any:
    return typer.Option(metavar="N", help=text)


def _share(text: str) -> Any:
    return typer.Option(metavar="X", help=text)


@dataclass(frozen=True)
class Training:
    """The network, and how it is trained."""

    network: Annotated[str, _name("auto, mlp, small, gp, relu, transformer or transformer-paper.")] = "auto"
    width: Annotated[list[int] | None, _count("Of the hidden layers; repeat to give each its own.")] = None
    depth: Annotated[int | None, _count("Hidden layers, or a transformer's blocks.")] = None
    steps: Annotated[int | None, _count("Of training. Default: by the table's size.")] = None
    epochs: Annotated[int | None, _count("Train for exactly this long, with no early stop.")] = None
    batch_size: Annotated[int | None, _count("Rows in a step.")] = None
    learning_rate: Annotated[float | None, _share("At its peak.")] = None
    anneal: Annotated[bool, typer.Option(help="Lower the learning rate as training goes on.")] = True
    optimizer: Annotated[str, _name("soap, adam or sgd.")] = "soap"
    loss: Annotated[str | None, _name("likelihood (default), mse or mae.")] = None
    dropout_rate: Annotated[float | None, _share("In training.")] = None

    def options(self) -> dict[str, Any]:
        width = self.width[0] if self.width and len(self.width) == 1 else self.width
        return {name: value for name, value in (asdict(self) | {"width": width}).items() if value is not None}


@dataclass(frozen=True)
class Method:
    method: Annotated[
        str, _name("ensemble, bagging, bootstrap, dropout, mixed, epochs, laplace or constant.")
    ] = "ensemble"
    calibrate: Annotated[bool, typer.Option(help="Calibrate the error bars on held-out rows.")] = True
    rehearse: Annotated[
        bool | None, typer.Option("--rehearse/--no-rehearse", help="Learn how errors grow outside the data.")
    ] = None
    members: Annotated[int | None, _count("Networks, or snapshots.")] = None
    fraction: Annotated[float | None, _share("Of the groups, for each network.")] = None
    replacement: Annotated[bool, typer.Option("--replacement", help="Bagging may draw a group again.")] = (
        False
    )
    spread: Annotated[str, _name("std or central68.")] = "std"
    passes: Annotated[int | None, _count("Of dropout.")] = None
    prediction_rate: Annotated[float | None, _share("Of dropout. Default: as in training.")] = None
    dropout_sites: Annotated[
        list[str] | None, typer.Option("--dropout-site", metavar="NAME", help="Repeat for more.")
    ] = None
    exact_dropout: Annotated[
        bool, typer.Option("--exact-dropout", help="Each pass drops exactly its share of the units.")
    ] = False
    dropout_search: Annotated[str | None, _name("Choose sites and rate by pearson or rmse.")] = None
    snapshot_every: Annotated[int | None, _count("Epochs between the snapshots.")] = None

    def options(self) -> dict[str, Any]:
        return asdict(self)
