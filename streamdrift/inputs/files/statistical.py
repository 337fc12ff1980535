"""Read SAS, Stata and SPSS files through pyreadstat, some rows at a time."""

from collections.abc import Iterator, Mapping
from functools import partial

import polars as pl

from streamdrift.core.values.parsing import category
from streamdrift.inputs.files.cells import levels
from streamdrift.inputs.files.formats import DataFile, missing_extra, reading_errors
from streamdrift.inputs.files.options import ReadOptions, chunk_rows, refuse_names
from streamdrift.inputs.files.typed import counted_from, plain_table

_FORMAT_NAMES = {
    "sas7bdat": "a SAS data set",
    "xport": "a SAS transport file",
    "dta": "a Stata file",
    "sav": "an SPSS file",
}
# Stata counts these units from 1960. pyreadstat converts only some formats of days and clock times.
_STATA_UNITS = {"%tc": "ms", "%td": "d", "%tw": "w", "%tm": "mo", "%tq": "q", "%th": "half"}


def read_statistical(file: DataFile, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
    """Give the file's rows in chunks.

    A column whose values all have value labels is read as those labels, as categories.
    """
    try:
        import pyreadstat
    except ImportError:
        raise missing_extra(file.path, _FORMAT_NAMES[file.format]) from None
    # With None, pyreadstat uses the encoding that the file declares.
    encoding = None if read_options.encoding == "utf-8" else read_options.encoding
    read = partial(
        getattr(pyreadstat, f"read_{file.format}"), output_format="polars", encoding=encoding
    )
    errors = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError)
    with reading_errors(f"{file.path} as {_FORMAT_NAMES[file.format]}", *errors):
        _, metadata = read(file.content, metadataonly=True)
        refuse_names(metadata.column_names, str(file.path))
        labels = {
            name: {category(code): label for code, label in by_code.items()}
            for name, by_code in metadata.variable_value_labels.items()
        }
        size, done = chunk_rows(len(metadata.column_names)), 0
        while True:
            file.content.seek(0)
            chunk, _ = read(file.content, row_offset=done, row_limit=size)
            chunk = plain_table(_with_dates(chunk, metadata.original_variable_types), read_options)
            if not done:  # an amount may have a label for a special code or two
                labels = {n: known for n, known in labels.items() if _all_labelled(chunk[n], known)}
            yield chunk.with_columns(_as_labels(chunk[n], known) for n, known in labels.items())
            done += chunk.height
            read_options.progress(f"Reading {file.path.name}", file.share_read())
            if chunk.height < size or done == metadata.number_rows:
                return


def _with_dates(chunk: pl.DataFrame, formats: Mapping[str, str | None]) -> pl.DataFrame:
    """Turn Stata's counts of days, weeks, months and so on into the dates on which they start."""
    origin, dates = pl.datetime(1960, 1, 1), []
    for counts in chunk:
        unit = _STATA_UNITS.get((formats.get(counts.name) or "").replace("-", "")[:3])
        if unit is None or not counts.dtype.is_numeric():
            continue
        if unit == "w":  # every year has 52, of which the first starts on 1 January
            years = counted_from(origin, counts // 52, "y")
            dates.append(counted_from(pl.lit(years), counts % 52, "w"))
        elif unit == "half":
            dates.append(counted_from(origin, counts.cast(pl.Float64) * 2, "q"))
        else:
            dates.append(counted_from(origin, counts, unit))
    return chunk.with_columns(dates)


def _all_labelled(cells: pl.Series, labels: Mapping[str | None, str]) -> bool:
    seen = levels(cells).frequency
    return bool(seen) and all(name in labels for name in seen)


def _as_labels(cells: pl.Series, labels: Mapping[str | None, str]) -> pl.Series:
    found = levels(cells)
    names = [labels.get(name, name) if name else None for name in found.names]
    return pl.Series(cells.name, names, pl.Categorical).gather(found.codes)
