"""Drives confluent-kafka or kafka-python, as doc.go describes. The first argument says which."""

import base64
import sys
import threading
from functools import partial

library, brokers, topic, codec, idempotent, *properties = sys.argv[1:]
idempotent = idempotent == "true"


def decode(field):
    return None if field == "-" else base64.b64decode(field[1:])


def records():
    for number, line in enumerate(sys.stdin):
        key, value, millis, *headers = line.split()
        yield number, decode(key), decode(value), int(millis), [(name, decode(text)) for name, text in zip(headers[::2], headers[1::2])]


def report(*fields):
    sys.stdout.write(" ".join(map(str, fields)) + "\n")
    sys.stdout.flush()


def confluent():
    from confluent_kafka import Producer

    def delivered(number, error, message):
        if error:
            report(number, "failed", error)
        else:
            report(number, message.partition(), -1 if message.offset() is None else message.offset())

    def poll():
        while not done.is_set():
            producer.poll(0.1)

    settings = {"bootstrap.servers": brokers, "compression.type": codec, "enable.idempotence": idempotent, "log_level": 2}
    producer = Producer(settings | dict(text.split("=", 1) for text in properties))
    done = threading.Event()
    poller = threading.Thread(target=poll)
    poller.start()
    for number, key, value, millis, headers in records():
        producer.produce(topic, value, key, timestamp=millis, headers=headers, on_delivery=partial(delivered, number))
    producer.flush()
    done.set()
    poller.join()


def kafka_python():
    from kafka import KafkaProducer

    # Without idempotence, its own retries overtake each other.
    settings = {} if idempotent else {"enable_idempotence": False, "max_in_flight_requests_per_connection": 1}
    producer = KafkaProducer(bootstrap_servers=brokers.split(","), compression_type=None if codec == "none" else codec, **settings)
    for number, key, value, millis, headers in records():
        headers = [(name, text or b"") for name, text in headers]  # it refuses a null
        sent = producer.send(topic, value, key, headers, timestamp_ms=millis)
        sent.add_callback(lambda at, number=number: report(number, at.partition, at.offset))
        sent.add_errback(lambda error, number=number: report(number, "failed", repr(error)))
    producer.flush()
    producer.close()


{"confluent-kafka": confluent, "kafka-python": kafka_python}[library]()
