"""How long a quiet tenant waits for its answers over HTTP, while another tenant keeps the service busy."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from urllib.request import urlopen

import click
import numpy as np
import psutil

from hedgerow.client import Client
from hedgerow.engine.core import Engine
from hedgerow.events.config import EngineConfig
from hedgerow.events.inputs import Kind
from hedgerow.events.rounds import Rounds
from hedgerow.runtime.rocks import RocksStore
from tests.support.broker import any_broker, free_port

BATCH = 50_000


def store_questions(folder, count, timeout):
    """All are stamped with the present time, which is returned."""
    config = EngineConfig(tenants={"cards": {"loss": "log", "default_label": 0, "label_timeout": timeout}})
    store, random, now = RocksStore(folder / "embedded", log=False), np.random.default_rng(0), int(1000 * time.time())
    engine = Engine(store, config)
    for start in range(0, count, BATCH):
        size = min(BATCH, count - start)
        ids, advice = list(map(str, range(start, start + size))), random.random((size, 3)) / 50
        events = np.full(size, Kind.QUESTION), np.arange(size), np.full(size, now)
        rounds = Rounds(["cards"], "abc", np.zeros(size, int), ids, advice, np.zeros(size), *events)
        store.write(engine.process(rounds.events(config.limits), now, predictions=False).changes)
    store.close()
    return now / 1000


@contextmanager
def serving(folder, broker=None, **environment):
    """A client of the service, and the service's process."""
    port = free_port()
    command = [sys.executable, "-m", "hedgerow", "serve", "--data", folder, "--port", str(port)]
    command += ["--broker", broker, "--prefix", f"neighbours-{port}"] if broker else []
    quiet = subprocess.DEVNULL
    server = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=os.environ | environment)
    try:
        client = Client(f"http://127.0.0.1:{port}", patience=300, timeout=300)
        for number in range(20):  # These reach every shard, so all are ready.
            client.ask(f"quiet-{number}", "first", {"a": 1, "b": 2})
        yield client, psutil.Process(server.pid), port
    finally:
        server.terminate()
        server.wait()


def watch(client, server, port, is_busy):
    """Ask for quiet tenants, and ask /healthz, for as long as the other is busy."""
    before = peak = server.memory_info().rss
    began, waits = time.time(), []
    while is_busy():
        for ask in (
            lambda: client.ask(f"quiet-{len(waits) // 2 % 20}", len(waits), {"a": 1, "b": 2}),
            lambda: urlopen(f"http://127.0.0.1:{port}/healthz").read(),
        ):
            asked = time.perf_counter()
            ask()
            waits.append(time.perf_counter() - asked)
        peak = max(peak, server.memory_info().rss)
        time.sleep(0.02)
    print(f"busy for {time.time() - began:.0f} s; memory {before / 2**20:.0f} MB before, {peak / 2**20:.0f} MB at most")
    for name, own in (("questions", waits[::2]), ("/healthz", waits[1::2])):
        print(f"{len(own)} {name}: median {np.median(own):.2f} s, longest {max(own):.2f} s")


def watch_during(work, kafka, **environment):
    with tempfile.TemporaryDirectory() as folder, any_broker() if kafka else nullcontext() as broker:
        environment = {name: value.format(folder=folder) for name, value in environment.items()}
        with serving(folder, broker, **environment) as (client, server, port), ThreadPoolExecutor() as threads:
            job = threads.submit(work, Client(f"http://127.0.0.1:{port}", patience=600, timeout=600))
            watch(client, server, port, lambda: not job.done())
            job.result()


kafka_option = click.option("--kafka", is_flag=True, help="Run a Kafka worker, and not the embedded service.")


@click.group(help=__doc__)
def main():
    pass


@main.command()
@kafka_option
@click.option("--questions", default=10_000, show_default=True)
def slow(kafka, questions):
    """The other tenant sends one long list to a slow learner."""

    def work(client):
        client.configure("busy", learner="particle-cluster", particles=10_000)
        points = np.random.default_rng(0).normal(size=(questions, 2)).tolist()
        events = [{"tenant": "busy", "id": id, "features": {"x": x, "y": y}} for id, (x, y) in enumerate(points)]
        client.ask_many(events)
        assert client.record("busy").questions == questions

    watch_during(work, kafka)


@main.command()
@kafka_option
def compiling(kafka):
    """The other tenant is the first to use a learner, whose kernels are not in the cache."""

    def work(client):
        client.configure("busy", learner="particle-cluster")
        assert client.ask("busy", 1, features={"x": 1}).rounds == 0

    watch_during(work, kafka, NUMBA_CACHE_DIR="{folder}/kernels")


@main.command()
@click.option("--questions", default=10_000_000, show_default=True)
@click.option("--timeout", default=60.0, show_default=True, help="Seconds. Storing and starting must take less.")
def due(questions, timeout):
    """All the other tenant's questions reach their timeout at once, and are learned with its default label."""
    with tempfile.TemporaryDirectory() as folder:
        deadline = store_questions(Path(folder), questions, timeout) + timeout
        with serving(folder) as (client, server, port):
            assert client.record("cards").pending == questions, "they fell due before the start: raise --timeout"
            time.sleep(deadline - time.time())
            watch(client, server, port, lambda: client.record("cards").pending)
            assert client.record("cards").defaulted == client.record("cards").rounds == questions


if __name__ == "__main__":
    main()
