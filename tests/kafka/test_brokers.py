"""A broker as others run it: it creates topics by itself, limits their settings, ends SASL sessions, and has quotas."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from hedgerow.runtime.kafka.security import PASSWORD_VARIABLE
from tests.kafka.support import ADVICE, HEDGE, ask, assert_answered_once, steady_questions, unready
from tests.support.broker import PASSWORD, USERNAME, free_port, jars, local_broker, or_skip
from tests.support.cluster import set_quota
from tests.support.deployment import Deployment, until
from tests.support.programs import need

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

SETTINGS = {
    "auto.create.topics.enable": "true",
    "create.topic.policy.class.name": "CappedTopics",
    "listener.name.sasl_ssl.plain.connections.max.reauth.ms": 3000,
    "quota.window.num": 3,  # so that a quota applies after a short burst
}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    need("javac")
    classes = tmp_path_factory.mktemp("policy")
    with or_skip():
        source = Path(__file__).with_name("CappedTopics.java")
        subprocess.run(["javac", "-proc:none", "-cp", jars() / "*", "-d", classes, source], check=True)
        with local_broker(secure=True, quick=True, settings=SETTINGS, classes=classes) as node:
            yield node


@pytest.fixture
def site(node, tmp_path):
    with Deployment(node.address, tmp_path) as site:
        yield site


def test_topics_are_created_as_far_as_allowed_and_one_that_the_broker_made_does_not_fix_the_shards(site):
    ask(site, range(20))
    worker = site.worker().start().ready()
    assert (len(site.ends("questions")), len(site.ends("changelog"))) == (1, 4)
    config = site.config("changelog")
    assert (config["max.message.bytes"], config["cleanup.policy"]) == ("8388608", "compact")
    assert config["message.timestamp.type"] == "LogAppendTime"
    questions = [{"tenant": f"t{id}", "id": id, "advice": ADVICE} for id in range(20, 40)]
    status, answers = worker.request("POST", "/v1/questions", questions)  # Most are forwarded, and answered by others.
    assert (status, [answer["prediction"] for answer in answers]) == (200, [0.5] * 20)
    site.drain()
    assert_answered_once(site, range(40))


def test_the_end_of_a_sasl_session_interrupts_nothing(node, site):
    site.configure(HEDGE, security_protocol="SASL_SSL", sasl_username=USERNAME, ca_file=str(node.ca_file))
    site.broker = node.secure_address  # for the worker alone
    worker = site.worker().start(env=os.environ | {PASSWORD_VARIABLE: PASSWORD}).ready()
    before = len(worker.log.read_text())
    with steady_questions(site) as sent:
        for number in range(20):
            assert worker.is_ready()
            assert (
                worker.request("POST", "/v1/questions", {"tenant": "t0", "id": -1 - number, "advice": ADVICE})[0] == 200
            )
            time.sleep(0.5)
    site.drain()
    assert_answered_once(site, range(-20, len(sent)))
    later = worker.log.read_text()[before:]
    assert [word for word in ("starts over", "assigned shards", "not ready") if word in later] == []


def test_quotas_slow_the_work_and_the_restore_and_stop_neither(node, site):
    count, advice = 3000, {f"expert-{number}": 0.5 for number in range(16)}
    site.configure(partitions=1)
    site.create("questions", partitions=1)
    for id in range(count):
        site.send("questions", {"tenant": f"t{id}", "id": id, "advice": advice})
    site.flush()
    set_quota(node.address, "hedgerow", producer_byte_rate=500_000, consumer_byte_rate=2_000_000)
    try:
        worker = site.worker().start().ready()
        site.drain(timeout=200)
        assert_answered_once(site, range(count))
        assert worker.stop() == 0
        shutil.rmtree(worker.folder)
        worker.start().ready()
        assert worker.request("GET", f"/v1/tenants/t{count - 1}")[1]["pending"] == 1
        assert "starts over" not in worker.log.read_text().partition("is ready")[2]
    finally:
        set_quota(node.address, "hedgerow", producer_byte_rate=None, consumer_byte_rate=None)


def test_a_broker_that_is_away_is_reported_and_found_again_through_the_bootstrap_address(tmp_path):
    with or_skip(), local_broker(quick=True) as node, Deployment(node.address, tmp_path) as site:
        other = f"127.0.0.1:{free_port()}"
        site.broker += f",{other}"
        worker = site.worker().start().ready()
        ask(site, range(10))
        site.drain()
        node.stop()
        assert node.address in unready(worker, "no answer from")
        settings = node.folder / "server.properties"
        settings.write_text(settings.read_text().replace(node.address, other))
        node.address = site.client["bootstrap.servers"] = other
        node.start()
        site.reconnect()
        worker.ready()
        assert worker.request("POST", "/v1/questions", {"tenant": "t0", "id": 10, "advice": ADVICE})[0] == 200
        site.drain()
        assert_answered_once(site, range(11))
        until(lambda: site.assignments() == [4], "the worker to be in its group")
        assert "not ready" in worker.log.read_text()
