import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from hedgerow.paging import backtest as paging
from hedgerow.paging.backtest import Backtest
from hedgerow.paging.named_follower import NamedFollower
from hedgerow.paging.plan import plan_for
from hedgerow.paging.traces import Reading, read_trace
from tests.support import workloads

DATA = Path(__file__).parents[3] / "shared" / "data"
TRACE = workloads.phases(200, 8000)


def result_of(trace, capacity, delay=0, shadow_size=None, sized=False, parts=1):
    test = Backtest(plan_for(capacity, shadow_size, sized=sized), delay)
    for ids, sizes in zip(*(np.array_split(it, parts) for it in (trace, workloads.sizes_of(trace))), strict=True):
        test.run(ids, sizes)
    return test.result()


@pytest.mark.parametrize(
    "arguments", [(200, 0), (200, 700), (200, 700, 100), (400_000, 700, None, True), (80_000, 700, 100, True)]
)
def test_blocks_change_nothing(arguments):
    assert result_of(TRACE, *arguments, parts=137) == result_of(TRACE, *arguments)


def test_a_late_follower_hears_each_name_that_many_accesses_late():
    test, follower = Backtest(plan_for(200), 700), NamedFollower(200, "LIRS")
    test.run(TRACE)
    arrivals = {accesses + 700: policy for accesses, policy in test.switches}
    for time in range(0, len(TRACE), 4):
        follower.obey(arrivals.get(time, follower.policy))
        follower.run(TRACE[time : time + 4])
    assert test.tally().missed == follower.misses != test.shadows.total().missed
    never = result_of(TRACE, 200, len(TRACE))
    assert never["misses"] == never["policies"]["LIRS"]


def test_a_late_follower_is_scaled_down_with_the_shadows():
    never = result_of(TRACE, 80_000, 100 * len(TRACE), 100, sized=True)
    assert never["sample_rate"] < 0.2
    assert never["misses"] == pytest.approx(never["policies"]["LHD"], rel=0.01)
    assert never["missed_bytes"] == pytest.approx(never["policies_missed_bytes"]["LHD"], rel=0.01)


def test_a_trace_too_long_to_keep_goes_without_belady(monkeypatch):
    monkeypatch.setattr(paging, "FORESIGHT", 1000)
    result = result_of(TRACE, 200, parts=100)
    assert "Belady" not in result["policies"]
    assert sum(result["shares"].values()) == pytest.approx(1)


@pytest.fixture(scope="module")
def real():
    """For each trace and size: libCacheSim's misses, our result with a delay of 1,000, and the gain with none."""
    if not (DATA / "traces-peers.csv").exists():
        pytest.skip("the real traces are not here")
    peers, cases = defaultdict(dict), {}
    for row in csv.DictReader((DATA / "traces-peers.csv").read_text().splitlines()):
        peers[row["trace"], int(row["cache_size"])][row["policy"]] = int(row["misses"])
    for (name, size), theirs in peers.items():
        test = Backtest(plan_for(size), 1000)
        for block in read_trace(DATA / "traces" / f"{name}.txt.gz"):
            test.run(*block)
        cases[name, size] = theirs, test.result(), test.shadows.total().gain_over_lru
    return cases


@pytest.mark.slow
def test_misses_agree_with_libcachesim(real):
    for case, (theirs, result, _) in real.items():
        for name in ("FIFO", "LRU", "CLOCK", "SIEVE", "2Q", "ARC", "S3-FIFO", "Belady"):
            assert result["policies"][name] == theirs[name], (case, name)
        # libCacheSim departs from the paper on a hit outside the stack, which matters most in the smallest caches.
        assert result["policies"]["LIRS"] == pytest.approx(theirs["LIRS"], rel=0.014 if case == ("gcc", 28) else 0.01)


@pytest.mark.slow
def test_the_follower_beats_lru_on_real_traces(real):
    gains = [gain for _, _, gain in real.values()]
    assert np.mean(gains) >= 0.12
    assert min(gains) >= -0.02
    assert np.mean([result["gain_over_lru"] for _, result, _ in real.values()]) >= 0.11


@pytest.mark.slow
@pytest.mark.parametrize(("objective", "least"), [("misses", 0.118), ("bytes", 0.07)])
def test_real_traces_with_sizes(objective, least):
    if not (DATA / "sized-traces-peers.csv").exists():
        pytest.skip("the real traces are not here")
    rows, results = list(csv.DictReader((DATA / "sized-traces-peers.csv").read_text().splitlines())), {}
    for name, budget in {(row["trace"], row["cache_bytes"]) for row in rows}:
        test = Backtest(plan_for(int(budget), sized=True, objective=objective))
        for block in read_trace(DATA / "sized-traces" / f"{name}.csv.gz", Reading(sized=True)):
            test.run(*block)
        results[name, budget] = test.result()
    for row in rows:
        if row["policy"] in ("LRU", "FIFO", "GDSF"):
            result = results[row["trace"], row["cache_bytes"]]
            assert result["policies"][row["policy"]] == int(row["misses"])
            assert result["policies_missed_bytes"][row["policy"]] == int(row["missed_bytes"])
    gains = [result["gain_over_lru"] for result in results.values()]
    assert np.mean(gains) >= least
    assert min(gains) >= 0
