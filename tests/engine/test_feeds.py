import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine import feeds
from hedgerow.engine.core import Engine
from hedgerow.engine.storage.store import MemoryStore
from hedgerow.errors import DamagedStateError
from hedgerow.events.batches import Inputs
from hedgerow.events.codec import decode_batch
from hedgerow.events.config import EngineConfig
from hedgerow.events.inputs import Kind, kind_of
from hedgerow.events.outputs import Regret
from hedgerow.events.paging import PolicyRecord
from hedgerow.paging.plan import plan_for
from hedgerow.paging.records import records
from hedgerow.paging.shadows import Shadows
from tests.support import workloads


class Service:
    def __init__(self, **config):
        self.store, self.config = MemoryStore(), EngineConfig.model_validate(config)
        self.restart()

    def restart(self):
        self.engine = Engine(self.store, self.config)

    def send(self, *events):
        values = [json.dumps(event).encode() for event in events]
        result = self.engine.process(
            decode_batch(
                Inputs([kind_of(event) for event in events], values, [1] * len(events)), self.engine.config.limits
            ),
            1,
            True,
        )
        self.store.write(result.changes)
        return result

    def policy(self, tenant="db"):
        return {name: value for name, value in self.engine.policy(tenant).items() if name not in ("tenant", "time")}

    def feed_keys(self):
        return [key for key in self.store.entries if key.startswith((b"g", b"+g"))]


def accesses(id, pages, tenant="db", **more):
    return {"tenant": tenant, "id": id, "pages": np.asarray(pages, object).tolist(), **more}


def configure(tenant="db", **settings):
    return {"tenant": tenant, "action": "configure", "settings": settings}


def expected(trace, *arguments, sizes=None, times=None, **options):
    shadows = Shadows(plan_for(*arguments, **options))
    shadows.run(trace, sizes, times)
    return records(shadows)[0]


def test_accesses_make_a_tenant_and_both_records():
    result = Service().send(accesses("b7", [17, 4, 17]))
    policy = PolicyRecord.model_validate_json(result.policies[0][1])
    regret = Regret.model_validate_json(result.regret[0][1])
    assert (policy.accesses, policy.cache_size, policy.miss_ratios["LRU"]) == (3, 1000, 2 / 3)
    assert json.loads(result.policies[0][1]).keys() == PolicyRecord.model_fields.keys()
    assert (regret.task, regret.rounds, regret.loss, regret.regret) == ("paging", 3, 2, 0)


def test_a_repeated_batch_counts_once_even_after_a_restart():
    service = Service()
    service.send(accesses(7, [1, 2]), accesses("7", [1, 2]))
    service.restart()
    service.send(accesses(7, [1, 2]))
    assert (service.policy()["accesses"], service.engine.record("db")["duplicates"]) == (2, 2)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 24_000), st.booleans()), max_size=25), st.sampled_from([20, 400]))
def test_restarts_and_batch_cuts_change_nothing(cuts, size):
    trace, service, start = workloads.phases(size, 6000), Service(), 0
    service.send(configure(cache_size=size, shadow_size=100))
    for number, (end, restart) in enumerate([*sorted(cuts), (len(trace), True)]):
        service.send(accesses(number, trace[start:end]))
        start = end
        if restart:
            service.restart()
    assert service.policy() == expected(trace, size, 100)


def test_batches_write_little_and_the_store_stays_bounded():
    trace, service = workloads.skewed(600_000, 50_000), Service(defaults={"cache_size": 2000})
    written, stored = [], []
    for number, batch in enumerate(np.split(trace, 300)):
        written.append(sum(len(value or b"") for value in service.send(accesses(number, batch)).changes.values()))
        stored.append(sum(len(service.store.entries[key]) for key in service.feed_keys()))
        if number % 140 == 0:
            service.restart()
    assert np.median(written) < 3 * 8 * 2000
    assert 1 <= sum(size > 500_000 for size in written) <= 3
    assert max(stored) < 2 * plan_for(2000).nbytes
    assert service.policy() == expected(trace, 2000)
    service.restart()
    assert service.send({"tenant": "db", "action": "delete"}).policies == [(b"db", None)]
    assert not service.feed_keys()


def test_shadows_that_do_not_fit_in_memory_are_rebuilt(monkeypatch):
    monkeypatch.setattr(feeds, "SHADOW_BYTES", 1)
    trace, service = workloads.phases(30, 4000), Service(defaults={"cache_size": 30})
    for turn, batch in enumerate(np.split(trace, 4)):
        halves = enumerate(np.split(batch, 2))
        service.send(*(accesses(f"{turn}.{half}", pages, tenant) for half, pages in halves for tenant in "ab"))
    assert service.policy("a") == service.policy("b") == expected(trace, 30)


def test_each_reply_shows_the_accesses_up_to_its_own():
    service = Service()
    values = [json.dumps(accesses(id, [1, id], tenant)).encode() for id, tenant in zip((2, 3, 4), "aba", strict=True)]
    result = service.engine.process(
        decode_batch(Inputs([Kind.ACCESSES] * 3, values, [1] * 3, replies={0: 0, 2: 2}), service.engine.config.limits),
        1,
    )
    replies = [json.loads(result.replies[position].body) for position in (0, 2)]
    assert [(reply["accesses"], reply["miss_ratio"]) for reply in replies] == [(2, 1.0), (4, 0.75)]


def test_a_new_size_or_a_reset_starts_afresh_and_a_new_timeout_does_not():
    service = Service()
    service.send(accesses(1, range(50)), configure(dedupe_window=5))
    assert service.policy()["accesses"] == 50
    service.send(accesses(2, range(9)), configure(cache_size=3) | {"force": True}, accesses(3, [1, 2]))
    service.restart()
    service.send(accesses(4, [1]))
    assert service.policy() == expected(np.array([1, 2, 1]), 3)
    service.send({"tenant": "db", "action": "reset"})
    assert (service.policy()["accesses"], len(service.feed_keys())) == (0, 1)


def test_every_kind_of_page_id():
    service = Service()
    service.send(accesses(1, [7, "7", 2**64 - 1, -(2**63), "/a", "/a", "租户"]), accesses(2, []))
    assert service.engine.record("db")["expert_losses"]["LRU"] == 5


@pytest.mark.parametrize(
    ("event", "reason", "word"),
    [
        (accesses(9, [1, 2**64]), "invalid", "pages"),
        (accesses(9, [1, 1.5]), "invalid", "pages"),
        (accesses(9, [1, None]), "invalid", "pages"),
        (accesses(9, [True]), "invalid", "pages"),
        (accesses(9, [1, 2], sizes=[1]), "invalid", "sizes"),
        (accesses(9, [1], sizes=[-1]), "invalid", "sizes"),
        (accesses(9, [1], sizes=[1.5]), "invalid", "sizes"),
        (accesses(9, [1], sizes=[10**16]), "invalid", "sizes"),
        (accesses(9, [1], access_time="noon"), "invalid", "access_time"),
        (configure(policies=["LRU", "LUR"]), "invalid", "choose from FIFO"),
        (configure(policies=[]), "invalid", "policies"),
        (configure(objective="bytes"), "invalid", "budget in bytes"),
        (configure(cache_size=7), "needs_force", "cache_size"),
        (configure(cache_bytes=7), "needs_force", "cache_bytes"),
        (configure(shadow_size=100), "needs_force", "shadow_size"),
        (configure(task="number"), "needs_force", "task"),
        (configure(cache_size=0), "invalid", "cache_size"),
        (configure(cachesize=10), "invalid", "cachesize"),
        (configure(cache_size=10**7, shadow_size=10**7), "limit", "state_bytes"),
    ],
)
def test_a_bad_event_is_rejected_and_changes_nothing(event, reason, word):
    service = Service()
    service.send(accesses(1, [1, 2]))
    ((_, rejection),) = service.send(event, accesses(2, [1])).rejected
    assert json.loads(rejection)["reason"] == reason
    assert word in json.loads(rejection)["detail"]
    assert service.policy() == expected(np.array([1, 2, 1]), 1000)


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(0, 24_000), st.booleans()), max_size=8), st.sampled_from([3000, 100_000]))
def test_with_sizes_restarts_and_batch_cuts_change_nothing(cuts, budget):
    trace, service, start = workloads.phases(budget // 200, 6000), Service(), 0
    sizes = workloads.churned(workloads.sizes_of(trace))
    service.send(configure(cache_bytes=budget, objective="bytes", shadow_size=200))
    for number, (end, restart) in enumerate([*sorted(cuts), (len(trace), True)]):
        service.send(accesses(number, trace[start:end], sizes=sizes[start:end].tolist()))
        start = end
        if restart:
            service.restart()
    policy, record = service.policy(), service.engine.record("db")
    assert policy == expected(trace, budget, 200, sizes=sizes, sized=True, objective="bytes")
    assert (policy["accesses"], policy["sample_rate"] < 1) == (np.count_nonzero(sizes), budget > 3000)
    assert record["loss"] == pytest.approx(policy["byte_miss_ratio"] * sizes.sum())


def test_times_reach_the_policies_of_redis_and_the_journal():
    trace, service, names = workloads.phases(50, 1000), Service(), ["allkeys-lru", "allkeys-lfu"]
    service.send(configure(cache_size=50, policies=names))
    seconds = 1_800_000_000 + 30 * np.arange(40)
    for second, pages in zip(seconds.tolist(), np.split(trace, 40), strict=True):
        service.send(accesses(second, pages, access_time=second))
    service.restart()
    service.send(accesses("last", []))
    assert service.policy() == expected(trace, 50, times=np.repeat(1000 * seconds, 100), policies=names)
    assert service.policy() != expected(trace, 50, policies=names)


def test_a_budget_in_bytes_needs_sizes_and_the_refused_batch_can_be_sent_again():
    service = Service(defaults={"cache_bytes": 100})
    ((_, rejection),) = service.send(accesses(1, [1, 2, 1])).rejected
    assert "need a size" in json.loads(rejection)["detail"]
    service.send(accesses(1, [1, 2, 1], sizes=[60, 50, 60]))
    assert (service.policy()["miss_ratios"]["LRU"], service.policy()["cache_bytes"]) == (1, 100)


def test_without_a_budget_sizes_are_noted_and_still_delete():
    service = Service()
    service.send(accesses(1, [1, 1, 1, 1], sizes=[500, 70, 0, 70]))
    service.restart()
    (finding,) = service.engine.record("db")["health"]
    assert (finding["code"], "cache_bytes" in finding["detail"]) == ("unknown_fields", True)
    assert (service.policy()["accesses"], service.policy()["miss_ratio"]) == (3, 2 / 3)
    service.send(accesses(2, [1, 1], sizes=[1, 0]))
    assert service.engine.record("db")["health"] == []


@pytest.mark.parametrize("budget", [1, 10**9])
def test_a_change_of_candidates_or_objective_keeps_the_shadows(monkeypatch, budget):
    monkeypatch.setattr(feeds, "SHADOW_BYTES", budget)
    trace, service = workloads.phases(30, 1000), Service(defaults={"cache_bytes": 6000, "policies": ["LIRS", "FIFO"]})
    sizes = workloads.sizes_of(trace)
    batches = [accesses(at, trace[at : at + 1000], sizes=sizes[at : at + 1000].tolist()) for at in range(0, 4000, 1000)]
    service.send(batches[0])
    change = configure(policies=["FIFO", "MRU"], objective="bytes", shadow_size=5000)
    assert not service.send(batches[1], change, accesses("a", [], "other"), batches[2]).rejected
    service.restart()
    service.send(batches[3])
    policy, whole = service.policy(), expected(trace, 6000, sizes=sizes, sized=True)
    assert (list(policy["weights"]), policy["objective"], policy["accesses"]) == (["FIFO", "MRU"], "bytes", 4000)
    assert all(policy["byte_miss_ratios"][name] == whole["byte_miss_ratios"][name] for name in ("FIFO", "LRU"))


def test_a_lost_journal_entry_is_noticed():
    service = Service()
    service.send(accesses(1, [1, 2]))
    del service.store.entries[max(service.feed_keys())]
    service.restart()
    with pytest.raises(DamagedStateError):
        service.send(accesses(2, [3]))


def test_a_later_format_is_quarantined(monkeypatch):
    service = Service()
    service.send(accesses(1, [1, 2]))
    monkeypatch.setattr(feeds, "FORMAT", feeds.FORMAT - 1)
    service.restart()
    ((_, rejection),) = service.send(accesses(2, [3])).rejected
    assert (json.loads(rejection)["reason"], "format" in json.loads(rejection)["detail"]) == ("quarantined", True)
