"""The follower's gain over LRU, and the error of sampling.

    python -m benchmarks.paging_accuracy DATA

DATA holds traces/NAME.txt.gz and traces-peers.csv (trace, cache_size, policy, requests, misses), whose rows name the
standard cases. The other groups use sizes, orders and seeds that the selector's constants were not chosen on.
"""

import csv
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from hedgerow.cli.output import print_table
from hedgerow.events.paging import SHADOW_SIZE
from hedgerow.paging.backtest import Backtest
from hedgerow.paging.shadows import Shadows
from hedgerow.paging.traces import read_trace
from tests.support import workloads

DELAY = 1000


def gains(trace, size):
    test = Backtest(size, DELAY)
    test.run(trace)
    tally = test.shadows.total()
    misses = {
        "follower": tally.misses,
        "name only, late": test.tally().misses,
        "best fixed": tally.policies[tally.best],
        "best fixed but LHD": min(count for name, count in tally.policies.items() if name != "LHD"),
        **{name: tally.policies[name] for name in ("S3-FIFO", "LHD")},
        "Belady": test.optimum(),
    }
    return {name: 100 - 100 * count / tally.policies["LRU"] for name, count in misses.items()}


def groups(traces, peers):
    yield "standard", [(name, traces[name], size) for name, size in peers]
    distinct = {name: len(np.unique(trace)) for name, trace in traces.items()}
    sizes = [(name, max(20, int(share * distinct[name]))) for name in traces for share in (0.025, 0.15, 0.5)]
    yield "other sizes", [(name, traces[name], size) for name, size in sizes if (name, size) not in peers]
    random = np.random.default_rng(7)
    orders = [random.choice(sorted(traces), 4, replace=False) for _ in range(6)]
    joined = {"+".join(order): workloads.joined(*(traces[name][:120_000] for name in order)) for order in orders}
    yield "joined", [(name, trace, size) for name, trace in joined.items() for size in (200, 1000, 5000)]
    shapes = [(size, length) for size in (150, 700, 3000) for length in (8, 25, 60)]
    yield "phases", [(f"{n} sizes", workloads.phases(size, n * size, seed=11), size) for size, n in shapes]


def compare(traces, peers, each):
    rows = []
    for group, cases in groups(traces, peers):
        results = {f"{name} at {size}": gains(trace, size) for name, trace, size in cases}
        columns = list(next(iter(results.values())))
        table = np.array([list(result.values()) for result in results.values()])
        if each:
            rows += [[case, *line.round(1)] for case, line in zip(results, table, strict=True)]
        rows += [[f"{group}: mean of {len(cases)}", *table.mean(0).round(2)]]
        rows += [[f"{group}: worst", *table.min(0).round(2)]]
    print_table(["", *columns], rows, "Misses saved against LRU, %")


def sampling_errors(trace, size, shadow_size):
    """In points, for five different samples: each policy's miss ratio, the follower's, and its gain over LRU."""
    full = Shadows(size)
    full.run(trace)
    exact = full.total()
    for salt in range(5):
        scaled = Shadows(size, shadow_size)
        scaled.run(trace + (salt << 50))
        guess = scaled.total()
        by_policy = [abs(guess.policies[name] - exact.policies[name]) / len(trace) for name in exact.policies]
        gain = abs(guess.gain_over_lru - exact.gain_over_lru)
        yield 100 * np.array([np.mean(by_policy), max(by_policy), abs(guess.misses - exact.misses) / len(trace), gain])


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


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--each", is_flag=True, help="Print every case.")
@click.option("--sampled", is_flag=True, help="Measure sampling's error instead.")
def main(data, each, sampled):
    peers = defaultdict(dict)
    for row in csv.DictReader((data / "traces-peers.csv").read_text().splitlines()):
        peers[row["trace"], int(row["cache_size"])][row["policy"]] = int(row["misses"])
    traces = {name: np.concatenate(list(read_trace(data / "traces" / f"{name}.txt.gz"))) for name in dict(list(peers))}
    if sampled:
        sampling(traces, peers)
        return
    compare(traces, peers, each)
    names = ("LeCaR", "ARC", "LIRS", "Cacheus", "S3-FIFO")
    means = [round(100 - 100 * np.mean([case[name] / case["LRU"] for case in peers.values()]), 2) for name in names]
    print_table(["", *names], [["standard: mean", *means]], "The peers' recorded results")


if __name__ == "__main__":
    main()
