import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from hedgerow.paging import backtest as paging
from hedgerow.paging.backtest import Backtest
from hedgerow.paging.follower import NamedFollower
from hedgerow.paging.traces import read_trace
from tests.support import workloads

DATA = Path(__file__).parents[2] / "shared" / "data"
TRACE = workloads.phases(200, 8000)


def result_of(trace, *arguments, parts=1):
    test = Backtest(*arguments)
    for part in np.array_split(trace, parts):
        test.run(part)
    return test.result()


@pytest.mark.parametrize("arguments", [(200, 0), (200, 700), (200, 700, 100)])
def test_blocks_change_nothing(arguments):
    assert result_of(TRACE, *arguments, parts=137) == result_of(TRACE, *arguments)


def test_a_late_follower_hears_each_name_that_many_accesses_late():
    test, follower = Backtest(200, 700), NamedFollower(200)
    test.run(TRACE)
    arrivals = {accesses + 700: policy for accesses, policy in test.switches}
    for time in range(0, len(TRACE), 4):
        follower.obey(arrivals.get(time, follower.policy))
        follower.run(TRACE[time : time + 4])
    assert test.tally().misses == follower.misses != test.shadows.total().misses
    never = result_of(TRACE, 200, len(TRACE))
    assert never["misses"] == never["policies"]["S3-FIFO"]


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
        test = Backtest(size, 1000)
        for ids in read_trace(DATA / "traces" / f"{name}.txt.gz"):
            test.run(ids)
        cases[name, size] = theirs, test.result(), test.shadows.total().gain_over_lru
    return cases


def test_misses_agree_with_libcachesim(real):
    for case, (theirs, result, _) in real.items():
        for name in ("FIFO", "LRU", "CLOCK", "SIEVE", "2Q", "ARC", "S3-FIFO", "Belady"):
            assert result["policies"][name] == theirs[name], (case, name)
        # libCacheSim departs from the paper on a hit outside the stack, which matters most in the smallest caches.
        assert result["policies"]["LIRS"] == pytest.approx(theirs["LIRS"], rel=0.014 if case == ("gcc", 28) else 0.01)


def test_the_follower_beats_lru_on_real_traces(real):
    gains = [gain for _, _, gain in real.values()]
    assert np.mean(gains) >= 0.112
    assert min(gains) >= -0.01
    assert np.mean([result["gain_over_lru"] for _, result, _ in real.values()]) >= 0.10
