"""Read the YAML config, and report every mistake in it with its line."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from streamdrift.config.alerts import RULE_KEYS
from streamdrift.config.fields import Section
from streamdrift.config.root import Config
from streamdrift.errors import InputError, nearest, suggest

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
DEEPEST = 20

KeyPath = tuple[str | int, ...]

_SHAPES = {
    "model_type": "expected keys and values here",
    "dict_type": "expected keys and values here",
    "tuple_type": "expected a list here",
    "string_type": "expected a single value here",
    "too_short": "the list is empty",
    "path_type": "expected a file's path here",
}


@dataclass
class ConfigLines:
    """Where each setting stands in the file."""

    path: Path
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def line(self, place: KeyPath) -> int:
        known = (place[:depth] for depth in range(len(place), 0, -1))
        return next((self.lines[each] for each in known if each in self.lines), 1)

    def say(self, place: KeyPath, problem: str) -> str:
        keys = ".".join(key for key in place if isinstance(key, str))
        return f"{self.path}, line {self.line(place)}: {keys + ': ' if keys else ''}{problem}"

    def refuse(self, problems: Iterable[tuple[KeyPath, str]]) -> None:
        """Raise, if there are any."""
        ordered = sorted(dict.fromkeys(problems), key=lambda problem: self.line(problem[0]))
        if ordered:
            raise InputError("\n".join(self.say(*problem) for problem in ordered[:20]))


def read_config(path: Path) -> tuple[Config, ConfigLines]:
    source = ConfigLines(path)
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path} is over 1 MiB, which is too large for a config.")
        root = yaml.compose(text, yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{path}, line {line}: this is not valid YAML: {cause}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested more than {DEEPEST} levels deep.") from None
    try:
        settings = _plain(root, (), source) if root else {}
        return Config.model_validate(settings, context={"folder": path.parent}), source
    except ValidationError as error:
        source.refuse(_explained(error.errors()).items())
        raise


def _plain(node: yaml.Node, place: KeyPath, source: ConfigLines) -> object:
    """Lists, dicts and text. The schema decides what text means, so NO stays Norway."""
    source.lines.setdefault(place, node.start_mark.line + 1)
    if len(place) > DEEPEST or len(source.lines) > MAX_VALUES:
        raise InputError(f"{source.path} has over {DEEPEST} levels or {MAX_VALUES:,} values.")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*place, at), source) for at, item in enumerate(node.value)]
    if not isinstance(node, yaml.MappingNode):
        return _with_environment(node.value, place, source)

    inherited: dict[str, object] = {}
    own: dict[str, object] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(source.say(place, "a key must be plain text. Quote any '{' or '['."))
        inner = (*place, key.value)
        source.lines[inner] = key.start_mark.line + 1
        if key.value in own:
            raise InputError(source.say(inner, "this key is given twice. Keep one."))
        plain = _plain(value, inner, source)
        if key.value == "<<" and isinstance(plain, dict):
            inherited = plain | inherited
        else:
            own[key.value] = None if value.tag.endswith(":null") else plain
    return inherited | own


def _with_environment(text: str, place: KeyPath, source: ConfigLines) -> str:
    def look_up(reference: re.Match[str]) -> str:
        if reference[1] not in os.environ:
            problem = f"the environment variable {reference[1]} is not set."
            raise InputError(source.say(place, problem))
        return os.environ[reference[1]]

    return re.sub(r"\$\{(\w+)\}", look_up, text)


def _explained(errors: list[ErrorDetails]) -> dict[KeyPath, str]:
    problems: dict[KeyPath, str] = {}
    for error in sorted(errors, key=lambda error: error["type"] == "missing"):
        place = tuple(key for key in error["loc"] if key != "[key]")
        if error["type"] == "extra_forbidden":
            problems[place] = f"unknown key. {suggest(str(place[-1]), _keys_at(place[:-1]))}"
        elif error["type"] == "missing":
            misspelt = (text for at, text in problems.items() if at[:-1] == place[:-1])
            if not any(f"mean {place[-1]!r}" in text for text in misspelt):
                problems[place] = "this key is required."
        elif error["input"] is None:
            problems[place] = "this key has no value."
        else:
            message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
            if error["type"].startswith(("float_", "finite_")) and (
                key := nearest(str(place[-1]), RULE_KEYS)
            ):
                message = f"unknown key. Did you mean {key!r}?"  # a rule takes any key for a tier
            message = _SHAPES.get(error["type"], message)
            problems[place] = message if message.endswith((".", "?")) else message + "."
    return problems


def _keys_at(place: KeyPath) -> list[str]:
    section: Any = Config
    for key in place:
        if isinstance(key, str):
            section = section.model_fields[key].annotation
            while not (isinstance(section, type) and issubclass(section, Section)):
                section = get_args(section)[0]
    return [info.alias or name for name, info in section.model_fields.items()]
