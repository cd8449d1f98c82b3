"""Wrong clocks: the vote among them, and a worker whose broker's clock jumps and returns."""

import time

import pytest

from hedgerow.runtime.kafka import clocks
from hedgerow.runtime.kafka.clocks import Clock
from tests.kafka.support import HEDGE, ask, assert_answered_once, label, total
from tests.support.broker import local_broker, or_skip
from tests.support.deployment import Deployment, until

DAY = 86_400


class World:
    """A `Clock` among others. Every time here is in seconds ahead of the truth."""

    def __init__(self, monkeypatch, host=0, stored=None):
        self.host, self.start = host, time.time() - time.monotonic()
        monkeypatch.setattr(clocks, "_host_offset", lambda: 1000 * (self.start + self.host))
        self.clock = Clock()
        if stored is not None:
            self.clock.recall(self.stamp(stored))

    def stamp(self, ahead):
        return int(1000 * (self.start + time.monotonic() + ahead))

    def take_reading(self, *brokers):
        """How wrong the clock is after a write to brokers with these errors."""
        for node, ahead in enumerate(brokers):
            sent = time.monotonic()
            self.clock.take_reading(node, self.stamp(ahead), sent)
        self.clock.adjust()
        return round((self.clock.now() - self.stamp(0)) / 1000)


@pytest.mark.parametrize("error", [DAY, 20, -20, -DAY])
def test_no_one_clock_moves_the_time(monkeypatch, error):
    one, three = World(monkeypatch), World(monkeypatch)
    assert [one.take_reading(0), one.take_reading(error), one.take_reading(0)] == [0, 0, 0]
    assert [three.take_reading(error, 0, 0), three.take_reading(0, error, 0), three.take_reading(error, error, 0)] == [
        0,
        0,
        0,
    ]
    assert three.clock.skew(0) == pytest.approx(1000 * error, abs=500) and three.clock.skew(2) == 0
    three.host = error
    assert three.take_reading(0, 0, 0) == 0


def test_brokers_alone_cannot_move_the_time_forward_but_all_clocks_together_can(monkeypatch):
    world = World(monkeypatch)
    assert [world.take_reading(0, 0, 0), world.take_reading(DAY, DAY, DAY)] == [0, 0]
    world.host = DAY  # The machine was suspended, and its monotonic clock stood still.
    assert world.take_reading(DAY, DAY, DAY) == DAY


def test_a_new_service_believes_its_only_broker_and_returns_with_it(monkeypatch):
    assert World(monkeypatch, host=-DAY).take_reading(0) == World(monkeypatch, host=DAY).take_reading(0) == 0
    world = World(monkeypatch)
    assert [world.take_reading(DAY), world.take_reading(0)] == [DAY, 0]


@pytest.mark.parametrize(("host", "broker"), [(0, DAY), (0, -DAY), (DAY, 0), (-DAY, 0)])
def test_stored_state_decides_between_a_host_and_its_only_broker(monkeypatch, host, broker):
    assert World(monkeypatch, host=host, stored=-60).take_reading(broker) == 0


@pytest.fixture(scope="module")
def node():
    with or_skip(), local_broker(quick=True) as node:
        yield node


@pytest.mark.kafka
@pytest.mark.slow
def test_a_broker_that_boots_days_ahead_and_then_right_costs_no_answer_and_no_label(node, tmp_path):
    """One service was running before. The other starts for the first time while the broker is ahead."""
    with Deployment(node.address, tmp_path / "old") as old, Deployment(node.address, tmp_path / "new") as new:
        for site in (old, new):
            site.configure(HEDGE + 'label_timeout = "1h"\ndedupe_window = "1h"', partitions=2)
        old.worker().start().ready()
        ask(old, range(20))
        old.drain()
        node.restart(clock=2 * DAY)
        new.worker().start().ready()
        ask(new, range(20))
        for ids in (range(20, 40), range(40, 60)):
            for site in (old, new):
                site.reconnect()
                ask(site, ids)
                site.drain()
            if ids.start == 20:
                assert old.workers[0].stop() == 0
                old.workers[0].start().ready()
                node.restart()
        for site in (old, new):
            ask(site, range(60))  # repeats
            label(site, range(60))
        for site in (old, new):
            until(lambda site=site: total(site) == 60, "the labels", timeout=30)
            site.drain()
            assert_answered_once(site, range(60))
            assert (total(site, "expired"), site.read("rejected")) == (0, [])
        assert "the clock of broker 1 is off by +1728" in old.workers[0].log.read_text()
