"""Recognise new values that are a feature's known categories in another spelling."""

import re
import unicodedata
from collections.abc import Iterable

from streamdrift.core.schema.baseline import Categorical, Feature
from streamdrift.errors import listing

_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y"], "1"),
    **dict.fromkeys(["false", "f", "no", "n"], "0"),
}


def known_spellings(feature: Feature) -> tuple[str, ...]:
    """Return a feature's named categories. A numeric flag has 0 and 1; other numbers have none."""
    if isinstance(feature, Categorical):
        return (*feature.categories, *feature.aliases)
    is_flag = {feature.minimum, feature.maximum, *feature.frequent} <= {0, 1}
    return ("0", "1") if is_flag and feature.frequent else ()


def spelling_problem(feature: Feature, new_values: Iterable[str]) -> str | None:
    """Say that some values differ from known ones only in spelling, or return None.

    `new_values` are those that counted as unseen or invalid. The sentence quotes only the
    baseline's spelling, because a new value may be personal data.
    """
    known = {_plain(name): name for name in reversed(known_spellings(feature))}
    matches = {value: known[key] for value in new_values if (key := _plain(value)) in known}
    if not matches:
        return None
    ways = sorted({_difference(value, name) for value, name in matches.items()})
    names = listing(sorted(set(matches.values())), most=3)
    counted = "unseen" if isinstance(feature, Categorical) else "invalid"
    return (
        f"Only the spelling differs between values of {feature.name!r} and the baseline's {names} "
        f"({'; '.join(ways)}), so they count as {counted}. Spell them as the baseline does, or "
        "build it again from data that is spelled this way."
    )


def _plain(value: str) -> str:
    """Drop letter case, accents, spacing, a full stop and leading zeros. Booleans are 1 or 0."""
    letters = unicodedata.normalize("NFKD", value.casefold().rstrip("."))
    text = re.sub(r"[\s_\u0300-\u036f]+|(?<=[^\W\d])-(?=[^\W\d])", "", letters)
    return _BOOLEANS.get(text) or re.sub(r"^0+(?=\d)", "", text)


def _difference(value: str, name: str) -> str:
    if value.casefold() == name.casefold():
        return "letter case"
    if value.lstrip("0") == name.lstrip("0"):
        return "leading zeros"
    if value.casefold() in _BOOLEANS or name.casefold() in _BOOLEANS:
        return "true and false, yes and no, or 1 and 0"
    return "spacing, punctuation or the form of a letter"
