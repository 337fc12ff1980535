"""How to reach the brokers."""

from typing import Annotated, Literal

from pydantic import (
    PlainValidator,
)

from streamdrift.config.fields import KafkaName, Section, parse_servers

ClientName = Literal["auto", "librdkafka", "kafka-python"]


class KafkaConfig(Section):
    bootstrap_servers: Annotated[tuple[str, ...], PlainValidator(parse_servers)]
    group: KafkaName = "streamdrift"
    client: ClientName = "auto"
