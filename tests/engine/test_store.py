"""Damaged and foreign state is refused, never misread."""

import base64
import random
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.storage.store import MemoryStore, StateStore
from hedgerow.errors import DamagedStateError, StateError
from hedgerow.runtime.rocks import RocksStore, StorageError
from tests.support.driving import DAY, Driver, control, label, question


def used_driver(store=None):
    driver = Driver(store)
    driver.send(question(1), label(1), question(2), label(3), publish=False)
    return driver


def test_state_of_a_newer_format_is_refused_untouched():
    store = used_driver().store
    store.entries[b"f"] = b"3"
    before = dict(store.entries)
    with pytest.raises(StateError, match="format 3") as refusal:
        Driver(store)
    assert store.entries == before and not isinstance(refusal.value, DamagedStateError)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_any_damage_to_a_stored_value_is_noticed(data):
    store = used_driver().store
    key = data.draw(st.sampled_from(sorted(store.entries.keys() - {b"macme"})))  # That holds nothing.
    value = store.entries[key]
    start = data.draw(st.integers(0, len(value)))
    damaged = value[:start] + data.draw(st.binary(max_size=16)) + value[start + data.draw(st.integers(0, len(value))) :]
    store.entries[key] = damaged if damaged != value else b""
    with pytest.raises(StateError):
        driver = Driver(store, restorable=True)
        driver.send(label(2))
        driver.wait(2 * DAY)
        driver.send(control("delete"))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_an_import_of_forged_state_is_refused_or_harmless(data):
    """The checksum is made to fit, so only the checks of the content stand between it and the kernels."""
    driver = Driver(defaults={"learner": data.draw(st.sampled_from([Driver().config.defaults.learner, "hedge"]))})
    driver.send(question(1), label(1))
    snapshot = driver.engine.export("acme").model_dump()
    state = bytearray(zlib.decompress(base64.b64decode(snapshot["state"])))
    for _ in range(data.draw(st.integers(1, 3))):
        at = 8 * data.draw(st.integers(0, len(state) // 8))
        state[at : at + 8] = data.draw(st.binary(min_size=8, max_size=8) | st.just(b""))
    snapshot["state"] = base64.b64encode(zlib.compress(state)).decode()
    replies = driver.send(control("import", snapshot=snapshot), question(2), label(2))
    assert driver.reasons in ([], ["invalid_state"])
    assert [status for status, _ in replies[1:]] == ["answered", "applied"]


@pytest.mark.parametrize(
    "change", [{"format": 3}, {"state": "AAAA"}, {"state": "é"}, {"columns": ["a"]}, {"columns": ["a", "a"]}]
)
def test_a_damaged_snapshot_is_refused(change):
    driver = used_driver()
    driver.send(control("import", snapshot=driver.engine.export("acme").model_dump() | change))
    assert driver.reasons == ["invalid_state"] and driver.counts("rounds", "pending") == (1, 1)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([None, 0, 10, 99_988, 99_989, 163_828, 700_000]), min_size=1, max_size=5))
def test_values_of_any_size_replace_each_other_cleanly(sizes):
    store = MemoryStore()
    for size in sizes:
        table = StateStore(store)
        table.get(b"k")
        table.delete(b"k") if size is None else table.put(b"k", b"\1" * size)
        store.write(table.take_changes())
        assert StateStore(store).get(b"k") == (None if size is None else b"\1" * size)
        assert sum(map(len, store.entries.values())) < (size or 0) + 30


def test_a_large_state_that_changes_little_is_not_written_whole():
    driver = Driver(defaults={"learner": "perceptron"})
    for start in range(0, 100_000, 20_000):
        driver.send({"tenant": "acme", "id": start, "features": {f"w{i}": 1 for i in range(start, start + 20_000)}})
    driver.restart()
    driver.send({"tenant": "acme", "id": "q", "features": {"w7": 1, "new": 1}}, label("q", 0))
    written = sum(len(value or b"") for value in driver.result.changes.values())
    record = driver.record()
    driver.restart()
    assert written < 100_000 and record["rounds"] == 1 and driver.record() == record


def test_rocksdb_keeps_the_state_and_admits_one_process(tmp_path):
    driver = used_driver(RocksStore(tmp_path / "deep" / "state"))
    driver.send(question(1, tenant="b"), question(1, tenant="a"))
    with pytest.raises(StorageError, match="another Hedgerow process"):
        RocksStore(driver.store.path)
    driver.store.close()
    driver = Driver(RocksStore(driver.store.path))
    driver.send(label(2), question(3))
    assert driver.counts("rounds") == (3,)
    assert (driver.engine.tenants(), driver.engine.tenants("a", 1)) == (["a", "acme", "b"], ["acme"])


def written(driver):
    return sum(len(value or b"") for key, value in driver.result.changes.items() if key[:1] in b"tzmen")


@pytest.mark.parametrize("learner", ["auto", "particle"])
def test_one_event_does_not_cost_a_tenant_its_whole_state(learner):
    dice, sizes = random.Random(1), []
    steady, driver = Driver(defaults={"learner": learner}), Driver(defaults={"learner": learner})
    for id in range(60):
        for event in question(id, {f"e{i}": dice.random() for i in range(16)}), label(id - 3, dice.random()):
            steady.send(event)
            driver.restart()
            driver.send(event)
            sizes.append(written(driver))
    assert driver.predictions == steady.predictions and driver.record() == steady.record()
    assert sum(sizes[10:]) / len(sizes[10:]) < max(sizes[10:]) / 3


def test_tenants_that_are_set_alike_store_their_field_names_once():
    driver = Driver()
    driver.send(*(question(1, tenant=f"t{number}") for number in range(50)))
    assert sum(value.count(b'"silent_since"') for value in driver.store.entries.values()) == 1
    driver.send(*(control("delete", f"t{number}") for number in range(49)))
    driver.restart()
    assert driver.send(label(1, tenant="t49"))[0][0] == "applied"
