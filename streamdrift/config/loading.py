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
MAX_DEPTH = 20
MAX_PROBLEMS_SHOWN = 20

KeyPath = tuple[str | int, ...]

_TYPE_PROBLEMS = {
    "model_type": "expected keys and values here",
    "dict_type": "expected keys and values here",
    "tuple_type": "expected a list here",
    "string_type": "expected a single value here",
    "too_short": "the list is empty",
    "path_type": "expected a file's path here",
}


@dataclass
class ConfigLines:
    """The line of each setting in the config file, for error messages."""

    path: Path
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def line(self, key_path: KeyPath) -> int:
        """Return the setting's line or, if it is not in the file, that of its nearest parent."""
        known = (key_path[:depth] for depth in range(len(key_path), 0, -1))
        return next((self.lines[each] for each in known if each in self.lines), 1)

    def describe(self, key_path: KeyPath, problem: str) -> str:
        """Put the file, the line and the keys in front of a problem."""
        keys = ".".join(key for key in key_path if isinstance(key, str))
        return f"{self.path}, line {self.line(key_path)}: {keys + ': ' if keys else ''}{problem}"

    def refuse(self, problems: Iterable[tuple[KeyPath, str]]) -> None:
        """Raise one error that lists the problems in the file's order, if there are any."""
        ordered = sorted(dict.fromkeys(problems), key=lambda problem: self.line(problem[0]))
        if ordered:
            lines = [self.describe(*problem) for problem in ordered[:MAX_PROBLEMS_SHOWN]]
            raise InputError("\n".join(lines))


def read_config(path: Path) -> tuple[Config, ConfigLines]:
    """Read and validate a config. The lines are returned too, for checks that come later."""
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
        raise InputError(f"{path} is nested more than {MAX_DEPTH} levels deep.") from None
    try:
        settings = _to_python(root, (), source) if root else {}
        return Config.model_validate(settings, context={"folder": path.parent}), source
    except ValidationError as error:
        source.refuse(_explain(error.errors()).items())
        raise


def _to_python(node: yaml.Node, key_path: KeyPath, source: ConfigLines) -> object:
    """Convert YAML to lists, dicts and text. The schema gives text its type, so NO stays Norway."""
    source.lines.setdefault(key_path, node.start_mark.line + 1)
    if len(key_path) > MAX_DEPTH or len(source.lines) > MAX_VALUES:
        raise InputError(f"{source.path} has over {MAX_DEPTH} levels or {MAX_VALUES:,} values.")
    if isinstance(node, yaml.SequenceNode):
        return [_to_python(item, (*key_path, at), source) for at, item in enumerate(node.value)]
    if not isinstance(node, yaml.MappingNode):
        return _with_environment(node.value, key_path, source)

    inherited: dict[str, object] = {}
    own: dict[str, object] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            problem = "a key must be plain text. Quote any '{' or '['."
            raise InputError(source.describe(key_path, problem))
        inner = (*key_path, key.value)
        source.lines[inner] = key.start_mark.line + 1
        if key.value in own:
            raise InputError(source.describe(inner, "this key is given twice. Keep one."))
        plain = _to_python(value, inner, source)
        if key.value == "<<" and isinstance(plain, dict):
            inherited = plain | inherited
        else:
            own[key.value] = None if value.tag.endswith(":null") else plain
    return inherited | own


def _with_environment(text: str, key_path: KeyPath, source: ConfigLines) -> str:
    """Replace each ${NAME} with that environment variable."""

    def substitute(reference: re.Match[str]) -> str:
        if reference[1] not in os.environ:
            problem = f"the environment variable {reference[1]} is not set."
            raise InputError(source.describe(key_path, problem))
        return os.environ[reference[1]]

    return re.sub(r"\$\{(\w+)\}", substitute, text)


def _explain(errors: list[ErrorDetails]) -> dict[KeyPath, str]:
    """Reword pydantic's errors. A key is not reported as missing if it is only misspelt."""
    problems: dict[KeyPath, str] = {}
    for error in sorted(errors, key=lambda error: error["type"] == "missing"):
        key_path = tuple(key for key in error["loc"] if key != "[key]")
        if error["type"] == "extra_forbidden":
            hint = suggest(str(key_path[-1]), _keys_at(key_path[:-1]))
            problems[key_path] = f"unknown key. {hint}"
        elif error["type"] == "missing":
            misspelt = (text for at, text in problems.items() if at[:-1] == key_path[:-1])
            if not any(f"mean {key_path[-1]!r}" in text for text in misspelt):
                problems[key_path] = "this key is required."
        elif error["input"] is None:
            problems[key_path] = "this key has no value."
        else:
            message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
            if error["type"].startswith(("float_", "finite_")):
                # A rule takes any unknown key for a tier, and so expects a number for it.
                key = nearest(str(key_path[-1]), RULE_KEYS)
                if key:
                    message = f"unknown key. Did you mean {key!r}?"
            message = _TYPE_PROBLEMS.get(error["type"], message)
            problems[key_path] = message if message.endswith((".", "?")) else message + "."
    return problems


def _keys_at(key_path: KeyPath) -> list[str]:
    """Return the keys that the section at this path accepts."""
    section: Any = Config
    for key in key_path:
        if isinstance(key, str):
            section = section.model_fields[key].annotation
            while not (isinstance(section, type) and issubclass(section, Section)):
                section = get_args(section)[0]
    return [info.alias or name for name, info in section.model_fields.items()]
