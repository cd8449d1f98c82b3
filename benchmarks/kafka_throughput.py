"""Events per CPU-second of one worker, beside Kafka Streams, Quix Streams and plain Faust, on a real broker.

    python -m benchmarks.kafka_throughput

Each contender is warmed up on as many events as it is timed on. It is then suspended, a backlog is written, and it is
timed until it has committed all of it.
An event is a question or a label, one to a record. Afterwards every result is checked.
"""

import time

import click
import msgspec
import numpy as np

from benchmarks.kafka_load import ETA, Stream, contender, load, quix_option, wait_for_input
from hedgerow.cli.output import print_table
from tests.support.broker import any_broker
from tests.support.deployment import JAVA, C

SHARE = {
    "hedgerow": 1,
    "streams": 1,
    "quix": 0.1,
    "faust": 0.02,
}  # Of the events, so that each runs for a similar time.


def measure(name, site, process, stream, events, partitioner):
    """Events per CPU-second, and per second up to the writing of the last prediction."""
    finish = site.drain if name == "hedgerow" else lambda: wait_for_input(site)
    load(site, stream.events(events // 2), partitioner)
    finish()
    with process.suspended():
        load(site, stream.events(events // 2), partitioner)
        cpu, began = process.cpu_seconds(), time.time()
    wait_for_input(site)
    finish()
    cpu = process.cpu_seconds() - cpu
    ids, ended = [], 0
    for record in site.records("predictions"):
        ids.append(msgspec.json.decode(record.value())["id"])
        ended = max(ended, record.timestamp()[1] / 1000)
    assert len(ids) == len(set(ids)) == stream.asked, f"{name} gave {len(ids)} answers to {stream.asked} questions"
    return events / cpu, events / (ended - began)


def check_learning(name, site, stream, learner, partitioner):
    """One more question for each tenant shows that every label was learned from, and how."""
    advice = np.linspace(0, 1, len(stream.experts))
    named = dict(zip(stream.experts, advice.tolist(), strict=True))
    for tenant in stream.tenants:
        site.send("questions", {"tenant": tenant, "id": "last", "advice": named}, site.producer(partitioner))
    site.flush()
    site.drain() if name == "hedgerow" else wait_for_input(site)
    time.sleep(0.5)
    last = (record.value() for record in site.records("predictions") if b'"last"' in record.value())
    answers = {answer["tenant"]: answer for answer in map(msgspec.json.decode, last)}
    assert [answers[tenant]["rounds"] for tenant in stream.tenants] == stream.rounds.tolist(), f"{name} lost labels"
    if learner == "hedge":
        weights = np.exp(-ETA * (stream.losses - stream.losses.min(axis=1, keepdims=True)))
        found = [answers[tenant]["prediction"] for tenant in stream.tenants]
        np.testing.assert_allclose(found, weights @ advice / weights.sum(axis=1), rtol=1e-6, err_msg=name)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--events", default=1_500_000, help="Quix gets a tenth as many and Faust a fiftieth.")
@click.option("--learner", "learners", multiple=True, default=["hedge"], help="Hedgerow's. Repeat it to compare.")
@click.option("--peer", "peers", multiple=True, default=["streams"], type=click.Choice([*list(SHARE)[1:], "none"]))
@click.option("--tenants", default=1000)
@click.option("--experts", default=16)
@click.option("--delay", default=2000, help="A label follows its question by up to this many questions.")
@click.option("--crc32", is_flag=True, help="Place keys as C clients do, so that Hedgerow forwards most records.")
@click.option("--workers", default=1, help="Hedgerow's, which share the four partitions.")
@quix_option
def main(events, learners, peers, tenants, experts, delay, crc32, workers, quix_python):
    runs = [("hedgerow", learner) for learner in learners] + [(peer, "hedge") for peer in peers if peer != "none"]
    lines = []
    with any_broker() as broker:
        for name, learner in runs:
            stream, count = Stream(tenants, experts, delay), int(events * SHARE[name])
            commit_interval = 1.0 if name == "streams" else 5.0
            with contender(name, broker, learner, quix_python, commit_interval, workers) as (site, process):
                per_cpu, per_second = measure(name, site, process, stream, count, C if crc32 else JAVA)
                check_learning(name, site, stream, learner, C if crc32 else JAVA)
            lines.append([f"{name} {learner}", count, round(per_cpu), round(per_second)])
    columns = ["", "events", "per CPU-second", "per second", "first / this"]
    print_table(columns, [[*line, round(lines[0][2] / line[2], 2)] for line in lines])


if __name__ == "__main__":
    main()
