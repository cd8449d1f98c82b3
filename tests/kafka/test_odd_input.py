"""One record or tenant harms only itself. The worker runs as a newcomer starts it, among other programs' variables."""

import os
import random

import pytest

from hedgerow.runtime.kafka.partitioner import shard_of
from tests.kafka.support import ADVICE
from tests.support.deployment import Deployment, until

DEFAULT_LIMIT = 1_048_588


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory):
    with Deployment(broker, tmp_path_factory.mktemp("odd")) as site:
        site.configure('[tenants."points"]\nlearner = "particle-cluster"', partitions=2)
        site.create("questions", "labels", "control", "accesses", "forwarded", "predictions", "rejected", partitions=2)
        site.create("regret", partitions=2, cleanup_policy="compact")
        worker = site.worker()
        worker.arguments[worker.arguments.index("--data") + 1] = "./relative"
        others = {"APP_VERSION": "1.4.2", "BROKER_URL": "amqp://", "APP_TABLEDIR": str(site.folder / "elsewhere")}
        worker.start(cwd=site.folder, env=os.environ | others).ready()
        yield site


def answered(site, tenant):
    return [answer["id"] for answer in site.read("predictions") if answer["tenant"] == tenant]


def test_the_state_is_in_the_relative_folder_whatever_the_environment_says(site):
    assert {path.relative_to(site.folder).parts[0] for path in site.folder.rglob("*.db")} == {"relative"}


def test_a_header_whose_name_is_not_utf8_changes_nothing(site):
    codecs = ("none", "gzip", "snappy", "lz4", "zstd")
    for codec in codecs:
        producer = site.producer(compression_type=codec)
        event = {"tenant": "latin", "id": codec, "advice": ADVICE, "padding": "x" * 500}
        site.send("questions", event, producer, headers=[("café".encode("latin-1"), b"1"), ("empty", None)])
        site.send("questions", event | {"label": 1, "advice": None}, producer, headers={"hedgerow-kind": "labels"})
    site.drain()
    assert sorted(answered(site, "latin")) == sorted(codecs)
    assert site.latest()["latin"]["rounds"] == len(codecs)


@pytest.fixture
def second_worker(site):
    worker = site.worker().start().ready()
    until(lambda: site.assignments() == [1, 1], "the workers to share the shards")
    yield
    worker.stop()


def test_an_event_that_is_too_large_to_forward_is_rejected_alone(site, second_worker):
    assert site.config("forwarded")["max.message.bytes"] == str(DEFAULT_LIMIT)
    producer, away = site.producer(compression_type="zstd", message_max_bytes=10**8), 1 - shard_of("big", 2)
    site.send("control", {"tenant": "big", "action": "reset", "padding": "x" * 1_140_000}, producer, partition=away)
    for id, size in (("large", 1_140_000), ("fits", 900_000)):
        event = {"tenant": "big", "id": id, "advice": ADVICE, "padding": "x" * size}
        site.send("questions", event, producer, partition=away)
    site.drain()
    rejected = sorted(
        (it["topic"], it["reason"], it["partition"]) for it in site.read("rejected") if it["tenant"] == "big"
    )
    assert rejected == [(site.topic(stream), "limit", away) for stream in ("control", "questions")]
    assert answered(site, "big") == ["fits"]


@pytest.mark.slow
def test_a_tenant_whose_learner_must_be_compiled_is_answered_and_its_clusters_fit_the_regret_topic(site):
    dice, first = random.Random(1), {"tenant": "points", "id": "first", "features": {"x0": 0}}
    assert site.workers[0].request("POST", "/v1/questions", first)[0] in (200, 503)  # 503 if compiling takes over 25 s
    for id in range(60):
        site.send(
            "questions", {"tenant": "points", "id": id, "features": {f"x{it}": dice.gauss(id, 1) for it in range(1536)}}
        )
    site.send("questions", {"tenant": "bystander", "id": 1, "advice": ADVICE})
    site.drain(timeout=300)
    until(lambda: site.latest().get("points", {}).get("questions") == 61, "the record", timeout=300, pause=0.5)
    assert (len(answered(site, "points")), answered(site, "bystander")) == (61, ["1"])


def test_a_regret_record_is_trimmed_to_its_topics_limit(site):
    advice = {f"{number:0230}": 0.5 for number in range(4096)}
    site.send("questions", {"tenant": "wide", "id": 1, "advice": advice})
    site.send("labels", {"tenant": "wide", "id": 1, "label": 1})
    site.drain()
    record = site.latest()["wide"]
    assert record["rounds"] == 1 and 0 < len(record["weights"]) < 4096
    assert site.workers[0].is_ready()
