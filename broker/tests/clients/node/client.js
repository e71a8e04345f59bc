// KafkaJS behind the interface that ../programs.rs describes.

import { once } from "node:events";
import { text } from "node:stream/consumers";
import kafkajs from "kafkajs";

const NULL = "NULL";

const SETTINGS = {
  "compression.type": (name) => ({ compression: kafkajs.CompressionTypes[name.toUpperCase()] }),
  acks: (count) => ({ acks: Number(count) }),
  "enable.idempotence": () => ({ idempotent: true }),
};

function optionsOf(settings) {
  const pairs = settings.map((setting) => setting.split("="));
  return Object.assign({}, ...pairs.map(([key, value]) => SETTINGS[key](value)));
}

const read = (field) => (field === NULL ? null : field);
const show = (field) => field?.toString() ?? NULL;

function parse(line) {
  const [partition, key, value, pairs] = line.split("\t");
  const headers = pairs ? pairs.split(",").map((pair) => pair.split("=")) : [];
  return {
    partition: Number(partition),
    key: read(key),
    value: read(value),
    headers: Object.fromEntries(headers),
  };
}

function print({ topic, partition, message: { offset, timestamp, key, value, headers } }) {
  const pairs = Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().map((each) => `${name}=${show(each)}`),
  );
  console.log([topic, offset, timestamp, partition, show(key), show(value), pairs].join("\t"));
}

async function produce(kafka, jobs) {
  const messages = (await text(process.stdin)).split("\n").slice(0, -1).map(parse);
  for (const [topic, ...settings] of jobs.map((job) => job.split(","))) {
    const { idempotent, ...options } = optionsOf(settings);
    const producer = kafka.producer({ idempotent });
    await producer.connect();
    await producer.send({ topic, messages, ...options });
    await producer.disconnect();
  }
}

async function subscribe(kafka, options, topics, eachMessage) {
  const consumer = kafka.consumer(options);
  await consumer.connect();
  await consumer.subscribe({ topics, fromBeginning: true });
  await consumer.run({ eachMessage });
  return consumer;
}

// This client reads only as a member of a group.
async function consume(kafka, [count, ...partitions]) {
  const topics = [...new Set(partitions.map((name) => name.split(":")[0]))];
  let left = Number(count);
  await subscribe(kafka, { groupId: "kafkajs" }, topics, async (consumed) => {
    print(consumed);
    if (--left === 0) process.exit();
  });
}

async function join(kafka, [groupId, topic, ...settings]) {
  const stop = once(process, "SIGTERM");
  const options = { groupId, ...optionsOf(settings) };
  const consumer = await subscribe(kafka, options, [topic], async (consumed) => print(consumed));
  await stop;
  await consumer.disconnect();
}

const [command, address, ...rest] = process.argv.slice(2);
// Its own logger writes to the standard output.
const logCreator = () => (entry) => console.error(entry.label, entry.log);
const kafka = new kafkajs.Kafka({ brokers: [address], logCreator });
await { produce, consume, join }[command](kafka, rest);
