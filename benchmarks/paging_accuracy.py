"""The follower's gain over LRU, and the error of sampling.

    python -m benchmarks.paging_accuracy DATA

DATA holds traces/NAME.txt.gz and traces-peers.csv (trace, cache_size, policy, requests, misses), whose rows name the
standard cases. For --sized it holds sized-traces/NAME.csv.gz (id, size) and sized-traces-peers.csv (trace, cache_bytes,
policy, misses, missed_bytes).
"""

import csv
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from hedgerow.cli.output import print_table
from hedgerow.events.paging import SHADOW_SIZE
from hedgerow.paging.backtest import Backtest
from hedgerow.paging.plan import plan_for
from hedgerow.paging.shadows import Shadows
from hedgerow.paging.traces import Reading, read_trace
from tests.support import workloads

DELAY = 1000


def gains(trace, size, sizes=None, objective="misses"):
    test = Backtest(plan_for(size, sized=sizes is not None, objective=objective, with_curve=False), DELAY)
    test.run(trace, sizes)
    tally = test.shadows.total()
    missed = {
        "follower": tally.missed,
        "name only, late": test.tally().missed,
        "best fixed": tally.policies[tally.best],
        **{name: tally.policies[name] for name in ("S3-FIFO", "LHD")},
        **({"Belady": test.optimum()} if sizes is None else {"GDSF": tally.policies["GDSF"]}),
    }
    return {name: 100 - 100 * count / tally.policies["LRU"] for name, count in missed.items()}


def groups(traces, peers):
    yield "standard", [(name, traces[name], size) for name, size in peers]
    distinct = {name: len(np.unique(trace)) for name, trace in traces.items()}
    for group, shares in {"other sizes": (0.025, 0.15, 0.5), "further sizes": (0.05, 0.2, 0.4, 0.65)}.items():
        sizes = [(name, max(20, int(share * distinct[name]))) for name in traces for share in shares]
        yield group, [(name, traces[name], size) for name, size in sizes if (name, size) not in peers]
    random = np.random.default_rng(7)
    orders = [random.choice(sorted(traces), 4, replace=False) for _ in range(6)]
    joined = {"+".join(order): workloads.joined(*(traces[name][:120_000] for name in order)) for order in orders}
    yield "joined", [(name, trace, size) for name, trace in joined.items() for size in (200, 1000, 5000)]
    shapes = [(size, length) for size in (150, 700, 3000) for length in (8, 25, 60)]
    yield "phases", [(f"{n} sizes", workloads.phases(size, n * size, seed=11), size) for size, n in shapes]


def sized_groups(data, traces, peers):
    """The traces that have sizes, and then the others with made-up sizes, in caches of 1% and 10% of all pages."""
    real = {name: whole(data / "sized-traces" / f"{name}.csv.gz", sized=True) for name, _ in peers}
    made_up = {name: (trace, workloads.sizes_of(trace, median=4000)) for name, trace in traces.items()}
    footprints = {name: sizes[np.unique(ids, return_index=True)[1]].sum() for name, (ids, sizes) in made_up.items()}
    others = [(name, int(share * footprints[name])) for name in made_up for share in (0.01, 0.1)]
    for objective in ("misses", "bytes"):
        for group, known, cases in (("real sizes", real, peers), ("made-up sizes", made_up, others)):
            yield (
                f"{objective}, {group}",
                [(name, known[name][0], size, known[name][1], objective) for name, size in cases],
            )


def compare(groups, each):
    rows = []
    for group, cases in groups:
        results = {f"{name} at {case[1]}": gains(*case) for name, *case in cases}
        columns = list(next(iter(results.values())))
        table = np.array([list(result.values()) for result in results.values()])
        if each:
            rows += [[case, *line.round(1)] for case, line in zip(results, table, strict=True)]
        rows += [[f"{group}: mean of {len(results)}", *table.mean(0).round(2)]]
        rows += [[f"{group}: worst", *table.min(0).round(2)]]
    print_table(["", *columns], rows, "Saved against LRU, %")


def total(trace, size, shadow_size=None):
    shadows = Shadows(plan_for(size, shadow_size, with_curve=False))
    shadows.run(trace)
    return shadows.total()


def sampling_errors(trace, size, shadow_size):
    """In points, for five different samples: each policy's miss ratio, the follower's, and its gain over LRU."""
    exact = total(trace, size)
    for salt in range(5):
        guess = total(trace + (salt << 50), size, shadow_size)
        by_policy = [abs(guess.policies[name] - exact.policies[name]) / len(trace) for name in exact.policies]
        gain = abs(guess.gain_over_lru - exact.gain_over_lru)
        yield 100 * np.array([np.mean(by_policy), max(by_policy), abs(guess.missed - exact.missed) / len(trace), gain])


def sampling(traces, peers):
    real = [(traces[name], size) for name, size in peers if size >= 20_000]
    large = [(workloads.phases(1_000_000, 4_000_000), 1_000_000)]
    rows = []
    for name, cases, shadow_size in (("real", real, 1024), ("real", real, 8192), ("phases", large, SHADOW_SIZE)):
        errors = np.array([error for case in cases for error in sampling_errors(*case, shadow_size)])
        cells = [f"{mean:.2f} ({most:.2f})" for mean, most in zip(errors.mean(0), errors.max(0), strict=True)]
        rows.append([f"{name}: {', '.join(str(size) for _, size in cases)}", shadow_size, *cells])
    columns = ["Cache sizes", "Shadow size", "Mean policy", "Worst policy", "Follower", "Gain over LRU"]
    print_table(columns, rows, "Sampling's error in points: mean (largest)")


def whole(path, sized=False):
    """A trace's ids, and its sizes if they are wanted."""
    columns = zip(*read_trace(path, Reading(sized=sized)), strict=True)
    return [np.concatenate(next(columns)) for _ in range(1 + sized)]


def recorded(path, size, count):
    peers = defaultdict(dict)
    for row in csv.DictReader(path.read_text().splitlines()):
        peers[row["trace"], int(row[size])][row["policy"]] = int(row[count])
    return peers


def print_peers(title, peers, names):
    saved = [[100 - 100 * case[name] / case["LRU"] for name in names] for case in peers.values()]
    best = np.mean(
        [100 - 100 * min(n for k, n in case.items() if k != "Belady") / case["LRU"] for case in peers.values()]
    )
    print_table(
        ["", *names, "best fixed"], [[title, *np.mean(saved, 0).round(2), round(best, 2)]], "libcachesim, as recorded"
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--each", is_flag=True, help="Print every case.")
@click.option("--sized", is_flag=True, help="Measure caches with a budget in bytes instead.")
@click.option("--sampled", is_flag=True, help="Measure sampling's error instead.")
def main(data, each, sized, sampled):
    peers = recorded(data / "traces-peers.csv", "cache_size", "misses")
    traces = {name: whole(data / "traces" / f"{name}.txt.gz")[0] for name in dict(list(peers))}
    if sampled:
        sampling(traces, peers)
    elif sized:
        peers = {
            count: recorded(data / "sized-traces-peers.csv", "cache_bytes", count)
            for count in ("misses", "missed_bytes")
        }
        compare(sized_groups(data, traces, peers["misses"]), each)
        for count, cases in peers.items():
            print_peers(count, cases, ("ARC", "S3FIFO", "GDSF", "LHD"))
    else:
        compare(groups(traces, peers), each)
        print_peers("standard", peers, ("LeCaR", "ARC", "LIRS", "Cacheus", "S3-FIFO"))


if __name__ == "__main__":
    main()
