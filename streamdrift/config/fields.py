"""Define the types of value that several sections of the config use."""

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

_UNIT_MS = {"ms": 1, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_MAX_DURATION_MS = 20 * 366 * DAY


class Duration(NamedTuple):
    """A length of time, as it is written (such as 10m) and in milliseconds."""

    text: str
    ms: int

    @classmethod
    def parse(cls, value: object) -> Self:
        # A capital M could mean months.
        parts = re.fullmatch(r"([0-9]{1,9}) ?(ms|[smhdwSHDW])", str(value))
        if not parts:
            raise ValueError(f"{value!r} is not a duration. Write, for example, 30s, 10m, 1h or 7d")
        amount, unit = int(parts[1]), parts[2].lower()
        if not 0 < amount * _UNIT_MS[unit] <= _MAX_DURATION_MS:
            raise ValueError("must be more than zero and at most 20 years")
        return cls(f"{amount}{unit}", amount * _UNIT_MS[unit])


class Address(NamedTuple):
    """A host and a port. It is written HOST:PORT, with an IPv6 host in brackets."""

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
    """Parse brokers, given as a list or joined by commas. A bare host means Kafka's usual port."""
    servers = value if isinstance(value, list | tuple) else str(value).split(",")
    if not servers:
        raise ValueError("name at least one broker")
    with_ports = (each if ":" in str(each) else f"{each}:9092" for each in servers)
    return tuple(str(Address.parse(each)) for each in with_ports)


def parse_kafka_name(name: str) -> str:
    """Check the name of a topic or a group against Kafka's rules."""
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError(f"{name!r}: Kafka allows only letters, digits, '.', '_' and '-'")
    return name


def parse_zone(name: object) -> ZoneInfo:
    """Look up an IANA time zone, and suggest the nearest name if there is no such zone."""
    known = {"UTC"} if name == "UTC" else available_timezones()  # listing them takes a while
    if str(name) not in known:
        match = nearest(str(name), known) or "Asia/Shanghai"
        raise ValueError(f"{name!r} is not a time zone. Use a name such as {match!r}")
    return ZoneInfo(str(name))


def _relative_to_config(path: Path, info: ValidationInfo) -> Path:
    """Check a file's path, and resolve it from the config's folder."""
    if re.match(r"\w+:/", str(path)):
        raise ValueError("must be a file's path, not a URL")
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", str(path)) or len(str(path)) > 4000:
        raise ValueError("no file can have this name")
    try:
        return Path((info.context or {}).get("folder", "")) / path.expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home folder {path.parts[0]}") from None


def listed(value: object) -> object:
    """Let a single text stand for a list of one."""
    return [value] if isinstance(value, str) else value


Length = Annotated[Duration, PlainValidator(Duration.parse)]
Lengths = Annotated[tuple[Length, ...], BeforeValidator(listed)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
KafkaName = Annotated[str, AfterValidator(parse_kafka_name)]
File = Annotated[Path, AfterValidator(_relative_to_config)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed)]


class Section(BaseModel):
    """A section of the config. It is immutable, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)
