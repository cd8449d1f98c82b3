"""Three Apache Kafka nodes on loopback, with three replicas of every topic, and the faults that brokers have."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.broker import QUICK_START, LocalBroker, free_port, jars, new_cluster_id
from tests.support.deployment import until

REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": 3,
    "leader.imbalance.check.interval.seconds": 5,  # A node that returns soon leads its partitions again.
    "num.network.threads": 2,
    "num.io.threads": 3,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
}


class LocalCluster:
    """`nodes` maps each broker's id to its `LocalBroker`, and `address` lists them all. Each is also a controller."""

    def __init__(self, folder, *, size=3, heap="384m", settings=None, **options):
        controllers = {id: f"127.0.0.1:{free_port()}" for id in range(1, size + 1)}
        options |= {"heap": heap, "settings": REPLICATED | (settings or {}), "quick": True}
        options |= {"controllers": controllers, "cluster_id": new_cluster_id()}
        with ThreadPoolExecutor() as pool:
            nodes = pool.map(lambda id: LocalBroker(Path(folder, f"node-{id}"), id=id, **options), controllers)
            self.nodes = {node.id: node for node in nodes}
        self.address = ",".join(node.address for node in self.nodes.values())

    def start(self, clocks=None):
        """`clocks` gives, by id, the seconds that a node's clock is ahead."""
        for id, node in self.nodes.items():
            node.launch(clock=(clocks or {}).get(id, 0))
        for node in self.nodes.values():
            node.ready()
        return self

    def stop(self):
        for node in self.nodes.values():
            node.stop(kill=True)

    def partitions(self):
        """The metadata of every partition, by topic and number."""
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})

        def ask():
            with suppress(KafkaException):
                return admin.list_topics(timeout=3)

        topics = until(ask, "metadata").topics
        return {(name, it.id): it for name, topic in topics.items() for it in topic.partitions.values()}

    def leader(self, topic, partition=0):
        return self.nodes[self.partitions()[topic, partition].leader]

    def heal(self):
        """Wait until every replica is in sync, and every partition is back with its first leader."""

        def whole():
            return all(
                len(it.isrs) == len(it.replicas) and it.leader == it.replicas[0] for it in self.partitions().values()
            )

        until(whole, "the replicas to catch up", timeout=300, pause=0.5)


@contextmanager
def local_cluster(*, clocks=None, **options):
    """A running `LocalCluster` on a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="hedgerow-kafka-") as folder:
        cluster = LocalCluster(folder, **options)
        try:
            yield cluster.start(clocks)
        finally:
            cluster.stop()


def set_quota(address, client_id=None, **rates):
    """Limit clients with that id, or each client id apart, on every broker. A rate of None lifts the limit.

    set_quota(cluster.address, producer_byte_rate=1_000_000)
    """
    command = ["java", *QUICK_START, "-cp", str(jars() / "*"), "kafka.admin.ConfigCommand"]
    command += ["--bootstrap-server", address, "--alter", "--entity-type", "clients"]
    command += ["--entity-default"] if client_id is None else ["--entity-name", client_id]
    if limits := [f"{name}={rate}" for name, rate in rates.items() if rate is not None]:
        command += ["--add-config", ",".join(limits)]
    if lifted := [name for name, rate in rates.items() if rate is None]:
        command += ["--delete-config", ",".join(lifted)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
