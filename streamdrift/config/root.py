"""Define the top level of the config."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
)

from streamdrift.config.alerts import AlertsConfig
from streamdrift.config.fields import Address, Duration, Length, Section
from streamdrift.config.kafka import KafkaConfig
from streamdrift.config.model import ModelConfig
from streamdrift.config.registry import RegistryConfig
from streamdrift.config.state import State
from streamdrift.core.values.times import HOUR

MAX_MODELS = 100


class Config(Section):
    """A whole config file, validated."""

    version: Annotated[Literal["1"], BeforeValidator(str)]
    kafka: KafkaConfig
    schema_registry: RegistryConfig | None = None
    listen: Annotated[Address, PlainValidator(Address.parse)] = Address("127.0.0.1", 9731)
    state: State = Field(Path("state.db"), validate_default=True)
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
        if not 1 <= len(models) <= MAX_MODELS:
            raise ValueError(f"give from 1 to {MAX_MODELS} models")
        name, uses = Counter(model.name for model in models).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"two models are named {name!r}")
        return models

    @field_validator("models")
    @classmethod
    def _inherit_the_registry(
        cls, models: tuple[ModelConfig, ...], info: ValidationInfo
    ) -> tuple[ModelConfig, ...]:
        return tuple(model.inheriting(info.data.get("schema_registry")) for model in models)

    def alerts_of(self, model: ModelConfig) -> AlertsConfig:
        """Return a model's alert settings. Its own win, and its rules follow the shared ones."""
        own = {key: getattr(model.alerts, key) for key in model.alerts.model_fields_set}
        return self.alerts.model_copy(
            update=own | {"rules": self.alerts.rules + model.alerts.rules}
        )
