"""How long the overview takes with many tenants, and what it costs other traffic.

    python -m benchmarks.overview [--kafka]

The tenants are made, and the service is restarted, so the first request finds nothing in memory. Then a client sends
lists of events as fast as they are taken, while in every second spell the overview is asked for every two seconds, as
an open dashboard does. Its cost is the rise in the service's CPU time for each event.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path

import click

from benchmarks.kafka_load import Processes, Stream
from hedgerow.cli.output import print_table
from tests.support.broker import any_broker
from tests.support.deployment import Deployment, until
from tests.support.server import Server

REQUESTS = {
    "first page": "sort=attention",
    "a sort": "sort=last_label&order=asc",
    "a search": "sort=attention&search=T-123",
    "a search that finds all": "sort=gap&search=ANT",
}
REFRESH, SPELL = 2.0, 4.0  # seconds


@contextmanager
def service(kafka):
    """The embedded server, or two workers. They are ready, and all answer."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        options = {}
        if kafka:
            site = stack.enter_context(Deployment(broker := stack.enter_context(any_broker()), folder))
            site.configure(session_timeout=30)
            options = {"broker": broker, "config": Path(folder, "settings.toml").read_text()}
        servers = [stack.enter_context(Server(Path(folder, name), **options)) for name in "ab"[: 1 + kafka]]

        def settle():
            if kafka:
                until(lambda: site.assignments() == [2, 2], "the workers to share the shards")
            until(lambda: all(it.call("GET", "/readyz").status == 200 for it in servers), "them to be ready")

        settle()
        yield servers, settle


def send(server, values):
    answer = server.call("POST", "/v1/events", b"[%b]" % b",".join(values))
    assert answer.status == 200 and answer.headers["Hedgerow-Rejected"] == "0"
    return len(values)


def ask(server, query):
    """Seconds for the dashboard's overview, which lists tenants and rejections."""
    began = time.perf_counter()
    answer = server.call("GET", f"/view/overview?{query}")
    assert answer.status == 200 and "tenant-" in str(answer.body)
    return time.perf_counter() - began


def spell(server, processes, lists, queries):
    """The events that were taken, the service's CPU seconds, and the seconds of each query."""

    def watch():
        waits = []
        for query in queries:
            waits.append(ask(server, query))
            time.sleep(max(REFRESH - waits[-1], 0))
        return waits

    events, cpu, stop = 0, processes.cpu_seconds(), time.monotonic() + SPELL
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        while time.monotonic() < stop:
            events += send(server, next(lists))
    return events, processes.cpu_seconds() - cpu, watching.result()


def in_lists(events, size):
    return iter(lambda: [value for _, _, value in islice(events, size)], [])


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--tenants", default=100_000)
@click.option("--kafka", is_flag=True, help="On two Kafka workers, in place of the embedded server.")
@click.option("--spells", default=3, help="Of traffic with the overview, and of traffic without.")
def main(tenants, kafka, spells):
    with service(kafka) as (servers, settle):
        server = servers[0]
        for values in in_lists(Stream(tenants, 3, burst=1).events(tenants), 5000):
            send(server, values)
        until(lambda: server.call("GET", "/v1/tenants?limit=1&health=ok").body["total"] == tenants, "the index")
        for each in servers:
            each.stop()
        for each in servers:
            each.start()
        settle()
        processes = Processes([each.process for each in servers])
        cpu = processes.cpu_seconds()
        lines = [("first page, just after a restart", ask(server, REQUESTS["first page"]))]
        lines.append(("the service's CPU time for that", processes.cpu_seconds() - cpu))
        lines += [(name, ask(server, query)) for name, query in REQUESTS.items()]
        assert not server.call("GET", "/v1/tenants?limit=1").body["unindexed"]
        traffic = Stream(1000, 3, delay=100)
        traffic.asked, cpu = tenants, processes.cpu_seconds()
        for query in [*REQUESTS.values()] * 10:
            ask(server, query)
        lines.append(("the service's CPU time for each", (processes.cpu_seconds() - cpu) / 10 / len(REQUESTS)))
        lists, queries, totals = in_lists(traffic.events(10**8), 1000), cycle(REQUESTS.values()), {False: [], True: []}
        spell(server, processes, lists, [])
        for watched in [False, True, True, False] * (spells // 2) + [False, True] * (spells % 2):
            asked = list(islice(queries, round(SPELL / REFRESH) * watched))
            totals[watched].append(spell(server, processes, lists, asked))
    lines.append(("the slowest under traffic", max(wait for _, _, waits in totals[True] for wait in waits)))
    print_table(("request", "seconds"), [(name, round(seconds, 3)) for name, seconds in lines])
    alone, watched = (sum(it[1] for it in runs) / sum(it[0] for it in runs) for runs in totals.values())
    click.echo(f"An event takes {1e6 * alone:.1f} µs alone, and {watched / alone - 1:+.1%} with the overview open.")


if __name__ == "__main__":
    main()
