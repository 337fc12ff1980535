"""Kafka, through either of two clients."""
