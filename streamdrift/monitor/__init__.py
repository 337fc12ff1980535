"""The running monitor: the loops that read Kafka, write the store and evaluate each model."""
