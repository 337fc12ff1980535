"""Why a message is not counted."""

from streamdrift.core.labels import LABEL_REJECTIONS

REJECTIONS = {
    "empty": "the message has no content",
    "too_large": "the message is over 8 MiB",
    "too_deep": "the message is nested too deeply to parse",
    "not_json": "the message is not whole JSON",
    "not_object": "the message is JSON, but not an object",
    "bad_time": "the time field is neither ISO 8601 nor an epoch",
    "future_time": "the time is over 14 hours in the future",
    **LABEL_REJECTIONS,
}
