import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.paging import cache as c
from hedgerow.paging.belady import next_uses, optimal_misses
from hedgerow.paging.pages import sample
from hedgerow.paging.policies import NAMES, POLICIES, number_of
from tests.support import workloads

each_policy = pytest.mark.parametrize("policy", POLICIES, ids=NAMES)
traces = st.lists(st.integers(0, 24), min_size=1, max_size=300).map(lambda ids: sample(np.array(ids)))
sizes = st.integers(1, 12)


def misses_of(policy, state, pages):
    """Each miss as its page and its victim."""
    log, before = np.zeros(len(pages), c.MISS), c.header(state)["misses"]
    policy.run(state, pages, log)
    return log[: c.header(state)["misses"] - before].tolist()


def assert_is_a_cache(pages, size, misses):
    """It misses just the pages that it lacks, and evicts one that it holds just when it is full."""
    held, misses = set(), iter(misses)
    for page in pages.tolist():
        if page not in held:
            missed, victim = next(misses)
            assert missed == page
            assert victim in held if len(held) == size else victim == page
            held = held - {victim} | {page}
    assert next(misses, None) is None


@each_policy
@settings(max_examples=60)
@given(traces, sizes)
def test_it_is_a_cache_and_no_better_than_belady(policy, pages, size):
    misses = misses_of(policy, c.start(policy.shape, size), pages)
    assert_is_a_cache(pages, size, misses)
    assert len(misses) >= optimal_misses(next_uses(pages), size)


@each_policy
@pytest.mark.parametrize("size", [1, 2, 7, 250])
def test_it_stays_in_its_memory_and_resumes_from_a_save(policy, size):
    pages = sample(workloads.phases(max(size, 3), 5000))
    whole = c.start(policy.shape, size)
    misses = misses_of(policy, whole, pages)
    assert_is_a_cache(pages, size, misses)
    assert c.header(whole)["used"] <= c.header(whole)["nodes"]

    state, resumed = c.start(policy.shape, size), []
    for part in np.array_split(pages, 7):
        resumed += misses_of(policy, state, part)
        saved, state = c.save(state), c.start(policy.shape, size)
        assert c.load(state, saved) == len(saved)
    assert resumed == misses
    assert c.save(state).tobytes() == c.save(whole).tobytes()


@each_policy
def test_no_result_depends_on_the_hash(policy, monkeypatch):
    pages = sample(workloads.phases(20, 500))
    usual = misses_of(policy, c.start(policy.shape, 20), pages)
    monkeypatch.setattr(c, "_SCRAMBLE", 0)  # One chain for all pages.
    assert misses_of(policy, c.start(policy.shape, 20), pages) == usual


RANKS = {  # By each resident page's times of use, and the lowest goes.
    "FIFO": lambda uses: uses[0],
    "LRU": lambda uses: uses[-1],
    "MRU": lambda uses: -uses[-1],
    "LFU": lambda uses: (min(len(uses), 256), uses[-1]),
}


@pytest.mark.parametrize("name", RANKS)
@given(traces, sizes)
def test_the_simple_policies_match_their_definitions(name, pages, size):
    uses, expected = {}, []
    for time, page in enumerate(pages.tolist()):
        if page not in uses:
            victim = min(uses, key=lambda held: RANKS[name](uses[held])) if len(uses) == size else page
            uses.pop(victim, None)
            expected.append((page, victim))
        uses.setdefault(page, []).append(time)
    policy = POLICIES[number_of(name)]
    assert misses_of(policy, c.start(policy.shape, size), pages) == expected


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
    ],
)
def test_worked_examples_with_three_slots(name, trace, victims):
    pages, policy = sample(np.array([*trace.encode()])), POLICIES[number_of(name)]
    letters = dict(zip(pages.tolist(), trace, strict=True))
    misses = misses_of(policy, c.start(policy.shape, 3), pages)
    assert "".join(letters[victim] for page, victim in misses if victim != page) == victims


@pytest.mark.parametrize("trace", [workloads.loop(50_000, 300), workloads.drifting(50_000, 150)], ids=["loop", "drift"])
def test_lhd_learns_opposite_rules(trace):
    misses = {
        policy.name: len(misses_of(policy, c.start(policy.shape, 200), sample(trace)))
        for policy in map(POLICIES.__getitem__, map(number_of, ("LHD", "LRU", "MRU")))
    }
    assert misses["LHD"] < 1.1 * min(misses["LRU"], misses["MRU"])


@given(traces, sizes)
def test_belady_matches_a_literal_search(pages, size):
    future, held, misses = pages.tolist(), set(), 0
    while future:
        page = future.pop(0)
        if page not in held and len(held) == size:
            held.remove(max(held, key=lambda other: [*future, other].index(other)))
        misses += page not in held
        held.add(page)
    assert optimal_misses(next_uses(pages), size) == misses
