"""Workers as real processes on one topic prefix, seen from outside through confluent-kafka and HTTP."""

import json
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from pathlib import Path

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec

from tests.support.broker import free_port

INPUTS = ("control", "questions", "labels", "accesses")
JAVA, C = "murmur2_random", "consistent_random"  # How the clients of each family place keys by default.


def until(condition, what, timeout=120, pause=0.1):
    """The first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
    return result


def committed_records(client, topic, starts=None):
    """Every record of a topic that a `read_committed` consumer can see now, or those from `starts` on."""
    options = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True, "log_level": 0}
    speed = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
    consumer = Consumer(client | options | speed | {"isolation.level": "read_committed"})
    try:
        unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, it, starts[topic, it] if starts else OFFSET_BEGINNING) for it in unread])
        while unread:
            for record in consumer.consume(10_000, 0.05):
                if record.error() is None:
                    yield record
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(record.partition())
                else:
                    raise KafkaException(record.error())
    finally:
        consumer.close()


class WorkerProcess:
    """`hedgerow serve --broker`, on a data folder and a port that it keeps across restarts."""

    def __init__(self, broker, folder, settings):
        self.folder, self.log = folder, folder.with_suffix(".log")
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.arguments = ["serve", "--broker", broker, "--data", str(folder), "--port", str(port)]
        self.arguments += ["--config", str(settings)]
        self.process = None

    def start(self, python=sys.executable, **options):
        with self.log.open("ab") as log:
            command = [python, "-m", "hedgerow", *self.arguments]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        return self

    @property
    def alive(self):
        return self.process is not None and self.process.poll() is None

    def request(self, method, path, body=None, timeout=60):
        """The status and the body, decoded if it is JSON."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"}, method=method)
        try:
            response = urllib.request.urlopen(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            text = response.read().decode()
            return response.status, json.loads(text) if "json" in response.headers.get("Content-Type", "") else text

    def is_ready(self):
        assert self.alive, f"the worker has exited:\n{self.log.read_text()[-3000:]}"
        with suppress(OSError):
            return self.request("GET", "/readyz", timeout=5)[0] == 200

    def ready(self):
        until(self.is_ready, "the worker to be ready", timeout=300)  # The first start may compile the kernels.
        return self

    def stop(self, how=signal.SIGTERM):
        """Signal the worker and return its exit status."""
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        if self.alive:
            self.stop(signal.SIGKILL)


class Deployment:
    """A context that ends its workers and deletes its topics."""

    def __init__(self, broker, folder, client=None):
        self.broker, self.folder = broker, Path(folder)
        self.prefix = f"test-{uuid.uuid4().hex[:8]}"
        self.client = client or {"bootstrap.servers": broker, "log_level": 0}
        self.workers = []
        self.reconnect()
        self.configure()

    def reconnect(self):
        self.admin, self._producers, self._observer = AdminClient(self.client), {}, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
        for producer in self._producers.values():
            producer.purge()
        with suppress(KafkaException):
            if topics := [name for name in self.admin.list_topics(timeout=5).topics if self.prefix in name]:
                for deletion in self.admin.delete_topics(topics).values():
                    deletion.result()

    def configure(self, text="", **kafka):
        """Write the settings file: `text` in TOML, and the members of its `[kafka]` table."""
        kafka = {"prefix": self.prefix, "session_timeout": 4} | kafka
        table = "".join(f"{name} = {json.dumps(value)}\n" for name, value in kafka.items())
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "settings.toml").write_text(f"{text}\n[kafka]\n{table}")

    def worker(self, kind=WorkerProcess):
        """A new worker, not yet started."""
        folder = self.folder / f"worker-{len(self.workers)}"
        self.workers.append(kind(self.broker, folder, self.folder / "settings.toml"))
        return self.workers[-1]

    def topic(self, stream):
        return f"{self.prefix}.{stream}"

    def create(self, *streams, partitions=4, clock="LogAppendTime", **config):
        """Make topics before any worker does. Underscores in `config` stand for dots."""
        config = {name.replace("_", "."): str(value) for name, value in config.items()}
        config["message.timestamp.type"] = clock
        if clock == "CreateTime":  # Kafka 4 would turn away a record from the future, and drop a segment from the past.
            config = {"message.timestamp.after.max.ms": str(2**62), "retention.ms": "-1"} | config
        topics = [NewTopic(self.topic(stream), partitions, config=config) for stream in streams]
        for creation in self.admin.create_topics(topics).values():
            creation.result()
        until(lambda: {topic.topic for topic in topics} <= set(self.admin.list_topics(timeout=30).topics), "topics")

    def config(self, stream):
        [config] = self.admin.describe_configs([ConfigResource("topic", self.topic(stream))]).values()
        return {name: entry.value for name, entry in config.result().items()}

    def producer(self, partitioner=JAVA, **options):
        name = partitioner, *options.items()
        if name not in self._producers:
            options = {name.replace("_", "."): value for name, value in options.items()}
            self._producers[name] = Producer(
                self.client | {"partitioner": partitioner, "enable.idempotence": True} | options
            )
        return self._producers[name]

    def send(self, stream, event, producer=None, **options):
        """Queue an event, keyed by its tenant, or any bytes. `flush` waits for them."""
        if isinstance(event, dict):
            options.setdefault("key", event["tenant"])
            event = json.dumps(event)
        producer = self.producer() if producer is None else producer
        while True:
            try:
                return producer.produce(self.topic(stream), event, **options)
            except BufferError:
                producer.poll(0.05)

    def flush(self):
        for producer in self._producers.values():
            assert producer.flush(120) == 0

    def records(self, stream, starts=None):
        return committed_records(self.client, self.topic(stream), starts)

    def read(self, stream):
        return [json.loads(record.value()) for record in self.records(stream) if record.value() is not None]

    def latest(self, stream="regret"):
        """What a compacted topic comes to, by tenant."""
        values = {record.key().decode(): record.value() for record in self.records(stream)}
        return {tenant: json.loads(value) for tenant, value in values.items() if value is not None}

    def ends(self, *streams):
        """The offset after the last record of each partition."""
        return self.ends_of(*map(self.topic, streams))

    def ends_of(self, *names):
        def ask():
            with suppress(KafkaException):  # A partition has no leader just after it is made, or its broker restarts.
                topics = self.admin.list_topics(timeout=30).topics
                places = [TopicPartition(name, p) for name in names for p in topics[name].partitions]
                found = self.admin.list_offsets(dict.fromkeys(places, OffsetSpec.latest()))
                return {(place.topic, place.partition): future.result().offset for place, future in found.items()}

        return until(ask, "the end offsets")

    def lag(self, ends):
        """How far the group's committed offsets are from `ends`."""
        # A consumer that never joins asks for them: the admin client's call crashes when the coordinator has moved.
        if self._observer is None:
            options = {"group.id": self.prefix, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
            self._observer = Consumer(self.client | options)

        def ask():
            with suppress(KafkaException):
                return self._observer.committed([TopicPartition(*place) for place in ends], timeout=5)

        done = until(ask, "the group's offsets")
        return sum(max(ends[place.topic, place.partition] - max(place.offset, 0), 0) for place in done)

    def assignments(self):
        """How many shards each member of the group has."""
        [group] = self.admin.describe_consumer_groups([self.prefix]).values()
        owned = (member.assignment.topic_partitions for member in group.result().members)
        return [sum(place.topic == self.topic("forwarded") for place in places) for places in owned]

    def drain(self, timeout=120):
        """Wait until all that was sent is processed, forwarded records too, and its regret is published."""
        self.flush()
        for streams in (INPUTS, ("forwarded",)):
            ends = self.ends(*streams)
            until(lambda ends=ends: self.lag(ends) == 0, f"the workers to read {streams}", timeout)
        time.sleep(0.2)  # A transaction's markers reach its partitions one by one.
