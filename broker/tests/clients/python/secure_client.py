"""confluent-kafka, which does the jobs that ../../security/clients.rs describes."""

import sys
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, Producer

VALUE = b"0123456789" * 30_000
KEYS = [
    "security.protocol",
    "ssl.ca.location",
    "ssl.key.location",
    "sasl.mechanism",
    "sasl.username",
    "sasl.password",
]


def attempt(address: str, topic: str, *values: str) -> str:
    config = {key: value for key, value in zip(KEYS, values, strict=True) if value}
    config["bootstrap.servers"] = address
    if keystore := config.get("ssl.key.location"):
        config["ssl.certificate.location"] = keystore

    errors: list[KafkaError] = []
    producer = Producer({**config, "error_cb": errors.append})
    producer.produce(topic, VALUE)
    while producer.flush(0.01):
        if any(error.code() == KafkaError._AUTHENTICATION for error in errors):
            return "refused"

    member = {"group.id": topic, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
    with closing(Consumer(config | member)) as consumer:
        consumer.subscribe([topic])
        message = consumer.poll()
        return "served" if message.value() == VALUE else str(message.error())


for line in sys.stdin:
    print(attempt(*line.rstrip("\n").split("\t")))
