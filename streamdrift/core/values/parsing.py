"""Read a value as a number or as a category. The same rules serve files and messages.

A numeric value is a float: NaN stands for missing, and either infinity for invalid.
A categorical value is a name: None stands for missing, and INVALID_CATEGORY for invalid.
"""

import math
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np

from streamdrift.core.values.arrays import Floats

MISSING_NUMBER = math.nan
INVALID_NUMBER = math.inf
INVALID_CATEGORY = "\N{REPLACEMENT CHARACTER}"

# Case matters in a category: NONE is a kind of home ownership, and Na a surname.
BLANKS = frozenset(
    [
        "",
        ".",
        "NA",
        "N/A",
        "n/a",
        "#N/A",
        "<NA>",
        "NaN",
        "nan",
        "NaT",
        "null",
        "NULL",
        "None",
        r"\N",
    ]
)
BLANK_NUMBERS = frozenset(blank.casefold() for blank in BLANKS) | {"-", "?"}
_FULL_WIDTH_SIGNS = {ord(sign) + 0xFEE0: sign for sign in ".+-%"}  # as typed in Chinese

# Numbers as programs print them. Codes such as 007, 1E5 or twenty digits in a row stay text.
PRINTED_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-][0-9]{1,2})?"
_printed_number = re.compile(PRINTED_NUMBER).fullmatch
_damaged_text = re.compile(f"[{INVALID_CATEGORY}\ud800-\udfff]").search


def number(value: object) -> float:
    """Read one value of a numeric feature."""
    if value is None:
        return MISSING_NUMBER
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return INVALID_NUMBER
    try:
        return float(value)
    except OverflowError:
        return INVALID_NUMBER
    except ValueError:
        return _number_from_text(str(value).strip().translate(_FULL_WIDTH_SIGNS))


def _number_from_text(text: str) -> float:
    """Read text that `float` refused: a blank, a percentage or full-width characters."""
    if text.casefold() in BLANK_NUMBERS:
        return MISSING_NUMBER
    with suppress(ArithmeticError, ValueError):
        # Moving the point in decimal makes "11.22%" the very same float as 0.1122.
        return float(Decimal(text[:-1]).scaleb(-2) if text.endswith("%") else text)
    return INVALID_NUMBER


def numbers(values: Sequence[float | str | None]) -> Floats:
    """Apply `number` to each value, by the quickest method that can read them all."""
    try:  # floats alone
        return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
    except struct.error:
        with suppress(OverflowError, ValueError):  # None too, and any text that `float` reads
            return np.fromiter(values, np.float64, len(values))
    return np.fromiter(map(number, values), np.float64, len(values))


def category(value: object) -> str | None:
    """Read one value of a categorical feature, and return its name.

    Reading that name again gives the same name, and `number` reads it as it reads the value.
    """
    match value:
        case None:
            return None
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
        case float() if math.isnan(value):
            return None
        case float() if math.isfinite(value):
            return str(int(value)) if value.is_integer() else repr(value)
        case str():
            return _category_from_text(value.strip())
    return INVALID_CATEGORY


def _category_from_text(text: str) -> str | None:
    if text in BLANKS:
        return None
    if text.lower() in ("true", "false"):
        return text.lower()
    if _printed_number(text):
        return category(float(text))
    return INVALID_CATEGORY if _damaged_text(text) else text
