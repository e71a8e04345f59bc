"""aiokafka, which implements the protocol itself, on asyncio."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from threading import Event

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from lines import POLL_MS, Consumed, Record, as_keywords, main


def produce(address: str, topic: str, settings: dict[str, str], records: list[Record]) -> None:
    async def send() -> None:
        async with AIOKafkaProducer(bootstrap_servers=address, **as_keywords(settings)) as producer:
            await asyncio.gather(*[await producer.send(topic, **r._asdict()) for r in records])

    asyncio.run(send())


def consume(address: str, partitions: list[tuple[str, int]]) -> Iterator[Consumed]:
    async def read() -> AsyncIterator[Consumed]:
        async with AIOKafkaConsumer(bootstrap_servers=address) as consumer:
            consumer.assign([TopicPartition(*partition) for partition in partitions])
            await consumer.seek_to_beginning()
            async for message in consumer:
                yield Consumed.of(message)

    return blocking(read())


def join(address: str, topic: str, settings: dict[str, str], stop: Event) -> Iterator[Consumed]:
    async def read() -> AsyncIterator[Consumed]:
        consumer = AIOKafkaConsumer(topic, bootstrap_servers=address, **as_keywords(settings))
        async with consumer:
            while not stop.is_set():
                for messages in (await consumer.getmany(timeout_ms=POLL_MS)).values():
                    for message in messages:
                        yield Consumed.of(message)

    return blocking(read())


def blocking(source: AsyncIterator[Consumed]) -> Iterator[Consumed]:
    loop = asyncio.new_event_loop()
    try:
        while consumed := loop.run_until_complete(anext(source, None)):
            yield consumed
    finally:
        loop.run_until_complete(source.aclose())


main(produce, consume, join)
