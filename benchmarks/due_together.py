"""Many questions of one tenant reach their timeout at once, while another tenant asks over HTTP."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import psutil

from hedgerow.client import Client
from hedgerow.engine.core import Engine
from hedgerow.events.config import EngineConfig
from hedgerow.events.inputs import Kind
from hedgerow.events.rounds import Rounds
from hedgerow.runtime.rocks import RocksStore
from tests.support.broker import free_port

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


@click.command(help=__doc__)
@click.option("--questions", default=10_000_000, show_default=True)
@click.option("--timeout", default=90.0, show_default=True, help="Seconds. Storing and starting must take less.")
def main(questions, timeout):
    with tempfile.TemporaryDirectory() as folder:
        due, port = store_questions(Path(folder), questions, timeout) + timeout, free_port()
        command = [sys.executable, "-m", "hedgerow", "serve", "--data", folder, "--port", str(port)]
        server = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        try:
            watch(Client(f"http://127.0.0.1:{port}", patience=timeout), psutil.Process(server.pid), questions, due)
        finally:
            server.terminate()
            server.wait()


def watch(client, server, questions, due):
    assert client.record("cards").pending == questions, "they fell due before the server was up: raise --timeout"
    time.sleep(due - time.time())
    before = peak = server.memory_info().rss
    cpu, waits = sum(server.cpu_times()[:2]), []
    while (record := client.record("cards")).pending:
        began = time.perf_counter()
        client.ask("other", len(waits), {"a": 1, "b": 2})
        waits.append(time.perf_counter() - began)
        peak = max(peak, server.memory_info().rss)
    assert record.rounds == record.defaulted == questions
    print(f"{questions} learned in {time.time() - due:.0f} s, {sum(server.cpu_times()[:2]) - cpu:.0f} s of CPU")
    print(f"memory: {before / 2**20:.0f} MB before, {peak / 2**20:.0f} MB at most")
    print(f"the other tenant's {len(waits)} questions took {np.median(waits):.2f} s, and {max(waits):.2f} s at most")


if __name__ == "__main__":
    main()
