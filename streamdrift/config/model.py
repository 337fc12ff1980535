"""One model: its topic, windows and labels."""

import re
from datetime import date
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from streamdrift.config.alerts import AlertsConfig
from streamdrift.config.fields import (
    Duration,
    File,
    KafkaName,
    Length,
    Lengths,
    Name,
    Names,
    Section,
    listed,
    parse_zone,
)
from streamdrift.config.registry import RegistryConfig
from streamdrift.core.outcomes.policy import (
    DEFAULT_COHORT,
    DEFAULT_GRACE_DAYS,
    DEFAULT_HORIZON,
    OutcomePolicy,
)
from streamdrift.core.schema.scope import RollingWindow
from streamdrift.core.values.calendar import CalendarLength
from streamdrift.core.values.times import DAY, SECOND, instant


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


def _history(value: object) -> Duration:
    """A history in months keeps as many days as those months can have."""
    if not str(value).lower().endswith("mo"):
        return Duration.parse(value)
    return Duration(str(value), CalendarLength.parse(value).max_days * DAY)


def _date(value: object) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not a date. Write, for example, 2026-01-31") from None


Weekday = Annotated[int, PlainValidator(_weekday)]
DaysOrMonths = Annotated[CalendarLength, PlainValidator(CalendarLength.parse)]


class LabelsConfig(Section):
    topic: KafkaName
    id: Name | None = None
    value: Name | None = None
    time: Name | None = None
    horizon: DaysOrMonths = DEFAULT_HORIZON
    grace: Annotated[int, PlainValidator(_days)] = DEFAULT_GRACE_DAYS
    cohort: DaysOrMonths = DEFAULT_COHORT
    if_absent: Literal["good"] | None = None
    complete_from: Annotated[date | None, PlainValidator(_date)] = None
    max_silence: Length | None = None
    schema_registry: RegistryConfig | None = None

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

    def policy(self, zone: ZoneInfo) -> OutcomePolicy:
        start_ms = instant(str(self.complete_from), zone) if self.complete_from else None
        return OutcomePolicy(self.time is not None, self.horizon, self.grace, start_ms, zone)


class ModelConfig(Section):
    name: Name
    topic: KafkaName
    baseline: File
    windows: Lengths = tuple(map(Duration.parse, ["1h", "1d", "7d"]))
    history: Annotated[Duration, PlainValidator(_history)] = Duration.parse("731d")
    timezone: Annotated[ZoneInfo, PlainValidator(parse_zone)] = ZoneInfo("UTC")
    where: dict[Name, Names] = Field({})
    features_at: Name | None = None
    schema_registry: RegistryConfig | None = None
    exclude: Names = ()
    batch_gap: Length | None = None
    max_silence: Length | None = None
    quiet_days: Annotated[tuple[Weekday, ...], BeforeValidator(listed)] = ()
    labels: LabelsConfig | None = None
    alerts: AlertsConfig = AlertsConfig()

    @property
    def topics(self) -> list[str]:
        return [self.topic, self.labels.topic] if self.labels else [self.topic]

    @property
    def policy(self) -> OutcomePolicy:
        """The policy of its labels, or else the default one."""
        return (
            self.labels.policy(self.timezone) if self.labels else OutcomePolicy(zone=self.timezone)
        )

    @property
    def cohort(self) -> CalendarLength:
        return self.labels.cohort if self.labels else DEFAULT_COHORT

    @property
    def rolling_windows(self) -> tuple[RollingWindow, ...]:
        return tuple(RollingWindow(each.text, each.ms) for each in self.windows)

    def inheriting(self, shared: RegistryConfig | None) -> Self:
        """Give each topic a registry: its own, or else the model's, or else the shared one."""
        registry, labels = self.schema_registry or shared, self.labels
        if labels and not labels.schema_registry:
            labels = labels.model_copy(update={"schema_registry": registry})
        return self.model_copy(update={"schema_registry": registry, "labels": labels})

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
