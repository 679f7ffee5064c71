"""The command line. Commands import their work when they run, so that `--help` is quick."""

import typer

from caveat.cli import (
    aperture,
    compare,
    demo,
    evaluate,
    export,
    fit,
    learn,
    nuclear,
    predict,
    reach,
    report,
    suggest,
    tune,
)
from caveat.cli.ending import run_app

app = typer.Typer(
    help="Fast surrogates of simulations, with calibrated error bars and a verdict on every prediction.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    fit.fit,
    predict.predict,
    evaluate.evaluate,
    reach.reach,
    report.report,
    compare.compare,
    tune.tune,
    suggest.suggest,
    learn.learn,
    export.export,
):
    app.command()(command)
app.add_typer(aperture.app, name="aperture")
app.add_typer(nuclear.app, name="nuclear")


def main() -> None:
    run_app(app)
