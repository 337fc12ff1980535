"""Read intervals, in brackets or as comparisons, and check that they cover every number once."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from streamdrift.core.values.parsing import number
from streamdrift.errors import InputError

NUMBER = r"[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?%?|(?i:inf(?:inity)?))"
SPELLINGS = (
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
    low: float
    high: float
    takes_low: bool
    takes_high: bool
    text: str


def span(text: str) -> Interval | None:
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


def left_closed(spans: Sequence[Interval], codes: Collection[float]) -> bool:
    """Which side the sorted spans are closed on. An edge that is a code has its own bin."""
    for each in spans:
        if each.low >= each.high:
            raise InputError(f"{each.text!r} does not run from a lower to a higher edge. Mend it.")
    for outer, edge in ((spans[0], -spans[0].low), (spans[-1], max(s.high for s in spans))):
        if edge != math.inf:
            raise InputError(
                f"no bin takes the numbers beyond {outer.text!r}. Start the lowest bin at -inf "
                "and end the highest at inf."
            )
    sides = {}
    for below, above in pairwise(spans):
        pair, meet = f"{below.text!r} and {above.text!r}", below.high == above.low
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
