"""The operations that need no Kafka: `baseline`, `compare`, `replay` and `report`."""
