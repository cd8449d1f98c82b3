"""Stored paging tenants open in a release with other policies, other fields or other rules."""

import lzma
from base64 import b64decode
from pathlib import Path

import msgspec
import numpy as np
import pytest

from hedgerow.engine.storage.store import MemoryStore
from hedgerow.jit import record
from hedgerow.paging import policies
from hedgerow.paging.policies import lirs, mru
from tests.support import workloads
from tests.support.driving import Driver, control

SETTINGS = {"task": "paging", "cache_size": 50}


def has_snapshot(driver):
    return any(key[:1] == b"g" and key[9:] == b"s" for key in driver.store.entries)


def send(driver, trace, first_id=0):
    for id, pages in enumerate(np.array_split(trace, len(trace) // 1000), first_id):
        driver.send({"tenant": "acme", "id": id, "pages": pages.tolist()})


def test_format_1_opens_whole_and_goes_on():
    stored = msgspec.json.decode(lzma.decompress(Path(__file__).with_name("feeds-1.json.xz").read_bytes()))
    store = MemoryStore()
    store.write({b64decode(key): b64decode(value) for key, value in stored["entries"]})
    driver = Driver(store)
    assert sum(key[:1] == b"g" and key[9:10] == b"s" for key in store.entries) == 2
    assert sum(key[:1] == b"g" and key[9:10] == b"j" for key in store.entries) > 2
    for name, policy in stored["policies"].items():
        assert driver.engine.policy(name).items() >= policy.items()
        driver.send({"tenant": name, "id": "none", "pages": []})
        for field in ("policy", "switches", "accesses", "miss_ratio", "miss_ratios"):
            assert driver.engine.policy(name)[field] == policy[field]
        recent = driver.engine.policy(name)["recent_miss_ratios"]
        assert recent["ARC"] == pytest.approx(policy["recent_miss_ratios"]["ARC"], abs=1e-3)
    for event in stored["events"]:
        driver.restart()
        driver.send(event)
    for name, final in stored["final"].items():
        record = driver.record(name)
        assert record["rounds"] == final["rounds"]
        assert record["loss"] == pytest.approx(final["loss"], rel=0.01)
        for policy, misses in final["expert_losses"].items():  # LHD has learned to do better since.
            assert record["expert_losses"][policy] == pytest.approx(misses, rel=0.01 * (policy == "LHD"))
        assert driver.engine.policy(name)["miss_ratio_curve"][2]["miss_ratio"] > 0.1
    assert driver.rejected == []


@pytest.fixture(params=[3000, 60_000], ids=["journal", "snapshot"])
def drivers(request):
    """Two engines with the same stored tenant. The second goes on in the present release."""
    both = Driver(), Driver()
    for driver in both:
        driver.send(control("configure", settings=SETTINGS))
        send(driver, workloads.skewed(request.param, 500))
        assert has_snapshot(driver) == (request.param > 3000)
    send(both[1], workloads.loop(20_000, 70) + 1000, 1000)
    return both


def go_on(driver):
    before = driver.record()
    driver.restart()
    driver.send({"tenant": "acme", "id": "none", "pages": []})
    assert driver.record()["loss"] == before["loss"]
    send(driver, workloads.loop(20_000, 70) + 1000, 1000)
    after = driver.engine.policy("acme")
    driver.restart()
    driver.send({"tenant": "acme", "id": "no more", "pages": []})
    assert driver.engine.policy("acme") | {"time": 0} == after | {"time": 0}
    assert sum(after["weights"].values()) == pytest.approx(1)
    return driver.record()


def test_a_policy_is_added_to_the_selector(drivers, monkeypatch):
    monkeypatch.setattr(policies, "USUAL", [mru.POLICY._replace(name="New", trust=1000, adapts=True), *policies.USUAL])
    record = go_on(drivers[0])
    assert record["expert_losses"].items() > drivers[1].record()["expert_losses"].items()
    assert 0 < record["expert_losses"]["New"] < record["rounds"]
    assert record["weights"]["New"] > 0


def test_the_leader_is_removed_from_the_selector(drivers, monkeypatch):
    gone = drivers[0].record()["policy"]
    monkeypatch.setattr(policies, "USUAL", [policy for policy in policies.USUAL if policy.name != gone])
    record = go_on(drivers[0])
    assert record["expert_losses"] == {k: v for k, v in drivers[1].record()["expert_losses"].items() if k != gone}
    assert record["loss"] < record["expert_losses"]["LRU"] - 10_000


def test_a_field_is_added_to_a_policy(drivers, monkeypatch):
    wider = lirs.POLICY._replace(shape=lirs.POLICY.shape._replace(own=record(now=int, added=(float, 3))))
    monkeypatch.setattr(policies, "USUAL", [wider if it == lirs.POLICY else it for it in policies.USUAL])
    assert go_on(drivers[0])["expert_losses"] == drivers[1].record()["expert_losses"]


def test_a_tenant_that_names_a_removed_policy_goes_on_with_the_rest(monkeypatch):
    driver = Driver()
    driver.send(control("configure", settings=SETTINGS | {"policies": ["MRU", "FIFO"]}))
    send(driver, workloads.skewed(3000, 500))
    monkeypatch.setattr(policies, "USUAL", [policy for policy in policies.USUAL if policy.name != "MRU"])
    assert go_on(driver)["weights"] == {"FIFO": 1}
