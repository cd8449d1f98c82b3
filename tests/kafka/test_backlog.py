"""Input that was written while no worker ran, on topics that the user made."""

import time

import pytest
from confluent_kafka.admin import NewPartitions

from tests.kafka.support import ADVICE, HEDGE
from tests.support.deployment import JAVA, C, until

pytestmark = pytest.mark.slow

HOUR, DAY = 3_600_000, 86_400_000


def test_lag_is_not_lateness_and_a_wrong_clock_harms_no_other_event(site):
    """Three days of questions, each labelled half an hour later, with an hour's timeout.

    The labels are all on one partition, behind enough bulk that it is read long after the questions' partitions.
    """
    site.configure('[defaults]\nlearner = "hedge"\nlabel_timeout = "1h"')
    site.create("questions", "labels", clock="CreateTime")
    start, count, tenants = int(time.time() * 1000) - 3 * DAY - HOUR, 4000, [f"t{number}" for number in range(8)]
    for id in range(count):
        tenant, stamp = tenants[id % 8], start + id * 3 * DAY // count
        site.send("questions", {"tenant": tenant, "id": id, "advice": ADVICE}, timestamp=stamp)
        label = {"tenant": tenant, "id": id, "label": 1, "bulk": "x" * 8000}
        site.send("labels", label, partition=3, timestamp=stamp + HOUR // 2)
        if id % 500 == 7:
            for partition in range(4):
                for name, wrong in (("ahead", stamp + DAY), ("far", stamp + 900 * DAY), ("seconds", stamp // 1000)):
                    event = {"tenant": "careless", "id": f"{name}-{id}-{partition}", "advice": ADVICE}
                    site.send("questions", event, partition=partition, timestamp=wrong)
    site.send("questions", {"tenant": "t0", "id": "never labelled", "advice": ADVICE}, timestamp=start + 3 * DAY - 1)
    site.flush()
    site.worker().start().ready()
    site.drain()
    regret = until(lambda: (latest := site.latest())["t0"]["expired"] and latest, "expiry", pause=0.5)
    counts = [(regret[name]["rounds"], regret[name]["expired"], regret[name]["orphaned"]) for name in tenants]
    assert counts == [(500, 1, 0)] + [(500, 0, 0)] * 7
    assert regret["careless"]["questions"] == 96
    assert site.read("rejected") == []


def test_records_of_other_shards_keep_their_order_and_mostly_stay_off_the_broker_as_workers_come_and_go(site):
    """Each tenant's events are on one partition, which is seldom its own, and only some have a key."""
    site.configure(HEDGE)
    site.create("questions")
    tenants, rounds = [f"t{number}" for number in range(20)], 0

    def play(count):
        nonlocal rounds
        for id in range(rounds, rounds := rounds + count):
            for number, tenant in enumerate(tenants):
                event = {"tenant": tenant, "id": id}
                place = {"partition": number % 4, "key": tenant if id % 2 else None}
                site.send("questions", event | {"advice": ADVICE}, **place)
                site.send("questions", event | {"label": 1}, headers={"hedgerow-kind": "labels"}, **place)
        site.flush()
        return True

    def forwarded():
        return sum(bool(record.value()) for record in site.records("forwarded"))

    play(1000)
    site.worker().start().ready()
    second = site.worker().start()
    until(lambda: play(5) and sorted(site.assignments()) == [2, 2], "the workers to share the shards")
    play(200)
    site.drain()
    second.process.terminate()
    until(lambda: play(5) and site.assignments() == [4], "the shards to return")
    site.workers[0].ready()
    site.drain()
    before = forwarded()
    play(200)
    site.drain()
    assert 0 < before == forwarded()
    answers = site.read("predictions")
    assert len(answers) == 20 * rounds and all(answer["rounds"] == int(answer["id"]) for answer in answers)


def test_topics_of_unequal_size_and_partitions_added_later_give_right_results(site):
    site.create("questions", partitions=3)
    site.create("labels", partitions=7)
    site.create("control", "predictions", partitions=1)
    tenants = [f"t{number}" for number in range(30)]

    def play(id):
        """New producers see the new partitions at once."""
        for tenant in tenants:
            site.send("questions", {"tenant": tenant, "id": id, "advice": ADVICE}, site.producer(C, client_id=id))
            site.send("labels", {"tenant": tenant, "id": id, "label": 1}, site.producer(JAVA, client_id=id))
        site.drain()

    worker = site.worker().start().ready()
    play("before")
    streams = ("questions", "labels", "predictions", "regret", "changelog", "forwarded")
    for growth in site.admin.create_partitions([NewPartitions(site.topic(name), 9) for name in streams]).values():
        growth.result()
    until(lambda: len(site.ends("questions", "labels")) == 18, "the new partitions")
    play("while running")
    assert worker.stop() == 0
    worker.start().ready()
    play("after a restart")
    assert len(site.read("predictions")) == 90
    assert {name: record["rounds"] for name, record in site.latest().items()} == dict.fromkeys(tenants, 3)


def test_a_batch_that_unpacks_to_too_much_is_refused_and_its_partition_goes_on(site):
    site.create("questions")
    for codec in ("gzip", "zstd"):
        producer = site.producer(compression_type=codec, message_max_bytes=10**9)
        site.send("questions", b" " * 150_000_000, producer, partition=0)
        site.flush()
    site.send("questions", {"tenant": "acme", "id": 1, "advice": {"a": 1}}, partition=0)
    site.worker().start().ready()
    site.drain()
    rejected = site.read("rejected")
    assert [(rejection["reason"], rejection["offset"]) for rejection in rejected] == [("limit", 0), ("limit", 1)]
    assert "unpacks" in rejected[0]["detail"] and len(site.read("predictions")) == 1
