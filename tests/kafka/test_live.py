"""Two workers that run throughout, and clients as they really are."""

import base64
import json
import time
from itertools import pairwise

import pytest
from confluent_kafka import Producer

from tests.support.deployment import INPUTS, JAVA, C, Deployment, until

SETTINGS = """
[defaults]
learner = "hedge"
eta = 1
[tenants."brief-*"]
label_timeout = "1s"
[tenants."merged-*"]
experts = ["a", "b"]
advice_wait = "2s"
"""
ADVICE = {"a": 0, "b": 1}


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory):
    with Deployment(broker, tmp_path_factory.mktemp("live")) as site:
        site.configure(SETTINGS)
        for worker in [site.worker().start(), site.worker().start()]:  # They race to create the topics.
            worker.ready()
        until(lambda: sorted(site.assignments()) == [2, 2], "the workers to share the shards")
        yield site


def of(records, prefix):
    return [record for record in records if (record["tenant"] or "").startswith(prefix)]


def test_topics_are_created_with_append_time_and_the_right_cleanup(site):
    policies = dict.fromkeys((*INPUTS, "predictions", "rejected", "forwarded"), "delete")
    policies |= dict.fromkeys(("regret", "policies", "changelog"), "compact")
    topics = site.admin.list_topics(timeout=30).topics
    for stream, policy in policies.items():
        config = site.config(stream)
        assert (config["cleanup.policy"], config["message.timestamp.type"]) == (policy, "LogAppendTime")
        assert len(topics[site.topic(stream)].partitions) == 4


def test_questions_and_labels_join_whichever_way_their_keys_are_hashed_or_left_out(site):
    tenants = [f"mixed-{number}" for number in range(12)]
    for tenant in tenants:
        for id in range(20):
            keys = [{"key": None} if id % 5 == remainder else {} for remainder in (0, 1)]
            site.send("questions", {"tenant": tenant, "id": id, "advice": ADVICE}, site.producer(JAVA), **keys[0])
            site.send("labels", {"tenant": tenant, "id": str(id), "label": 1}, site.producer(C), **keys[1])
    site.drain()
    answered = sorted((answer["tenant"], int(answer["id"])) for answer in of(site.read("predictions"), "mixed"))
    assert answered == sorted((tenant, id) for tenant in tenants for id in range(20))
    regret = site.latest()
    assert {(regret[name]["rounds"], regret[name]["expert_losses"]["a"]) for name in tenants} == {(20, 20)}
    homes = {(record.key(), record.partition()) for record in site.records("predictions") if b"mixed" in record.key()}
    assert len(homes) == len(tenants)


def test_bad_records_are_rejected_alone_and_name_the_place_where_their_producer_put_them(site):
    text = json.dumps({"tenant": "bad", "id": "q1", "advice": {"a": "high"}}).encode()
    good = json.dumps({"tenant": "bad", "id": "q2", "advice": ADVICE}).encode()
    places = {}
    for partition in range(4):  # Three of the four are not the tenant's own.
        for value in (text, None, b"\xff\xfe", good):
            note = lambda _, record, value=value: places.update({(record.partition(), record.offset()): value})  # noqa: E731
            site.send("questions", value, partition=partition, on_delivery=note)
    site.drain()
    rejected = [record for record in site.read("rejected") if record["topic"] == site.topic("questions")]
    found = {(it["partition"], it["offset"]): it["original"] and base64.b64decode(it["original"]) for it in rejected}
    assert len(rejected) == 12
    assert found == {place: value for place, value in places.items() if value != good}
    assert [answer["id"] for answer in of(site.read("predictions"), "bad")] == ["q2"]


def test_a_header_names_the_kind_so_that_one_topic_keeps_an_exact_order(site):
    producer, headers = site.producer(C), {"trace": "x", "hedgerow-kind": "labels"}
    for tenant in ("exact-1", "exact-2", "exact-3"):
        for id in range(50):
            site.send("questions", {"tenant": tenant, "id": id, "advice": ADVICE}, producer)
            site.send("questions", {"tenant": tenant, "id": id, "label": 1}, producer, headers=headers)
    site.drain()
    answers = of(site.read("predictions"), "exact")
    assert len(answers) == 150 and all(answer["rounds"] == int(answer["id"]) for answer in answers)


def test_compressed_input_is_read_and_aborted_input_is_not(site):
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        for id in range(50):
            event = {"tenant": "packed", "id": f"{codec}-{id}", "advice": ADVICE}
            site.send("questions", event, site.producer(compression_type=codec))
    producer = Producer(site.client | {"transactional.id": site.prefix, "partitioner": JAVA})
    producer.init_transactions()
    for id, end in (("aborted", producer.abort_transaction), ("committed", producer.commit_transaction)):
        producer.begin_transaction()
        site.send("questions", {"tenant": "packed", "id": id, "advice": ADVICE}, producer)
        producer.flush()
        end()
    site.drain()
    ids = {answer["id"] for answer in of(site.read("predictions"), "packed")}
    assert (len(ids), "committed" in ids, "aborted" in ids) == (201, True, False)


@pytest.mark.slow
def test_a_question_expires_without_traffic_and_its_late_label_is_an_orphan(site):
    site.send("questions", {"tenant": "brief-1", "id": "q1", "advice": ADVICE})
    site.flush()
    until(lambda: site.latest().get("brief-1", {}).get("expired"), "expiry", timeout=30, pause=0.5)
    site.send("labels", {"tenant": "brief-1", "id": "q1", "label": 1}, site.producer(C))
    site.drain()
    record = site.latest()["brief-1"]
    assert (record["expired"], record["rounds"], record["orphaned"], record["pending"]) == (1, 0, 1, 0)
    assert [rejection["reason"] for rejection in of(site.read("rejected"), "brief-1")] == ["orphan"]


@pytest.mark.slow
def test_regret_is_published_at_most_once_a_second_and_after_the_last_change(site):
    for id in range(70):
        site.send("questions", {"tenant": "busy", "id": id, "advice": ADVICE})
        site.send("labels", {"tenant": "busy", "id": id, "label": 1})
        site.flush()
        time.sleep(0.05)
    site.drain()
    records = [record for record in site.records("regret") if record.key() == b"busy"]
    times = [record.timestamp()[1] for record in records]
    assert len(times) >= 2
    assert min(after - before for before, after in pairwise(times)) >= 999
    assert json.loads(records[-1].value())["rounds"] == 70


def test_either_worker_answers_for_every_tenant_and_leaves_its_input_on_the_topics(site):
    first, second = site.workers
    tenants = [f"http-{number}" for number in range(10)]
    questions = [{"tenant": tenant, "id": "q1", "advice": ADVICE} for tenant in tenants]
    status, answers = first.request("POST", "/v1/questions", questions)
    assert (status, [(it["tenant"], it["prediction"]) for it in answers]) == (200, [(it, 0.5) for it in tenants])
    for tenant, question in zip(tenants, questions, strict=True):
        assert second.request("POST", "/v1/labels", {"tenant": tenant, "id": "q1", "label": 1})[0] < 300
        assert first.request("POST", "/v1/labels", {"tenant": tenant, "id": "q1", "label": 0})[0] == 409
        for worker in site.workers:
            assert worker.request("GET", f"/v1/tenants/{tenant}")[1]["rounds"] == 1
            assert worker.request("POST", "/v1/questions", question)[1]["prediction"] == 0.5  # The first answer.
    for worker in site.workers:
        assert [it["tenant"] for it in of(worker.request("GET", "/v1/tenants")[1]["tenants"], "http")] == tenants
        assert worker.request("GET", "/v1/tenants/nobody")[0] == 404
    site.drain()
    assert sum(b"http-" in (record.key() or b"") for record in site.records("questions")) == 30
    assert len(of(site.read("predictions"), "http")) == 10


def test_an_answer_larger_than_a_kafka_record_passes_between_workers(site):
    advice = {f"{number:0250}": 0.5 for number in range(3000)}
    assert site.workers[0].request("POST", "/v1/questions", {"tenant": "wide", "id": 1, "advice": advice})[0] == 200
    assert site.workers[0].request("POST", "/v1/labels", {"tenant": "wide", "id": 1, "label": 1})[0] < 300
    for worker in site.workers:  # The record names each expert twice.
        assert worker.request("GET", "/v1/tenants/wide")[1]["weights"].keys() == advice.keys()
    assert site.workers[1].request("DELETE", "/v1/tenants/wide")[0] < 300


def test_deleting_a_tenant_leaves_tombstones_on_the_compacted_topics(site):
    site.send("questions", {"tenant": "doomed", "id": "q1", "advice": {"secret-expert": 1}})
    site.drain()
    assert "doomed" in site.latest()
    site.send("control", {"tenant": "doomed", "action": "delete"}, site.producer(C))
    site.drain()
    assert "doomed" not in site.latest()
    state = {(record.partition(), record.key()): record.value() for record in site.records("changelog")}
    assert not any(b"doomed" in key + value or b"secret-expert" in value for (_, key), value in state.items() if value)


def test_advice_from_several_records_is_merged_and_a_silent_expert_is_not_waited_for(site):
    for expert, advice, partitioner in (("a", 0, JAVA), ("b", 1, C)):
        for number in range(4):
            question = {"tenant": f"merged-{number}", "id": "q1", "advice": {expert: advice}}
            site.send("questions", question, site.producer(partitioner))
    site.send("questions", {"tenant": "merged-0", "id": "q2", "advice": {"a": 0}})
    site.flush()
    until(lambda: len(of(site.read("predictions"), "merged")) == 5, "the answers", timeout=30)
    answers = sorted((answer["id"], answer["prediction"]) for answer in of(site.read("predictions"), "merged"))
    assert answers == [("q1", 0.5)] * 4 + [("q2", 0)]
