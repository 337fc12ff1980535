"""Why a message is not counted."""

from streamdrift.core.outcomes.labels import LABEL_REJECTIONS

REJECTIONS = {
    "empty": "the message has no content",
    "too_large": "the message is over 8 MiB, or over 1 MiB of Avro",
    "too_deep": "the message is nested too deeply to parse",
    "not_json": "the message is not whole JSON (Avro needs `schema_registry`)",
    "not_object": "the message is JSON, but not an object",
    "not_avro": "the message does not fit its Avro schema",
    "unknown_schema": "the schema registry has no schema with the message's id",
    "unusable_schema": "the message's schema is neither JSON nor an Avro record that can be read",
    "bad_time": "the time field is neither ISO 8601 nor an epoch",
    "future_time": "the time is over 14 hours in the future",
    **LABEL_REJECTIONS,
}
