"""The time from writing a question to reading its prediction with `read_committed`, beside Kafka Streams or Quix.

    python -m benchmarks.kafka_latency

The load is steady and open: a question is timed from when it was due, however late the system is running.
A peer is run at several commit intervals, as its best one depends on the machine.
"""

import time
from itertools import product

import click
import msgspec
import numpy as np
from confluent_kafka import Consumer, TopicPartition

from benchmarks.kafka_load import Stream, contender, load, quix_option, wait_for_input
from hedgerow.cli.output import print_table
from tests.support.broker import any_broker
from tests.support.deployment import JAVA, C

WARM_UP = {"hedgerow": 300_000, "streams": 300_000, "quix": 10_000}  # events, as a backlog before the steady load


def latencies(site, stream, rate, seconds, partitioner):
    """Milliseconds, for each question in order."""
    first = stream.asked
    events = list(stream.events(int(rate * seconds / 2)))
    due = np.flatnonzero([topic == "questions" for topic, _, _ in events]) / rate
    seen = np.full(len(due), np.nan)
    consumer = Consumer(site.client | {"group.id": "timer", "enable.auto.commit": False, "fetch.wait.max.ms": 100})
    consumer.assign([TopicPartition(*place, end) for place, end in site.ends("predictions").items()])
    producer = site.producer(partitioner, linger_ms=2)
    consumer.poll(1)
    sent, answered, began = 0, 0, time.perf_counter()
    while answered < len(due) and (now := time.perf_counter() - began) < seconds + 60:
        for topic, key, value in events[sent : int(now * rate)]:
            site.send(topic, value, producer, key=key)
            sent += 1
        producer.poll(0)
        records = consumer.consume(5000, 0.001)
        now = time.perf_counter() - began
        for record in records:
            seen[int(msgspec.json.decode(record.value())["id"][1:]) - first] = now
        answered += len(records)
    consumer.close()
    assert not np.isnan(seen).any(), "some questions got no answer"
    return (seen - due) * 1000


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--rate", default=5000, help="Events a second, half of them questions.")
@click.option("--seconds", default=15, help="Timed, after the warm-up.")
@click.option("--warm-up", default=25, help="Seconds of the same load first, mostly for Java's compiler.")
@click.option("--learner", default="hedge")
@click.option("--linger", type=float, help="Hedgerow's, in seconds, in place of its default.")
@click.option("--peer", "peers", multiple=True, default=["streams"], type=click.Choice(["streams", "quix", "none"]))
@click.option(
    "--interval", "intervals", multiple=True, default=[0.005, 0.01, 0.03, 0.1], help="Between peers' commits."
)
@click.option("--crc32", is_flag=True, help="Place keys as C clients do, so that most records are another shard's.")
@quix_option
def main(rate, seconds, warm_up, learner, linger, peers, intervals, crc32, quix_python):
    contenders = [("hedgerow", None), *product([peer for peer in peers if peer != "none"], intervals)]
    lines, kafka = [], {} if linger is None else {"linger": linger}
    with any_broker() as broker:
        for name, interval in contenders:
            stream, partitioner = Stream(), C if crc32 else JAVA
            with contender(name, broker, learner, quix_python, interval, **kafka) as (site, process):
                load(site, stream.events(WARM_UP[name] // 2), partitioner)
                wait_for_input(site)
                latencies(site, stream, rate, warm_up, partitioner)
                cpu = process.cpu_seconds()
                times = latencies(site, stream, rate, seconds, partitioner)
                busy = (process.cpu_seconds() - cpu) / seconds
            title = f"{name}, commit every {interval} s" if interval else f"hedgerow {learner}"
            lines.append([title, *np.percentile(times, [50, 90, 99, 100]).round(1).tolist(), round(busy, 2)])
    print_table(["milliseconds", "p50", "p90", "p99", "max", "cores used"], lines)


if __name__ == "__main__":
    main()
