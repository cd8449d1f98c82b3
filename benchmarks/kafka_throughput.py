"""Events per CPU-second of one worker, beside Kafka Streams, Quix Streams and plain Faust, on a real broker.

    python -m benchmarks.kafka_throughput

Each contender is warmed up on as many events as it is timed on. It is then suspended, a backlog is written, and it is
timed until it has committed all of it. Each run starts afresh, the contenders take turns, and the medians are given.
An event is a question or a label, one to a record. Afterwards every result is checked, and so is that Hedgerow and
Kafka Streams read the same records.
"""

import time
from collections import defaultdict
from typing import NamedTuple

import click
import msgspec
import numpy as np
from xxhash import xxh3_64

from benchmarks.kafka_load import ETA, Stream, contender, load, quix_option, wait_for_input
from hedgerow.cli.output import print_table
from tests.support.broker import any_broker
from tests.support.deployment import JAVA, C, committed_records

# Of the events, so that each runs for a similar time.
SHARE = {"hedgerow": 1, "streams": 1, "quix": 0.1, "faust": 0.02}


class Figures(NamedTuple):
    per_cpu_second: float
    per_second: float  # up to the writing of the last prediction
    changelog: float  # its bytes for each byte of input


def digested(events, digest):
    for event in events:
        digest.update(event[2])
        yield event


def measure(name, site, process, stream, events, partitioner, digest, weigh):
    finish = site.drain if name == "hedgerow" else lambda: wait_for_input(site)
    load(site, digested(stream.events(events // 2), digest), partitioner)
    finish()
    with process.suspended():
        inputs, changelogs = [site.topic("questions"), site.topic("labels")], changelog_topics(site)
        starts = site.ends_of(*inputs, *changelogs)
        load(site, digested(stream.events(events // 2), digest), partitioner)
        cpu, began = process.cpu_seconds(), time.time()
    wait_for_input(site)
    finish()
    cpu = process.cpu_seconds() - cpu
    ids, ended = [], 0
    for record in site.records("predictions"):
        ids.append(msgspec.json.decode(record.value())["id"])
        ended = max(ended, record.timestamp()[1] / 1000)
    assert len(ids) == len(set(ids)) == stream.asked, f"{name} gave {len(ids)} answers to {stream.asked} questions"
    share = size(site, changelogs, starts) / size(site, inputs, starts) if weigh else np.nan
    return Figures(events / cpu, events / (ended - began), share)


def changelog_topics(site):
    topics = site.admin.list_topics(timeout=30).topics
    return [topic for topic in topics if topic.startswith(site.prefix) and "changelog" in topic]


def size(site, topics, starts):
    """The bytes of the keys and values from `starts` on, before any compaction."""
    records = (record for topic in topics for record in committed_records(site.client, topic, starts))
    return sum(len(record.key() or b"") + len(record.value() or b"") for record in records)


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
@click.option("--runs", default=1, help="Of each contender.")
@click.option("--learner", "learners", multiple=True, default=["hedge"], help="Hedgerow's. Repeat it to compare.")
@click.option("--peer", "peers", multiple=True, default=["streams"], type=click.Choice([*list(SHARE)[1:], "none"]))
@click.option("--tenants", default=1000)
@click.option("--experts", default=16)
@click.option("--delay", default=2000, help="A label follows its question by up to this many questions.")
@click.option("--crc32", is_flag=True, help="Place keys as C clients do, so that most records are another shard's.")
@click.option("--workers", default=1, help="Hedgerow's, which share the four partitions.")
@click.option("--changelog", is_flag=True, help="Also give the changelogs' bytes over the input's, in the timed part.")
@quix_option
def main(events, runs, learners, peers, tenants, experts, delay, crc32, workers, changelog, quix_python):
    contenders = [("hedgerow", it) for it in learners] + [(peer, "hedge") for peer in peers if peer != "none"]
    figures, digests, partitioner = defaultdict(list), defaultdict(set), C if crc32 else JAVA
    with any_broker() as broker:
        for name, learner in contenders * runs:
            stream, count, digest = Stream(tenants, experts, delay), int(events * SHARE[name]), xxh3_64()
            commit_interval = 1.0 if name == "streams" else 5.0
            with contender(name, broker, learner, quix_python, commit_interval, workers) as (site, process):
                found = measure(name, site, process, stream, count, partitioner, digest, changelog)
                check_learning(name, site, stream, learner, partitioner)
            figures[f"{name} {learner}", count].append(found)
            digests[count].add(digest.digest())
            assert len(digests[count]) == 1, f"{name} was given other events"
    medians = {contender: Figures(*np.median(found, axis=0).tolist()) for contender, found in figures.items()}
    first, lines = next(iter(medians.values())), []
    for contender_and_count, median in medians.items():
        each = " ".join(str(round(run.per_cpu_second)) for run in figures[contender_and_count])
        ratio = round(first.per_cpu_second / median.per_cpu_second, 2)
        line = [*contender_and_count, round(median.per_cpu_second), each, round(median.per_second), ratio]
        lines.append(line + [round(median.changelog, 2)] * changelog)
    columns = ["", "events", "per CPU-second", "each run", "per second", "first / this"]
    print_table(columns + ["changelog / input"] * changelog, lines)


if __name__ == "__main__":
    main()
