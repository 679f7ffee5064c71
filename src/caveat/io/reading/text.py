"""A text table, block by block, with each column's type decided by all of its rows."""

from collections.abc import Generator, Iterator

import pyarrow as pa

from caveat.io.reading.columns import Converter
from caveat.io.reading.delimited import read_cells
from caveat.io.reading.header import TextLayout
from caveat.io.reading.layout import find_layout
from caveat.io.reading.options import ReadOptions, check_size
from caveat.io.reading.source import SourceFile
from caveat.io.reading.totals import Totals


def read_text(source: SourceFile, options: ReadOptions, whole: bool) -> Generator[pa.Table]:
    """With `whole`, the first pass is kept, and is the only one unless a late row changes a column."""
    layout = find_layout(source, options)
    converter, totals, kept = Converter(layout.names, layout.separator, options), Totals(), []
    for cells in read_cells(source, layout):
        kept.append(converter.convert(cells))
        totals.add(kept[-1])
        check_size(totals.rows if whole else 0, layout.width)
        if not whole or converter.revised:
            del kept[:-1]
    rows = totals.rows - totals.is_last_row()
    if rows < totals.rows:
        # The word Total may have made text of a number column.
        converter, kept = Converter(layout.names, layout.separator, options), []
        for cells in _first_rows(source, layout, rows):
            converter.convert(cells)
    if sum(map(len, kept)) == rows:
        while kept:
            yield converter.finish(kept.pop(0))
    else:
        for cells in _first_rows(source, layout, rows):
            yield converter.finish(converter.convert(cells))


def _first_rows(source: SourceFile, layout: TextLayout, rows: int) -> Iterator[list[pa.Array]]:
    for cells in read_cells(source, layout):
        yield [column[:rows] for column in cells]
        if (rows := rows - len(cells[0])) <= 0:
            return
