import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.paging import cache as c
from hedgerow.paging import snapshots, state
from hedgerow.paging.belady import next_uses, optimal_misses
from hedgerow.paging.pages import accesses_of
from hedgerow.paging.policies import every, named
from hedgerow.paging.policy import runner
from hedgerow.paging.state import CacheState
from tests.support import workloads

each_policy = pytest.mark.parametrize("policy", every(), ids=lambda policy: policy.name)
traces = st.lists(st.integers(0, 24), min_size=1, max_size=300).map(lambda ids: accesses_of(np.array(ids)))
sizes = st.integers(1, 12)


def changes_of(cache, accesses):
    """Each change as the access's number, its victim or None, and whether the page was admitted."""
    cache.reserve(len(accesses))
    log, cache.head["logged"] = np.zeros(2 * len(accesses) + cache.head["resident"], c.CHANGE), 0
    runner(cache.policy, cache.sized)(cache.words, accesses, 0, len(accesses), log)
    assert cache.head["used"] <= cache.head["nodes"]
    return [
        (at, victim if evicts else None, admits) for victim, at, evicts, admits in log[: cache.head["logged"]].tolist()
    ]


def victims_of(policy, size, accesses):
    return [victim for _, victim, _ in changes_of(CacheState(policy, size), accesses) if victim is not None]


def assert_is_a_cache(cache, accesses):
    """It misses just the pages that it lacks, evicts only for room, and never ends an access over its capacity."""
    changes, capacity, held, misses, missed_bytes = changes_of(cache, accesses)[::-1], cache.head["capacity"], {}, 0, 0
    for now, (page, size, _) in enumerate(accesses.tolist()):
        missed, admitted = size > 0 and held.get(page) != size, False
        misses, missed_bytes = misses + missed, missed_bytes + missed * size
        while changes and changes[-1][0] == now:
            _, victim, admits = changes.pop()
            if victim is not None:
                stale = victim == page and held[page] != size
                assert stale or (missed and sum(held.values()) + size * (not admitted) > capacity)
                del held[victim]
            if admits:
                held[page], admitted = size, True
        assert admitted == (missed and size <= capacity)
        assert held.get(page, size) == size
        assert sum(held.values()) <= capacity
    assert (cache.head["misses"], cache.head["missed_bytes"]) == (misses, missed_bytes)
    assert sorted(held.items()) == sorted(access[:2] for access in cache.contents().tolist())
    return misses


@each_policy
@settings(max_examples=25)
@given(traces, sizes)
def test_it_is_a_cache_and_no_better_than_belady(policy, accesses, size):
    misses = assert_is_a_cache(CacheState(policy, size), accesses)
    assert misses >= optimal_misses(next_uses(accesses["page"].copy()), size)


@each_policy
@pytest.mark.parametrize(
    ("capacity", "sized"), [(1, True), (9, True), (700, True), (20_000, True), (1, False), (2, False), (60, False)]
)
def test_it_keeps_its_budget_as_pages_change_size_go_and_outgrow_it(policy, capacity, sized):
    trace = workloads.phases(20, 700)
    sizes = workloads.churned(workloads.sizes_of(trace, median=3 if capacity < 10 else 100))
    assert_is_a_cache(CacheState(policy, capacity, sized), accesses_of(trace, sizes, sized=sized))


@each_policy
@pytest.mark.parametrize(("capacity", "sized"), [(1, False), (7, False), (250, False), (400_000, True)])
def test_it_resumes_from_a_save_however_it_has_grown(policy, capacity, sized):
    trace = workloads.phases(1000 if sized else max(capacity, 3), 5000)
    accesses = accesses_of(trace, workloads.churned(workloads.sizes_of(trace)), 1 + 50 * np.arange(len(trace)), sized)
    whole, cache, misses = CacheState(policy, capacity, sized), CacheState(policy, capacity, sized), 0
    for part in np.array_split(accesses, 7):
        misses += cache.run(part)
        saved, cache = cache.save(), CacheState(policy, capacity, sized)
        cache.load(saved)
    whole.reserve(len(accesses))
    assert misses == whole.run(accesses)
    assert snapshots.encode(cache.save()) == snapshots.encode(whole.save())


@each_policy
def test_no_result_depends_on_the_hash(policy, monkeypatch):
    accesses = accesses_of(workloads.phases(20, 500))
    usual = victims_of(policy, 20, accesses)
    monkeypatch.setattr(state, "_SCRAMBLE", 0)  # One chain for all pages.
    assert victims_of(policy, 20, accesses) == usual


RANKS = {  # By each resident page's times of use, and the lowest goes.
    "FIFO": lambda uses: uses[0],
    "LRU": lambda uses: uses[-1],
    "MRU": lambda uses: -uses[-1],
    "LFU": lambda uses: (min(len(uses), 256), uses[-1]),
}


@pytest.mark.parametrize("name", RANKS)
@given(traces, sizes)
def test_the_simple_policies_match_their_definitions(name, accesses, size):
    uses, expected = {}, []
    for time, page in enumerate(accesses["page"].tolist()):
        if page not in uses and len(uses) == size:
            expected.append(min(uses, key=lambda held: RANKS[name](uses[held])))
            del uses[expected[-1]]
        uses.setdefault(page, []).append(time)
    assert victims_of(named(name), size, accesses) == expected


@pytest.mark.parametrize(("name", "theirs"), [("LRU", "LRU"), ("FIFO", "FIFO"), ("GDSF", "GDSF")])
@pytest.mark.parametrize("capacity", [3000, 60_000])
def test_with_sizes_it_agrees_with_libcachesim(name, theirs, capacity):
    libcachesim = pytest.importorskip("libcachesim")
    trace = workloads.phases(300, 4000) + 1
    sizes = workloads.sizes_of(trace)
    peer, request, missed = getattr(libcachesim, theirs)(capacity, hashpower=14), libcachesim.Request(), []
    for request.obj_id, request.obj_size in zip(trace.tolist(), sizes.tolist(), strict=True):
        missed.append(not peer.get(request))
    cache = CacheState(named(name), capacity, sized=True)
    changes_of(cache, accesses_of(trace, sizes))
    assert (cache.head["misses"], cache.head["missed_bytes"]) == (sum(missed), sizes[missed].sum())


@pytest.mark.parametrize(
    ("name", "trace", "victims"),
    [
        ("CLOCK", "abcadef", "bca"),
        ("SIEVE", "abcadef", "bcd"),
        ("NRU", "abcdbef", "acd"),
        ("2Q", "abcdaefg", "abcde"),
        ("ARC", "abcadefg", "bcde"),
        ("LIRS", "abcdedf", "cdea"),
        ("S3-FIFO", "abcdefe", "adef"),
        ("W-TinyLFU", "abcdeeef", "cda"),
        ("GDSF", "abcadefg", "bcda"),
    ],
)
def test_worked_examples_with_three_slots(name, trace, victims):
    accesses = accesses_of(np.array([*trace.encode()]))
    letters = dict(zip(accesses["page"].tolist(), trace, strict=True))
    assert "".join(map(letters.get, victims_of(named(name), 3, accesses))) == victims


@pytest.mark.parametrize("trace", [workloads.loop(50_000, 300), workloads.drifting(50_000, 150)], ids=["loop", "drift"])
def test_lhd_learns_opposite_rules(trace):
    misses = {name: CacheState(named(name), 200).run(accesses_of(trace)) for name in ("LHD", "LRU", "MRU")}
    assert misses["LHD"] < 1.1 * min(misses["LRU"], misses["MRU"])


def test_lhd_favours_small_pages_only_if_misses_are_what_counts():
    trace = workloads.skewed(60_000, 8000)
    accesses, caches = accesses_of(trace, workloads.sizes_of(trace)), []
    for saves_bytes in (False, True):
        caches.append(CacheState(named("LHD"), 100_000, True, saves_bytes))
        changes_of(caches[-1], accesses)
    assert caches[0].head["misses"] < 0.9 * caches[1].head["misses"]
    assert caches[1].head["missed_bytes"] < 0.95 * caches[0].head["missed_bytes"]


def test_redis_counters_fade_only_as_time_passes():
    accesses = accesses_of(workloads.joined(workloads.skewed(20_000, 100), workloads.drifting(20_000, 20)))
    timeless = CacheState(named("allkeys-lfu"), 100).run(accesses)
    accesses["time"] = 1 + 100 * np.arange(len(accesses))
    assert CacheState(named("allkeys-lfu"), 100).run(accesses) < timeless / 2


@given(traces, sizes)
def test_belady_matches_a_literal_search(accesses, size):
    future, held, misses = accesses["page"].tolist(), set(), 0
    while future:
        page = future.pop(0)
        if page not in held and len(held) == size:
            held.remove(max(held, key=lambda other: [*future, other].index(other)))
        misses += page not in held
        held.add(page)
    assert optimal_misses(next_uses(accesses["page"].copy()), size) == misses
