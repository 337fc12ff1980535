"""Kafka messages of each format, as columns."""
