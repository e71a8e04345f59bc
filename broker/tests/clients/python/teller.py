"""A teller on librdkafka, as ../../applications/transfers.rs describes it."""

import itertools
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

MAX_ORDERS = 50
ABORT_EVERY = 3
SEND_OFFSETS_SECONDS = 5


def retry(call: Callable[..., object], *arguments: object) -> None:
    while True:
        try:
            call(*arguments)
            return
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise


class Teller:
    def __init__(self, address: str, bank: str, protocol: str, name: str, timeout_ms: str) -> None:
        common = {"bootstrap.servers": address, "reconnect.backoff.max.ms": 500}
        classic = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 300}
        self.ledger = f"{bank}-ledger"
        self.helper = ThreadPoolExecutor(1)
        self.orders: list[Message] = []
        self.producer = Producer(
            {
                **common,
                "transactional.id": name,
                "transaction.timeout.ms": timeout_ms,
            }
        )
        retry(self.producer.init_transactions)
        self.consumer = Consumer(
            {
                **common,
                **(classic if protocol == "classic" else {}),
                "group.id": bank,
                "group.protocol": protocol,
                "auto.offset.reset": "earliest",
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 100,
            }
        )
        self.consumer.subscribe([f"{bank}-orders"], on_revoke=self.forget)

    def forget(self, _consumer: Consumer, revoked: list[TopicPartition]) -> None:
        gone = {partition.partition for partition in revoked}
        self.orders = [order for order in self.orders if order.partition() not in gone]

    def take_orders(self) -> None:
        self.orders = []
        while len(self.orders) < MAX_ORDERS:
            message = self.consumer.poll(0 if self.orders else 1)
            if message is None and self.orders:
                return
            if message is not None and message.error():
                print(message.error(), file=sys.stderr)
            elif message is not None:
                self.orders.append(message)

    def next_offsets(self) -> list[TopicPartition]:
        last = {order.partition(): order for order in self.orders}
        return [TopicPartition(it.topic(), index, it.offset() + 1) for index, it in last.items()]

    def book(self, *, debit: bool) -> None:
        for order in self.orders:
            number, payer, payee, amount = order.value().decode().split()
            account, sign = (payer, "-") if debit else (payee, "")
            self.producer.produce(self.ledger, key=account, value=f"{number} {sign}{amount}")
        self.producer.flush()

    def send_offsets(self) -> None:
        """Starts the program again if the call hangs.

        When the group's coordinator leaves the cluster, librdkafka can wait until it returns,
        whatever the timeout. It does so with Kafka too.
        """
        offsets, group = self.next_offsets(), self.consumer.consumer_group_metadata()
        sent = self.helper.submit(retry, self.producer.send_offsets_to_transaction, offsets, group)
        if wait([sent], SEND_OFFSETS_SECONDS).not_done:
            print("send_offsets_to_transaction hangs", file=sys.stderr, flush=True)
            os.execv(sys.executable, sys.orig_argv)
        sent.result()

    def transact(self, *, commit: bool, die: bool) -> bool:
        self.producer.begin_transaction()
        try:
            self.book(debit=True)
            self.send_offsets()
            if die:
                os.kill(os.getpid(), signal.SIGKILL)
            if commit:
                self.book(debit=False)
                retry(self.producer.commit_transaction)
                return True
        except KafkaException as failure:
            if not failure.args[0].txn_requires_abort():
                raise
            print(failure, file=sys.stderr)
        retry(self.producer.abort_transaction)
        self.rewind()
        return False

    def rewind(self) -> None:
        """Asks the broker where to, so that an aborted offset that took effect loses orders."""
        for partition in self.committed():
            if partition.offset < 0:
                partition.offset = OFFSET_BEGINNING
            self.consumer.seek(partition)

    def committed(self) -> list[TopicPartition]:
        # librdkafka gives up when the coordinator moves, and does not call that retriable.
        while True:
            try:
                partitions = self.consumer.committed(self.next_offsets())
                if not any(partition.error for partition in partitions):
                    return partitions
            except KafkaException as failure:
                print(failure, file=sys.stderr)


def main() -> None:
    *arguments, lifetime = sys.argv[1:]
    teller = Teller(*arguments)
    for number in itertools.count(1):
        teller.take_orders()
        die = 0 < int(lifetime) <= number
        committed = teller.transact(commit=number % ABORT_EVERY != 0, die=die)
        print("committed" if committed else "aborted", flush=True)


main()
