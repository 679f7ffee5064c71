"""A workbook's sheet is turned into text, so that titles, units and totals follow the rules of any table."""

import csv
from itertools import islice
from pathlib import Path
from typing import Any

from caveat.errors import CaveatError
from caveat.io.reading.options import ReadOptions
from caveat.io.reading.rows import is_number
from caveat.io.reading.source import EXCEL, SourceFile, decoding

MAX_SHEET_CELLS = 30_000_000
_SAMPLE_ROWS = 200


def write_sheet(source: SourceFile, path: Path, options: ReadOptions) -> None:
    """Writes tab-separated text. A formula gives its saved value, and an error such as #DIV/0! is missing."""
    from python_calamine import CalamineWorkbook

    with decoding(EXCEL), source.bytes() as file:
        sheet = _choose(CalamineWorkbook.from_filelike(file), options.sheet)
    if sheet.total_height * sheet.total_width > MAX_SHEET_CELLS:
        raise CaveatError(
            f"a sheet may span {MAX_SHEET_CELLS:,} cells; got a value as far as row {sheet.end[0] + 1:,} "
            f"and column {sheet.end[1] + 1:,}. Delete stray cells, or save it as CSV."
        )
    with path.open("w", encoding="utf-8", newline="") as text:
        rows = sheet.iter_rows() if sheet.height else []
        csv.writer(text, delimiter="\t").writerows(
            [_spelled(cell, options.decimal or ".") for cell in row] for row in rows
        )


def _choose(workbook: Any, wanted: str | None) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    def load(name: str) -> Any:
        return workbook.get_sheet_by_name(name, load_merged_cells=False)

    listed = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        names = [sheet.name for sheet in listed]
        if found := [name for name in names if name.casefold() == wanted.casefold()]:
            return load(found[0])
        raise CaveatError(f"sheet must be one of {', '.join(map(repr, names))}; got {wanted!r}.")
    visible = (load(sheet.name) for sheet in listed if sheet.visible == SheetVisibleEnum.Visible)
    filled = [sheet for sheet in visible if sheet.height]
    tables = [sheet for sheet in filled if _holds_numbers(sheet)] or filled
    if len(tables) != 1:
        found_names = ", ".join(repr(sheet.name) for sheet in tables)
        raise CaveatError(
            "a workbook must have one sheet of data; "
            + (f"got {found_names}. Set sheet to one of them." if tables else "got none.")
        )
    return tables[0]


def _holds_numbers(sheet: Any) -> bool:
    """Unlike a sheet of notes."""
    rows = islice(sheet.iter_rows(), sheet.start[0] + _SAMPLE_ROWS)
    return any(is_number(str(cell)) for row in rows for cell in row)


def _spelled(cell: Any, decimal: str) -> Any:
    # `decimal` is for numbers stored as text, and must leave the real ones as they are.
    return repr(cell).removesuffix(".0").replace(".", decimal) if isinstance(cell, float) else cell
