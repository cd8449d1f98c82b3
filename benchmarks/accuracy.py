"""The accuracy of a learner: its mean square loss over that of the best peer for each set, at delays 0 and 20.

    python benchmarks/accuracy.py [DATA] [--learner auto] [--check-peers]

DATA holds experts/*.csv and experts-peers.csv, the measured losses of opera, poold and River on them. The further
sets of accuracy_sets.py and accuracy_real_sets.py are always run, against the rules of accuracy_peers.py. The best peer
is chosen for each set and delay in hindsight. "Moved" is the most that the loss changes when the set is rescaled by 1e6
or 1e-6, or its columns are reversed or shuffled.
"""

import csv
import warnings
from pathlib import Path

import accuracy_peers
import accuracy_real_sets
import accuracy_sets
import click
import numpy as np

from hedgerow import Predictor
from hedgerow.cli.output import print_table, progress

DELAYS = (0, 20)


def measured_sets(data):
    """(name, table, each peer's loss by delay) for the sets of the data folder."""
    peers = {}
    for row in csv.DictReader((data / "experts-peers.csv").read_text().splitlines()):
        if row["method"].startswith(("opera", "poold", "river")):
            losses = peers.setdefault(row["dataset"], {}).setdefault(int(row["delay"]), {})
            losses[row["method"]] = float(row["mean_loss"])
    for name, losses in peers.items():
        yield name, np.loadtxt(data / "experts" / f"{name}.csv", delimiter=",", skiprows=1), losses


def built_sets(makers):
    with progress("Building sets and running peers", len(makers)) as advance:
        for name, make in makers.items():
            with warnings.catch_warnings(action="ignore"):
                table = make()
            yield name, table, accuracy_peers.mean_losses(table, DELAYS)
            advance(1)


def mean_loss(learner, table, delay):
    return np.mean((Predictor(learner).run(table[:, :-1], table[:, -1], delay=delay) - table[:, -1]) ** 2)


def judge(learner, table, peers):
    """Its loss over the best peer's and over the best expert's at each delay, and the percentage that it moved."""
    losses = [mean_loss(learner, table, delay) for delay in DELAYS]
    best_expert = np.mean((table[:, :-1] - table[:, -1:]) ** 2, axis=0).min()
    experts = np.arange(table.shape[1] - 1)
    variants = [(table * scale, scale) for scale in (1e6, 1e-6)]
    variants += [
        (table[:, [*order, -1]], 1) for order in (experts[::-1], np.random.default_rng(0).permutation(experts))
    ]
    moved = max(
        abs(mean_loss(learner, variant, delay) / scale**2 / loss - 1)
        for variant, scale in variants
        for delay, loss in zip(DELAYS, losses, strict=True)
    )
    over_peer = [loss / min(peers[delay].values()) for delay, loss in zip(DELAYS, losses, strict=True)]
    return [*over_peer, *(losses / best_expert), 100 * moved]


def report(title, learner, sets):
    sets = list(sets)
    figures = {name: judge(learner, table, peers) for name, table, peers in sets}
    table = np.array(list(figures.values()))
    figures["geometric mean"] = [*np.exp(np.log(table[:, :-1]).mean(axis=0)), None]
    figures |= {"median": np.median(table, axis=0), "worst": table.max(axis=0)}
    columns = [f"over best {rival}, delay {delay}" for rival in ("peer", "expert") for delay in DELAYS]
    lines = [[name, *(value if value is None else f"{value:.3f}" for value in row)] for name, row in figures.items()]
    print_table(["set", *columns, "moved, %"], lines, f"{learner} on {title}")
    for delay in DELAYS:
        cases = [(mean_loss(learner, table, delay), peers[delay]) for _, table, peers in sets]
        ratios = {peer: np.exp(np.mean([np.log(own / peers[peer]) for own, peers in cases])) for peer in cases[0][1]}
        rival = max(ratios, key=ratios.get)
        click.echo(f"At delay {delay}, over the best one peer for all these sets, {rival}: {ratios[rival]:.3f}")


def compare_peers(sets):
    ratios = {}
    for name, table, measured in sets:
        for delay, losses in accuracy_peers.mean_losses(table, DELAYS).items():
            ratios[f"{name}, delay {delay}"] = {peer: loss / measured[delay][peer] for peer, loss in losses.items()}
    lines = [[case, *(f"{ratio:.3f}" for ratio in row.values())] for case, row in ratios.items()]
    print_table(["set", *next(iter(ratios.values()))], lines, "The rules' losses over the real packages'")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path), required=False)
@click.option("--learner", default="auto")
@click.option("--check-peers", is_flag=True, help="Only compare accuracy_peers.py with the measured peers of DATA.")
def main(data, learner, check_peers):
    if check_peers:
        if not data:
            raise click.UsageError("--check-peers needs DATA")
        compare_peers(measured_sets(data))
        return
    if data:
        report("the measured sets", learner, measured_sets(data))
    for kind, sets in (("mixed", accuracy_sets), ("real", accuracy_real_sets)):
        report(f"the {kind} development sets", learner, built_sets(sets.DEVELOPMENT))
        report(f"the {kind} held-out sets", learner, built_sets(sets.HELD_OUT))


if __name__ == "__main__":
    main()
