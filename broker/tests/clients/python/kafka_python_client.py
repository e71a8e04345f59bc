"""kafka-python, which implements the protocol itself."""

import sys
from collections.abc import Iterator
from contextlib import closing
from signal import SIGTERM, signal
from threading import Event

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from lines import Consumed, Record, as_keywords, main

ASSIGNORS = {"cooperative-sticky": CooperativeStickyAssignor}


def produce(address: str, topic: str, settings: dict[str, str], records: list[Record]) -> None:
    with closing(KafkaProducer(bootstrap_servers=address, **as_keywords(settings))) as producer:
        for sent in [producer.send(topic, **record._asdict()) for record in records]:
            sent.get()


def consume(address: str, partitions: list[tuple[str, int]]) -> Iterator[Consumed]:
    with closing(KafkaConsumer(bootstrap_servers=address)) as consumer:
        consumer.assign([TopicPartition(*partition) for partition in partitions])
        consumer.seek_to_beginning()
        yield from map(Consumed.of, consumer)


def join(address: str, topic: str, settings: dict[str, str], _stop: Event) -> Iterator[Consumed]:
    options = as_keywords(settings)
    if assignor := settings.get("partition.assignment.strategy"):
        options["partition_assignment_strategy"] = [ASSIGNORS[assignor]]
    # This client loses an assignment that arrives between two polls, so its poll has no timeout.
    signal(SIGTERM, lambda *_: sys.exit())
    with closing(KafkaConsumer(topic, bootstrap_servers=address, **options)) as consumer:
        yield from map(Consumed.of, consumer)


main(produce, consume, join)
