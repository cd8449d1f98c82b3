"""One worker with ten million pending questions and a million tenants: memory, disk, speed, and disk after expiry.

    python -m benchmarks.kafka_scale

Each tenant in turn asks its share of the questions. The run stops at a tenth of the size, to show the growth. At each
stop it times labelled traffic, once for 1,000 busy tenants and once spread evenly over all of them, so that almost
every event is another tenant's. It runs its own broker, and needs about 15 GB of temporary disk.
"""

import time

import click
import psutil
from confluent_kafka import Producer

from benchmarks.kafka_load import Processes, Stream, load, settings, site_on
from hedgerow.cli.output import print_table
from tests.support.broker import local_broker
from tests.support.deployment import until

TIMEOUT = 120
HOURS = 4 * 3_600_000


class Scale:
    def __init__(self, site, learner):
        site.configure(settings(learner, label_timeout=TIMEOUT, dedupe_window=1), session_timeout=1200)
        self.site, self.worker = site, site.worker().start().ready()
        self.process = Processes([self.worker.process])
        self.peak, self.timed = 0, 10**12  # The timed questions have ids of their own.
        # Nothing expires while a transaction is open on an input topic, however long the filling takes.
        self.hold = Producer(site.client | {"transactional.id": "hold", "transaction.timeout.ms": HOURS})
        self.hold.init_transactions()
        self.hold.begin_transaction()
        self.hold.produce(site.topic("accesses"), b"", partition=0)
        self.hold.flush()

    def run(self, stream, questions, labelled):
        """The CPU-seconds that a backlog takes."""
        with self.process.suspended():
            load(self.site, stream.events(questions, labelled))
            cpu = self.process.cpu_seconds()
        ends = self.site.ends("questions", "labels")
        until(lambda: self.memory() and not self.site.lag(ends), "the backlog", 3600, pause=0.25)
        return self.process.cpu_seconds() - cpu

    def rate(self, tenants, events=400_000):
        stream = Stream(tenants)
        stream.asked = self.timed = self.timed + 10**9
        return round(events / self.run(stream, events // 2, labelled=True))

    def memory(self):
        self.peak = max(self.peak, psutil.Process(self.worker.process.pid).memory_info().rss >> 20)
        return self.peak

    def disk(self):
        try:
            return sum(file.stat().st_size for file in self.worker.folder.rglob("*") if file.is_file()) >> 20
        except FileNotFoundError:  # A compaction has just ended.
            return self.disk()

    def gauge(self, name):
        lines = self.worker.request("GET", "/metrics")[1].splitlines()
        return round(sum(float(line.split()[-1]) for line in lines if line.startswith(f"hedgerow_{name}{{")))

    def line(self, name, *figures):
        line = [name, self.gauge("pending"), self.gauge("tenants"), self.memory(), self.disk(), *figures]
        click.echo(line, err=True)
        return line


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--pending", default=10_000_000)
@click.option("--tenants", default=1_000_000)
@click.option("--learner", default="hedge")
def main(pending, tenants, learner):
    with local_broker(settings={"transaction.max.timeout.ms": HOURS}) as node, site_on(node.address) as site:
        scale, cpu, stream = Scale(site, learner), 0, Stream(tenants, burst=max(pending // tenants, 1))
        scale.rate(1000, 40_000)
        lines = [scale.line("empty", 0, scale.rate(1000), None)]
        for name, share in (("a tenth", 10), ("full", 1)):
            while step := min(pending // share - stream.asked, 500_000):
                cpu += scale.run(stream, step, labelled=False)
            lines.append(scale.line(name, round(cpu, 1), scale.rate(1000), scale.rate(tenants // share, 100_000)))
        scale.hold.abort_transaction()
        cpu = scale.process.cpu_seconds()
        until(lambda: scale.memory() and not scale.gauge("pending"), "expiry", 3600, pause=1)
        time.sleep(45)  # for compaction
        lines.append(scale.line("expired", round(scale.process.cpu_seconds() - cpu, 1), None, None))
    columns = ["", "pending", "tenants", "peak MB", "disk MB", "CPU-s to get here", "events/CPU-s: busy", "spread"]
    print_table(columns, lines)


if __name__ == "__main__":
    main()
