"""`caveat suggest`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from caveat.cli.groups import with_groups
from caveat.cli.reading import Reading
from caveat.cli.shared import ModelFile, TableOutput, check_table_output, parse_pairs
from caveat.errors import CaveatError
from caveat.io.files import read_toml


@with_groups
def suggest(
    model: ModelFile,
    reading: Reading,
    pool: Annotated[Path | None, typer.Option(metavar="TABLE", help="The candidates, one a row.")] = None,
    bounds: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL=RANGE",
            help="In place of a pool, for each input: LOW:HIGH, LOW:HIGH:STEP, LOW:HIGH:log or A,B,C. "
            "Or one TOML file of them, such as a campaign's.",
        ),
    ] = None,
    n: Annotated[int, typer.Option("-n", "--count", help="How many rows, or groups, to choose.")] = 10,
    rule: Annotated[str, typer.Option(metavar="NAME", help="diverse, variance or random.")] = "diverse",
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Rows with the same value here are chosen together."),
    ] = None,
    pending: Annotated[
        list[Path] | None, typer.Option(metavar="TABLE", help="Rows that are being simulated already.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed repeats a choice.")] = 0,
    output: TableOutput = None,
) -> None:
    """Choose the simulations to run next."""
    if (pool is None) == (not bounds):
        raise CaveatError(f"Give either --pool or --bounds; got {'both' if bounds else 'neither'}.")
    import pandas as pd

    from caveat.design.rules import check_request
    from caveat.io.frames import find_column, find_columns
    from caveat.io.writing import write_table

    check_request(n, rule, seed)
    check_table_output(output, model, pool, *(pending or []), *(bounds or []))
    limits = _read_bounds(bounds or [])

    from caveat.surrogate import load

    surrogate = load(model)
    names = surrogate.inputs_
    waiting = [
        table[[find_column(table, name, names) for name in names]].set_axis(names, axis=1)
        for table in map(reading.read, pending or [])
    ]
    options: dict[str, Any] = {
        "rule": rule,
        "random_state": seed,
        "pending": pd.concat(waiting) if waiting else None,
    }
    if pool is None:
        chosen = surrogate.suggest_within(limits, n, group=group, **options)
    else:
        rows = reading.read(pool)
        groups = rows[find_columns(rows, group)] if group else None
        chosen = rows.iloc[surrogate.suggest(rows, n, groups=groups, **options)]
    write_table(chosen, output)
    typer.echo(f"Chose {len(chosen):,} rows{f' in {n:,} groups' if group else ''}.", err=True)


def _read_bounds(entries: list[str]) -> dict[str, Any]:
    if len(entries) == 1 and entries[0].lower().endswith(".toml"):
        content = read_toml(entries[0])
        if "simulator" in content and "inputs" not in content:
            raise CaveatError(f"A campaign's file gives bounds in [inputs]; got none in {entries[0]}.")
        return content.get("inputs", content)
    return {name: _parse_range(name, text) for name, text in parse_pairs(entries, "--bounds").items()}


def _parse_range(name: str, text: str) -> dict[str, Any]:
    if ":" not in text:
        return {"values": [_number_or_text(piece.strip()) for piece in text.split(",")]}
    pieces = [_number_or_text(piece.strip().lower()) for piece in text.split(":")]
    log = pieces[2:] == ["log"]
    if len(pieces) > 3 or any(isinstance(piece, str) for piece in pieces[: 3 - log]):
        raise CaveatError(
            f"The range of {name} must be LOW:HIGH, LOW:HIGH:STEP or LOW:HIGH:log; got {text!r}."
        )
    return {**dict(zip(("low", "high", "step"), pieces[: 3 - log], strict=False)), "log": log}


def _number_or_text(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text
