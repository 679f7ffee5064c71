"""`caveat predict`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import typer

from caveat.cli.groups import with_groups
from caveat.cli.reading import Reading
from caveat.cli.shared import Level, ModelFile, TableFile, TableOutput, Tolerances, parse_tolerances
from caveat.io.files import STANDARD_INPUT, check_output, check_standard_output

if TYPE_CHECKING:
    import pyarrow as pa

PREDICTIONS_AT_ONCE = 2**19
"""Rows times targets: a few inputs may have thousands of outputs."""


@with_groups
def predict(
    model: ModelFile,
    table: TableFile,
    reading: Reading,
    output: TableOutput = None,
    level: Level = 0.9,
    tolerance: Tolerances = None,
) -> None:
    """Predict each row of a table, with an error bar and a verdict. The table may be of any length."""
    if output is None or str(output) == STANDARD_INPUT:
        check_standard_output(model, table)
    else:
        check_output(output, model, table)

    from caveat.io.writing import table_format, to_arrow, write_blocks
    from caveat.surrogate import load

    if output is not None:
        table_format(output)
    surrogate = load(model)
    limits = parse_tolerances(tolerance, surrogate.targets_)
    step = min(PREDICTIONS_AT_ONCE // len(surrogate.targets_), 2**17)
    counts: Counter[str] = Counter()

    def predicted(blocks: Iterator[pa.Table]) -> Iterator[pa.Table]:
        for rows in (block[start : start + step] for block in blocks for start in range(0, len(block), step)):
            frame = rows.to_pandas(ignore_metadata=True, split_blocks=True)
            predictions = surrogate.estimate(frame, limits, level).to_frame(level)
            counts.update(predictions.trust.value_counts().to_dict())
            yield _beside(rows, to_arrow(predictions))

    blocks: Any = reading.stream(table)
    with closing(blocks):
        write_blocks(predicted(blocks), output)
    typer.echo(f"Rows: {', '.join(f'{n:,} {verdict}' for verdict, n in counts.most_common())}", err=True)


def _beside(rows: pa.Table, predictions: pa.Table) -> pa.Table:
    """The table may be an earlier output, or hold a column called trust."""
    own, new = set(rows.column_names), set(predictions.column_names)
    names = [_free_name(f"{name}_input", own) if name in new else name for name in rows.column_names]
    return rows.from_arrays([*rows.columns, *predictions.columns], [*names, *predictions.column_names])


def _free_name(name: str, taken: set[str]) -> str:
    return _free_name(f"{name}_", taken) if name in taken else name
