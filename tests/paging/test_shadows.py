from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.errors import InputError
from hedgerow.paging import cache as c
from hedgerow.paging import snapshots
from hedgerow.paging.pages import accesses_of
from hedgerow.paging.plan import plan_for
from hedgerow.paging.policy import runner
from hedgerow.paging.shadows import Shadows
from hedgerow.paging.state import CacheState
from tests.support import workloads


def after(trace, *arguments, sizes=None, **options):
    shadows = Shadows(plan_for(*arguments, sized=sizes is not None, **options))
    shadows.run(trace, sizes)
    return shadows


def stored(shadows):
    return snapshots.encode(snapshots.save(shadows))


@settings(max_examples=20)
@given(
    st.lists(st.integers(0, 12_000), max_size=5),
    st.sampled_from([(1, None, False), (9, None, False), (600, 100, False), (3000, None, True), (150_000, 100, True)]),
)
def test_batches_and_saves_change_nothing(cuts, case):
    capacity, shadow_size, sized = case
    plan = plan_for(capacity, shadow_size, sized=sized)
    trace, shadows, whole = (
        workloads.phases(max(capacity // (200 if sized else 1), 3), 3000),
        Shadows(plan),
        Shadows(plan),
    )
    sizes = workloads.churned(workloads.sizes_of(trace))
    for part in zip(np.split(trace, sorted(cuts)), np.split(sizes, sorted(cuts)), strict=True):
        shadows.run(*part)
        shadows = snapshots.load(plan, snapshots.decode(stored(shadows)))
    whole.run(trace, sizes)
    assert stored(shadows) == stored(whole)
    assert (whole.rate < 1) == (shadow_size is not None)


@pytest.mark.parametrize(("capacity", "sized"), [(5, False), (40, False), (6000, True)])
def test_the_follower_is_a_real_cache_that_evicts_only_what_its_leader_dropped(capacity, sized):
    """The same rule in plain Python, one access at a time, with no running ahead."""
    trace = workloads.phases(30 if sized else capacity, 1000)
    sizes = workloads.churned(workloads.sizes_of(trace))
    shadows = Shadows(plan_for(capacity, sized=sized))
    leader, switches = shadows.policy, dict(shadows.run(trace, sizes))
    assert len(switches) >= 2
    guides = {
        it.name: CacheState(it, capacity, sized)
        for it in shadows.plan.candidates
        if it.name in {leader, *switches.values()}
    }
    contents, accesses, log = (
        {name: set() for name in guides},
        accesses_of(trace, sizes, sized=sized),
        np.zeros(999, c.CHANGE),
    )
    queues, size_of, misses = {True: [], False: []}, {}, 0  # By whether the guide holds the page. The first goes first.
    for time, (page, size, _) in enumerate(accesses.tolist()):
        if time in switches:
            leader, both = switches[time], queues[False] + queues[True]
            queues = {kept: [p for p in both if (p in contents[leader]) == kept] for kept in (True, False)}
        for name, guide in guides.items():
            guide.reserve(1)
            guide.head["logged"] = 0
            runner(guide.policy, sized)(guide.words, accesses, time, time + 1, log)
            for victim, _, evicts, admits in log[: guide.head["logged"]].tolist():
                contents[name] = contents[name] - ({victim} if evicts else set()) | ({page} if admits else set())
                if evicts and name == leader and victim in size_of:
                    queues = {kept: [p for p in queue if p != victim] for kept, queue in queues.items()}
                    queues[False].insert(0, victim)
        queues = {kept: [p for p in queue if p != page] for kept, queue in queues.items()}
        hit = size_of.pop(page, None) == size
        misses += size > 0 and not hit
        if hit or page in contents[leader]:
            while sum(size_of.values()) + size > capacity:
                del size_of[queues[False].pop(0)]
            size_of[page] = size
            queues[page in contents[leader]].append(page)
    assert shadows.total().missed == misses
    assert size_of == dict(access[:2] for access in shadows.follower.contents().tolist())


def test_it_tracks_phases_and_beats_every_policy_that_does_not_learn():
    tally = after(workloads.phases(500, 100_000, seed=3), 500).total()
    assert tally.missed < 1.01 * tally.policies.pop("LHD")
    assert tally.missed < 0.9 * min(tally.policies.values())


def test_with_fewer_candidates_it_beats_each_of_them():
    trace = workloads.joined(workloads.loop(50_000, 700), workloads.drifting(50_000, 100))
    shadows = after(trace, 500, policies=["mru", "FIFO", "LFU"])
    tally = shadows.total()
    assert tally.missed < 0.9 * min(tally.policies.values())
    assert (list(shadows.weights), list(tally.policies)) == (["FIFO", "LFU", "MRU"], ["FIFO", "LFU", "MRU", "LRU"])
    assert shadows.nbytes < Shadows(plan_for(500)).nbytes / 2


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
    assert shadows.total().missed < 1.02 * min(shadows.total().policies.values()) + 3 * 500  # Its start may be wrong.
    assert shadows.total().gain_over_lru > -0.01
    assert shadows.switches < 25
    assert sum(shadows.weights.values()) == pytest.approx(1)


@pytest.mark.parametrize("size", [300, 3000])
@pytest.mark.parametrize("epochs", [8, 30])
@pytest.mark.parametrize("reach", [0.2, 0.5, 1])
def test_it_loses_little_on_a_short_trace_that_suits_lru(size, epochs, reach):
    trace = workloads.drifting(epochs * size, reach * size, seed=9, pace=0.3)
    tally = after(trace, size).total()
    assert tally.missed - tally.policies["LRU"] < size / 2
    assert epochs < 30 or tally.gain_over_lru > -0.05


def test_a_policy_that_does_not_adapt_does_not_lead_on_a_slight_edge():
    """LFU is best while popularity stands still, and far the worst once it moves."""
    trace = workloads.joined(workloads.skewed(60_000, 5000), workloads.drifting(60_000, 100))
    shadows = Shadows(plan_for(500))
    assert not {"LFU", "SIEVE"} & {switch.policy for switch in shadows.run(trace)}
    assert shadows.total().gain_over_lru > 0.05


def test_one_burst_of_hits_does_not_move_the_leader():
    """A loop has been won. Then a scan is read twice, which only recency catches."""
    loop, scan = workloads.loop(6000, 1200), np.arange(5000, 5800)
    shadows = after(loop, 1000, policies=["LIRS", "LRU"])
    assert shadows.run(np.concatenate([scan, scan])) == []
    assert shadows.weights["LRU"] > 100 * shadows.weights["LIRS"]


@pytest.mark.parametrize("objective", ["misses", "bytes"])
def test_with_sizes_it_saves_what_the_objective_names(objective):
    trace = workloads.skewed(100_000, 20_000, seed=2)
    shadows = after(trace, 200_000, sizes=workloads.sizes_of(trace), objective=objective)
    tally = shadows.total()
    assert tally == shadows.total(objective)
    assert tally.missed < 1.03 * min(tally.policies.values())
    assert tally.gain_over_lru > (0.25 if objective == "misses" else 0.12)
    assert shadows.follower.head["held"] <= 200_000


@pytest.mark.parametrize("sized", [False, True])
def test_the_curve_is_lru_at_other_sizes(sized):
    trace = workloads.skewed(40_000, 6000)
    sizes, capacity = (workloads.churned(workloads.sizes_of(trace)), 80_000) if sized else (None, 400)
    for measure in ["misses", "bytes"][: 1 + sized]:
        curve = after(trace, capacity, sizes=sizes, policies=["FIFO"]).total(measure).curve
        assert list(curve) == [capacity // 4, capacity // 2, capacity, 2 * capacity, 4 * capacity]
        for size, ratio in curve.items():
            lru = after(trace, size, sizes=sizes, policies=["LRU"]).total(measure)
            assert ratio == pytest.approx(lru.missed / lru.requested, abs=0.005 if sized else 1e-12)
    assert list(after(trace, 1).total().curve) == [1, 2, 4]


def test_recent_figures_forget_an_old_phase():
    shadows = after(workloads.joined(np.arange(50_000), workloads.loop(50_000, 20)), 100)
    recent = shadows.total(recent=True)
    assert shadows.total().policies["LRU"] == 50_020
    assert (recent.policies["LRU"], recent.missed, recent.curve[25]) == (0, 0, 0)
    assert 2900 < recent.requested < 3300
    young = after(np.arange(1000), 100)
    assert young.total(recent=True) == young.total()


def test_switches_are_dated_and_each_names_another_policy():
    shadows = Shadows(plan_for(50))
    switches = shadows.run(workloads.phases(50, 4000))
    assert (len(switches), switches[-1].policy) == (shadows.switches, shadows.policy)
    assert all(a.served < b.served and a.policy != b.policy for a, b in pairwise(switches))


@pytest.mark.parametrize("sized", [False, True])
def test_sampling_estimates_the_full_shadows(sized):
    trace = workloads.phases(20_000, 150_000)
    sizes, capacity = (workloads.sizes_of(trace, spread=0.5), 2_000_000) if sized else (None, 20_000)
    full, shadows = (
        after(trace, capacity, sizes=sizes).total(),
        after(trace, capacity, 3000 if sized else 2000, sizes=sizes),
    )
    scaled = shadows.total()
    assert scaled.requested == full.requested
    assert scaled.policies == pytest.approx(full.policies, abs=(0.045 if sized else 0.025) * len(trace))
    assert scaled.curve == pytest.approx(full.curve, abs=0.03)
    assert scaled.gain_over_lru == pytest.approx(full.gain_over_lru, abs=0.05 if sized else 0.03)
    assert shadows.nbytes <= 1.5 * shadows.plan.nbytes


def test_memory_follows_the_cache_size_and_sampling_caps_it():
    assert len(stored(after(np.arange(200_000), 100))) < plan_for(100).nbytes < 500_000
    assert plan_for(1_000_000).nbytes < 1400 * 1_000_000
    assert Shadows(plan_for(10**10, 1000)).nbytes == plan_for(1000).nbytes
    tiny_pages = after(np.arange(1_000_000), 10**12, 4000, sizes=np.ones(1_000_000, int))
    assert tiny_pages.nbytes < 1.5 * tiny_pages.plan.nbytes
    assert tiny_pages.total().missed == pytest.approx(1_000_000, rel=0.05)


@pytest.mark.parametrize("size", [0, -1, 10**9])
def test_a_size_that_cannot_be_simulated_is_refused(size):
    with pytest.raises(InputError, match="holds 1 to"):
        plan_for(size)
