"""The command line and the line format that ../programs.rs describes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from signal import SIGTERM, signal
from threading import Event
from typing import Any, NamedTuple

NULL = "NULL"

# How long a member polls before it looks whether it should stop.
POLL_MS = 100


class Record(NamedTuple):
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Consumed(NamedTuple):
    topic: str
    offset: int
    timestamp: int
    record: Record

    @classmethod
    def of(cls, message: Any) -> "Consumed":
        """From a record of kafka-python, or of aiokafka, which descends from it."""
        record = Record(message.partition, message.key, message.value, list(message.headers))
        return cls(message.topic, message.offset, message.timestamp, record)


Produce = Callable[[str, str, dict[str, str], list[Record]], None]
Consume = Callable[[str, list[tuple[str, int]]], Iterator[Consumed]]
Join = Callable[[str, str, dict[str, str], Event], Iterator[Consumed]]


def read(field: str) -> bytes | None:
    return None if field == NULL else field.encode()


def show(field: bytes | None) -> str:
    return NULL if field is None else field.decode()


def parse(line: str) -> Record:
    partition, key, value, headers = line.rstrip("\n").split("\t")
    pairs = [header.split("=") for header in headers.split(",") if header]
    return Record(int(partition), read(key), read(value), [(k, read(v)) for k, v in pairs])


def emit(consumed: Consumed) -> None:
    *place, (partition, key, value, headers) = consumed
    pairs = ",".join(f"{k}={show(v)}" for k, v in headers)
    print(*place, partition, show(key), show(value), pairs, sep="\t", flush=True)


def as_keywords(settings: dict[str, str]) -> dict[str, object]:
    """For the clients whose settings are arguments, with types."""

    def typed(value: str) -> object:
        return int(value) if value.isdigit() else True if value == "true" else value

    return {key.replace(".", "_"): typed(value) for key, value in settings.items()}


def main(produce: Produce, consume: Consume, join: Join) -> None:
    command, address, *rest = sys.argv[1:]
    if command == "produce":
        records = [parse(line) for line in sys.stdin]
        for topic, *settings in (job.split(",") for job in rest):
            produce(address, topic, dict(setting.split("=") for setting in settings), records)
    elif command == "consume":
        count, *names = rest
        partitions = [(topic, int(index)) for topic, index in (name.split(":") for name in names)]
        with closing(consume(address, partitions)) as consumed:
            for each in islice(consumed, int(count)):
                emit(each)
    else:
        group, topic, *settings = rest
        stop = Event()
        signal(SIGTERM, lambda *_: stop.set())
        own = [f"group.id={group}", "auto.offset.reset=earliest"]
        for each in join(address, topic, dict(s.split("=") for s in own + settings), stop):
            emit(each)
