"""Read a list of categories back from the way Python, numpy or pandas printed it."""

import ast
import re

from streamdrift.errors import InputError
from streamdrift.inputs.scorecards.intervals import ADVICE, NUMBER

_printed = re.compile(r"(?s)(<\w+>\s+)?\[(.*)\](?:\s+Length: (\d{1,9}), dtype: \S+)?").fullmatch
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BARE = rf"{NUMBER}(?!,\d)|True|False|None|nan|\.\.\."
_item = re.compile(rf"(?:np\.(?:\w+\()?)?(?:({_QUOTED})|({_BARE}))[_)]?(?:[\s,]+|$)").match
_SHORTENED = (
    "a list of categories was cut short when it was saved. Before saving, run "
    "table['Bin'] = table['Bin'].map(lambda b: b if isinstance(b, str) else list(b))."
)


def is_list(text: str) -> bool:
    return bool(_printed(text))


def parse_list(text: str) -> list[str]:
    """Return the categories in a text for which `is_list` holds."""
    found = _printed(text)
    assert found
    body = found[2].strip()
    # pandas does not escape a quote inside a name, so only its count of names can vouch for them.
    unescaped = found[1] and body.startswith("'")
    names = re.split(r"',\s+'", body[1:-1]) if unescaped else _items(body)
    if found[3] and int(found[3]) != len(names):
        raise InputError(_SHORTENED)
    return names


def _items(body: str) -> list[str]:
    """Read quoted or bare items, which commas or spaces separate."""
    names, at = [], 0
    try:
        while item := _item(body, at):
            if item[2] == "...":
                raise InputError(_SHORTENED)
            # numpy prints 6.0 as "6." and 1000.0 as "1.e+03".
            bare = re.sub(r"\.(?!\d)", "", item[2] or "")
            names.append(bare or ast.literal_eval(item[1]))
            at = item.end()
    except (SyntaxError, ValueError):
        pass  # a broken escape: reported below, as `at` stops short
    if at < len(body):
        raise InputError(f"'[{body[:60]}]' is neither an interval nor a list. {ADVICE}")
    return names
