"""`hedgerow replay` beside a River EWARegressor loop, as whole processes, and its memory on a long file.

python benchmarks/replay.py [--rows 1000000] [--experts 3 16 64]
python benchmarks/replay.py --memory [--rows 10000000]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPLAY = [sys.executable, "-m", "hedgerow", "replay"]
RIVER = [sys.executable, str(Path(__file__).with_name("replay_river.py"))]
BLOCK = 50_000


def write_table(path, rows, experts, live=False):
    """Forecasts of a chance, whose errors change places. A ``live`` table has 100 tenants, ids and late labels."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    random = np.random.default_rng(0)
    with open(path, "wb") as file:
        for start in range(0, rows, BLOCK):
            row = np.arange(start, min(start + BLOCK, rows))
            truth, spread = random.random(len(row)), random.uniform(0.02, 0.2, experts)
            columns = {f"m{i}": (truth + random.normal(0, spread[i], len(row))).round(4) for i in range(experts)}
            columns["label"] = truth.round(4)
            if live:
                asked = 1_700_000_000 + row
                late = asked + random.integers(1, 100_000, len(row))
                columns |= {"tenant": row % 100, "id": row, "time": asked, "label_time": late}
            pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=not start))


def make(path, rows, experts, live=False):
    """In another process, as a child's peak memory starts from its parent's."""
    code = f"import runpy; runpy.run_path({__file__!r})['write_table']({str(path)!r}, {rows}, {experts}, {live})"
    subprocess.run([sys.executable, "-c", code], check=True)


def measure(command, rounds=None):
    """CPU seconds, wall seconds and peak megabytes. With ``rounds``, it checks that every row was learned."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status or (rounds and sum(json.loads(line)["rounds"] for line in output.splitlines()) != rounds):
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024


def speed(path, rows, widths):
    print("rows, experts | replay --json: CPU s, wall s | with oracles: CPU s | River: CPU s, wall s | CPU ratios")
    for count, experts in [(1000, widths[0]), *((rows, width) for width in widths)]:
        make(path, count, experts)
        ours, full = measure([*REPLAY, path, "--json"], count), measure([*REPLAY, path])
        peer = measure([*RIVER, path], count)
        print(
            f"{count:>9,} {experts:>3} | {ours[0]:.2f} {ours[1]:.2f} | {full[0]:.2f} | {peer[0]:.2f} {peer[1]:.2f} | "
            f"{peer[0] / ours[0]:.1f}x, {peer[0] / full[0]:.1f}x",
            flush=True,
        )


def memory(path, rows, experts):
    for live in (False, True):
        for count in (rows // 10, rows):
            make(path, count, experts, live)
            cpu, _, peak = measure([*REPLAY, path, "--json", "--oracles"], count)
            kind = "100 tenants, ids, late labels" if live else "one tenant"
            print(f"{count:>11,} rows, {kind}: {cpu:.1f} CPU s, peak {peak:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--experts", type=int, nargs="+", default=[3, 16, 64])
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "table.csv"))
        make(path, 100, 3)
        measure([*REPLAY, path])  # It compiles the kernels, if they are not cached.
        if options.memory:
            memory(path, options.rows or 10_000_000, options.experts[0])
        else:
            speed(path, options.rows or 1_000_000, options.experts)


if __name__ == "__main__":
    main()
