"""Tiers and rules."""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainValidator,
    field_validator,
    model_validator,
)

from streamdrift.config.fields import Duration, Name, Names, Section, listed
from streamdrift.core.alerts.rules import TIERS
from streamdrift.core.schema.metrics import METRICS
from streamdrift.errors import suggest

Patterns = Annotated[tuple[Name, ...], Field(min_length=1), BeforeValidator(listed)]


def _metric(name: str) -> str:
    if name not in METRICS:
        raise ValueError(f"no rule can watch {name!r}. {suggest(name, METRICS)}")
    return name


def _wait(value: object) -> Duration | None:
    return None if re.fullmatch("0+[a-z]*", str(value)) else Duration.parse(value)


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
    def _kinds_as_thresholds(cls, rule: object) -> object:
        """Replace the kinds of drift that a `diagnosis` rule names by their ranks."""
        spec = METRICS.get(str(rule.get("metric"))) if isinstance(rule, dict) else None
        if not (isinstance(rule, dict) and spec and spec.kind_ranks):
            return rule
        given = {key: str(value) for key, value in rule.items() if key not in RULE_KEYS}
        for key, kind in given.items():
            if kind not in spec.kind_ranks:
                raise ValueError(
                    f"a {spec.name} rule's {key!r} must be {' or '.join(spec.kind_ranks)}"
                )
        return rule | {key: spec.kind_ranks[kind] for key, kind in given.items()}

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
