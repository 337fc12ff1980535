"""Set up topics on the test broker, without going through the product."""

import json

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.servers.process import wait_for


class Topics:
    def __init__(self, address):
        self.address = address
        self.settings = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self.settings)

    def partitions(self):
        listed = self.admin.list_topics(timeout=30).topics
        return {name: len(each.partitions) for name, each in listed.items()}

    def create(self, name, partitions=3, config=()):
        self.admin.create_topics([NewTopic(name, partitions, config=dict(config))])[name].result()
        wait_for(lambda: self.partitions().get(name) == partitions)
        return name

    def delete(self, name):
        self.admin.delete_topics([name])[name].result()
        wait_for(lambda: name not in self.partitions())

    def grow(self, name, partitions):
        self.admin.create_partitions([NewPartitions(name, partitions)])[name].result()
        wait_for(lambda: self.partitions()[name] == partitions)

    def truncate(self, name, partition, offset):
        (future,) = self.admin.delete_records([TopicPartition(name, partition, offset)]).values()
        future.result()

    def send(self, name, events, partition=None, transaction=None, compression="none"):
        """Dicts go as JSON. `transaction` is "commit" or "abort"."""
        settings = self.settings | {"compression.type": compression, "enable.idempotence": True}
        producer = Producer(settings | ({"transactional.id": name} if transaction else {}))
        count = len(producer.list_topics(name, timeout=30).topics[name].partitions)
        if transaction:
            producer.init_transactions(60)
            producer.begin_transaction()
        for at, event in enumerate(events):
            value = json.dumps(event).encode() if isinstance(event, dict) else event
            producer.produce(name, value, partition=at % count if partition is None else partition)
            if at % 20_000 == 0:
                producer.flush(60)
        assert producer.flush(60) == 0
        if transaction:
            getattr(producer, f"{transaction}_transaction")(60)
