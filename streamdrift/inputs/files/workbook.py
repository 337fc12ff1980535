"""Write a workbook's sheet as CSV, so that titles, gaps and totals are handled in one place."""

import csv
import re
import zipfile
from pathlib import Path
from typing import IO, TextIO

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from streamdrift.core.baseline.options import fold
from streamdrift.errors import InputError, listing, suggest

MAX_SHEET_BYTES = 2 << 30
MAX_CELLS = 100_000_000
MAX_EMPTY_CELLS = 5_000_000  # or ten for each filled cell, if that is more

_PADDING = "0" * 20  # after three decimals, so that 1.234 cannot be taken for thousands
_filled_cells = re.compile(rb'[<:]c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>').findall


def write_sheet(path: Path, wanted: str | None, text: TextIO) -> None:
    """Write the wanted sheet, or the only one that holds a table, to `text`."""
    try:
        _refuse_large_sheets(path)
        sheet = _choose_sheet(CalamineWorkbook.from_path(path), path, wanted)
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
        raise InputError(
            f"Cannot read {path} as a workbook ({error}). If it has a password, save it without."
        ) from None
    rows = sheet.iter_rows(preserve_errors=True)
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)


def _csv_cell(cell: object) -> object:
    """Spell a cell so that the CSV reader gives back the number that it held."""
    if not isinstance(cell, float):
        return cell
    if abs(cell) >= 2**53:
        return f"{cell:.16e}"  # as a whole number, a rounded id would look exact
    if cell.is_integer():
        return int(cell)
    return f"{cell}{_PADDING}" if len(f"{cell}".partition(".")[2]) == 3 else cell


def without_padding(chunk: pl.DataFrame) -> pl.DataFrame:
    """Give numbers back the digits that the sheet had, once its text has been read."""
    return chunk.with_columns(pl.col(pl.String).str.replace(rf"(\.\d{{3}}){_PADDING}$", "$1"))


def _choose_sheet(file: CalamineWorkbook, path: Path, wanted: str | None) -> CalamineSheet:
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [each.name for each in file.sheets_metadata if (each.typ, each.visible) == shown]
    if wanted and len(file.sheet_names) > 1:  # one --sheet serves all the files of a command
        names = [name for name in file.sheet_names if fold(name) == fold(wanted)]
        if not names:
            raise InputError(f"{path} has no sheet {wanted!r}. {suggest(wanted, file.sheet_names)}")
    sheets = (file.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise InputError(f"{path} is empty.")
    tables = [sheet for sheet in filled if sheet.height > 1] or filled
    if len(tables) > 1:
        choices = listing(sheet.name for sheet in tables)
        raise InputError(f"{path} has several sheets: {choices}. Choose one with --sheet.")
    return tables[0]


def _refuse_large_sheets(path: Path) -> None:
    """Refuse a sheet that is too large to read.

    A sheet is read whole, empty cells included, so one stray far cell could fill the memory.
    """
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for part in archive.infolist():
            if part.file_size > MAX_SHEET_BYTES:
                raise InputError(
                    f"{path} has a sheet of over {MAX_SHEET_BYTES >> 30} GiB. Save it as CSV."
                )
            if "worksheets/" in part.filename:
                with archive.open(part) as content:
                    _refuse_large_area(content, path)


def _refuse_large_area(sheet: IO[bytes], path: Path) -> None:
    """Measure a sheet by its filled cells, since the size that it declares may be absent."""
    columns: set[bytes] = {b"A"}
    rows = filled = 0
    unfinished = b""
    while block := sheet.read(1 << 20):
        whole, bracket, rest = (unfinished + block).rpartition(b">")
        unfinished = rest[-1000:]
        if cells := _filled_cells(whole + bracket):
            letters, numbers = zip(*cells, strict=True)
            columns.update(letters)
            rows, filled = max(rows, *map(int, set(numbers))), filled + len(cells)
    last = max(columns, key=lambda letters: (len(letters), letters))
    area = rows * sum((letter - 64) * 26**at for at, letter in enumerate(reversed(last)))
    if area > MAX_CELLS or area - filled > max(MAX_EMPTY_CELLS, 10 * filled):
        raise InputError(
            f"{path} has a sheet that reaches to column {last.decode()} and row {rows:,}: over "
            f"{MAX_EMPTY_CELLS:,} empty cells, or {MAX_CELLS:,} in all. Delete stray cells "
            "outside the table, or save it as CSV."
        )
