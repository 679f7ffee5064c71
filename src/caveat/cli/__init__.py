"""The command line. Commands import their work when they run, so that `--help` is quick."""

import os
import sys
import warnings
from typing import Any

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
from caveat.errors import CaveatError, CaveatWarning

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
    with warnings.catch_warnings():
        warnings.simplefilter("default", CaveatWarning)
        warnings.showwarning = _show_warning
        try:
            app()
        except CaveatError as error:
            sys.exit(f"Error: {error}")
        except MemoryError:
            sys.exit("Error: this machine has too little memory for the table.")
        except OSError as error:
            # Python would report the same failure again when it flushes standard output at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(f"Error: {error}")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    typer.echo(f"Warning: {message}", err=True)
