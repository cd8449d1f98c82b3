"""Workers on other people's topics, with the real broker, a real registry and confluent-kafka's serializers."""

import base64
import json
import random
import signal
import time
import tomllib
from collections import Counter

import pytest
from click.testing import CliRunner
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewPartitions
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext

from hedgerow.cli import main
from hedgerow.client import KafkaClient, KafkaSettings
from tests.kafka.support import HEDGE, assert_answered_once, delete_topic, total, unready
from tests.support.deployment import C, until
from tests.support.registry import Front, compile_protobuf, record, serializer

pytestmark = pytest.mark.slow

MODELS = {"gbm": 3, "rules": 1, "net": 7}  # with the partitions of each one's topic
SCORE = record("Score", txn=record("Txn", id="string", shop="string"), score="double")
OUTCOME = 'syntax = "proto3"; package payments; message Outcome { string txn = 1; string shop = 2; bool fraud = 3; }'
SCORES = 'kind = "questions"\nfields = { tenant = "txn.shop", id = "txn.id", "advice.gbm" = "score" }'


def table(site, stream, text):
    return f'[[kafka.inputs]]\ntopic = "{site.topic(stream)}"\n{text}\n'


def configure(site, *tables, defaults=HEDGE, **kafka):
    site.configure(defaults, **kafka)
    with (site.folder / "settings.toml").open("a") as file:
        file.write("".join(tables))


def score(id, value=0.5):
    return {"txn": {"id": str(id), "shop": f"shop-{id % 7}"}, "score": value}


def send_scores(site, stream, ids, encode=json.dumps, **options):
    for id in ids:
        site.send(stream, encode(score(id)), site.producer(C), key=str(id), **options)
    site.flush()


def answered(site, count):
    until(lambda: sum(1 for _ in site.records("predictions")) >= count, f"{count} predictions", pause=0.3)


def test_three_models_in_avro_and_outcomes_in_protobuf_give_one_prediction_each_across_kills(site, registry):
    [module] = compile_protobuf(site.folder, payments_outcome=OUTCOME)
    for stream, partitions in (MODELS | {"outcomes": 2}).items():
        site.create(stream, partitions=partitions, clock="CreateTime")
    before = {stream: site.config(stream) for stream in (*MODELS, "outcomes")}
    configure(
        site,
        *(table(site, model, SCORES.replace("gbm", model)) for model in MODELS),
        table(site, "outcomes", 'kind = "labels"\nfields = { tenant = "shop", id = "txn", label = "fraud" }'),
        f'[kafka.registry]\nurl = "{registry}"\n',
        defaults=f"{HEDGE}experts = {json.dumps(list(MODELS))}\nadvice_wait = 5\n",
    )
    encoders = {model: serializer(registry, site.topic(model), SCORE) for model in MODELS}
    encode_outcome = serializer(registry, site.topic("outcomes"), module.Outcome)
    draw, losses = random.Random(1), Counter()

    def play(ids):
        """Each model and the outcomes take turns at random, so an outcome often overtakes its scores."""
        records = []
        for id in ids:
            fraud, trace = draw.random() < 0.3, [("traceparent", f"trace-{id}"), ("other", "x")]
            outcome = module.Outcome(txn=str(id), shop=f"shop-{id % 7}", fraud=fraud)
            records.append(("outcomes", encode_outcome(outcome), None, None))
            for model, encode in encoders.items():
                losses[model] += ((value := draw.random()) - fraud) ** 2
                records.append((model, encode(score(id, value)), str(id), trace if model == "rules" else None))
        for stream, value, key, headers in draw.sample(records, len(records)):
            site.send(stream, value, site.producer(C), key=key, headers=headers)
        site.flush()

    play(range(1000))
    first = site.worker().start().ready()
    for start in range(1000, 3000, 500):
        play(range(start, start + 500))
        if start in (1500, 2500):
            first.stop(signal.SIGKILL)
            (first if start == 1500 else site.worker()).start().ready()  # The second has no state of its own.
    until(lambda: total(site) == 3000, "every outcome to be learned", pause=0.5)
    assert_answered_once(site, range(3000))
    assert site.read("rejected") == []
    for model in MODELS:  # So every question had all three scores, and every outcome its own value, false included.
        assert sum(it["expert_losses"][model] for it in site.latest().values()) == pytest.approx(losses[model])
    for it in site.records("predictions"):
        assert it.headers() == [("traceparent", f"trace-{json.loads(it.value())['id']}".encode())]
    assert {stream: site.config(stream) for stream in before} == before
    assert Counter(topic for topic, _ in site.ends(*MODELS)) == {site.topic(it): n for it, n in MODELS.items()}


def test_bad_records_are_rejected_alone_and_good_ones_wait_for_the_registry(site, registry):
    site.create("gbm", partitions=1, clock="CreateTime")
    topic, decisions = site.topic("gbm"), site.topic("decisions")
    encode, scoreless = (serializer(registry, topic, it) for it in (SCORE, SCORE | {"fields": SCORE["fields"][:1]}))
    bad = [b"\0\0\x0f\x42\x40" + encode(score(1))[5:], json.dumps(score(2)).encode(), scoreless(score(3))]
    with Front(registry) as front:
        front.authorization = "Basic " + base64.b64encode(b"key:test-only-secret").decode()
        configure(
            site,
            table(site, "gbm", SCORES),
            f'[kafka.registry]\nurl = "{front.url}"\nusername = "key"\npassword = "test-only-secret"\n',
            f'[kafka.outputs]\npredictions = "{decisions}"\npredictions_format = "avro"\n',
        )
        front.status, worker = 503, site.worker().start()
        until(lambda: "schema registry" in worker.log.read_text(), "the worker to miss the registry")
        assert "status 503" in unready(worker, "schema registry")
        front.status = None
        worker.ready()
        front.status = 404  # as from a proxy with no route, which says nothing of a schema
        for value in (encode(score(10)), *bad, None, encode(score(11))):
            site.send("gbm", value, key="k")
        site.flush()
        assert f"{topic}: the schema registry at {front.url}" in unready(worker, "status 404")
        for number in range(8):  # Other input is answered meanwhile, on every shard.
            question = {"tenant": f"t{number}", "id": "direct", "advice": {"a": 0.25}, "meta": {"n": [number]}}
            assert worker.request("POST", "/v1/questions", question)[1]["prediction"] == 0.25
        assert site.read("rejected") == []
        front.status = None
        until(lambda: len(site.read("rejected")) == 3 and len(list(site.records("decisions"))) == 10, "the records")
        worker.ready()
        settings = KafkaSettings(**tomllib.loads((site.folder / "settings.toml").read_text())["kafka"])
        with KafkaClient(site.broker, settings) as client:
            predictions = client.predictions()
            found = {(it.tenant, it.id): it.meta for it in (next(predictions) for _ in range(10))}
        assert found["t3", "direct"] == {"n": [3]} and found["shop-3", "10"] is None
    decode = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    answers = [decode(it.value(), SerializationContext(decisions, "value")) for it in site.records("decisions")]
    assert sorted((it["id"], it["prediction"]) for it in answers)[:3] == [("10", 0.5), ("11", 0.5), ("direct", 0.25)]
    rejected = sorted(site.read("rejected"), key=lambda it: it["offset"])
    assert [(it["topic"], it["offset"], base64.b64decode(it["original"])) for it in rejected] == [
        (topic, offset, value) for offset, value in enumerate(bad, 1)
    ]
    assert f"txn.shop cannot be read from the record on {topic}: its schema id 1000000 is not" in rejected[0]["detail"]
    assert f"{topic}: it is not in the schema registry's framing" in rejected[1]["detail"]
    assert rejected[2]["detail"] == f"advice.gbm: the record on {topic} has no score"
    assert (rejected[2]["tenant"], rejected[2]["id"]) == ("shop-3", "3")
    assert "test-only-secret" not in worker.log.read_text()
    assert site.topic("predictions") not in site.admin.list_topics(timeout=30).topics


def test_inputs_come_and_go_with_no_record_answered_twice(site):
    site.create("first", "added", "taken", partitions=2, clock="CreateTime")
    tables = {stream: table(site, stream, SCORES) for stream in ("first", "added", "late")}
    tables["taken"] = table(site, "taken", f'{SCORES}\nstart = {{ group = "{site.prefix}-bridge" }}')
    worker, expected = site.worker(), []

    def restart(*streams):
        assert not worker.alive or worker.stop() == 0
        configure(site, *map(tables.get, streams), partitions=3)
        worker.start()

    def expect(ids):
        expected.extend(ids)
        answered(site, len(expected))

    send_scores(site, "first", range(20))  # A new service reads what is there already.
    restart("first", "late")
    until(lambda: "Hedgerow is at" in worker.log.read_text(), "the worker to listen")
    assert site.topic("late") in unready(worker, "does not exist")
    expect(range(20))
    assert site.topic("late") not in site.admin.list_topics(timeout=30).topics
    site.create("late", partitions=1)
    send_scores(site, "late", range(20, 30))
    expect(range(20, 30))
    delete_topic(site, "late")
    unready(worker, "does not exist")
    site.admin.create_partitions([NewPartitions(site.topic("first"), 5)])[site.topic("first")].result()
    until(lambda: len(site.producer(C).list_topics(site.topic("first")).topics[site.topic("first")].partitions) == 5, 5)
    send_scores(site, "first", range(30, 40), partition=4)
    expect(range(30, 40))

    send_scores(site, "added", range(1000, 1020))  # These are from before it was added, and are never read.
    send_scores(site, "taken", [*range(2000, 2005), *range(40, 45)], partition=0)
    bridge = Consumer(site.client | {"group.id": f"{site.prefix}-bridge"})
    bridge.commit(offsets=[TopicPartition(site.topic("taken"), 0, 5)], asynchronous=False)
    bridge.close()
    restart("added", "taken")
    worker.ready()
    send_scores(site, "first", range(60, 70))  # They wait while their topic is out of the settings.
    send_scores(site, "added", range(45, 60))
    expect(range(40, 60))
    restart("first", "added", "taken")
    expect(range(60, 70))
    ends = site.ends("first", "added", "taken")
    until(lambda: site.lag(ends) == 0, "the group's offsets")
    assert_answered_once(site, expected)
    assert (total(site, "duplicates"), site.read("rejected")) == (0, [])


def test_a_score_that_another_shard_reads_late_is_still_merged(site):
    """The second worker stands still for longer than advice_wait, with scores that were written in time."""
    site.create("gbm", "rules", partitions=2, clock="CreateTime")
    tables = [table(site, model, SCORES.replace("gbm", model)) for model in ("gbm", "rules")]
    defaults = f'{HEDGE}experts = ["gbm", "rules"]\nadvice_wait = 1\n'
    configure(site, *tables, defaults=defaults, partitions=2, session_timeout=60)
    workers = [site.worker().start() for _ in range(2)]
    until(lambda: all(it.is_ready() for it in workers) and site.assignments() == [1, 1], "a shard for each", 300)
    workers[1].process.send_signal(signal.SIGSTOP)
    for model, partition, value, count in (("gbm", 0, 0.25, 15), ("rules", 1, 0.75, 14)):
        for id in range(count):
            site.send(model, json.dumps(score(id, value)), partition=partition)
    site.flush()
    time.sleep(3)
    workers[1].process.send_signal(signal.SIGCONT)
    answered(site, 15)
    expected = {str(id): 0.5 for id in range(14)} | {"14": 0.25}
    assert {it["id"]: it["prediction"] for it in site.read("predictions")} == expected


def test_preview_shows_the_latest_records_and_changes_nothing(site, registry):
    site.create("gbm", partitions=2)
    encode, topic = serializer(registry, site.topic("gbm"), SCORE), site.topic("gbm")
    filtered = f'{SCORES}\nfilter = {{ "txn.shop" = ["shop-1", "shop-2"] }}'
    configure(site, table(site, "gbm", filtered), f'[kafka.registry]\nurl = "{registry}"\n')
    for id in range(10):
        send_scores(site, "gbm", [id], encode, headers={"traceparent": "t"})
        time.sleep(0.002)
    command = ["preview", "--broker", site.broker, "--config", str(site.folder / "settings.toml"), "-n", "3"]
    shown = CliRunner().invoke(main, [*command, "--json"])
    assert shown.exit_code == 0, shown.output
    lines = [json.loads(line) for line in shown.stdout.splitlines()]
    assert [(it["key"], it["outcome"]) for it in lines] == [("7", "skipped"), ("8", "question"), ("9", "question")]
    assert (lines[2]["value"], lines[2]["headers"]) == (score(9), {"traceparent": "t"})
    assert lines[2]["event"] == {"tenant": "shop-2", "id": "9", "advice": {"gbm": 0.5}}
    site.send("gbm", b"\x1b[2J", key="\x1b[2J")
    site.flush()
    shown = CliRunner().invoke(main, command)
    assert shown.exit_code == 1 and "framing" in shown.stdout and "\x1b" not in shown.output
    assert "there is no topic" in CliRunner().invoke(main, [*command, site.topic("other")]).output
    assert [name for name in site.admin.list_topics(timeout=30).topics if site.prefix in name] == [topic]
    assert site.prefix not in [it.group_id for it in site.admin.list_consumer_groups().result().valid]
