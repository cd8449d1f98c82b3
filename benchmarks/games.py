"""CPU time to reach the default gap, against the time that HiGHS takes to solve the game exactly.

python -m benchmarks.games [--size 2000] [--methods highs-ipm highs-ds] [--limit SECONDS]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from hedgerow import solve_game
from tests.support.linear_program import game_value


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def time_command(payoffs):
    """The whole of ``hedgerow game``: starting, reading the file and solving."""
    with tempfile.TemporaryDirectory() as folder:
        path, (rows, columns) = Path(folder, "game.csv"), payoffs.shape
        header = ",".join(["", *(f"c{j}" for j in range(columns))])
        np.savetxt(path, np.c_[np.arange(rows), payoffs], "%.8g", ",", header=header, comments="")
        subprocess.run([sys.executable, "-m", "hedgerow", "game", path, "--json"], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2000)
    parser.add_argument("--methods", nargs="*", default=["highs-ipm"])
    parser.add_argument("--limit", type=float, default=600, help="Stop HiGHS after this many seconds.")
    options = parser.parse_args()
    payoffs = np.random.default_rng(0).random((options.size, options.size))
    solve_game([[0, 1], [2, 0]])  # Load the kernels.
    found, ours = timed(solve_game, payoffs)
    print(f"solve_game     {ours:8.2f} s  value {found.value:.6f}, gap {found.gap:.2g}, {found.rounds} rounds")
    print(f"hedgerow game  {time_command(payoffs):8.2f} s", flush=True)
    for method in options.methods:
        value, theirs = timed(game_value, payoffs, method, time_limit=options.limit)
        outcome = "stopped unsolved: over" if value is None else f"value {value:.6f}:"
        print(f"{method:14} {theirs:8.2f} s  {outcome} {theirs / ours:.0f} times as long", flush=True)


if __name__ == "__main__":
    main()
