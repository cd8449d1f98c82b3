"""The embedded service on a host whose clock is wrong for a while."""

import asyncio
import json
import time

import pytest

from hedgerow.events.inputs import kind_of
from hedgerow.runtime import clock
from hedgerow.runtime.embedded import TICK, Embedded
from hedgerow.runtime.queries import Query
from hedgerow.runtime.rocks import RocksStore
from tests.support.driving import DAY, HOUR, Driver, label, question


@pytest.fixture
def shift(monkeypatch):
    """Sets how far the host's clock is ahead, in milliseconds."""
    true = time.time_ns
    return lambda ahead: monkeypatch.setattr(time, "time_ns", lambda: true() + ahead * 1_000_000)


async def send(backend, *events):
    replies = await backend.submit(list(map(kind_of, events)), [("acme", json.dumps(it).encode()) for it in events])
    return [reply.status for reply in replies]


async def counts(backend):
    await asyncio.sleep(2 * TICK)
    [record] = await backend.query(Query("record", "acme"))
    assert abs(record["time"] - 1000 * time.time()) < 60_000
    return record["rounds"], record["pending"], record["expired"]


@pytest.mark.parametrize("jump", [2 * DAY, -2 * DAY])
async def test_a_jump_that_returns_loses_nothing(tmp_path, shift, jump):
    async with Embedded(tmp_path) as backend:
        await send(backend, question(1), question(2))
        shift(jump)
        assert await send(backend, question(3), label(1)) == ["answered", "applied"]
        assert await counts(backend) == (1, 2, 0)
        shift(0)
        assert await send(backend, question(1), question(4), label(4)) == ["duplicate", "answered", "applied"]
    async with Embedded(tmp_path) as backend:
        await send(backend, label(2), label(3))
        assert await counts(backend) == (4, 0, 0)


async def test_a_boot_with_a_wrong_time_loses_nothing(tmp_path, shift):
    async with Embedded(tmp_path) as backend:
        await send(backend, question(1))
    shift(2 * DAY)
    async with Embedded(tmp_path) as backend:
        await send(backend, question(2))
        await asyncio.sleep(2 * TICK)
        shift(0)
        await send(backend, label(1), label(2))
        assert await counts(backend) == (2, 0, 0)


async def test_state_that_an_earlier_jump_spoiled_recovers(tmp_path):
    driver = Driver(RocksStore(tmp_path / "embedded"))
    driver.send(question(1), times=[time.time_ns() // 1_000_000 + 2 * DAY])
    driver.store.close()
    async with Embedded(tmp_path) as backend:
        assert await send(backend, question(2), question(3)) == ["answered"] * 2
        await asyncio.sleep(2 * TICK)
        assert await send(backend, label(1), label(2), question(3)) == ["applied", "applied", "duplicate"]
        assert await counts(backend) == (2, 1, 0)


def test_a_jump_that_lasts_is_followed(shift, monkeypatch):
    steady, elapsed = clock.SteadyClock(None), clock._elapsed
    shift(DAY)
    assert abs(steady.read()[0] - 1000 * time.time()) < 1000
    shift(DAY + 2 * HOUR)
    monkeypatch.setattr(clock, "_elapsed", lambda: elapsed() + 2 * HOUR)
    assert abs(steady.read()[0] - 1000 * time.time() - DAY - 2 * HOUR) < 1000
