"""Kafka workers of the earlier release and of this one, on the same topics."""

import os

import pytest

from tests.kafka.support import ADVICE, HEDGE, ask, assert_answered_once, label, play, total
from tests.support.broker import local_broker, or_skip
from tests.support.deployment import Deployment, until

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


def start_earlier(worker, release):
    return worker.start(release.python, env=os.environ | {"PYTHONPATH": ""})


def test_workers_are_replaced_one_at_a_time_and_an_earlier_one_refuses_what_a_later_one_wrote(
    release, broker, tmp_path
):
    with Deployment(broker, tmp_path) as site:
        site.configure(HEDGE)
        first, second = (start_earlier(site.worker(), release) for _ in range(2))
        first.ready(), second.ready()
        ask(site, range(100))
        site.drain()
        assert first.stop() == 0
        first.start().ready()
        until(lambda: sorted(site.assignments()) == [2, 2], "the two releases to share the shards")
        label(site, range(50))
        for worker, ids in ((first, range(100, 120)), (second, range(120, 140))):
            questions = [{"tenant": f"t{id % 20}", "id": id, "advice": ADVICE} for id in ids]
            assert worker.request("POST", "/v1/questions", questions)[0] == 200
            assert len(worker.request("GET", "/v1/tenants")[1]["tenants"]) == 20
            assert worker.request("GET", "/v1/tenants?after=t18&limit=2")[1]["next"] == "t2"
            assert worker.request("GET", "/v1/rejections")[1]["rejections"] == []
            for name in (f"t{number}" for number in range(20)):
                assert worker.request("GET", f"/v1/tenants/{name}/history")[1]["history"][-1]["tenant"] == name
        site.drain()

        assert first.stop() == 0  # Its shards now go to the earlier release.
        play(site, range(140, 200))
        assert second.process.wait(60) == 1 and "format 2" in second.log.read_text()
        first.start().ready(), second.start().ready()
        label(site, range(50, 140))
        site.drain()
        assert_answered_once(site, range(200))
        assert (total(site), total(site, "pending"), site.read("rejected")) == (200, 0, [])


def test_state_that_a_brokers_clock_spoiled_under_the_earlier_release_heals(release, tmp_path):
    with or_skip(), local_broker(quick=True) as node, Deployment(node.address, tmp_path) as site:
        site.configure(HEDGE + 'label_timeout = "1h"\ndedupe_window = "1h"', partitions=2)
        worker = start_earlier(site.worker(), release).ready()
        node.restart(clock=2 * 86_400)
        site.reconnect()
        ask(site, range(20), key=None)
        for _ in range(3):  # until the shards have told each other that time
            play(site, range(20, 40))
            site.drain()
        assert worker.stop() == 0
        node.restart()
        site.reconnect()
        ask(site, range(40, 60))
        worker.start().ready()
        ask(site, range(80))
        site.drain()
        label(site, [*range(20), *range(40, 80)])
        site.drain()
        assert_answered_once(site, range(80))
        assert (total(site), total(site, "expired"), site.read("rejected")) == (80, 0, [])
        assert "into the future" in worker.log.read_text()
