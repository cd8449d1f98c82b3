"""The embedded server beside a FastAPI, River and SQLite one (http_peer.py), both syncing before they reply.

    python -m benchmarks.http_throughput [--experts 16] [--tenants 100] [--learner auto]

Each client keeps one connection and one request in flight, of one event. It labels each of its questions some
questions later. The peer runs twice: committing each request, and committing in groups. The servers take turns, and the
medians of the turns are reported, each beside the better peer's. At the end each server's count of rounds must equal
the labels that it acknowledged.
"""

import asyncio
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from contextlib import contextmanager
from pathlib import Path

import click
import psutil

from hedgerow.cli.output import json_option, print_json, print_table
from tests.support.broker import free_port
from tests.support.deployment import until
from tests.support.server import Server

DELAY = 5  # a client's questions between one and its label


class Load:
    """Speaks just enough HTTP to leave most of the machine to the server."""

    def __init__(self, port, pid, experts, tenants):
        self.port, self.process, self.tenants = port, psutil.Process(pid), tenants
        self.draw, self.ids, self.labels = random.Random(1), itertools.count(), Counter()
        rows = ({f"expert-{n}": round(self.draw.random(), 4) for n in range(experts)} for _ in range(200))
        self.advice = [json.dumps(row).encode() for row in rows]

    def requests(self):
        waiting = deque()
        while True:
            tenant = self.draw.randrange(self.tenants)
            waiting.append((tenant, b'"tenant":"t%d","id":"q%d"' % (tenant, next(self.ids))))
            yield b"POST /v1/questions", b'{%b,"advice":%b}' % (waiting[-1][1], self.draw.choice(self.advice))
            if len(waiting) > DELAY:
                tenant, address = waiting.popleft()
                self.labels[tenant] += 1
                yield b"POST /v1/labels", b'{%b,"label":%.4f}' % (address, self.draw.random())

    async def client(self, requests, enough):
        """Returns each reply's latency and body."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        replies, form = (
            [],
            b"%b HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b",
        )
        for route, body in requests:
            sent = time.perf_counter()
            writer.write(form % (route, len(body), body))
            head = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(head.lower().split(b"content-length:")[1].split()[0]))
            assert head.startswith(b"HTTP/1.1 200"), head + reply
            replies.append((time.perf_counter() - sent, reply))
            if sent > enough:
                break
        writer.close()
        return replies

    async def turn(self, clients, seconds):
        began, cpu = time.perf_counter(), sum(self.process.cpu_times()[:2])
        replies = await asyncio.gather(*(self.client(self.requests(), began + seconds) for _ in range(clients)))
        took, cpu = time.perf_counter() - began, sum(self.process.cpu_times()[:2]) - cpu
        latencies = sorted(1000 * latency for its in replies for latency, _ in its)
        count = len(latencies)
        return {
            "requests_a_second": count / took,
            "requests_a_cpu_second": count / cpu,
            "median_ms": latencies[count // 2],
            "p99_ms": latencies[count * 99 // 100],
        }

    async def check(self):
        labels = self.labels.most_common(1000)
        replies = await self.client([(b"GET /v1/tenants/t%d" % tenant, b"") for tenant, _ in labels], float("inf"))
        assert [json.loads(reply)["rounds"] for _, reply in replies] == [count for _, count in labels]


@contextmanager
def peer(folder, in_groups):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.http_peer:app", "--port", str(port), "--log-level", "error"]
    settings = {"PEER_DATABASE": str(folder / f"peer-{port}.db"), "PEER_GROUPS": "yes" * in_groups}
    with subprocess.Popen(command, env=os.environ | settings) as process:
        try:
            until(lambda: any(it.status == "LISTEN" for it in psutil.Process(process.pid).net_connections()), "uvicorn")
            yield port, process.pid
        finally:
            process.terminate()


async def compare(loads, seconds, turns):
    for load in loads.values():
        await load.turn(64, 1)
    for clients in (64, 1):
        taken = [{name: await load.turn(clients, seconds) for name, load in loads.items()} for _ in range(turns)]
        medians = {
            name: {figure: statistics.median(turn[name][figure] for turn in taken) for figure in first}
            for name, first in taken[0].items()
        }
        best = max(its["requests_a_second"] for name, its in medians.items() if name != "hedgerow")
        for name, its in medians.items():
            its["times_best_peer"] = its["requests_a_second"] / best
            yield {"server": name, "clients": clients} | {figure: round(it, 2) for figure, it in its.items()}
    for load in loads.values():
        await load.check()


@click.command()
@click.option("--experts", default=16)
@click.option("--tenants", default=100)
@click.option("--learner", default="auto")
@click.option("--seconds", default=2.0, help="For each turn.")
@click.option("--turns", default=5)
@click.option("--folder", type=click.Path(exists=True, file_okay=False), help="On the disk to be measured.")
@json_option
def main(experts, tenants, learner, seconds, turns, folder, as_json):
    async def run():
        loads = {"hedgerow": (ours.port, ours.process.pid), "fastapi": alone, "fastapi, groups": in_groups}
        loads = {name: Load(*server, experts, tenants) for name, server in loads.items()}
        return [line async for line in compare(loads, seconds, turns)]

    with (
        tempfile.TemporaryDirectory(dir=folder) as data,
        Server(data, config=f'[defaults]\nlearner = "{learner}"') as ours,
        peer(Path(data), False) as alone,
        peer(Path(data), True) as in_groups,
    ):
        lines = asyncio.run(run())
    if as_json:
        for line in lines:
            print_json(line)
    else:
        print_table(list(lines[0]), [list(line.values()) for line in lines])


if __name__ == "__main__":
    main()
