"""Open a data file, and tell its format from its first bytes or else from its name."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, Literal, cast

import polars as pl

from streamdrift.errors import InputError

Format = Literal["csv", "json", "workbook", "parquet", "arrow", "sas7bdat", "xport", "dta", "sav"]

# A gzipped binary file is refused once its unpacked size passes both limits.
MAX_UNPACKED_BYTES = 256 << 20
MAX_UNPACKED_RATIO = 20

_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_READ_ERRORS = (OSError, EOFError, zlib.error, *_POLARS_ERRORS)
_GZIP = b"\x1f\x8b"
_SIGNATURES: dict[bytes, Format] = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "arrow",
    b"<stata_dta>": "dta",
    b"HEADER RECORD*******LIB": "xport",
    b"$FL2": "sav",
    b"$FL3": "sav",
}
_SUFFIXES: dict[Format, tuple[str, ...]] = {
    "json": (".jsonl", ".ndjson", ".json"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "sas7bdat": (".sas7bdat",),
    "xport": (".xpt",),
    "dta": (".dta",),
    "sav": (".sav", ".zsav"),
}
_UNSUPPORTED = {
    b"PK\3\4": "a zip archive, or a workbook whose name does not end in .xlsx",
    b"\xd0\xcf\x11\xe0": "an Office document, or a workbook whose name does not end in .xls",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!\x1a": "a RAR archive",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"Obj\x01": "an Avro file",
    b"SQLite format 3\0": "an SQLite database",
    b"\x89HDF": "an HDF5 file",
    b"\x80\x04\x95": "a Python pickle",
    b"\x80\x05\x95": "a Python pickle",
    b"X\n\0\0\0": "an R data file",
    b"RDX3\n": "an R data file",
    b"FEA1\0": "a Feather file of version 1",
    b"**COMPRESSED**": "a SAS CPORT file",
    b"%PDF-": "a PDF document",
    b"<?xml": "an XML document",
    b"<html": "an HTML page",
    b"<!DOCTYPE": "an HTML page",
    b"<table": "an HTML table",
}


@dataclass(frozen=True)
class DataFile:
    """An open file. Its content is unpacked, and is seekable unless it is text."""

    path: Path
    format: Format
    content: BinaryIO
    share_read: Callable[[], float]


@contextmanager
def open_data(path: Path) -> Iterator[DataFile]:
    """Open a file, and turn any failure to read it into a message that names it."""
    with reading_errors(str(path)), path.open("rb") as raw:
        size = os.fstat(raw.fileno()).st_size
        packed = raw.peek(2).startswith(_GZIP)
        content = cast(BufferedReader, gzip.GzipFile(fileobj=raw)) if packed else raw
        found = _detect_format(path, content.peek(32))
        if packed and found not in ("csv", "json"):
            with _unpacked(content, size, path) as copy:
                yield DataFile(path, found, copy, lambda: 0)
        else:
            yield DataFile(path, found, content, lambda: raw.tell() / size if size else 0)


@contextmanager
def reading_errors(place: str, *others: type[Exception]) -> Iterator[None]:
    """Raise an InputError in place of the errors that libraries raise for damaged data."""
    errors: tuple[type[BaseException], ...] = (*_READ_ERRORS, *others)
    try:
        yield
    except errors as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {place}: {cause.rstrip('.')}.") from None


def missing_extra(path: Path, kind: str) -> InputError:
    """Make the error for a format whose library is not installed."""
    return InputError(
        f"{path} is {kind}. To read it, install the extra: pip install 'streamdrift[formats]'."
    )


def _detect_format(path: Path, opening: bytes) -> Format:
    """Tell the format, or refuse by its name one that cannot be read."""
    for signature, found in _SIGNATURES.items():
        if opening.startswith(signature):
            return found
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix
    named: Format = next((found for found, known in _SUFFIXES.items() if suffix in known), "csv")
    if named == "workbook" and not opening.startswith(b"<"):
        return named
    kinds = [kind for signature, kind in _UNSUPPORTED.items() if opening.startswith(signature)]
    if opening.startswith(b"ORC") and suffix in (".orc", ""):
        kinds.append("an ORC file")
    if kinds:
        raise InputError(f"{path} is {kinds[0]}. Unpack it, or export its table as CSV or Parquet.")
    return named


@contextmanager
def _unpacked(content: BinaryIO, packed_bytes: int, path: Path) -> Iterator[BinaryIO]:
    """Unpack to a nameless temporary file, because binary formats are not read front to back."""
    limit = max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed_bytes)
    with tempfile.TemporaryFile() as copy:
        while block := content.read(1 << 20):
            copy.write(block)
            if copy.tell() > limit:
                raise InputError(
                    f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB and over "
                    f"{MAX_UNPACKED_RATIO} times its size, which is the limit. Unpack it first."
                )
        copy.seek(0)
        yield copy
