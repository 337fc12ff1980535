"""Failures that reach the user as one message: the place, the cause and the remedy."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")


class StreamdriftError(Exception):
    """Something outside the program failed: the broker, the port, the store."""

    exit_code = 1


class InputError(StreamdriftError):
    """The options, the config or a file need correcting."""

    exit_code = 2


def parsed(option: str, parse: Callable[[S], T], given: S) -> T:
    try:
        return parse(given)
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{option}: {error}.") from None


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most looks like, whatever the letter case."""
    spelled = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(name.casefold(), spelled, n=1)
    return spelled[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest name or, failing that, lists some."""
    names = list(known)
    if match := nearest(name, names):
        return f"Did you mean {match!r}?"
    return f"Choose from {listing(names)}." if names else "There are none."


def listing(names: Iterable[str], most: int = 12) -> str:
    quoted = [repr(name[:60]) for name in names]
    rest = len(quoted) - most
    return ", ".join(quoted[:most]) + (f" and {rest} more" if rest > 0 else "")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, other than line breaks."""
    controls = "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(controls, lambda found: ascii(found[0])[1:-1], text)
