"""Tenants' journals share one log, which must give each its own back, stay short, and keep nothing of the deleted."""

import random
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.head import HEAD, HEAD_WORDS, STORED_WORDS
from hedgerow.engine.storage import journal, log
from hedgerow.engine.storage.log import Log
from hedgerow.engine.storage.store import MemoryStore, StateStore
from hedgerow.errors import DamagedStateError
from tests.support.driving import Driver, control, label, question

EXPERTS = [f"e{number}" for number in range(16)]
codes = st.integers(1, 5)
batches = st.tuples(
    st.sets(codes, max_size=2), st.dictionaries(codes, st.sampled_from([1, 30, 509, 510, 2000, 20_000])), st.booleans()
)


def pages(driver):
    return {key: value for key, value in driver.store.entries.items() if key.startswith((b"z", b"+z"))}


def traffic(dice, tenants, count, first=0):
    """Labels come in the same batch, or much later, or before their question, or never."""
    events = []
    for id in range(first, first + count):
        tenant, advice = dice.choice(tenants), {name: dice.random() for name in EXPERTS if dice.random() < 0.95}
        events.append((id, question(id, advice, tenant, weight=dice.choice([1, 1, 0.5]))))
        events.append((id + dice.choice([0.5, 3, 40, 300, -2, 1e9]), label(id, dice.random(), tenant)))
    return [event for at, event in sorted(events, key=lambda pair: pair[0]) if at < 1e9]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(batches, max_size=12))
def test_each_chain_reads_as_it_was_written(batches):
    memory, chains, dice = MemoryStore(), {}, np.random.default_rng(0)
    shared = Log(store := StateStore(memory), 2**30)
    for ended, sizes, reopen in [*batches, (set(range(1, 6)), {}, True)]:
        for code in ended:
            shared.end(code)
            chains.pop(code, None)
        bodies = {code: dice.bytes(8 * size) for code, size in sizes.items()}
        records = (struct.pack("=qii", code, -7, len(body) // 8) + body for code, body in bodies.items())
        shared.save(len(bodies), np.frombuffer(bytearray().join(records)))
        chains |= {code: chains.get(code, b"") + body for code, body in bodies.items()}
        memory.write(store.take_changes())
        if reopen:
            shared = Log(store := StateStore(memory), 2**30)
        assert {code: shared.read(code) for code in range(1, 6) if shared.has(code)} == chains
    assert memory.entries.keys() <= {b"f"}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(*[st.lists(st.sampled_from([0, 1]) | st.integers(-(2**63), 2**63 - 1), min_size=20, max_size=20)] * 2)
def test_counters_come_back_whatever_their_change(before, after):
    head, records = np.zeros(HEAD_WORDS, np.int64), np.empty(2 * journal.CLOSING_WORDS)
    head[:20], head.view(HEAD)["state_size"] = before, 1000
    journal.restart(head.ctypes.data)
    counters, head[:20] = head[:STORED_WORDS].copy(), after
    size = journal.collect(np.zeros(1), np.array([head.ctypes.data]), records, *np.empty((2, 1), np.int64))[0]
    journal.add_counters(counters, records[log.RECORD_WORDS : size])
    assert counters[:20].tolist() == after and size <= journal.CLOSING_WORDS


@pytest.mark.parametrize("seed", range(3))
def test_a_short_log_and_a_small_cache_change_no_result(seed, monkeypatch):
    monkeypatch.setattr(log, "SPARE_WORDS", 0)
    dice, tenants = random.Random(seed), [f"t{number}" for number in range((3, 40, 400)[seed])]
    steady, driver, events = Driver(), Driver(cache_mb=1), traffic(dice, tenants, 1200)
    steady.send(*events)
    most = 0
    while events:
        size = dice.choice([1, 5, 20])
        driver.send(*events[:size], publish=False)
        events, most = events[size:], max(most, len(pages(driver)))
        if dice.random() < 0.05:
            driver.restart()
    driver.restart()
    assert driver.predictions == steady.predictions and driver.engine.pending_count == steady.engine.pending_count
    assert all(driver.record(name) == steady.record(name) for name in tenants)
    assert 0 < most <= 4 * len(tenants)


@pytest.mark.parametrize("restart", [False, True])
def test_a_tenant_that_goes_quiet_does_not_keep_the_log_long(restart, monkeypatch):
    monkeypatch.setattr(log, "SPARE_WORDS", 0)
    driver, dice = Driver(), random.Random(0)
    for event in traffic(dice, ["quiet"], 5):
        driver.send(event)
    record, first = driver.record("quiet"), set(pages(driver))
    if restart:
        driver.restart()
    for event in traffic(dice, ["busy"], 30):
        driver.send(event)
    driver.restart()
    assert first and not first & pages(driver).keys() and driver.record("quiet") == record


def test_a_deleted_tenant_leaves_none_of_its_numbers_in_the_log():
    driver, secret = Driver(), 0.123456789
    for id in range(6):
        driver.send(*(question(id, dict.fromkeys(EXPERTS, value), name) for name, value in [("a", 0.5), ("b", secret)]))
    assert any(struct.pack("d", secret) in page for page in pages(driver).values())
    record = driver.record("a")
    driver.send(control("delete", "b"))
    assert not any(struct.pack("d", secret) in value for value in driver.store.entries.values())
    driver.send(question(0, tenant="b"))
    driver.restart()
    assert driver.record("a") == record and driver.counts("questions", tenant="b") == (1,)


@pytest.mark.parametrize("lost", [0, 2])
def test_a_lost_page_is_noticed(lost):
    driver = Driver()
    for id in range(6):
        driver.send(question(id, dict.fromkeys(EXPERTS, 0.5)))
    del driver.store.entries[sorted(pages(driver))[lost]]
    with pytest.raises(DamagedStateError, match="stored log"):
        driver.restart()
