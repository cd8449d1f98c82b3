"""Three brokers, of which one freezes, dies or has the wrong time."""

import pytest

from tests.kafka.support import HEDGE, ask, assert_answered_once, label, steady_questions, total, unready
from tests.support.broker import or_skip
from tests.support.cluster import local_cluster
from tests.support.deployment import Deployment, until

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


@pytest.fixture(scope="module")
def cluster():
    with or_skip(), local_cluster(settings={"request.timeout.ms": 5000}) as cluster:
        yield cluster


@pytest.fixture
def site(cluster, tmp_path):
    cluster.heal()
    with Deployment(cluster.address, tmp_path) as site:
        yield site


def test_a_frozen_broker_is_reported_and_every_shard_goes_on_while_it_is_still_frozen(cluster, site):
    site.configure(HEDGE)
    worker = site.worker().start().ready()
    frozen = cluster.leader(site.topic("changelog"))
    with steady_questions(site) as sent:
        until(lambda: len(sent) > 50, "some questions")
        frozen.freeze()
        try:
            assert "shard" in unready(worker)
            worker.ready()
            for tenant in range(8):
                question = {"tenant": f"http-{tenant}", "id": f"http-{tenant}", "advice": {"a": 1}}
                assert worker.request("POST", "/v1/questions", question)[0] == 200
        finally:
            frozen.thaw()
    site.drain()
    assert_answered_once(site, [*range(len(sent)), *(f"http-{tenant}" for tenant in range(8))])
    assert "not ready: shard" in worker.log.read_text() and "has left the cluster" in worker.log.read_text()


def test_one_broker_that_is_days_ahead_holds_back_no_answer_and_expires_nothing(cluster, site):
    site.configure(HEDGE + 'label_timeout = "1h"')
    worker = site.worker().start().ready()
    ask(site, range(100))
    site.drain()
    fast = cluster.leader(site.topic("questions"))
    for ids, clock in ((range(100, 200), 2 * 86_400), (range(200, 300), 0)):
        fast.restart(kill=True, clock=clock)
        cluster.heal()
        ask(site, ids)
        site.drain()
        if clock:
            until(lambda: f"the clock of broker {fast.id} is off" in worker.log.read_text(), "the warning")
            label(site, range(50))
            site.drain()
    label(site, range(50, 300))
    site.drain()
    assert_answered_once(site, range(300))
    assert (total(site), total(site, "expired"), site.read("rejected")) == (300, 0, [])
