"""Apply the value rules to a table's cells. polars handles the plain cases, for speed."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from streamdrift.core.baseline.columns import MAX_CATEGORIES, Column, DistinctValues
from streamdrift.core.values import parsing
from streamdrift.core.values.arrays import Floats
from streamdrift.core.values.loans import Hashes, hash_ids
from streamdrift.errors import InputError

# Longer than any spelling of missing, and with a letter or colon: far too varied to try one by one.
_PLAINLY_TEXT = r"\S{3}\S*[:/A-DF-Za-df-z]\S|[:/A-DF-Za-df-z]\S{4}"
_ROUNDED_ID = r"^\d([.,]\d{1,5})?E\+\d\d$"
_LONG_ID = r"^[1-9]\d{15,}(\.0)?$"
_CUT_ID = r"^[1-9]\d{14}0+(\.0)?$"
_PRINTED_LARGE_FLOAT = r"^(\d\.\d+[eE]\+?(1[6-9]|[2-9]\d)|\d{17,}\.0)$"


def _scalars(cells: pl.Series) -> pl.Series:
    return cells if cells.dtype.is_numeric() else cells.cast(pl.String)


def numbers(cells: pl.Series) -> Floats:
    """Return the cells as floats of shape (rows,), with NaN for missing and inf for invalid."""
    cells = _scalars(cells)
    floats = cells.cast(pl.Float64, strict=False)
    if floats.null_count() == cells.null_count():
        return floats.to_numpy()
    result = floats.to_numpy(writable=True)
    unparsed = floats.is_null() & cells.is_not_null()
    text = cells.filter(unparsed)
    spellings = levels(text.set(text.str.contains(_PLAINLY_TEXT), parsing.INVALID_CATEGORY))
    meanings = np.array([parsing.number(spelling) for spelling in spellings.values])
    result[unparsed.to_numpy()] = meanings[spellings.codes]
    return result


def levels(cells: pl.Series) -> DistinctValues:
    """Return the distinct values and each cell's position among them.

    The last value is always None, whether or not a cell is empty.
    """
    cells = cells if cells.dtype == pl.Enum else _scalars(cells)
    if cells.dtype == pl.String:
        # The first rows mostly show every name, which spares a pass over the others.
        named = cells.cast(pl.Enum(cells.head(2000).unique().drop_nulls()), strict=False)
        whole = named.null_count() == cells.null_count()
        cells = named if whole else cells.cast(pl.Enum(cells.unique().drop_nulls()))
    if isinstance(cells.dtype, pl.Enum):
        distinct, codes = cells.dtype.categories, cells.to_physical().cast(pl.Int64)
    else:
        distinct = cells.unique().drop_nulls()
        positions = pl.int_range(len(distinct), eager=True)
        codes = cells.replace_strict(distinct, positions, default=None, return_dtype=pl.Int64)
    return DistinctValues([*distinct.to_list(), None], codes.fill_null(len(distinct)).to_numpy())


def loans(cells: pl.Series) -> Hashes:
    """Hash the loan ids into shape (rows,), and refuse ids that have been rounded."""
    cells = _scalars(cells)
    if cells.dtype == pl.String and cells.head(100).str.contains(_ROUNDED_ID).sum() > 2:
        raise InputError(
            f"The ids in {cells.name!r} read like 2.02501E+14: a spreadsheet has rounded them. "
            "Export that column again, as text."
        )
    if _rounded_as_floats(cells):
        raise InputError(
            f"The ids in {cells.name!r} were held as floating-point numbers, which rounded them: "
            "they have too many digits. Read and export that column as text or as integers."
        )
    if _cut_to_15_digits(cells):
        raise InputError(
            f"The long ids in {cells.name!r} have only zeros after their 15th digit, and some are "
            "equal: a spreadsheet has rounded them. Export that column again, as text."
        )
    return hash_ids(cells.to_list())


def _cut_to_15_digits(cells: pl.Series) -> bool:
    """Tell whether Excel's 15 digits have made different ids equal.

    Ids that end in zeros and are all different still tell the loans apart, so they pass.
    """
    sample = cells.gather_every(len(cells) // 1000 + 1).cast(pl.String)
    sample = sample.filter(sample.str.contains(_LONG_ID))
    if sample.n_unique() < 5 or not sample.str.contains(_CUT_ID).all():
        return False
    ids = cells.cast(pl.String)
    return ids.filter(ids.str.contains(_CUT_ID)).is_duplicated().any()


def _rounded_as_floats(cells: pl.Series) -> bool:
    """Tell whether some id is past the size up to which a float holds every whole number."""
    if cells.dtype.is_float():
        exact_below = 2**24 if cells.dtype == pl.Float32 else 2**53
        return (cells.is_finite() & (cells.abs() >= exact_below)).any()
    return cells.dtype == pl.String and cells.head(100).str.contains(_PRINTED_LARGE_FLOAT).any()


def column(
    name: str, pieces: Callable[[], Iterable[pl.Series]], typed_as_categories: bool = False
) -> Column:
    """Make a whole column from `pieces`, which gives its cells in each chunk."""
    return Column(
        name,
        read_numbers=lambda: np.concatenate(list(map(numbers, pieces()))),
        levels=lambda: _joined_levels(pieces()),
        loans=lambda: np.concatenate(list(map(loans, pieces()))),
        typed_as_categories=typed_as_categories,
    )


def _joined_levels(pieces: Iterable[pl.Series]) -> DistinctValues:
    """Merge the pieces' distinct values, and stop once there are too many for categories."""
    known: dict[str | None, int] = {}
    codes = []
    for piece in map(levels, pieces):
        positions = np.array([known.setdefault(name, len(known)) for name in piece.names])
        codes.append(positions[piece.codes])
        if len(known) > MAX_CATEGORIES + 2:  # besides missing and invalid
            break
    return DistinctValues(list(known), np.concatenate(codes))
