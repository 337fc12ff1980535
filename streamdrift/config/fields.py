"""Kinds of value that several sections use."""

import re
from pathlib import Path
from typing import Annotated, NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
)

from streamdrift.core.values.times import DAY, HOUR, MINUTE, SECOND
from streamdrift.errors import nearest

_UNITS = {"ms": 1, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_LONGEST = 20 * 366 * DAY


class Duration(NamedTuple):
    text: str
    ms: int

    @classmethod
    def parse(cls, value: object) -> Self:
        # A capital M could mean months.
        parts = re.fullmatch(r"([0-9]{1,9}) ?(ms|[smhdwSHDW])", str(value))
        if not parts:
            raise ValueError(f"{value!r} is not a duration. Write, for example, 30s, 10m, 1h or 7d")
        amount, unit = int(parts[1]), parts[2].lower()
        if not 0 < amount * _UNITS[unit] <= _LONGEST:
            raise ValueError("must be more than zero and at most 20 years")
        return cls(f"{amount}{unit}", amount * _UNITS[unit])


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, value: object) -> Self:
        parts = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]{1,253})):([0-9]{1,5})", str(value).strip())
        if not parts or int(parts[3]) > 65535:
            raise ValueError(f"{value!r} is not HOST:PORT")
        return cls(parts[1] or parts[2], int(parts[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_servers(value: object) -> tuple[str, ...]:
    """Brokers, as a list or joined by commas. A bare host means Kafka's usual port."""
    listed = value if isinstance(value, list | tuple) else str(value).split(",")
    if not listed:
        raise ValueError("name at least one broker")
    return tuple(str(Address.parse(s if ":" in str(s) else f"{s}:9092")) for s in listed)


def parse_kafka_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError(f"{name!r}: Kafka allows only letters, digits, '.', '_' and '-'")
    return name


def parse_zone(name: object) -> ZoneInfo:
    known = {"UTC"} if name == "UTC" else available_timezones()  # listing them takes a while
    if str(name) not in known:
        match = nearest(str(name), known) or "Asia/Shanghai"
        raise ValueError(f"{name!r} is not a time zone. Use a name such as {match!r}")
    return ZoneInfo(str(name))


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    if re.match(r"\w+:/", str(path)):
        raise ValueError("must be a file's path, not a URL")
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", str(path)) or len(str(path)) > 4000:
        raise ValueError("no file can have this name")
    try:
        return Path((info.context or {}).get("folder", "")) / path.expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home folder {path.parts[0]}") from None


def listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Length = Annotated[Duration, PlainValidator(Duration.parse)]
Lengths = Annotated[tuple[Length, ...], BeforeValidator(listed)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
KafkaName = Annotated[str, AfterValidator(parse_kafka_name)]
File = Annotated[Path, AfterValidator(_beside_config)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
