"""What the Kafka benchmarks share: the seeded stream, and the contenders as processes."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import msgspec
import numpy as np
import psutil

from tests.support.broker import jars
from tests.support.deployment import JAVA, Deployment, until

ETA = 0.5
PEERS = Path(__file__).with_name("kafka_peers")

quix_option = click.option(
    "--quix-python",
    default=sys.executable,
    show_default="this one",
    help="The Python of an environment with quixstreams, which needs an older confluent-kafka than ours.",
)


class Stream:
    """Questions of random tenants, each labelled up to `delay` questions later. It keeps each expert's true loss.

    With `burst`, the tenants instead take turns, and each asks that many questions in a row.
    """

    def __init__(self, tenants=1000, experts=16, delay=2000, seed=0, burst=None):
        self.random = np.random.default_rng(seed)
        self.tenants = [f"tenant-{number}" for number in range(tenants)]
        self.experts = [f"model-{number}" for number in range(experts)]
        self.delay, self.burst = delay, burst
        self.noise = self.random.uniform(0.05, 0.4, experts)
        self.losses = np.zeros((tenants, experts))
        self.rounds = np.zeros(tenants, int)
        self.asked = 0

    def events(self, questions, labelled=True):
        """(stream, key, value) in order of writing."""
        step = max(self.delay * 5, 200_000 // len(self.experts))
        for done in range(0, questions, step):
            yield from self._block(min(step, questions - done), labelled)

    def _block(self, count, labelled):
        owners = self.random.integers(len(self.tenants), size=count)
        if self.burst:
            owners = np.arange(self.asked, self.asked + count) // self.burst % len(self.tenants)
        labels = self.random.random(count).round(4)
        advice = (
            (labels[:, None] + self.random.normal(size=(count, len(self.experts))) * self.noise).clip(0, 1).round(4)
        )
        times = np.arange(count, dtype=float)
        if labelled:
            np.add.at(self.losses, owners, (advice - labels[:, None]) ** 2)
            np.add.at(self.rounds, owners, 1)
            times = np.concatenate([times, times + self.random.uniform(0, self.delay, count)])
        first, self.asked = self.asked, self.asked + count
        owners, labels, advice = owners.tolist(), labels.tolist(), advice.tolist()
        for index in times.argsort(kind="stable").tolist():
            is_label, row = divmod(index, count)
            event = {"tenant": self.tenants[owners[row]], "id": f"q{first + row}"}
            if is_label:
                event["label"] = labels[row]
            else:
                event["advice"] = dict(zip(self.experts, advice[row], strict=True))
            yield "labels" if is_label else "questions", event["tenant"], msgspec.json.encode(event)


def load(site, events, partitioner=JAVA):
    producer = site.producer(partitioner)
    for stream, key, value in events:
        site.send(stream, value, producer, key=key)
    site.flush()


def wait_for_input(site, timeout=600):
    """Wait until the group has committed everything on the questions and labels topics."""
    ends = site.ends("questions", "labels")
    until(lambda: site.lag(ends) == 0, "the input to be read", timeout, pause=0.2)


class Processes:
    """A contender's processes, as one."""

    def __init__(self, processes):
        self.each = [psutil.Process(process.pid) for process in processes]

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.each)

    @contextmanager
    def suspended(self):
        for process in self.each:
            process.suspend()
        yield
        for process in self.each:
            process.resume()


def settings(learner="hedge", **more):
    values = {"learner": learner, **({"eta": ETA} if learner == "hedge" else {}), **more}
    return "[defaults]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items())


@contextmanager
def site_on(broker):
    with tempfile.TemporaryDirectory() as folder, Deployment(broker, folder) as site:
        yield site


def _peer(name, site, quix_python):
    """The command that runs a peer."""
    if name != "streams":
        return [quix_python if name == "quix" else sys.executable, "-W", "ignore", PEERS / f"{name}_app.py"]
    classes = os.pathsep.join(map(str, (jars(PEERS / "streams/pom.xml") / "*", site.folder)))
    subprocess.run(["javac", "-cp", classes, "-d", site.folder, PEERS / "streams/Hedge.java"], check=True)
    return ["java", "-cp", classes, "Hedge"]


@contextmanager
def contender(name, broker, learner="hedge", quix_python=sys.executable, commit_interval=5.0, workers=1, **kafka):
    """Topics of four partitions, and the processes that serve them."""
    with site_on(broker) as site, ExitStack() as stack:
        if name == "hedgerow":
            site.configure(settings(learner), session_timeout=120, **kafka)
            processes = [site.worker().start().ready().process for _ in range(workers)]
        else:
            site.create("questions", "labels", "predictions")
            arguments = [broker, site.prefix, site.folder / "state", str(ETA), str(commit_interval)]
            process = subprocess.Popen([*_peer(name, site, quix_python), *arguments], stdout=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes = [process]
        yield site, Processes(processes)
