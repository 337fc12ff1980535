"""Decode Kafka messages, in any of the supported formats, into columns.

`frames` chooses each message's format, a `MessageFormat` (see `protocol`) decodes its share of the
batch, and `decoding` and `labels` turn the columns into events and labels.
"""
