"""Split the rows of a text table into cells, which stay text."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from caveat.errors import CaveatError
from caveat.io.reading.header import TextLayout
from caveat.io.reading.options import ALIGNED, MAX_LINE_BYTES, block_rows
from caveat.io.reading.rows import COMMENT, ragged, short_lines, split_rows
from caveat.io.reading.source import SourceFile


def read_cells(source: SourceFile, layout: TextLayout) -> Iterator[list[pa.Array]]:
    """Yield the columns of one block of rows after another, without the empty rows."""
    split = _split_aligned if layout.separator == ALIGNED else _split_delimited
    waiting: list[pa.RecordBatch] = []
    last = ""
    try:
        for batch in split(source, layout):
            last = batch[-1][-1].as_py() if len(batch) else last
            waiting.append(_without_empty_rows(batch))
            if sum(map(len, waiting)) >= block_rows(layout.width):
                yield _joined(waiting)
    except pa.ArrowInvalid:
        _check_rows(source, layout)
        raise
    # Arrow lets a quote that is never closed swallow the rest of the file into the last cell.
    if {"\n", "\r"} & set(last):
        _check_rows(source, layout)
    if any(map(len, waiting)):
        yield _joined(waiting)


def _joined(batches: list[pa.RecordBatch]) -> list[pa.Array]:
    columns = [pa.concat_arrays(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
    batches.clear()
    return columns


def _parse(source: SourceFile, layout: TextLayout, width: int, **options: Any) -> Iterator[pa.RecordBatch]:
    with source.text() as text:
        offset = sum(len(line.encode()) for line in islice(text, layout.skipped_lines))
        if not text.read(1):
            return
    with source.bytes() as file:
        offset += 3 * (file.read(3) == b"\xef\xbb\xbf")
    # Arrow reads ahead on a thread of its own, which must not need Python. It closes the stream too.
    stream = pa.input_stream(pa.OSFile(str(source.path)), "gzip" if source.gzipped else None)
    stream.read(offset)
    names = [str(position) for position in range(width)]
    yield from csv.open_csv(
        stream,
        csv.ReadOptions(column_names=names, block_size=MAX_LINE_BYTES, use_threads=False),
        csv.ParseOptions(**options),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def _split_delimited(source: SourceFile, layout: TextLayout) -> Iterator[pa.RecordBatch]:
    def on_ragged(row: csv.InvalidRow) -> str:
        holds_data = row.text.replace(layout.separator, "").strip() and not COMMENT.match(row.text)
        return "error" if holds_data else "skip"

    return _parse(
        source,
        layout,
        layout.width,
        delimiter=layout.separator,
        newlines_in_values=True,
        invalid_row_handler=on_ragged,
    )


def _split_aligned(source: SourceFile, layout: TextLayout) -> Iterator[pa.RecordBatch]:
    # Arrow cannot split at runs of spaces, so it first reads each line as one cell.
    for batch in _parse(source, layout, 1, delimiter="\x1f", quote_char=False):
        lines = pc.utf8_trim_whitespace(batch[0])
        keep = pc.not_equal(lines, "").to_numpy(zero_copy_only=False)
        for line in np.flatnonzero(pc.match_substring_regex(lines, "^[#%!/]")):
            keep[line] = not COMMENT.match(lines[line].as_py())
        lines = lines.filter(keep)
        rows = pc.utf8_split_whitespace(lines)
        if not _all_have(rows, layout.width):
            # A quoted cell may hold spaces, which takes the slow way.
            rows = pa.array([row.cells for row in split_rows(lines.to_pylist(), ALIGNED)], rows.type)
        if not _all_have(rows, layout.width) or len(rows) != len(lines):
            raise pa.ArrowInvalid(f"every line must have {layout.width} cells; got one that does not.")
        cells = pc.ascii_trim(rows.flatten(), '"')
        columns = [cells.take(np.arange(start, len(cells), layout.width)) for start in range(layout.width)]
        yield pa.record_batch(columns, names=layout.names)


def _all_have(rows: pa.Array, width: int) -> bool:
    return not pc.any(pc.not_equal(pc.list_value_length(rows), width)).as_py()


def _check_rows(source: SourceFile, layout: TextLayout) -> None:
    """Name the line at fault. This is slow, but Arrow does not count lines."""
    with source.text() as text:
        lines = (line if i >= layout.skipped_lines else "" for i, line in enumerate(short_lines(text)))
        for row in split_rows(lines, layout.separator, strict=True):
            if len(row.cells) != layout.width:
                raise CaveatError(ragged(row, layout.width, layout.separator))


def _is_blank(cells: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells))


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    # With one column, a quoted empty cell is the usual way to write a missing value.
    empty = pc.utf8_is_space(batch[0]) if batch.num_columns == 1 else _is_blank(batch[0])
    for cells in batch.columns[1:]:
        if not empty.true_count:
            break
        empty = pc.and_(empty, _is_blank(cells))
    return batch.filter(pc.invert(empty)) if empty.true_count else batch
