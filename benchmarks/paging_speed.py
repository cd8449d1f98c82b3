"""Accesses per CPU-second: the shadows and the selector beside twelve libcachesim caches, and through each interface.

    python -m benchmarks.paging_speed [--kafka]

Ids are random 63-bit integers, drawn by a Zipf law from 20 times as many pages as the cache holds, so that about half
of the accesses miss. Each figure is the best of three runs, but for those through a running service.
"""

import json
import tempfile
import time
from collections import deque
from functools import partial
from operator import attrgetter
from pathlib import Path

import cachetools
import click
import libcachesim
import numpy as np
from click.testing import CliRunner

from benchmarks.kafka_load import Processes, site_on
from hedgerow import FollowerCache
from hedgerow.cli import main as hedgerow
from hedgerow.cli.output import print_table
from hedgerow.client import Client, Kind
from hedgerow.events.paging import SHADOW_SIZE
from hedgerow.paging.plan import plan_for
from hedgerow.paging.shadows import Shadows
from tests.support import workloads
from tests.support.broker import any_broker
from tests.support.deployment import until
from tests.support.server import Server

# It has no NRU and no MRU. Two of its cheapest policies stand in for them.
PEERS = ("FIFO", "LRU", "Clock", "LFU", "TwoQ", "ARC", "LIRS", "Sieve", "S3FIFO", "WTinyLFU", "FIFO", "LRU")
ONE_BY_ONE = 150_000  # Accesses timed where each is a Python call.
CALLS, TURNS = 30_000, 9  # For mappings, which take turns.


def sparse_trace(length, size):
    return np.random.default_rng(1).integers(2**63, size=20 * size)[workloads.skewed(length, 20 * size)]


def rate(count, prepare):
    """`prepare` gives what to time."""
    seconds = []
    for _ in range(3):
        run = prepare()
        began = time.process_time()
        run()
        seconds.append(time.process_time() - began)
    return count / min(seconds)


def peers(pages, size):
    gets, request = [getattr(libcachesim, name)(size, hashpower=18).get for name in PEERS], libcachesim.Request()
    request.obj_size = 1

    def run():
        for page in pages:
            request.obj_id = page
            for get in gets:
                get(request)

    return run


def calls(size):
    """For each kind of call on a mapping of `size` values: whether it starts full, the call, and its arguments."""
    held, new = [f"held/{n}" for n in range(size)], [f"new/{n}" for n in range(CALLS)]
    again = held * (CALLS // size + 1)
    return held, {
        "cache[key]": (True, attrgetter("__getitem__"), again),
        "get, a hit": (True, attrgetter("get"), again),
        "get, a miss": (True, attrgetter("get"), new),
        "key in cache": (True, attrgetter("__contains__"), again),
        "store over a value": (True, attrgetter("__setitem__"), again, again),
        "store with room": (False, attrgetter("__setitem__"), held, held),
        "store and evict": (True, attrgetter("__setitem__"), new, new),
        "del cache[key]": (True, attrgetter("__delitem__"), held),
        "under cachetools.cached": (
            True,
            lambda cache: cachetools.cached(cache)(abs),
            sparse_trace(CALLS, size).tolist(),
        ),
    }


def nanoseconds(cache, held, is_full, call, *arguments):
    """A call's time, with the loop around it. Reading `currsize` makes a FollowerCache do the work that it put off."""
    cache.update(zip(held * is_full, held, strict=False))
    assert cache.currsize == len(held) * is_full
    results, began = map(call(cache), *arguments), time.process_time()
    deque(results, 0)
    assert cache.currsize <= len(held)
    return 1e9 * (time.process_time() - began) / len(arguments[0])


def mappings(size):
    creators = {
        "cachetools.LRUCache": cachetools.LRUCache,
        "On LRU": partial(FollowerCache, policy="LRU"),
        "On LHD": partial(FollowerCache, policy="LHD"),
        "With its own shadows": FollowerCache,
    }
    held, kinds = calls(size)
    rows = []
    for name, kind in kinds.items():
        turns = [[nanoseconds(create(size), held, *kind) for create in creators.values()] for _ in range(TURNS)]
        rows.append([name, *np.min(turns, axis=0).round().astype(int).tolist()])
    print_table(["", *creators], rows, f"Nanoseconds a call, with {size:,} values")


def command(path, size):
    assert CliRunner().invoke(hedgerow, ["paging", str(path), "--size", str(size), "--json"]).exit_code == 0


def in_process(trace, size, folder):
    first, path = trace[:ONE_BY_ONE].tolist(), folder / "trace.txt"
    sizes = workloads.sizes_of(trace, median=3000, spread=1)
    with_sizes = plan_for(4900 * size, SHADOW_SIZE, sized=True)  # LRU then holds about as many pages.
    path.write_text("\n".join(map(str, trace.tolist())))
    return {
        "Shadows and selector": rate(len(trace), lambda: partial(Shadows(plan_for(size)).run, trace)),
        "The same, with sizes": rate(len(trace), lambda: partial(Shadows(with_sizes).run, trace, sizes)),
        "Twelve libcachesim caches": rate(len(first), lambda: peers(first, size)),
        "hedgerow paging, once started": rate(len(trace), lambda: partial(command, path, size)),
    }


def events(trace, tenant, batch):
    parts = enumerate(np.array_split(trace, len(trace) // batch))
    return [json.dumps({"tenant": tenant, "id": id, "pages": pages.tolist()}).encode() for id, pages in parts]


def through_http(trace, size, batch, folder):
    with Server(folder / str(size), config=f"[defaults]\ncache_size = {size}") as server, Client(server.url) as client:
        client.access("warm-up", trace[:10_000].tolist())
        worker = Processes([server.process])
        began = worker.cpu_seconds()
        assert client.send(Kind.ACCESSES, events(trace, "db", batch))[-1]["accesses"] == len(trace)
        return len(trace) / (worker.cpu_seconds() - began)


def through_kafka(trace, size, batch, broker):
    """One worker on a backlog."""

    def send(site, tenant, trace):
        for event in events(trace, tenant, batch):
            site.send("accesses", event, key=tenant)
        site.flush()
        return site.ends("accesses")

    with site_on(broker) as site:
        site.configure(f"[defaults]\ncache_size = {size}", session_timeout=120)
        worker = Processes([site.worker().start().ready().process])
        send(site, "warm-up", trace[:100_000])
        site.drain()
        with worker.suspended():
            ends = send(site, "db", trace)
        began, started = worker.cpu_seconds(), time.perf_counter()
        until(lambda: site.lag(ends) == 0, "the backlog to be read")
        spent, waited = worker.cpu_seconds() - began, time.perf_counter() - started
        site.drain()
        assert site.latest("policies")["db"]["accesses"] == len(trace)
        return {"Kafka worker": len(trace) / spent, "Kafka worker, by the clock": len(trace) / waited}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--size", "sizes", multiple=True, default=(1000, 30_000), help="Pages in the cache.")
@click.option("--accesses", default=3_000_000)
@click.option("--batch", default=1000, help="Accesses in each event.")
@click.option("--kafka", is_flag=True, help="Also time a worker, which needs a broker.")
@click.option("--mapping", is_flag=True, help="Time each call of FollowerCache instead, beside cachetools.")
def main(sizes, accesses, batch, kafka, mapping):
    if mapping:
        for size in sizes:
            mappings(size)
        return
    Shadows(plan_for(10)).run(np.arange(100))
    columns = []
    for size in sizes:
        trace = sparse_trace(accesses, size)
        with tempfile.TemporaryDirectory() as folder:
            columns.append(in_process(trace, size, Path(folder)))
            columns[-1]["HTTP, embedded"] = through_http(trace, size, batch, Path(folder))
        if kafka:
            with any_broker() as broker:
                columns[-1] |= through_kafka(trace, size, batch, broker)
    rows = [[name, *(f"{column[name]:,.0f}" for column in columns)] for name in columns[0]]
    ratios = (column["Shadows and selector"] / column["Twelve libcachesim caches"] for column in columns)
    rows.append(["Shadows over libcachesim", *(f"{ratio:.1f}x" for ratio in ratios)])
    print_table(["Accesses per CPU-second", *(f"{size:,} pages" for size in sizes)], rows)


if __name__ == "__main__":
    main()
