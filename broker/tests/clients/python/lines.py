"""The command line and the line format that ../programs.rs describes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

NULL = "NULL"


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


Produce = Callable[[str, str, dict[str, str], list[Record]], None]
Consume = Callable[[str, list[tuple[str, int]]], Iterator[Consumed]]


def read(field: str) -> bytes | None:
    return None if field == NULL else field.encode()


def show(field: bytes | None) -> str:
    return NULL if field is None else field.decode()


def parse(line: str) -> Record:
    partition, key, value, headers = line.rstrip("\n").split("\t")
    pairs = [header.split("=") for header in headers.split(",") if header]
    return Record(int(partition), read(key), read(value), [(k, read(v)) for k, v in pairs])


def main(produce: Produce, consume: Consume) -> None:
    command, address, *rest = sys.argv[1:]
    if command == "produce":
        records = [parse(line) for line in sys.stdin]
        for topic, *settings in (job.split(",") for job in rest):
            produce(address, topic, dict(setting.split("=") for setting in settings), records)
        return
    count, *names = rest
    partitions = [(topic, int(index)) for topic, index in (name.split(":") for name in names)]
    with closing(consume(address, partitions)) as consumed:
        for *place, (partition, key, value, headers) in islice(consumed, int(count)):
            pairs = ",".join(f"{k}={show(v)}" for k, v in headers)
            print(*place, partition, show(key), show(value), pairs, sep="\t")
