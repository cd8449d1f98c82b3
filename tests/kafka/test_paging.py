"""The policy feed through real workers."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hedgerow.paging.plan import plan_for
from hedgerow.paging.records import records
from hedgerow.paging.shadows import Shadows
from tests.support import workloads
from tests.support.deployment import until

SIZES = {"tiny": 30, "medium": 1500, "sampled": 20_000, "sized": 4000}
BUDGET = 800_000  # Of the tenant with sizes.
SHADOW_SIZE = 2000  # Large enough that a snapshot is stored in parts.


@pytest.mark.slow
def test_shadows_survive_kills_a_lost_disk_and_a_rebalance_exactly(site):
    tables = "".join(f"[tenants.{name}]\ncache_size = {size}\n" for name, size in SIZES.items())
    site.configure(f"[defaults]\nshadow_size = {SHADOW_SIZE}\n{tables}cache_bytes = {BUDGET}\n")
    traces = {name: workloads.phases(size, 100_000) for name, size in SIZES.items()}
    batches = {name: np.split(trace, 100) for name, trace in traces.items()}
    sizes = workloads.churned(workloads.sizes_of(traces["sized"]))

    def send(start, end):
        for number in range(max(start - 3, 0), end):  # The first few are repeats.
            for name in SIZES:
                more = {"sizes": np.split(sizes, 100)[number].tolist()} if name == "sized" else {}
                site.send("accesses", {"tenant": name, "id": number, "pages": batches[name][number].tolist(), **more})
        site.flush()

    def kill_at_work(worker, start, end):
        """Kill it as soon as it has committed some of these batches."""
        before = site.ends("policies")
        send(start, start + 1)
        until(lambda: site.ends("policies") != before, "the worker to take accesses", pause=0.01)
        send(start + 1, end)
        worker.kill()

    first = site.worker().start().ready()
    send(0, 25)
    site.drain()
    kill_at_work(first, 25, 45)
    first.start().ready()
    site.drain()
    kill_at_work(first, 45, 65)
    site.worker().start().ready()  # With no data but the changelog.
    send(65, 80)
    site.worker().start().ready()
    until(lambda: sorted(site.assignments()) == [2, 2], "the partitions to be shared")
    send(80, 100)
    site.drain()

    latest, regret = site.latest("policies"), site.latest("regret")
    for name, trace in traces.items():
        sized = name == "sized"
        shadows = Shadows(plan_for(BUDGET if sized else SIZES[name], SHADOW_SIZE, sized=sized))
        shadows.run(trace, sizes if sized else None)
        assert latest[name] == {"tenant": name, "time": latest[name]["time"], **records(shadows)[0]}
        assert (regret[name]["loss"], regret[name]["duplicates"]) == (shadows.total().missed, 18)
    assert site.read("rejected") == []


@pytest.mark.slow
def test_the_example_follower_beats_lru(site):
    site.worker().start().ready()
    example = Path(__file__).parents[2] / "examples" / "kafka_follower.py"
    command = [sys.executable, example, site.broker, "--prefix", site.prefix]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    assert "accesses: " in printed
    assert int(re.search(r"(-?\d+)% fewer", printed)[1]) > 10
