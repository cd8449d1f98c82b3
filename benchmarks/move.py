"""Pending questions go from embedded mode to 4 shards, and then to 12. Their labels must then teach what they teach a
service that never moved.

python -m benchmarks.move
"""

import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count, islice
from pathlib import Path

import click
import psutil

from benchmarks.kafka_load import Stream, load
from hedgerow.cli.output import print_table
from tests.support.broker import any_broker
from tests.support.deployment import Deployment
from tests.support.server import Server

TIMES = dict.fromkeys(("time", "last_question_time", "last_label_time", "label_delay", "health"))
COLUMNS = ["step", "seconds", "command MB", "service MB before", "service MB at most", "file MB"]


def post(server, stream, events):
    """In order."""
    while values := [value for _, _, value in islice(events, 2000)]:
        answer = server.call("POST", f"/v1/{stream}", b"[%b]" % b",".join(values))
        assert answer.status == 200 and answer.headers["Hedgerow-Rejected"] == "0"


def labels(stream):
    """Those of all the questions, in random order."""
    asked = [value[: value.index(b',"advice"')] for _, _, value in stream]
    random.Random(1).shuffle(asked)
    for number, start in enumerate(asked):
        yield "labels", start.split(b'"')[3], b'%b,"label":%.2f}' % (start, number % 101 / 100)


def measure(step, service, file, *options):
    """Run `hedgerow backup` or `hedgerow restore`, and give a line of the table."""
    command = [sys.executable, "-m", "hedgerow", step.split()[0], file, "--url", service.url, *options]
    began, server = time.monotonic(), psutil.Process(service.process.pid)
    before = most = server.memory_info().rss
    client, client_most = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while client.poll() is None:
        with suppress(psutil.NoSuchProcess):
            most, client_most = max(most, server.memory_info().rss), max(client_most, client.memory_info().rss)
        time.sleep(0.02)
    assert client.returncode == 0
    sizes = client_most, before, most, file.stat().st_size
    return [step, round(time.monotonic() - began, 1), *(round(size / 1e6) for size in sizes)]


def with_traffic(server, work):
    """The result of `work`, and the milliseconds that each of a stream of single questions waited meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        job, waits = pool.submit(work), []
        for id in count():
            began = time.monotonic()
            assert server.call("POST", "/v1/questions", {"tenant": "live", "id": id, "advice": {"a": 1}}).status == 200
            waits.append(1000 * (time.monotonic() - began))
            if job.done():
                break
            time.sleep(0.01)
    server.call("DELETE", "/v1/tenants/live")
    return job.result(), sorted(waits)


def move(broker, folder, pending, tenants, shards=(4, 12)):
    """Returns the lines of the table, and the waits of other traffic during a backup."""

    def questions():
        return Stream(tenants).events(pending, labelled=False)

    file = folder / "hedgerow.backup"
    with Server(folder / "unmoved") as unmoved:
        post(unmoved, "questions", questions())
        post(unmoved, "labels", labels(questions()))
        listed = unmoved.call("GET", "/v1/tenants?limit=1000").body["tenants"]
    expected = {record["tenant"]: record | TIMES for record in listed}
    assert sum(record["rounds"] for record in listed) == pending
    with Server(folder / "embedded") as embedded:
        post(embedded, "questions", questions())
        line, waits = with_traffic(embedded, lambda: measure("backup of embedded", embedded, file))
        lines = [line]
        measure("backup", embedded, file, "--final")
    with ExitStack() as stack:
        for number in shards:
            stack.close()
            site = stack.enter_context(Deployment(broker, folder / f"shards-{number}"))
            site.configure(partitions=number, session_timeout=30)
            worker = site.worker().start().ready()
            lines.append(measure(f"restore into {number} shards", worker, file))
            if number != shards[-1]:
                lines.append(measure(f"backup --final of {number} shards", worker, file, "--final"))
        load(site, labels(questions()))
        site.drain(900)
        assert {name: record | TIMES for name, record in site.latest().items()} == expected
        assert site.read("rejected") == site.read("predictions") == []
    return lines, waits


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--pending", default=1_000_000)
@click.option("--tenants", default=1000, type=click.IntRange(1, 1000))
def main(pending, tenants):
    with any_broker() as broker, tempfile.TemporaryDirectory() as folder:
        lines, waits = move(broker, Path(folder), pending, tenants)
    print_table(COLUMNS, lines)
    print(f"During the first backup, questions waited {waits[len(waits) // 2]:.0f} ms, and at most {waits[-1]:.0f}.")
    print(f"All {pending} labels were applied, and the regret records equal those of a service that never moved.")


if __name__ == "__main__":
    main()
