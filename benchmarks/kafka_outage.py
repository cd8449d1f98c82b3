"""How long a shard stalls when one broker of three freezes or is killed, and what a fast clock does to latency.

    python -m benchmarks.kafka_outage

Questions come at a steady rate. A stall is the longest time in which a reader of committed predictions gets none from
one shard. Each broker is hit in turn, so one of them is the active controller.
"""

import statistics
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import pairwise

import click
import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from hedgerow.cli.output import print_table
from tests.kafka.support import HEDGE, assert_answered_once, steady_questions
from tests.support.cluster import local_cluster
from tests.support.deployment import Deployment

SHARDS = 4
# librdkafka would itself wait long for a frozen broker, and that is not what is measured.
PROMPT = {"topic.metadata.refresh.interval.ms": 500, "socket.timeout.ms": 2000, "reconnect.backoff.max.ms": 500}


@contextmanager
def watching(site):
    """When each prediction became visible: by shard, a list of (time, id)."""
    seen, done = defaultdict(list), threading.Event()
    options = {"group.id": "watcher", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
    consumer = Consumer(site.client | options)
    consumer.assign([TopicPartition(site.topic("predictions"), shard, OFFSET_BEGINNING) for shard in range(SHARDS)])

    def run():
        while not done.is_set():
            if (record := consumer.poll(0.05)) and not record.error():
                seen[record.partition()].append((time.time(), int(msgspec.json.decode(record.value())["id"])))

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()
        consumer.close()


def longest_stall(seen, start, end):
    times = ([start, *(at for at, _ in seen[shard] if start < at < end), end] for shard in range(SHARDS))
    return max(after - before for shard in times for before, after in pairwise(shard))


def median_latency(seen, sent, seconds=6):
    start = time.time()
    time.sleep(seconds)
    return statistics.median(at - sent[id] for shard in range(SHARDS) for at, id in seen[shard] if at > start)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--fault", "faults", multiple=True, default=["freeze", "kill", "clock"], help="Repeat it for several.")
@click.option("--seconds", default=20, help="How long a broker is away.")
@click.option("--rate", default=50, help="Questions a second.")
@click.option("--broker-setting", "settings", multiple=True, metavar="NAME=VALUE")
@click.option("--log", is_flag=True, help="Print the worker's log.")
def main(faults, seconds, rate, settings, log):
    lines = []
    with (
        local_cluster(settings=dict(setting.split("=") for setting in settings)) as cluster,
        tempfile.TemporaryDirectory() as folder,
        Deployment(cluster.address, folder, {"bootstrap.servers": cluster.address, "log_level": 0} | PROMPT) as site,
    ):
        site.configure(HEDGE, session_timeout=10)
        worker = site.worker().start().ready()
        with watching(site) as seen, steady_questions(site, 1 / rate) as sent:
            time.sleep(3)
            lines.append(["none", "", "", round(1000 * median_latency(seen, sent))])
            for fault in faults:
                for node in [cluster.nodes[1]] if fault == "clock" else cluster.nodes.values():
                    if fault == "clock":
                        node.restart(clock=20)
                        cluster.heal()
                        time.sleep(3)
                        lines.append(["20 s fast", node.id, "", round(1000 * median_latency(seen, sent))])
                        node.restart()
                    else:
                        began = time.time()
                        node.freeze() if fault == "freeze" else node.stop(kill=True)
                        time.sleep(seconds)
                        lines.append([fault, node.id, round(longest_stall(seen, began, time.time()), 1), ""])
                        node.thaw() if fault == "freeze" else node.start()
                    cluster.heal()
                    worker.ready()
                    time.sleep(3)
        site.drain()
        if log:
            click.echo(worker.log.read_text())
        assert_answered_once(site, range(len(sent)))
    print_table(["fault", "broker", "longest stall, s", "median latency, ms"], lines)


if __name__ == "__main__":
    main()
