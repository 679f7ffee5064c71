"""Split the rows of a text table into cells, which stay text."""

from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from caveat.errors import CaveatError
from caveat.tables.reading_layout import ALIGNED, COMMENT, Layout, ragged, split_rows, text_lines

_BLOCK_BYTES = 1 << 22


def read_cells(file: Any, layout: Layout) -> list[tuple[str, pa.ChunkedArray]]:
    """Read the name and cells of each column from a binary file, without empty rows and columns."""
    with text_lines(file) as text:
        offset = sum(len(line.encode()) for line in islice(text, layout.skipped_lines))
    file.seek(0)
    file.seek(offset + (3 if file.read(3) == b"\xef\xbb\xbf" else 0))
    if not file.peek(1):
        return []
    try:
        table = (
            _split_aligned(file, layout) if layout.separator == ALIGNED else _split_delimited(file, layout)
        )
    except pa.ArrowInvalid:
        _check_rows(file, layout)
        raise
    # Arrow lets a quote that is never closed swallow the rest of the file into the last cell.
    if table.num_rows and {"\n", "\r"} & set(table[-1][-1].as_py()):
        _check_rows(file, layout)
    table = _without_empty_rows(table)
    return [
        (name or f"unnamed_{position}", cells)
        for position, (name, cells) in enumerate(zip(layout.names, table.columns, strict=True))
        if name or not pc.all(_is_blank(cells)).as_py()
    ]


def _parse(file: Any, width: int, **options: Any) -> pa.Table:
    names = [str(position) for position in range(width)]
    return csv.read_csv(
        file,
        csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
        csv.ParseOptions(**options),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def _split_delimited(file: Any, layout: Layout) -> pa.Table:
    def on_ragged(row: csv.InvalidRow) -> str:
        holds_data = row.text.replace(layout.separator, "").strip() and not COMMENT.match(row.text)
        return "error" if holds_data else "skip"

    return _parse(
        file, layout.width, delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged
    )


def _split_aligned(file: Any, layout: Layout) -> pa.Table:
    # Arrow cannot split at runs of spaces, so it first reads each line as one cell.
    blocks = _parse(file, 1, delimiter="\x1f", quote_char=False)[0].chunks
    columns: list[list[pa.Array]] = [[] for _ in range(layout.width)]
    while blocks:
        lines = pc.utf8_trim_whitespace(blocks.pop(0))
        keep = pc.not_equal(lines, "").to_numpy(zero_copy_only=False)
        for line in np.flatnonzero(pc.starts_with(lines, "#")):
            keep[line] = not COMMENT.match(lines[line].as_py())
        rows = pc.utf8_split_whitespace(lines.filter(keep))
        if pc.any(pc.not_equal(pc.list_value_length(rows), layout.width)).as_py():
            raise pa.ArrowInvalid("cells of aligned text must not hold spaces; got a quoted one that does.")
        cells = pc.ascii_trim(rows.flatten(), '"')
        for position, column in enumerate(columns):
            column.append(cells.take(np.arange(position, len(cells), layout.width)))
    return pa.table({str(i): pa.chunked_array(column, pa.string()) for i, column in enumerate(columns)})


def _check_rows(file: Any, layout: Layout) -> None:
    """Name the line at fault. This is slow, but Arrow does not count lines."""
    with text_lines(file) as text:
        lines = (line if i >= layout.skipped_lines else "" for i, line in enumerate(text))
        for row in split_rows(lines, layout.separator, strict=True):
            if len(row.cells) != layout.width:
                raise CaveatError(ragged(row, layout.width, layout.separator))


def _is_blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells))


def _without_empty_rows(table: pa.Table) -> pa.Table:
    # With one column, a quoted empty cell is the usual way to write a missing value.
    empty = pc.utf8_is_space(table[0]) if table.num_columns == 1 else _is_blank(table[0])
    for cells in table.columns[1:]:
        if pc.any(empty).as_py():
            empty = pc.and_(empty, _is_blank(cells))
    return table.filter(pc.invert(empty)) if pc.any(empty).as_py() else table
