import asyncio
import copy
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import cachetools
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow import FollowerCache, InputError
from hedgerow.paging.named_follower import BATCH, NamedFollower
from hedgerow.paging.plan import plan_for
from hedgerow.paging.policies import every
from hedgerow.paging.shadows import Shadows
from tests.support import workloads

TRACE = workloads.phases(40, 2000)
NAMES = [policy.name for policy in every()]


def shadows_after(ids, sizes=None, capacity=40, **options):
    shadows = Shadows(plan_for(capacity, sized=sizes is not None, **options))
    shadows.run(ids, sizes)
    return shadows


@pytest.mark.parametrize("key_of", [int, "/page/{}".format, lambda id: (id, None)], ids=["integer", "text", "tuple"])
def test_beside_its_own_shadows_it_misses_as_the_simulation_does(key_of):
    keys, cache, loads = [key_of(id) for id in TRACE.tolist()], FollowerCache(40), []
    for key in keys:
        assert cache.fetch(key, lambda key: loads.append(key) or [key]) == [key]
    shadows = shadows_after(np.array([hash(key) for key in keys]))
    assert (len(loads), cache.misses, cache.policy) == (shadows.total().missed, len(loads), shadows.policy)
    assert (cache.hits + cache.misses, len(cache)) == (len(keys), 40)


@pytest.mark.parametrize("name", NAMES)
def test_told_one_name_it_is_that_policy(name):
    cache = FollowerCache(40, name.lower())
    for key in TRACE.tolist():
        cache.fetch(key, str)
    assert (cache.misses, cache.policy) == (shadows_after(TRACE, policies=[name]).total().policies[name], name)


@pytest.mark.parametrize("policy", [None, "LHD"])
def test_with_sizes_it_keeps_its_budget_and_misses_as_the_simulation_does(policy):
    """It holds more pages than it first has room to track, and then one value takes the place of them all."""
    trace = workloads.skewed(15_000, 30_000, exponent=0.6)
    sizes, names = workloads.sizes_of(trace, median=10), ["LHD"] if policy else ["LHD", "LRU", "ARC"]
    cache = FollowerCache(80_000, policy, getsizeof=int, policies=names)
    for key, size in zip(trace.tolist(), sizes.tolist(), strict=True):
        cache.fetch(key, lambda _, size=size: size)
    assert cache.misses == shadows_after(trace, sizes, 80_000, policies=names).total().missed
    assert len(cache) > 4000
    assert 79_000 < cache.currsize == sum(cache.values()) <= 80_000
    cache["all"] = 80_000
    assert dict(cache.items()) == {"all": 80_000}


@pytest.mark.parametrize("before", [100, 8192, 20_000])
def test_a_new_policy_knows_the_latest_accesses(before):
    """Once it has turned its pages over, the follower is LRU's equal, wherever its ring of accesses stood."""
    trace = workloads.skewed(before, 500)
    follower, lru = NamedFollower(50, "MRU"), NamedFollower(50, "LRU")
    follower.run(trace)
    lru.run(trace)
    follower.obey("LRU")
    latest = np.array([*dict.fromkeys(trace[::-1].tolist())][:50])
    follower.run(latest)
    lru.run(latest)
    gap = follower.misses - lru.misses
    follower.run(trace)
    lru.run(trace)
    assert follower.misses - lru.misses == gap


# -1 and -2 have one hash, and so have 0 and 2**61 - 1.
keys = st.integers(-2, 6) | st.sampled_from(["a", "6", "", b"a", 2**61 - 1, 2**70, (1, "x"), None, 1.5, frozenset()])
operations = st.tuples(st.sampled_from(["set", "set", "set", "get", "pop", "popitem"]), keys, st.integers(1, 6))
switches = st.tuples(st.just("obey"), st.sampled_from(NAMES), st.just(0))


@given(
    st.lists(operations | switches, max_size=120), st.integers(6, 12), st.sampled_from([None, "GDSF"]), st.booleans()
)
def test_it_holds_only_what_it_was_given_and_evicts_only_for_room(steps, size, policy, sized):
    measure = (lambda value: value[1]) if sized else (lambda value: 3)
    cache, model = FollowerCache(size if sized else size // 3, policy, getsizeof=measure if sized else None), {}
    for number, (action, key, weight) in enumerate(steps):
        if action == "set":
            model[key] = number, weight
            had_room, evicted = sum(map(measure, model.values())) <= size, cache.put(key, model[key])
            assert had_room == (evicted is None)
            assert had_room or (model[evicted[0]] == evicted[1] and evicted[0] not in cache)
            model = model if had_room else {kept: model[kept] for kept in cache}
            assert key in model
        elif action == "get":
            assert cache.get(key) == model.get(key)
        elif action == "pop":
            assert cache.pop(key, "none") == model.pop(key, "none")
        elif action == "popitem" and model:
            key, value = cache.popitem()
            assert model.pop(key) == value
        elif action == "obey" and policy:
            cache.obey(key)
        assert cache == model
        assert cache.currsize * (1 if sized else 3) == sum(map(measure, model.values())) <= size


@given(st.lists(operations, max_size=150), st.integers(1, 6))
def test_on_lru_it_is_the_lru_cache_of_cachetools(steps, size):
    ours, theirs = FollowerCache(maxsize=size, policy="LRU"), cachetools.LRUCache(maxsize=size)
    for number, (action, key, _) in enumerate(steps):
        if action == "set":
            ours[key] = theirs[key] = number
        elif action != "popitem":
            assert getattr(ours, action)(key, None) == getattr(theirs, action)(key, None)
        elif theirs:
            assert ours.popitem() == theirs.popitem()
        assert (set(ours), ours.currsize, ours.maxsize) == (set(theirs), theirs.currsize, theirs.maxsize)


@pytest.mark.parametrize("policy", [None, "LRU"])
def test_it_works_under_the_decorators_of_cachetools(policy):
    cache, calls = FollowerCache(10, policy, getsizeof=len), []

    @cachetools.cached(cache, info=True)
    def repeat(text, times=1):
        calls.append(text)
        return text * times

    assert [repeat("a"), repeat("a"), repeat("b", times=3), repeat("b", times=3)] == ["a", "a", "bbb", "bbb"]
    assert repeat("c", 11) == repeat("c", 11)  # Too large to keep.
    assert (calls, repeat.cache_info()[:2], cache.currsize) == (list("abcc"), (2, 4), 4)
    repeat.cache_clear()
    assert not cache


def test_its_own_decorator_tells_functions_apart_and_takes_coroutines():
    cache, calls = FollowerCache(10), []
    double, negate = cache.memoize(lambda x, y=0: calls.append(x) or 2 * x + y), cache.memoize(lambda x: -x)

    @cache.memoize
    async def later(x):
        calls.append("later")
        return x

    assert (double(1), double(1), negate(1), double(1, y=1), double(1, y=1)) == (2, 2, -1, 3, 3)
    assert (asyncio.run(later(5)), asyncio.run(later(5))) == (5, 5)
    assert (calls, later.__name__, later.cache is cache) == ([1, 1, "later"], "later", True)


def test_values_expire_and_leave_their_room():
    now = [-10]  # An expiry time may be 0.
    cache = FollowerCache(2, "LRU", ttl=10, timer=lambda: now[0])
    cache["a"] = 1
    now[0] = -5
    cache["b"] = 2
    assert cache["a"] == 1
    now[0] = 0
    assert (cache.get("a"), cache.put("c", 3), "a" in cache, dict(cache.items())) == (
        None,
        None,
        False,
        {"b": 2, "c": 3},
    )
    cache["b"] = 4
    now[0] = 7
    assert cache["b"] == 4
    now[0] = 10
    for use in (cache.__getitem__, cache.__delitem__):
        with pytest.raises(KeyError):
            use("b")
    assert (len(cache), cache.currsize) == (0, 0)


def test_a_copy_is_apart_from_it():
    cache = FollowerCache(3, "ARC")
    cache.update(a=1, b=2)
    for twin in (copy.copy(cache), copy.deepcopy(cache)):
        twin["c"] = 3
        assert (twin, twin.policy, len(cache)) == ({"a": 1, "b": 2, "c": 3}, "ARC", 2)


@pytest.mark.parametrize("getsizeof", [None, len])
def test_threads_share_it_while_the_policy_changes(getsizeof):
    cache = FollowerCache(40, "LRU", getsizeof=getsizeof)

    def read(part):
        return all(cache.fetch(key, str) == str(key) for key in part.tolist())

    with ThreadPoolExecutor(3) as pool:
        readers = pool.map(read, np.split(TRACE, 4))
        for name in NAMES * 2:
            cache.obey(name)
        assert all(readers)
    assert 0 < cache.currsize == sum(map(getsizeof or bool, cache.values())) <= 40


def test_faults_leave_it_as_it_was():
    cache = FollowerCache(3, "LRU", getsizeof=float)
    cache.put("a", 1.5)
    with pytest.raises(ZeroDivisionError):
        cache.fetch(0, lambda key: 1 / key)
    with pytest.raises(TypeError, match="unhashable"):
        cache[[1]] = 1
    for size, message in [(4, "too large"), (-1, "at least 0"), ("nan", "at least 0")]:
        with pytest.raises(ValueError, match=message):
            cache["a"] = size
    with pytest.raises(InputError, match="choose from FIFO"):
        cache.obey("RANDOM")
    for size in (0, float("inf")):
        with pytest.raises(InputError, match="size: it is a finite"):
            FollowerCache(size)
    with pytest.raises(InputError, match="picks its own"):
        FollowerCache(1).obey("LRU")
    assert (cache.fetch("a", pytest.fail), cache.fetch(9, int), cache.currsize, cache.misses) == (1.5, 9, 2, 1)


@pytest.mark.parametrize("policy", [None, "GDSF"])
def test_a_hit_that_another_thread_reports_late_does_no_harm(policy):
    """A profiler stands in for the other thread, between finding a value and reporting its hit."""
    cache, meanwhile = FollowerCache(10, policy, getsizeof=len), []
    for change in (lambda: cache.discard("a"), lambda: cache.update(a="longer")):
        cache["a"] = "x"
        meanwhile.append(change)
        sys.setprofile(lambda frame, event, _: event == "c_return" and meanwhile and meanwhile.pop()())
        found = cache.get("a")
        sys.setprofile(None)
        assert (found, meanwhile) == ("x", [])
        for key in range(30):
            cache[key] = "abc"
            assert cache[key] == "abc"
            assert cache.currsize == sum(map(len, cache.values())) <= 10
        assert len(cache) >= 2


@pytest.mark.parametrize("policy", [None, "LRU", "ARC"])
@pytest.mark.parametrize("refill", [False, True])
def test_a_late_hit_does_no_harm_without_sizes_or_expiry(policy, refill):
    """A value is finalised between its replacement and the report of that access."""
    cache = FollowerCache(3, policy)

    class Leaves:
        def __del__(self):
            del cache["a"]
            cache.update({"d": 0} if refill else {})

    cache.update(a=Leaves(), b=0, c=0)
    cache["a"] = 0
    for key in range(30):
        cache[key] = key
        assert cache[key] == key
        assert 2 <= cache.currsize == len(cache) <= 3
    assert len(cache) == 3


@pytest.mark.parametrize("hits", range(BATCH - 4, BATCH + 1))
def test_a_store_comes_after_all_earlier_hits_however_many_wait(hits):
    cache = FollowerCache(2, "LRU")
    cache.update(a=1, b=2)
    assert [cache[key] for key in "b" * (hits - 1) + "a"][-1] == 1
    assert (cache.put("c", 3), cache.hits, cache.misses) == (("b", 2), hits, 3)


class Key:
    """Its hash says little."""

    def __init__(self, number):
        self.number = number

    def __hash__(self):
        return self.number % 3

    def __eq__(self, other):
        return self.number == other.number


def test_keys_that_share_hashes_are_evicted_as_any_others_are():
    ours, theirs = FollowerCache(10, "LRU"), cachetools.LRUCache(10)
    for turn, number in enumerate(workloads.skewed(2000, 40).tolist()):
        for cache in (ours, theirs):
            cache.pop(Key(number), None) if turn % 7 == 0 else cache.setdefault(Key(number), turn)
        assert set(ours) == set(theirs)


@pytest.mark.parametrize("options", [{}, {"ttl": 100}, {"getsizeof": bool}], ids=["plain", "ttl", "sized"])
def test_it_lets_go_of_what_it_no_longer_holds(options):
    cache, alive = FollowerCache(5, "ARC", **options), weakref.WeakValueDictionary()
    for number in range(50):
        alive["key", number] = key = Key(number)
        alive["value", number] = cache[key] = Key(number)
    del key
    assert sorted(number for _, number in alive) == sorted(2 * [key.number for key in cache])
    cache.clear()
    assert not alive
    alive["last"] = cache["last"] = Key(0)
    del cache
    assert not alive


def test_a_deletion_that_fails_changes_nothing():
    cache = FollowerCache(2, "LRU")
    cache.update(a=1, b=2)
    for key, error in [("c", KeyError), ([], TypeError)]:
        with pytest.raises(error):
            del cache[key]
    assert (cache.put("c", 3), cache.hits, cache.misses) == (("a", 1), 0, 3)


@pytest.mark.parametrize("policy", [None, "LRU"])
@pytest.mark.parametrize("getsizeof", [None, bool])
def test_the_finaliser_of_a_victim_may_use_the_cache(policy, getsizeof):
    cache = FollowerCache(3, policy, getsizeof=getsizeof, policies=["LRU"])

    class Successor:
        def __del__(self):
            cache["later"] = len(cache)

    cache.update(a=Successor(), b=1, c=1, d=1)
    assert (set(cache), cache.currsize) == ({"c", "d", "later"}, 3)


def test_an_interrupt_leaves_it_within_its_size(monkeypatch):
    cache, serve, interrupts = FollowerCache(10), Shadows.serve, [KeyboardInterrupt]

    def interrupted(*arguments):
        if interrupts:
            raise interrupts.pop()
        return serve(*arguments)

    monkeypatch.setattr(Shadows, "serve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cache.update(dict.fromkeys(range(11)))
    cache.update(dict.fromkeys(range(11, 30)))
    assert len(cache) == 10


@pytest.mark.parametrize("policy", [None, "LRU"])
@pytest.mark.parametrize("calls", range(1, 8))
def test_an_interrupt_inside_a_key_is_raised_and_loses_nothing(policy, calls):
    """It comes at one of the calls of a key's methods that an eviction makes."""
    cache, left = FollowerCache(2, policy, policies=["LRU"]), []

    class Interrupted(Key):
        def __getattribute__(self, name):
            if left and not left.pop():
                raise KeyboardInterrupt
            return super().__getattribute__(name)

    cache.update({Interrupted(0): 0, Interrupted(3): 3})
    left += [False] + [True] * calls
    with pytest.raises(KeyboardInterrupt):
        cache.put(Interrupted(1), 1)
    assert sorted(cache.values()) == [1, 3]


@pytest.mark.parametrize("options", [{}, {"ttl": 100}, {"getsizeof": bool}], ids=["plain", "ttl", "sized"])
def test_threads_that_store_and_delete_leave_no_value_beyond_eviction(options):
    cache, interval = FollowerCache(8, "LRU", **options), sys.getswitchinterval()

    def work(seed):
        for number, action in np.random.default_rng(seed).integers([12, 4], size=(1500, 2)).tolist():
            with suppress(KeyError):
                assert (cache.__getitem__, cache.__delitem__, store, store)[action](Key(number)) in (None, number + 1)

    def store(key):
        cache[key] = key.number + 1

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert len(cache) <= 8
    cache.update(dict.fromkeys(map(Key, range(100, 108)), 1))
    assert {key.number for key in cache} == set(range(100, 108))
