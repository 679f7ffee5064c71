"""`caveat predict`."""

import typer

from caveat.cli.shared import (
    Decimal,
    Level,
    ModelFile,
    Separator,
    TableFile,
    TableOutput,
    Tolerances,
    parse_tolerances,
)
from caveat.files import check_output


def predict(
    model: ModelFile,
    table: TableFile,
    output: TableOutput = None,
    level: Level = 0.9,
    tolerance: Tolerances = None,
    separator: Separator = None,
    decimal: Decimal = None,
) -> None:
    """Predict each row of a table, with an error bar and a verdict."""
    from caveat.surrogate import load
    from caveat.tables.reading import read_table
    from caveat.tables.writing import table_format, write_table

    if output is not None:
        check_output(output, model, table)
        table_format(output)
    surrogate = load(model)
    rows = read_table(table, separator=separator, decimal=decimal)
    estimate = surrogate.estimate(rows, parse_tolerances(tolerance, surrogate.targets_), level)
    predictions = estimate.to_frame(level)
    # The table may be an earlier output, or hold a column called trust.
    clashes = rows.columns.intersection(predictions.columns)
    rows = rows.rename(columns={name: _free_name(f"{name}_input", set(rows.columns)) for name in clashes})
    write_table(rows.join(predictions), output)
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in predictions.trust.value_counts().items())
    typer.echo(f"Rows: {counts or 'none'}", err=True)


def _free_name(name: str, taken: set[str]) -> str:
    return _free_name(f"{name}_", taken) if name in taken else name
