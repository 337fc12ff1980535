"""Read intervals, in brackets or as comparisons, and check that they cover every number once."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from streamdrift.core.values.parsing import number
from streamdrift.errors import InputError

NUMBER = r"[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?%?|(?i:inf(?:inity)?))"
ADVICE = (
    "Write an interval as (5, 10], <= 5 or 5 < x <= 10, with a decimal point and no thousands "
    "separator, and a category that looks like one as ['<5']."
)

_NAME = r"[^\W\d][\w.]*+"
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "∞": "inf", "\N{MINUS SIGN}": "-"})
_bracketed = re.compile(rf"([\[(]) ?({NUMBER}) ?[,;~] ?({NUMBER}) ?([\])])").fullmatch
_chained = re.compile(rf"({NUMBER}) ?<(=?) ?{_NAME} ?(<.*)?").fullmatch
_compared = re.compile(rf"(?:{_NAME} ?)?([<>])(=?) ?({NUMBER})").fullmatch


@dataclass(frozen=True, order=True)
class Interval:
    """The edges of a numeric bin, whether it includes each, and the text that it was read from."""

    low: float
    high: float
    takes_low: bool
    takes_high: bool
    text: str


def parse_interval(text: str) -> Interval | None:
    """Read `(5, 10]`, `<= 5` or `5 < x <= 10`. Return None for any other text."""
    plain = " ".join(text.translate(_SIGNS).split())
    if found := _bracketed(plain):
        return Interval(number(found[2]), number(found[3]), found[1] == "[", found[4] == "]", text)
    if found := _chained(plain):
        plain = f">{found[2]}{found[1]}" + (f"&{found[3]}" if found[3] else "")
    clauses = [_compared(clause) for clause in re.split(r"(?i) ?& ?| and ", plain)]
    ends = {each[1]: (number(each[3]), bool(each[2])) for each in clauses if each}
    if len(ends) < len(clauses):
        return None
    low, takes_low = ends.get(">", (-math.inf, False))
    high, takes_high = ends.get("<", (math.inf, False))
    return Interval(low, high, takes_low, takes_high, text)


def left_closed(intervals: Sequence[Interval], codes: Collection[float]) -> bool:
    """Tell whether sorted intervals are closed on the left, and refuse gaps and overlaps.

    An edge that is one of the special `codes` has its own bin, so neither side need take it.
    """
    for each in intervals:
        if each.low >= each.high:
            raise InputError(f"{each.text!r} does not run from a lower to a higher edge. Fix it.")
    highest = max(each.high for each in intervals)
    for outer, edge in ((intervals[0], -intervals[0].low), (intervals[-1], highest)):
        if edge != math.inf:
            raise InputError(
                f"no bin takes the numbers beyond {outer.text!r}. Start the lowest bin at -inf "
                "and end the highest at inf."
            )
    sides = {}
    for below, above in pairwise(intervals):
        pair = f"{below.text!r} and {above.text!r}"
        meet = below.high == above.low
        if meet and above.low in codes and not (below.takes_high or above.takes_low):
            continue
        if not meet or below.takes_high == above.takes_low:
            overlap = below.takes_high if meet else below.high > above.low
            raise InputError(
                f"{pair} {'overlap' if overlap else 'leave a gap'}. Give them the same edge, and "
                "let just one of them take it."
            )
        sides[above.takes_low] = pair
    if len(sides) > 1:
        raise InputError(
            f"{sides[True]} are closed on the left, but {sides[False]} on the right. "
            "Close all on the same side."
        )
    return True in sides
