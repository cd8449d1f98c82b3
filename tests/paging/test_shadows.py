from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.errors import InputError
from hedgerow.paging import cache as c
from hedgerow.paging.pages import sample
from hedgerow.paging.policies import FIRST, NAMES, POLICIES
from hedgerow.paging.shadows import Shadows, bytes_for
from tests.support import workloads


def after(trace, *sizes):
    shadows = Shadows(*sizes)
    shadows.run(trace)
    return shadows


@settings(max_examples=25)
@given(st.lists(st.integers(0, 12_000), max_size=12), st.sampled_from([(1,), (9,), (130,), (600, 100)]))
def test_batches_and_saves_change_nothing(cuts, sizes):
    trace, shadows = workloads.phases(max(sizes[0], 3), 3000), Shadows(*sizes)
    for part in np.split(trace, sorted(cuts)):
        shadows.run(part)
        saved, shadows = shadows.save(), Shadows(*sizes)
        shadows.load(saved)
    assert shadows.save() == after(trace, *sizes).save()


@pytest.mark.parametrize("size", [5, 60])
def test_the_follower_is_a_real_cache_that_evicts_what_its_leader_dropped_first(size):
    """The same rule in plain Python, one access at a time, with no running ahead."""
    trace, shadows = workloads.phases(size, 1500), Shadows(size)
    switches = dict(shadows.run(trace))
    assert len(switches) > 3
    states, contents = [c.start(policy.shape, size) for policy in POLICIES], {name: set() for name in NAMES}
    leader, held, dropped, misses = FIRST, [], [], 0
    for time, page in enumerate(sample(trace).tolist()):
        if time in switches:
            leader, both = switches[time], dropped + held
            held, dropped = ([p for p in both if (p in contents[leader]) == kept] for kept in (True, False))
        for policy, state in zip(POLICIES, states, strict=True):
            log = np.array([(page, page)], c.MISS)
            policy.run(state, np.array([page]), log)
            contents[policy.name] = contents[policy.name] - {log[0]["victim"]} | {page}
        dropped += [p for p in held if p not in contents[leader]]
        if page not in held + dropped:
            misses += 1
            dropped = dropped[len({*held, *dropped}) == size :]
        held, dropped = (
            [p for p in held if p != page and p in contents[leader]] + [page],
            [p for p in dropped if p != page],
        )
        assert len(held + dropped) <= size
    assert shadows.total().misses == misses


def test_it_tracks_phases_and_beats_every_fixed_policy():
    tally = after(workloads.phases(500, 100_000, seed=3), 500).total()
    assert tally.misses < min(tally.policies.values())


@pytest.mark.parametrize(
    "trace",
    [
        workloads.loop(100_000, 700),
        workloads.skewed(100_000, 10_000, seed=5),
        workloads.drifting(100_000, 200, seed=5),
        workloads.scanned(100_000, 2000, seed=5),
    ],
    ids=["loop", "skewed", "drifting", "scanned"],
)
def test_on_a_steady_workload_it_is_near_the_best_and_seldom_switches(trace):
    shadows = after(trace, 500)
    assert shadows.total().misses < 1.02 * min(shadows.total().policies.values()) + 3 * 500  # Its start may be wrong.
    assert shadows.total().gain_over_lru > -0.01
    assert shadows.switches < 25
    assert sum(shadows.weights.values()) == pytest.approx(1)


def test_one_burst_of_hits_does_not_move_the_leader():
    """A scan is read twice, which only recency catches."""
    old, scan = np.arange(1000), np.arange(5000, 5800)
    shadows = after(np.concatenate([old, scan, scan]), 1000)
    assert shadows.weights["LRU"] > 100 * shadows.weights[FIRST]
    assert shadows.policy == FIRST


def test_recent_figures_forget_an_old_phase():
    shadows = after(workloads.joined(np.arange(50_000), workloads.loop(50_000, 20)), 100)
    recent = shadows.recent()
    assert shadows.total().policies["LRU"] == 50_020
    assert (recent.policies["LRU"], recent.misses) == (0, 0)
    assert 2900 < recent.accesses < 3300
    young = after(np.arange(1000), 100)
    assert young.recent() == young.total()


def test_switches_are_dated_and_each_names_another_policy():
    shadows = Shadows(50)
    switches = shadows.run(workloads.phases(50, 4000))
    assert (len(switches), switches[-1].policy) == (shadows.switches, shadows.policy)
    assert all(a.accesses < b.accesses and a.policy != b.policy for a, b in pairwise(switches))


def test_sampling_estimates_the_full_shadows():
    trace = workloads.phases(20_000, 150_000)
    full, scaled = after(trace, 20_000).total(), after(trace, 20_000, 2000).total()
    assert scaled.accesses == full.accesses
    assert scaled.policies == pytest.approx(full.policies, abs=0.025 * len(trace))
    assert scaled.gain_over_lru == pytest.approx(full.gain_over_lru, abs=0.03)


def test_memory_follows_the_cache_size_and_sampling_caps_it():
    assert len(after(np.arange(200_000), 100).save()) < bytes_for(100) < 200_000
    assert bytes_for(1_000_000) < 1100 * 1_000_000
    assert Shadows(10**10, 1000).nbytes == bytes_for(1000)


@pytest.mark.parametrize("size", [0, -1, 10**9])
def test_a_size_that_cannot_be_simulated_is_refused(size):
    with pytest.raises(InputError, match="holds 1 to"):
        Shadows(size)
