from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow import FollowerCache, InputError
from hedgerow.paging.follower import NamedFollower
from hedgerow.paging.pages import page_ids
from hedgerow.paging.policies import NAMES
from hedgerow.paging.shadows import Shadows
from tests.support import workloads

TRACE = workloads.phases(40, 2000)


def shadows_after(ids):
    shadows = Shadows(40)
    shadows.run(ids)
    return shadows


@pytest.mark.parametrize("spell", [int, "/page/{}".format], ids=["integers", "strings"])
def test_beside_its_own_shadows_it_misses_as_the_simulation_does(spell):
    keys, cache, loads = [spell(id) for id in TRACE.tolist()], FollowerCache(40), []
    for key in keys:
        assert cache.fetch(key, lambda key: loads.append(key) or [key]) == [key]
    shadows = shadows_after(page_ids(keys))
    assert (len(loads), cache.misses, cache.policy) == (shadows.total().misses, len(loads), shadows.policy)
    assert (cache.hits + cache.misses, len(cache)) == (len(keys), 40)


@pytest.mark.parametrize("name", NAMES)
def test_told_one_name_it_is_that_policy(name):
    cache = FollowerCache(40, name.lower())
    for key in TRACE.tolist():
        cache.fetch(key, str)
    assert (cache.misses, cache.policy) == (shadows_after(TRACE).total().policies[name], name)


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


keys = st.integers(-2, 9) | st.sampled_from(["a", "b", "7", "", 2**64 - 1])
steps = st.tuples(st.sampled_from(["put", "put", "get", "discard"]), keys) | st.tuples(
    st.just("obey"), st.sampled_from(NAMES)
)


@given(st.lists(steps, max_size=120), st.integers(1, 5), st.sampled_from([None, "ARC"]))
def test_it_holds_just_what_it_was_given_and_has_not_returned(steps, size, policy):
    cache, model = FollowerCache(size, policy), {}
    for value, (action, key) in enumerate(steps):
        if action == "put":
            if evicted := cache.put(key, value):
                assert model.pop(evicted[0]) == evicted[1]
            model[key] = value
        elif action == "get":
            assert cache.get(key) == model.get(key)
        elif action == "discard":
            cache.discard(key)
            model.pop(key, None)
        elif policy:
            cache.obey(key)
        assert len(cache) == len(model) <= size
        assert all(key in cache for key in model)


def test_threads_share_it_while_the_policy_changes():
    cache = FollowerCache(40, "LRU")

    def read(part):
        return all(cache.fetch(key, str) == str(key) for key in part.tolist())

    with ThreadPoolExecutor(3) as pool:
        readers = pool.map(read, np.split(TRACE, 4))
        for name in NAMES * 3:
            cache.obey(name)
        assert all(readers)
    assert len(cache) == 40


def test_faults_leave_it_as_it_was():
    cache = FollowerCache(1, "LRU")
    cache.put("a", None)
    with pytest.raises(ZeroDivisionError):
        cache.fetch(0, lambda key: 1 / key)
    with pytest.raises(InputError, match="64-bit"):
        cache.put((1, 2), "value")
    with pytest.raises(InputError, match="choose from FIFO"):
        cache.obey("RANDOM")
    with pytest.raises(InputError, match="picks its own"):
        FollowerCache(1).obey("LRU")
    assert (cache.fetch("a", pytest.fail), cache.policy, cache.misses) == (None, "LRU", 1)
