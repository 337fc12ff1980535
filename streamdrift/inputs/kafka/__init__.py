"""Read from Kafka and write to it, through either kafka-python or librdkafka."""
