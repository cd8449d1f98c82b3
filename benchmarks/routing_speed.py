"""CPU time of a decision and its label from Python, beside Vowpal Wabbit.

    python benchmarks/routing_speed.py DATA

DATA is as for routing_accuracy.py. Both start from a dict of features. Vowpal Wabbit runs its quickest exploration,
epsilon-greedy, in two ways: with a fixed number of actions, and with actions named in each request, as Hedgerow has
them. It is also timed on text that was written beforehand, which leaves out work that Hedgerow's time includes.
"""

import argparse
import random
import time
from pathlib import Path

from routing_accuracy import read_tables

from hedgerow import Predictor

ROWS, REPEATS = 1200, 5


def hedgerow(features, arms, losses):
    router, offered = Predictor(task="choice"), dict.fromkeys(arms, 1)
    for id, (row, lost) in enumerate(zip(features, losses, strict=True)):
        router.learn(id, loss=lost[router.predict(id, offered, features=row)])


def as_text(row):
    return row if isinstance(row, str) else " ".join([f"{name}:{value}" for name, value in row.items() if value])


def workspace(options):
    from vowpalwabbit import Workspace

    return Workspace(options)


def fixed_actions(features, arms, losses):
    peer = workspace(f"--cb_explore {len(arms)} --quiet")
    for row, lost in zip(features, losses, strict=True):
        text = as_text(row)
        chances = peer.predict(f"| {text}")
        arm = random.choices(range(len(arms)), chances)[0]
        peer.learn(f"{arm + 1}:{lost[arms[arm]]}:{chances[arm]} | {text}")


def named_actions(features, arms, losses):
    peer, offered = workspace("--cb_explore_adf -q sa --quiet"), [f"|a {arm}" for arm in arms]
    for row, lost in zip(features, losses, strict=True):
        lines = [f"shared |s {as_text(row)}", *offered]
        chances = peer.predict(lines)
        arm = random.choices(range(len(arms)), chances)[0]
        lines[arm + 1] = f"0:{lost[arms[arm]]}:{chances[arm]} {offered[arm]}"
        peer.learn(lines)


def microseconds(run, *table):
    began = time.process_time()
    run(*table)
    return 1e6 * (time.process_time() - began) / len(table[0])


def main(data):
    for name, features, arms, losses in read_tables(data):
        order = random.Random(0).sample(range(len(features)), min(ROWS, len(features)))
        rows, lost = [features[at] for at in order], [dict(zip(arms, losses[at].tolist(), strict=True)) for at in order]
        runs = {
            "hedgerow": (hedgerow, rows),
            "named actions": (named_actions, rows),
            "fixed actions": (fixed_actions, rows),
            "fixed actions, ready text": (fixed_actions, list(map(as_text, rows))),
        }
        times = [[microseconds(run, given, arms, lost) for run, given in runs.values()] for _ in range(REPEATS)]
        best = list(map(min, zip(*times, strict=True)))
        print(
            f"{name:14}",
            "; ".join(f"{what} {us:.0f} us ({us / best[0]:.1f}x)" for what, us in zip(runs, best, strict=True)),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    main(parser.parse_args().data)
