"""confluent-kafka, which wraps librdkafka."""

from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from lines import Consumed, Record, main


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
            message = consumer.poll()
            check(message.error())
            headers = message.headers() or []
            record = Record(message.partition(), message.key(), message.value(), headers)
            yield Consumed(message.topic(), message.offset(), message.timestamp()[1], record)


main(produce, consume)
