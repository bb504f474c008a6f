// Drives kafkajs, as doc.go describes. It sends whatever has been read in one call at a time.
const readline = require("readline");
const { Kafka, CompressionTypes, Partitioners, logLevel } = require("kafkajs");

const [brokers, topic, codec, idempotent] = process.argv.slice(2);
const decode = (field) => (field === "-" ? null : Buffer.from(field.slice(1), "base64"));

function parse(line) {
  const [key, value, timestamp, ...rest] = line.split(" ");
  const headers = {};
  for (let i = 0; i < rest.length; i += 2) headers[rest[i]] = decode(rest[i + 1]) ?? ""; // it refuses a null
  return { key: decode(key), value: decode(value), timestamp: Number(timestamp), headers };
}

async function main() {
  const retry = { retries: 1000, maxRetryTime: 500 };
  const kafka = new Kafka({ brokers: brokers.split(","), logLevel: logLevel.NOTHING, retry });
  const producer = kafka.producer({ idempotent: idempotent === "true", createPartitioner: Partitioners.DefaultPartitioner, retry });
  await producer.connect();
  const waiting = [];
  let ended = false;
  readline.createInterface({ input: process.stdin }).on("line", (line) => waiting.push(parse(line))).on("close", () => (ended = true));
  for (let number = 0; !ended || waiting.length > 0; ) {
    const messages = waiting.splice(0, 200);
    if (messages.length === 0) {
      await new Promise((wake) => setTimeout(wake, 5));
      continue;
    }
    // It gives a place for each partition, and none for a record.
    const compression = codec === "gzip" ? CompressionTypes.GZIP : CompressionTypes.None;
    const outcome = await producer.send({ topic, messages, compression }).then(() => "-1 -1", (error) => `failed ${error.message}`);
    messages.forEach(() => console.log(number++, outcome));
  }
  await producer.disconnect();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
