"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from typer import Option

from streamdrift.errors import InputError

T = TypeVar("T")


def parsed(option: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except (ValueError, LookupError) as error:
        raise InputError(f"{option}: {error}.") from None


def _text_encoding(name: str) -> str:
    parsed("--encoding", "a".encode, name)
    return name


ConfigFile = Annotated[Path, Option("--config", "-c", metavar="FILE", help="The YAML config.")]
Encoding = Annotated[
    str, Option(metavar="NAME", callback=_text_encoding, help="The encoding of text files.")
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    Option(help="The decimal mark in a CSV file, if its numbers do not show it."),
]
