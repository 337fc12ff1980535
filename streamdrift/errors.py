"""Define the errors that reach the user as one message, and help to word and log them."""

import re
import traceback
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


def explained(error: BaseException) -> str:
    """Describe an error in a sentence. An unexpected one's text is left out: it may quote data."""
    if isinstance(error, StreamdriftError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"Unexpected {type(error).__name__} in {place.name}, line {place.lineno}."


def stack_of(error: BaseException) -> str:
    """Format the frames and types of an error and its causes, with no text, notes or locals."""
    lines: list[str] = []
    seen: set[int] = set()

    def add(each: BaseException, heading: str) -> None:
        if id(each) in seen:
            return
        seen.add(id(each))
        lines.append(heading)
        for frame in traceback.extract_tb(each.__traceback__):
            lines.append(f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}')
        kind = type(each)
        lines.append(f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins."))
        if isinstance(each, BaseExceptionGroup):
            for member in each.exceptions:
                add(member, "In that group:")
        if each.__cause__ is not None:
            add(each.__cause__, "Caused by:")
        elif each.__context__ is not None and not each.__suppress_context__:
            add(each.__context__, "Raised while handling:")

    add(error, "Traceback (most recent call last):")
    return "\n".join(lines)


class StackLog:
    """Logs the stack of each distinct unexpected error once, however often it recurs."""

    def __init__(self, source: str, log_error: Callable[[str], None]) -> None:
        """The caller gives the way to log, because the core imports this module and does no I/O."""
        self._source, self._log_error = source, log_error
        self._logged: set[str] = set()

    def log_once(self, error: Exception) -> bool:
        """Return whether it was logged. An expected error never is: its message says enough."""
        if isinstance(error, StreamdriftError) or (stack := stack_of(error)) in self._logged:
            return False
        self._logged.add(stack)
        self._log_error(f"{self._source}: {explained(error)}\n{stack}")
        return True


def parsed(option: str, parse: Callable[[S], T], given: S) -> T:
    """Parse an option's value, and raise an `InputError` that names the option if it is wrong."""
    try:
        return parse(given)
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{option}: {error}.") from None


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that is most like `name`, whatever the letter case."""
    spelled = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(name.casefold(), spelled, n=1)
    return spelled[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """Write a sentence that offers the nearest name or, failing that, lists some."""
    names = list(known)
    if match := nearest(name, names):
        return f"Did you mean {match!r}?"
    return f"Choose from {listing(names)}." if names else "There are none."


def listing(names: Iterable[str], most: int = 12) -> str:
    """Quote the first few names, and say how many more there are."""
    quoted = [repr(name[:60]) for name in names]
    rest = len(quoted) - most
    return ", ".join(quoted[:most]) + (f" and {rest} more" if rest > 0 else "")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, other than line breaks."""
    controls = "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(controls, lambda found: ascii(found[0])[1:-1], text)
