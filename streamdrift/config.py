"""The config file's schema."""

import re
from collections import Counter
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from streamdrift.core.join import Terms
from streamdrift.core.rules import FINDINGS, KIND_OF, TIERS
from streamdrift.core.times import DAY, HOUR, MINUTE, SECOND, instant
from streamdrift.errors import nearest, suggest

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
    return Path((info.context or {}).get("folder", "")) / path.expanduser()


def _metric(name: str) -> str:
    if name not in KIND_OF:
        raise ValueError(f"no rule can watch {name!r}. {suggest(name, KIND_OF)}")
    return name


def _wait(value: object) -> Duration | None:
    return None if re.fullmatch("0+[a-z]*", str(value)) else Duration.parse(value)


def _weekday(value: object) -> int:
    """Monday is 0."""
    days = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
    for number, day in enumerate(days):
        if str(value).lower() in (day, day[:3]):
            return number
    raise ValueError(f"{value!r} is not a day of the week, such as sat or sun")


def _days(value: object) -> int:
    if not (parts := re.fullmatch(r"([0-9]{1,4}) ?[dD]", str(value))):
        raise ValueError(f"{value!r} is not a number of days. Write, for example, 90d")
    return int(parts[1])


def _some_days(value: object) -> int:
    if not (days := _days(value)):
        raise ValueError("must be at least 1d")
    return days


def _date(value: object) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not a date. Write, for example, 2026-01-31") from None


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Length = Annotated[Duration, PlainValidator(Duration.parse)]
Lengths = Annotated[tuple[Length, ...], BeforeValidator(_listed)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
KafkaName = Annotated[str, AfterValidator(parse_kafka_name)]
File = Annotated[Path, AfterValidator(_beside_config)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
Patterns = Annotated[tuple[Name, ...], Field(min_length=1), BeforeValidator(_listed)]
Weekday = Annotated[int, PlainValidator(_weekday)]
ClientName = Literal["auto", "librdkafka", "kafka-python"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class KafkaConfig(Section):
    bootstrap_servers: Annotated[tuple[str, ...], PlainValidator(parse_servers)]
    group: KafkaName = "streamdrift"
    client: ClientName = "auto"


class RuleConfig(Section):
    """Every key but the declared ones names a tier, and gives its threshold."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, FiniteFloat] = Field(init=False)

    metric: Annotated[str, AfterValidator(_metric)]
    features: Patterns = ("*",)
    windows: Patterns = ("*",)
    wait: Annotated[Duration | None, PlainValidator(_wait)] = Field(None, alias="for")
    significant: bool = True
    enabled: bool = True

    @model_validator(mode="before")
    @classmethod
    def _findings_as_thresholds(cls, rule: object) -> object:
        if not isinstance(rule, dict) or rule.get("metric") != "diagnosis":
            return rule
        given = {key: str(value) for key, value in rule.items() if key not in RULE_KEYS}
        for key, finding in given.items():
            if finding not in FINDINGS:
                raise ValueError(f"a diagnosis rule's {key!r} must be prior or concept")
        return rule | {key: FINDINGS[finding] for key, finding in given.items()}

    @property
    def thresholds(self) -> dict[str, float]:
        return self.__pydantic_extra__


RULE_KEYS = [field.alias or name for name, field in RuleConfig.model_fields.items()]


class AlertsConfig(Section):
    tiers: Names = TIERS
    defaults: bool = True
    rules: tuple[RuleConfig, ...] = ()

    @field_validator("tiers")
    @classmethod
    def _usable_tiers(cls, tiers: tuple[str, ...]) -> tuple[str, ...]:
        if not 1 <= len(set(tiers)) == len(tiers) <= 10:
            raise ValueError("give from 1 to 10 different tiers, mildest first")
        for tier in tiers:
            if tier in RULE_KEYS or not re.fullmatch(r"\w[\w-]*", tier):
                raise ValueError(
                    f"{tier!r} cannot name a tier. Use one word that is not a rule's key"
                )
        return tiers


class LabelsConfig(Section):
    topic: KafkaName
    id: Name | None = None
    value: Name | None = None
    time: Name | None = None
    horizon: Annotated[int, PlainValidator(_some_days)] = Terms.horizon_days
    grace: Annotated[int, PlainValidator(_days)] = Terms.grace_days
    cohort: Annotated[int, PlainValidator(_some_days)] = 30
    if_absent: Literal["good"] | None = None
    complete_from: Annotated[date | None, PlainValidator(_date)] = None
    max_silence: Length = Duration.parse("7d")

    @model_validator(mode="after")
    def _absence_has_a_start(self) -> Self:
        if self.if_absent and not self.complete_from:
            raise ValueError(
                "`if_absent` needs `complete_from`: the first day of predictions for which the "
                "monitor gets every default. Earlier loans would otherwise all look good"
            )
        if self.complete_from and not self.if_absent:
            raise ValueError("`complete_from` has no effect without `if_absent: good`")
        return self

    def terms(self, zone: ZoneInfo) -> Terms:
        start_ms = instant(str(self.complete_from), zone) if self.complete_from else None
        return Terms(self.time is not None, self.horizon, self.grace, start_ms, zone)


class ModelConfig(Section):
    name: Name
    topic: KafkaName
    baseline: File
    windows: Lengths = tuple(map(Duration.parse, ["1h", "1d", "7d"]))
    history: Length = Duration.parse("731d")
    timezone: Annotated[ZoneInfo, PlainValidator(parse_zone)] = ZoneInfo("UTC")
    where: dict[Name, Names] = Field({})
    features_at: Name | None = None
    exclude: Names = ()
    batch_gap: Length | None = None
    max_silence: Length | None = None
    quiet_days: Annotated[tuple[Weekday, ...], BeforeValidator(_listed)] = ()
    labels: LabelsConfig | None = None
    alerts: AlertsConfig = AlertsConfig()

    @property
    def topics(self) -> list[str]:
        return [self.topic, self.labels.topic] if self.labels else [self.topic]

    @property
    def windows_ms(self) -> dict[str, int]:
        return dict(self.windows)

    @field_validator("windows")
    @classmethod
    def _usable_windows(cls, windows: tuple[Duration, ...]) -> tuple[Duration, ...]:
        if not 1 <= len(windows) <= 10:
            raise ValueError("give from 1 to 10 windows")
        if any(window.ms % SECOND for window in windows):
            raise ValueError("a window must be a whole number of seconds")
        if len({window.ms for window in windows}) < len(windows):
            raise ValueError("two windows have the same length")
        return tuple(sorted(windows, key=lambda window: window.ms))

    @field_validator("labels", mode="before")
    @classmethod
    def _own_topic(cls, labels: object, info: ValidationInfo) -> object:
        if labels is None:
            raise ValueError("this key has no value")
        if isinstance(labels, dict) and labels.get("topic", "") == info.data.get("topic"):
            raise ValueError("labels need a topic of their own, not the one that holds the scores")
        return labels


class Config(Section):
    version: Annotated[Literal["1"], BeforeValidator(str)]
    kafka: KafkaConfig
    listen: Annotated[Address, PlainValidator(Address.parse)] = Address("127.0.0.1", 9731)
    state: File = Field(Path("state.db"), validate_default=True)
    interval: Length = Duration.parse("5s")
    models: tuple[ModelConfig, ...]
    alerts: AlertsConfig = AlertsConfig()

    @field_validator("interval")
    @classmethod
    def _usable_interval(cls, interval: Duration) -> Duration:
        if not 100 <= interval.ms <= HOUR:
            raise ValueError("must be from 100ms to 1h")
        return interval

    @field_validator("models")
    @classmethod
    def _distinct_names(cls, models: tuple[ModelConfig, ...]) -> tuple[ModelConfig, ...]:
        if not 1 <= len(models) <= 100:
            raise ValueError("give from 1 to 100 models")
        name, uses = Counter(model.name for model in models).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"two models are named {name!r}")
        return models

    def alerts_of(self, model: ModelConfig) -> AlertsConfig:
        """The model's own settings win, and its rules follow the shared ones."""
        own = {key: getattr(model.alerts, key) for key in model.alerts.model_fields_set}
        return self.alerts.model_copy(
            update=own | {"rules": self.alerts.rules + model.alerts.rules}
        )
