"""`caveat aperture`."""

import typer

app = typer.Typer(help="Dynamic aperture.", no_args_is_help=True, rich_markup_mode=None)
