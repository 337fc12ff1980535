"""Find the columns that identify a person, so that they do not become features unasked.

The evidence is of three kinds: how the values are spelled, how they are spread over the loans, and
the column's name. A name counts only where the values agree with it.

Throughout, `counts` has shape (distinct values,) and holds the loans that show each value. Without
ids it holds rows, and in a panel many of those are one loan's.
"""

import re
from collections.abc import Sequence

import numpy as np

from streamdrift.core.baseline.column_names import ColumnNameHint, hint_of
from streamdrift.core.baseline.columns import Column
from streamdrift.core.baseline.loan_rows import LoanRows
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.core.values.privacy import MIN_LOANS_TO_NAME

MIN_VALUES = 20  # with fewer, a column is taken for a set of codes
MIN_VALUES_BY_COUNTS = 60  # where the counts are the only evidence
MIN_CUSTOMERS = 200  # fewer values that are evenly used could be months, ages or sales desks
MAX_ROWS_PER_LOAN = 120  # ten years of a monthly panel
MAX_LOANS_PER_CUSTOMER = 5
MIN_PHONE_DIGITS = 7
MIN_LONG_DIGITS = 8
MIN_ACCOUNT_DIGITS = 6  # where the name ends in `account`, `number` or the like
MAX_TYPICAL_COUNT = 1000  # of a customer's loans, enquiries or contacts
MAX_AMOUNT_DIGITS = 14
MIN_KEY_LENGTH = 4

_ONE_FOR_EACH = "about one value for each customer"
_LONG_NUMBERS = "long numbers, such as phone or account numbers"

# No feature is spelled like these.
_PERSONAL_SPELLINGS = {
    "email addresses": re.compile(r".*[^\s@]@[\w-]+\.[\w.-]*[^\W\d].*"),
    "national ids": re.compile(
        r"""[\dX*]{3}-[\dX*]{2}-\d{4}                    # United States
          | \d{6}(19|20)\d{9}[\dX] | \d{3,6}\*{6,12}\d{3}[\dX]  # China
          | [A-Z]{2}(\ ?\d\d){3}\ ?[A-D]                  # United Kingdom
          | \d{3}\.\d{3}\.\d{3}-\d\d                     # Brazil
          | [A-Z]{5}\d{4}[A-Z] | \d{4}\ \d{4}\ \d{4}     # India""",
        re.VERBOSE,
    ),
    "card or account numbers": re.compile(
        r"""([\dX*]{4}[ -]){3}\d{4} | \d{4}[ -]\d{6}[ -]\d{5} | \d{0,6}[X*]{6,12}\d{4} | \d{15,19}
          | [A-Z]{2}\d\d(\ ?[A-Z\d]{4})(\ ?\d{4})(\ ?[A-Z\d]{1,4}){1,6}  # IBAN""",
        re.VERBOSE,
    ),
    "phone numbers": re.compile(
        r"""\+[1-9]([ ().-]{0,2}\d){8,14}
          | (1[ .-])?(\(\d{3}\)\ ?|\d{3}[ .-])\d{3}[ .-]\d{4}
          | \(?0[1-9]\d{0,3}\)?[ -]\d{3,4}[ -]?\d{3,5} | 0\d([ .]\d\d){4}
          | 1[3-9]\d[ -]?[\d*]{4}[ -]?\d{4}(?<!0000)""",
        re.VERBOSE,
    ),
}

# Products and versions may be spelled like these, so few loans must share each value as well.
_KEY_SPELLINGS = {
    "UUIDs or hashes": re.compile(r"\{?[\da-f]{8}(-?[\da-f]{4}){2,}\}?", re.IGNORECASE),
    "IP addresses": re.compile(r"\d{1,3}(\.\d{1,3}){3}|([\da-f]{0,4}:){3,7}[\da-f]{0,4}"),
    _LONG_NUMBERS: re.compile(
        r"""(?!\D*(19|20)\d\d\D*\d\d$)  # not a month or a week, such as V2019M03
            (?=(\D*\d){6}) [\w ()+*./-]+""",
        re.VERBOSE,
    ),
}
# British, Canadian, Dutch and ZIP+4 codes cover only a few households each.
_POSTCODE_SPELLINGS = {
    "full postcodes": re.compile(
        r"[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} [A-Z]{2}|\d{5}-\d{4}"
    )
}
_MAX_SPELLING_LENGTH = 100


def personal_text(column: Column, loans: LoanRows) -> str | None:
    """Say what a column of categories holds if it identifies people, or return None."""
    levels, hint = column.levels(), hint_of(column.name)
    loans_by_name = loans.by_category(levels)
    names = [name[:_MAX_SPELLING_LENGTH] for name in loans_by_name]
    counts = np.array(list(loans_by_name.values()))

    if spelling := _usual_spelling(_PERSONAL_SPELLINGS, names, counts, hint):
        return spelling
    if _text_agrees(hint, names, counts, loans):
        return hint.value
    # A zip prefix such as 021xx is too short to tell people apart, however few share it.
    if np.median([len(name.rstrip("xX*")) for name in names]) < MIN_KEY_LENGTH:
        return None
    if loans.is_panel and _one_for_each_loan(counts):
        return _ONE_FOR_EACH
    # A branch or a price band may be spelled like a key, and may have few loans as well.
    is_shared = hint in (ColumnNameHint.AMOUNT, ColumnNameHint.COUNT, ColumnNameHint.GROUP)
    spellings = _POSTCODE_SPELLINGS if is_shared else _POSTCODE_SPELLINGS | _KEY_SPELLINGS
    if _few_loans_each(counts, loans) and (
        spelling := _usual_spelling(spellings, names, counts, hint)
    ):
        return spelling
    if is_shared:
        return _ONE_FOR_EACH if _equal_rows_each(counts, loans) else None
    if counts.size < MIN_VALUES_BY_COUNTS:
        return None
    if _mostly_rare(counts) or (_may_be_rows(counts, loans) and _counted_like_a_panel(counts)):
        return _ONE_FOR_EACH
    return None


def personal_numbers(column: Column, loans: LoanRows) -> str | None:
    """Say what a numeric column holds if it identifies people, or return None."""
    hint = hint_of(column.name)
    first = column.numbers[:1000]
    if (first > np.floor(first)).mean() > 0.2:
        return None  # the usual case, told without reading every row
    whole = (column.numbers > 0) & (column.numbers < np.inf)
    whole &= column.numbers == np.floor(column.numbers)
    largest = column.numbers.max(where=whole, initial=0)
    if largest < MIN_VALUES_BY_COUNTS or (
        hint is ColumnNameHint.AMOUNT and largest < 10**MAX_AMOUNT_DIGITS
    ):
        return None  # flags, counts and amounts, told without sorting
    values, counts = loans.by_number(column.numbers, whole)

    if _numbers_agree(hint, values, counts, loans):
        return hint.value
    if hint is ColumnNameHint.GROUP and not (
        _one_for_each_loan(counts) or _equal_rows_each(counts, loans)
    ):
        return None
    # Evenly spread amounts in rupiah or dong look just like account numbers, so the name decides.
    if hint is ColumnNameHint.AMOUNT and np.median(_digits(values)) <= MAX_AMOUNT_DIGITS:
        return None
    could_be_personal = _few_loans_each(counts, loans) or _mostly_rare(counts)
    if could_be_personal and _long_numbers(values, MIN_LONG_DIGITS):
        return _LONG_NUMBERS
    if hint is not ColumnNameHint.COUNT and _serial_numbers(values, counts, loans):
        return _ONE_FOR_EACH
    return None


def _usual_spelling(
    spellings: dict[str, re.Pattern[str]], names: Sequence[str], counts: Ints, hint: ColumnNameHint
) -> str | None:
    """Return the commonest of the spellings, if together they fill the column.

    A few card numbers among real categories do not: those are hidden as rare categories.
    """
    matches = {
        what: np.array([bool(pattern.fullmatch(name)) for name in names])
        for what, pattern in spellings.items()
    }
    matched = np.any(list(matches.values()), axis=0)
    if matched.mean() < 0.5:
        return None
    if counts[matched].sum() < 0.1 * counts.sum() and not hint.is_personal:
        return None
    return max(matches, key=lambda what: matches[what].sum())


def _text_agrees(hint: ColumnNameHint, names: Sequence[str], counts: Ints, loans: LoanRows) -> bool:
    """Whether the values are what the name suggests. `phone` may just as well hold yes and no."""
    if hint is ColumnNameHint.MAYBE_NAME:
        return _many_and_none_common(counts, loans)
    if not hint.is_personal or counts.size <= 3:
        return False
    if hint is ColumnNameHint.PERSON_NAME:
        return counts.size > 10 or _within_one_customer(counts, loans)
    if hint in (ColumnNameHint.CONTACT, ColumnNameHint.PERSON_NUMBER):
        digits = np.median([sum(map(str.isdigit, name)) for name in names])
        return bool(digits >= 6)
    return _few_loans_each(counts, loans) or (counts.size > 10 and _mostly_rare(counts))


def _numbers_agree(hint: ColumnNameHint, values: Floats, counts: Ints, loans: LoanRows) -> bool:
    """Whether the numbers are what the name suggests. `card_num` may be the number of cards."""
    if hint is ColumnNameHint.MAYBE_NUMBER:
        return _many_and_none_common(counts, loans) and _long_numbers(values, MIN_ACCOUNT_DIGITS)
    if (
        hint in (ColumnNameHint.CONTACT, ColumnNameHint.PERSON_NUMBER)
        and np.median(_digits(values)) >= MIN_PHONE_DIGITS
    ):
        shared = values.size < MIN_VALUES and not _within_one_customer(counts, loans)
        return not shared and not _mostly_round(values)
    if hint in (ColumnNameHint.KEY, ColumnNameHint.PERSON_NUMBER, ColumnNameHint.BIRTH_DATE):
        return _few_loans_each(counts, loans) and not _spread_like_a_count(values, counts)
    return False


def _spread_like_a_count(values: Floats, counts: Ints) -> bool:
    """Whether sorted, distinct numbers are small, and ever fewer loans show the extreme ones."""
    if values[-1] < 100:
        return True
    by_loan = np.repeat(values[:-1], counts[:-1])  # the largest may be a placeholder
    return bool(np.median(by_loan) < MAX_TYPICAL_COUNT) and _tail_ratio(by_loan) > 3


def _tail_ratio(values: Floats) -> float:
    """Divide the range of the middle 98% by that of the middle half.

    That gives 2.0 for a uniform distribution, 3.4 for a normal, and more for a skewed one.
    """
    low, first_quartile, third_quartile, high = np.quantile(values, [0.01, 0.25, 0.75, 0.99])
    return float((high - low) / max(third_quartile - first_quartile, 1))


def _digits(values: Floats) -> Ints:
    return np.floor(np.log10(values)).astype(np.int64) + 1


def _mostly_round(values: Floats) -> bool:
    """Whether most end in 00. Very long numbers do not count: floats lose their last digits."""
    return bool(((values % 100 == 0) & (_digits(values) <= MAX_AMOUNT_DIGITS)).mean() > 0.5)


def _long_numbers(values: Floats, min_digits: int) -> bool:
    """Whether sorted, distinct numbers are long, of one width, and not spread as amounts are.

    Amounts are round, or thin out towards their extremes. Numbers that are issued fill a range
    evenly, or crowd behind a few prefixes.
    """
    digits = _digits(values)
    width = int(np.median(digits))
    if values.size < MIN_VALUES // 2 or width < min_digits or _mostly_round(values):
        return False
    if (digits == width).mean() < 0.8:  # one in ten may have lost a leading zero
        return False
    values = values[digits == width]
    low, first_quartile, third_quartile, high = np.quantile(values, [0.01, 0.25, 0.75, 0.99])
    is_wide = third_quartile > 1.1 * first_quartile and high > 1.6 * low
    return width > MAX_AMOUNT_DIGITS or not (is_wide and _tail_ratio(values) > 2.5)


def _serial_numbers(values: Floats, counts: Ints, loans: LoanRows) -> bool:
    """Whether sorted, distinct numbers are nearly consecutive, and go one to a customer."""
    low, high = np.quantile(values, [0.05, 0.95])  # without placeholders such as 999999
    if values.size < MIN_VALUES_BY_COUNTS or high - low > 5 * values.size:
        return False
    if low >= 100_000 and low > 10 * (high - low):  # no measure varies so little
        return _few_loans_each(counts, loans)
    if high - low > values.size:
        return False
    if loans.is_panel:
        return _one_for_each_loan(counts)
    return _equal_rows_each(counts, loans)


def _without_placeholder(counts: Ints) -> Ints:
    """Sort the counts, and drop the largest if it stands out as `unknown` or 0 would."""
    ordered = np.sort(counts)
    stands_out = ordered.size > 1 and ordered[-1] > 3 * ordered[-2]
    return ordered[:-1] if stands_out else ordered


def _one_for_each_loan(counts: Ints) -> bool:
    counts = _without_placeholder(counts)
    return counts.size >= MIN_VALUES and counts.size >= 0.9 * int(counts.sum())


def _mostly_rare(counts: Ints) -> bool:
    counts = _without_placeholder(counts)
    return bool(counts[counts < MIN_LOANS_TO_NAME].sum() >= 0.9 * counts.sum())


def _equal_rows_each(counts: Ints, loans: LoanRows) -> bool:
    """Whether hundreds of values have the same number of rows, as a panel's customers do."""
    usual = np.median(counts)
    if loans.is_panel or counts.size < MIN_CUSTOMERS or not 1 < usual <= MAX_ROWS_PER_LOAN:
        return False
    return bool((counts == usual).mean() >= 0.9)


def _may_be_rows(counts: Ints, loans: LoanRows) -> bool:
    """Whether the counts may be rows of a panel, many to a loan.

    With ids they are loans. But ids that differ in every row may be the requests', so a column
    with hundreds of values is still suspected.
    """
    return not loans.has_ids or (not loans.is_panel and counts.size >= MIN_CUSTOMERS)


def _within_one_customer(counts: Ints, loans: LoanRows) -> bool:
    """Whether the median count is no more than one customer could account for."""
    limit = MAX_ROWS_PER_LOAN if _may_be_rows(counts, loans) else MIN_LOANS_TO_NAME - 1
    return bool(np.median(counts) <= limit)


def _few_loans_each(counts: Ints, loans: LoanRows) -> bool:
    """Whether there are many values, and each could be one customer's."""
    counts = _without_placeholder(counts)
    usual = np.median(counts)
    if counts.size < max(MIN_VALUES, usual / 2) or not _within_one_customer(counts, loans):
        return False
    could_be_one_customer = counts <= 2 * MAX_LOANS_PER_CUSTOMER * usual
    return bool(counts[could_be_one_customer].sum() >= 0.5 * counts.sum())


def _many_and_none_common(counts: Ints, loans: LoanRows) -> bool:
    """Whether there are hundreds of values, and even the commonest could be one customer's.

    Colleges or districts are many as well, but a few of them are far commoner than the rest.
    """
    if counts.size < MIN_CUSTOMERS or not _few_loans_each(counts, loans):
        return False
    if loans.has_ids:
        return _mostly_rare(counts)
    return bool(_without_placeholder(counts)[-1] <= 2 * MAX_LOANS_PER_CUSTOMER * np.median(counts))


def _counted_like_a_panel(counts: Ints) -> bool:
    """Whether rows by value look like customers followed over time, and not like random draws."""
    counts = _without_placeholder(counts)
    if not 1 < np.median(counts) <= MAX_ROWS_PER_LOAN:
        return False
    # Draws vary at least as much as a Poisson count, whose variance is its mean.
    if counts.var() < 0.55 * counts.mean():
        return True
    # Customers who came or left have fewer rows, but none has more than there are periods.
    if counts.max() - np.quantile(counts, 0.9) < 0.45 * counts.std():
        return True
    # Those who stayed throughout all have the most rows. Among draws, hardly two share the lead.
    if (counts == counts.max()).sum() >= max(6, 0.01 * counts.size):
        return True
    # Customers with several loans have a multiple of the number of periods.
    periods = int(np.quantile(counts, 0.1, method="lower"))
    whole_loans = (counts % periods == 0) & (counts <= MAX_LOANS_PER_CUSTOMER * periods)
    return periods > 1 and bool(counts[whole_loans].sum() >= 0.9 * counts.sum())
