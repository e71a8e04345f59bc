"""A client of the fault harness on librdkafka.

It takes its orders as bench/src/faults/history/roster.rs describes them, and prints the events of
event.rs there.
"""

import json
import os
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

SURGE_SECONDS = 0.5
STOP_SECONDS = 3
CALL_SECONDS = 10
# A request that is answered sooner was not given up on one connection and repeated on another.
PROMPT_SECONDS = 1
MAX_UNANSWERED = 32
MAX_POLLED = 200
ABORT_ONE_IN = 4

ORDERS: dict[str, Any] = json.loads(sys.argv[1])
COMMON: dict[str, Any] = {
    "bootstrap.servers": ",".join(ORDERS["bootstrap"]),
    "client.id": f"{ORDERS['name']}-{ORDERS['process']}",
    "socket.timeout.ms": 5000,
    "socket.connection.setup.timeout.ms": 2000,
    "reconnect.backoff.max.ms": 500,
    "retry.backoff.max.ms": 500,
    "topic.metadata.refresh.interval.ms": 5000,
    "log_level": 4,
}

stopping = threading.Event()
surging = threading.Event()


def emit(*words: object) -> None:
    """Uses one write, which keeps the line whole in a pipe that all clients share."""
    os.write(1, " ".join(map(str, (ORDERS["process"], *words))).encode() + b"\n")


def complain(cause: object) -> None:
    emit("error", str(cause).replace("\n", " ")[:300])


def give_up(cause: object) -> NoReturn:
    """Skips the library's destructors, which wait for brokers."""
    complain(cause)
    os._exit(1)


def obey() -> None:
    """Starts a surge for each line of input, and ends the program after the last."""
    while os.read(0, 4096):
        surging.set()
        time.sleep(SURGE_SECONDS)
        surging.clear()
    stopping.set()
    time.sleep(STOP_SECONDS)
    os._exit(1)


def rest(average: float) -> None:
    if surging.wait(random.uniform(0, 2 * average)):
        time.sleep(0.002)


def name_of(place: Message | TopicPartition) -> str:
    if isinstance(place, TopicPartition):
        return f"{place.topic}/{place.partition}"
    return f"{place.topic()}/{place.partition()}"


def places(kind: str) -> list[TopicPartition]:
    return [TopicPartition(it["topic"], it["partition"], it["offset"]) for it in ORDERS[kind]]


def value_of(identity: bytes) -> bytes | None:
    """Follows from the id, so that a reader can tell whether a value is intact."""
    number = int(identity.partition(b".")[2])
    return None if number % 16 == 15 else identity * (1 + number % 6)


class Sender:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.targets = places("writes")
        self.sent = 0
        self.unanswered: Counter[str] = Counter()
        self.producer = Producer(
            {
                **COMMON,
                "enable.idempotence": True,
                "linger.ms": 0,
                "request.timeout.ms": 3000,
                "compression.type": random.choice(["none", "gzip", "zstd"]),
                **settings,
            }
        )
        threading.Thread(target=self.serve_answers, daemon=True).start()

    def serve_answers(self) -> None:
        try:
            while True:
                self.producer.poll(1)
        except (KafkaException, SystemError) as failure:
            give_up(failure)

    def send(self, to: TopicPartition, *source: object) -> None:
        number, partition = self.sent, name_of(to)
        self.sent += 1
        identity = f"{ORDERS['process']}.{number}".encode()
        # Keys go out of use, so that compaction has to keep their last records for good.
        key = int(time.time()) // 5 % 100_000 * 16 + random.randrange(16)

        def answered(error: KafkaError | None, message: Message) -> None:
            if error:
                complain(error)
            else:
                offset = message.offset()
                emit("ack", number, partition, -1 if offset is None else offset)
            self.unanswered[partition] -= 1

        emit("send", number, partition, key, *source)
        self.unanswered[partition] += 1
        self.producer.produce(
            to.topic,
            value_of(identity),
            str(key).encode(),
            to.partition,
            on_delivery=answered,
            headers=[("id", identity)],
        )


class Transactor(Sender):
    def __init__(self) -> None:
        super().__init__({"transactional.id": ORDERS["name"], "transaction.timeout.ms": 8000})
        self.call(self.producer.init_transactions)
        self.may_have_strays = False

    def call(self, step: Callable[..., object], *arguments: object) -> None:
        start = time.monotonic()
        while True:
            try:
                step(*arguments, CALL_SECONDS)
                return
            except KafkaException as failure:
                if not failure.args[0].retriable():
                    raise
            finally:
                if time.monotonic() - start > PROMPT_SECONDS:
                    self.may_have_strays = True

    def transact(self, work: Callable[[], None]) -> bool:
        """Returns whether the transaction committed."""
        # Before KIP-890, a stray copy of a request acts on whichever transaction is open when it
        # arrives (KAFKA-17754). Only the new epoch of a new producer shuts it out.
        if self.may_have_strays:
            give_up("a request of the last transaction may still be on its way")
        self.producer.begin_transaction()
        emit("begin")
        try:
            work()
            self.producer.flush()
            if random.randrange(ABORT_ONE_IN):
                emit("commit")
                self.call(self.producer.commit_transaction)
                emit("committed")
                return True
        except KafkaException as failure:
            if not failure.args[0].txn_requires_abort():
                raise
            complain(failure)
        emit("abort")
        self.call(self.producer.abort_transaction)
        emit("aborted")
        return False


class Receiver:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.polled: list[Message] = []
        self.consumer = Consumer(
            {
                **COMMON,
                "group.id": ORDERS["group"],
                "isolation.level": "read_committed",
                "check.crcs": True,
                "auto.offset.reset": "earliest",
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 250,
                "fetch.error.backoff.ms": 250,
                **settings,
            }
        )

    def poll(self, each: Callable[[Message], None] = lambda _: None) -> None:
        self.polled = []
        while len(self.polled) < MAX_POLLED:
            message = self.consumer.poll(0 if self.polled else 0.25)
            if message is None:
                return
            if error := message.error():
                # After a batch that it cannot decode, librdkafka goes on with the next.
                undecoded = (
                    KafkaError._BAD_MSG,
                    KafkaError._BAD_COMPRESSION,
                    KafkaError._NOT_IMPLEMENTED,
                )
                (give_up if error.fatal() or error.code() in undecoded else complain)(error)
            else:
                each(message)
                self.polled.append(message)


class Member(Receiver):
    def __init__(self) -> None:
        classic = {
            "partition.assignment.strategy": "range",
            "session.timeout.ms": 4000,
            "heartbeat.interval.ms": 500,
        }
        super().__init__(
            {
                **(classic if ORDERS["protocol"] == "classic" else {}),
                "group.protocol": ORDERS["protocol"],
                "max.poll.interval.ms": 15000,
                "fetch.min.bytes": 16 << 10,
            }
        )
        self.consumer.subscribe([places("reads")[0].topic], on_revoke=self.forget)

    def forget(self, _consumer: Consumer, revoked: list[TopicPartition]) -> None:
        emit("rewind")
        gone = set(map(name_of, revoked))
        self.polled = [message for message in self.polled if name_of(message) not in gone]

    def next_offsets(self) -> list[TopicPartition]:
        topic = ORDERS["reads"][0]["topic"]
        last = {message.partition() or 0: message.offset() or 0 for message in self.polled}
        return [TopicPartition(topic, index, offset + 1) for index, offset in last.items()]

    def fetch_offsets(self) -> list[TopicPartition]:
        while True:
            emit("ask")
            try:
                told = self.consumer.committed(self.next_offsets(), CALL_SECONDS)
                if not any(partition.error for partition in told):
                    self.emit_offsets("told", told)
                    return told
            except KafkaException as failure:
                complain(failure)
            time.sleep(0.25)

    def emit_offsets(self, event: str, offsets: list[TopicPartition]) -> None:
        for partition in offsets:
            emit(event, ORDERS["group"], name_of(partition), max(partition.offset, -1))

    def commit(self) -> None:
        # A commit would cover up the loss of the one before it.
        self.fetch_offsets()
        self.emit_offsets("offer", self.next_offsets())
        try:
            answers = self.consumer.commit(offsets=self.next_offsets(), asynchronous=False)
            self.emit_offsets("stored", [it for it in answers if not it.error])
        except KafkaException as failure:
            complain(failure)

    def rewind(self) -> None:
        """Asks the broker where to, so that an aborted offset that took effect loses records."""
        for partition in self.fetch_offsets():
            if partition.offset < 0:
                partition.offset = OFFSET_BEGINNING
            self.consumer.seek(partition)


def emit_read(message: Message) -> None:
    try:
        (identity,) = dict(message.headers() or []).values()
        if isinstance(identity, bytes) and message.value() == value_of(identity):
            key = int(message.key() or b"")
            emit("read", name_of(message), message.offset(), identity.decode(), key)
            return
    except ValueError:
        pass
    emit("garbled", name_of(message), message.offset())


def write() -> None:
    # After a timeout it would send the other records again under a new epoch, as duplicates.
    sender = Sender({"message.timeout.ms": 0})
    while not stopping.is_set():
        to = random.choice(sender.targets)
        if sender.unanswered[name_of(to)] < MAX_UNANSWERED:
            sender.send(to)
        rest(0.05)
    sender.producer.flush()


def transact() -> None:
    transactor = Transactor()

    def work() -> None:
        for _ in range(random.randint(2, 5)):
            transactor.send(random.choice(transactor.targets))
            rest(0.08)

    while not stopping.is_set():
        transactor.transact(work)


def copy() -> None:
    transactor = Transactor()
    member = Member()

    def work() -> None:
        for original in member.polled:
            transactor.send(random.choice(transactor.targets), name_of(original), original.offset())
        offsets, group = member.next_offsets(), member.consumer.consumer_group_metadata()
        member.emit_offsets("offer", offsets)
        # This can hang when the group's coordinator leaves, until the harness starts us again.
        transactor.call(transactor.producer.send_offsets_to_transaction, offsets, group)

    while not stopping.is_set():
        member.poll()
        if member.polled:
            member.fetch_offsets()
            if not transactor.transact(work):
                member.rewind()
            rest(0.1)


def join() -> None:
    member = Member()
    while not stopping.is_set():
        member.poll(emit_read)
        if member.polled:
            member.commit()
        time.sleep(0.1)


def read() -> None:
    receiver = Receiver({})
    receiver.consumer.assign(places("reads"))
    while not stopping.is_set():
        receiver.poll(emit_read)


def main() -> None:
    random.seed(ORDERS["seed"])
    threading.Thread(target=obey, daemon=True).start()
    roles = {
        "writer": write,
        "transactor": transact,
        "copier": copy,
        "member": join,
        "reader": read,
    }
    try:
        roles[ORDERS["role"]]()
    except KafkaException as failure:
        give_up(failure)
    os._exit(0)


main()
