"""A real Apache Kafka for the tests, the benchmarks and ``make broker``.

In order of preference: the broker that ``HEDGEROW_TEST_BROKER`` names; a container, where a Docker engine answers;
one KRaft node on loopback, run from jars that Maven resolves once into the user's cache folder.
"""

import base64
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import click

POM = Path(__file__).with_name("kafka-pom.xml")
IMAGE = "confluentinc/cp-kafka:8.1.0"  # Apache Kafka 4.1
USERNAME, PASSWORD = "hedgerow", "test-only-password"

# What a single node needs, and quick group changes.
SINGLE_NODE = {
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 2,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 32 << 20,
    "log.segment.delete.delay.ms": 1000,
    "auto.create.topics.enable": "false",
    # A killed node may register again only once its session has run out.
    "broker.session.timeout.ms": 6000,
    "broker.heartbeat.interval.ms": 500,
}
QUICK_START = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xms128m"]
# As Kafka's own start script has them. The serial collector's pauses would be most of any tail of latency.
AS_SHIPPED = ["-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35"]


class NoBroker(Exception):
    """No broker can be had here. The message says what is missing."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def jars(pom=POM):
    """The folder of the jars that a POM needs, by default the broker's. They are resolved on first use."""
    if not shutil.which("java"):
        raise NoBroker("Java 17 or later is not installed")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hedgerow"
    folder = cache / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if folder.is_dir():
        return folder
    if not shutil.which("mvn"):
        raise NoBroker("Maven (mvn) is not installed")
    cache.mkdir(parents=True, exist_ok=True)
    print("Fetching Apache Kafka with Maven, once...", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        target = Path(scratch, "jars")
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={target}"]
        maven = subprocess.run(["mvn", "-q", "-B", "-f", pom, *goal], capture_output=True, text=True)
        if maven.returncode:
            raise NoBroker(f"Maven could not fetch Kafka: {maven.stdout[-500:]}")
        if not folder.is_dir():  # Another run may have got there first.
            target.rename(folder)
    return folder


def new_cluster_id():
    return base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")


def clock_environment(seconds):
    """Environment variables that put one process's wall clock ahead by `seconds`. Its monotonic clock stays true."""
    if not (libraries := sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))):
        raise NoBroker("libfaketime is not installed")
    return {
        "LD_PRELOAD": str(libraries[0]),
        "FAKETIME": f"{seconds:+}",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # With it, a JVM's timed waits return at once and it spins.
        "NO_FAKE_STAT": "1",
    }


class LocalBroker:
    """One Kafka node on loopback that keeps its address and its data across restarts.

    With ``secure`` it also has a SASL_SSL listener at ``secure_address``, and one for mutual TLS at ``tls_address``.
    Its ``authority``, whose certificate is in ``ca_file``, signs for both sides.
    With ``quick`` the JVM starts sooner and has a lower top speed. A node of a larger cluster is given its ``id``,
    the ``cluster_id`` and the address of each node's controller by id. ``classes`` is a folder of Java plug-ins, and
    ``java`` has more options for the JVM.
    """

    def __init__(
        self,
        folder,
        *,
        port=None,
        secure=False,
        heap="768m",
        settings=None,
        quick=False,
        id=1,
        cluster_id=None,
        controllers=None,
        classes=None,
        java=(),
    ):
        self.folder, self.id = Path(folder), id
        self.folder.mkdir(parents=True, exist_ok=True)
        self.address = f"127.0.0.1:{port or free_port()}"
        self.process = None
        self._java = ["java", f"-Xmx{heap}", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        class_path = os.pathsep.join(str(it) for it in (jars() / "*", classes) if it)
        self._java += [*java, "-cp", class_path]
        self._tuning = QUICK_START if quick else [*AS_SHIPPED, f"-Xms{heap}"]
        controllers = controllers or {id: f"127.0.0.1:{free_port()}"}
        listeners = f"PLAINTEXT://{self.address}"
        properties = dict(SINGLE_NODE)
        if secure:
            self.secure_address, self.tls_address = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
            self.ca_file = self.folder / "ca.pem"
            listeners += f",SASL_SSL://{self.secure_address},SSL://{self.tls_address}"
            properties |= self._secure_listeners()
        properties |= (settings or {}) | {
            "process.roles": "broker,controller",
            "node.id": id,
            "controller.quorum.voters": ",".join(f"{node}@{address}" for node, address in controllers.items()),
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controllers[id]}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
            "log.dirs": (self.folder / "data").as_posix(),
        }
        self._properties = self.folder / "server.properties"
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        storage = ["kafka.tools.StorageTool", "format", "--ignore-formatted", "-c", self._properties]
        storage += ["-t", cluster_id or new_cluster_id()]
        formatted = subprocess.run([*self._java, *QUICK_START, *storage], capture_output=True, text=True)
        if formatted.returncode:
            raise NoBroker(f"Kafka does not run on this Java: {formatted.stderr[-500:]}")

    def _secure_listeners(self):
        import trustme
        from cryptography.hazmat.primitives import serialization as pem

        self.authority = authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        issued = authority.issue_cert("127.0.0.1")
        key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
        keystore = self.folder / "broker.pem"
        pkcs8 = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        keystore.write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore.as_posix(),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file.as_posix(),
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
        }

    def start(self, *, clock=0):
        """Start, and wait until it serves. Its process alone sees a time that is `clock` seconds ahead."""
        return self.launch(clock=clock).ready()

    def launch(self, *, clock=0):
        environment = os.environ | (clock_environment(clock) if clock else {})
        with (self.folder / "broker.log").open("ab") as log:
            command = [*self._java, *self._tuning, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        return self

    def ready(self):
        from confluent_kafka import KafkaException
        from confluent_kafka.admin import AdminClient

        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 300})
        deadline = time.monotonic() + 300
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(KafkaException):
                if self.id in admin.list_topics(timeout=1).brokers:
                    return self
            time.sleep(0.2)
        self.stop(kill=True)
        raise NoBroker(f"Kafka did not start: {(self.folder / 'broker.log').read_text()[-1000:]}")

    def stop(self, *, kill=False):
        if self.process is not None:
            self.process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
            self.thaw()
            self.process.wait()
            for name in ("faketime_shm", "sem.faketime_sem"):  # A killed process leaves libfaketime's files behind.
                Path("/dev/shm", f"{name}_{self.process.pid}").unlink(missing_ok=True)

    def restart(self, *, kill=False, clock=0):
        self.stop(kill=kill)
        self.start(clock=clock)

    def freeze(self):
        """Its connections stay open, and nothing is answered on them until `thaw`."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


@contextmanager
def local_broker(**options):
    """A running ``LocalBroker`` on a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="hedgerow-kafka-") as folder:
        node = LocalBroker(folder, **options)
        try:
            yield node.start()
        finally:
            node.stop(kill=True)


def docker_answers():
    if not shutil.which("docker"):
        return False
    try:
        return subprocess.run(["docker", "info"], capture_output=True, timeout=20).returncode == 0
    except subprocess.TimeoutExpired:
        return False


@contextmanager
def any_broker(port=None):
    """The ``host:port`` of a running broker. Raises ``NoBroker`` if there is no way to get one."""
    if address := os.environ.get("HEDGEROW_TEST_BROKER"):
        yield address
    elif port is None and docker_answers():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer(IMAGE).with_kraft()
        for name, value in SINGLE_NODE.items():
            container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", str(value))
        with container:
            yield container.get_bootstrap_server()
    else:
        with local_broker(port=port) as node:
            yield node.address


@contextmanager
def or_skip():
    """Skip the test where there is no broker. Continuous integration must have one."""
    import pytest

    try:
        yield
    except NoBroker as missing:
        reason = f"no Kafka broker: {missing}. Install Java 17 and Maven, start Docker, or set HEDGEROW_TEST_BROKER."
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@click.command()
@click.option("--port", type=int, help="The port on loopback.  [default: 9092 if it is free]")
def main(port):
    """Run a throwaway Apache Kafka in the foreground and print its address. Its data goes when it stops."""
    if port is None:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with suppress(OSError):
                probe.bind(("127.0.0.1", 9092))
                port = 9092
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), local_broker(port=port, heap="1g") as node:
            print(node.address, flush=True)
            print("Kafka is ready. Ctrl-C stops it.", file=sys.stderr)
            node.process.wait()
    except NoBroker as missing:
        raise click.ClickException(str(missing)) from missing


if __name__ == "__main__":
    main()
