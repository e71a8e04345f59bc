"""confluent-kafka, which wraps librdkafka."""

from collections.abc import Iterator
from contextlib import closing
from threading import Event

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from lines import POLL_MS, Consumed, Record, main


def check(error: object, _message: object = None) -> None:
    if error:
        raise KafkaException(error)


def produce(address: str, topic: str, settings: dict[str, str], records: list[Record]) -> None:
    producer = Producer({"bootstrap.servers": address, **settings})
    for record in records:
        producer.produce(topic, on_delivery=check, **record._asdict())
    producer.flush()


def consume(address: str, partitions: list[tuple[str, int]]) -> Iterator[Consumed]:
    # This client insists on a group id, even though it joins no group here.
    config = {"bootstrap.servers": address, "group.id": "unused", "enable.auto.commit": False}
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in partitions])
        while True:
            yield convert(consumer.poll())


def join(address: str, topic: str, settings: dict[str, str], stop: Event) -> Iterator[Consumed]:
    with closing(Consumer({"bootstrap.servers": address, **settings})) as consumer:
        consumer.subscribe([topic])
        while not stop.is_set():
            if (message := consumer.poll(POLL_MS / 1000)) is not None:
                yield convert(message)


def convert(message: Message) -> Consumed:
    check(message.error())
    record = Record(message.partition(), message.key(), message.value(), message.headers() or [])
    return Consumed(message.topic(), message.offset(), message.timestamp()[1], record)


main(produce, consume, join)
