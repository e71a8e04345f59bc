"""kafka-python, which implements the protocol itself."""

from collections.abc import Iterator
from contextlib import closing

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from lines import Consumed, Record, main

TYPED = {"0": 0, "1": 1, "true": True}


def produce(address: str, topic: str, settings: dict[str, str], records: list[Record]) -> None:
    options = {key.replace(".", "_"): TYPED.get(value, value) for key, value in settings.items()}
    with closing(KafkaProducer(bootstrap_servers=address, **options)) as producer:
        for sent in [producer.send(topic, **record._asdict()) for record in records]:
            sent.get()


def consume(address: str, partitions: list[tuple[str, int]]) -> Iterator[Consumed]:
    with closing(KafkaConsumer(bootstrap_servers=address)) as consumer:
        consumer.assign([TopicPartition(*partition) for partition in partitions])
        consumer.seek_to_beginning()
        for message in consumer:
            record = Record(message.partition, message.key, message.value, message.headers)
            yield Consumed(message.topic, message.offset, message.timestamp, record)


main(produce, consume)
