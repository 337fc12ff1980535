"""Reading: files, messages and Kafka."""
