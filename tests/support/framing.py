"""Messages as confluent-kafka's own serializers write them."""

import json

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext


def record(name="Score", /, **fields):
    """A field is given by its type, or by a tuple of its type and its other properties."""
    pairs = {key: each if isinstance(each, tuple) else (each, {}) for key, each in fields.items()}
    listed = [{"name": key, "type": kind, **more} for key, (kind, more) in pairs.items()]
    return {"type": "record", "name": name, "fields": listed}


def serialized(registry, schema, events, headers=None, **settings):
    """In Avro, unless the schema is JSON Schema's."""
    client = SchemaRegistryClient({"url": registry.url})
    kind = JSONSerializer if isinstance(schema, dict) and "title" in schema else AvroSerializer
    schema = json.dumps(schema) if isinstance(schema, dict | list) else schema
    settings["subject.name.strategy.type"] = "TOPIC"
    serialize = kind(schema_registry_client=client, schema_str=schema, conf=settings)
    return [serialize(e, SerializationContext("t", MessageField.VALUE, headers)) for e in events]
