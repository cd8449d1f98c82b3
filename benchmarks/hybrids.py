"""Each hybrid against randomized weighted majority, over the orders in which the same labelled points can come.

    python benchmarks/hybrids.py [--plot docs/images/hybrids.png] [--kind intervals]

It tries all 40,320 orders of 8 points and 100 random orders of 1,000, with the horizon set to that length. Mistakes
are expected ones, so that no draw blurs them. The command fails if a regret exceeds its bound.
"""

import itertools
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from hedgerow.cli.output import json_option, print_json, print_table, progress
from hedgerow.events.config import Limits
from hedgerow.events.inputs import Label, Question
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import kernel
from hedgerow.model import steps
from hedgerow.model.accounts import STANDING, STANDING_WORDS, take_stock
from hedgerow.model.layout import copy, scratch_room, ticket_room
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label
from hedgerow.model.plan import plan_for

BASELINE = "randomized-weighted-majority"
LEARNERS = [BASELINE, "consistent-wm", "halving-wm", "soa-wm"]
CUTS = {"thresholds": {8: 9, 1000: 126}, "intervals": {8: 9, 1000: 21}}


class Row(NamedTuple):
    points: int
    labels: str
    learner: str
    mean_mistakes: float
    worst_mistakes: float
    least_regret: float
    mean_regret: float
    worst_regret: float
    bound: float
    beats_baseline: float  # The share of the orders on which it made fewer mistakes.


def labellings(kind, points):
    """Labels of the points 0, 1, ...: a hypothesis's own, those with an eighth flipped, and 0 and 1 in turn."""
    x = np.arange(points)
    truth = (x >= 0.6 * points) if kind == "thresholds" else (x >= 0.25 * points) & (x < 0.6 * points)
    return {
        "realizable": truth,
        "noisy": truth ^ (x % 8 == 1 if kind == "thresholds" else x % 8 == 6),
        "alternating": x % 2 == 0,
    }


@kernel
def play_orders(plan, fresh, questions, outcomes, orders, ticket, scratch):
    """For each order, from a fresh state: the expected mistakes, the regret and the bound."""
    results, state = np.empty((3, len(orders))), fresh.copy()
    for place, order in enumerate(orders):
        copy(fresh, state, 0)
        for x in order:
            steps.ask(plan, state, questions[x], 1.0, ticket, scratch, 0, x)
            steps.tell(plan, state, ticket, outcomes[x], scratch, 0, x)
        stock = take_stock(plan, state)
        standing = stock[:STANDING_WORDS].view(STANDING)[0]
        results[0, place], results[1, place], results[2, place] = standing.loss, standing.regret, standing.bound
    return results


def play(learner, kind, labels, orders):
    points, limits = len(labels), Limits()
    hypotheses = {"kind": kind, "cuts": {"low": 0, "high": points, "count": CUTS[kind][points]}}
    model = Model.new(plan_for(TenantSettings(learner=learner, horizon=points, hypotheses=hypotheses)), limits)
    questions = [np.frombuffer(model.pack(Question(tenant="t", id=x, instance=x), limits)) for x in range(points)]
    outcomes = [np.frombuffer(pack_label(Label(tenant="t", id=0, label=label))) for label in labels.tolist()]
    plan, state = model.plan.words, model.state
    rooms = ticket_room(plan, state, 1), scratch_room(plan, state)
    return play_orders(plan, state, np.array(questions), np.array(outcomes), orders, *map(np.empty, rooms))


def compare(kind):
    rng = np.random.default_rng(0)
    for orders in (
        np.array(list(itertools.permutations(range(8)))),
        np.array([rng.permutation(1000) for _ in range(100)]),
    ):
        points = orders.shape[1]
        for title, labels in labellings(kind, points).items():
            results = {learner: play(learner, kind, labels, orders) for learner in LEARNERS}
            for learner, (mistakes, regrets, bounds) in results.items():
                if not (regrets <= bounds + 1e-9).all():
                    raise click.ClickException(f"{learner} broke its bound on {points} {title} points")
                beats = np.mean(mistakes < results[BASELINE][0] - 1e-9)
                figures = (
                    mistakes.mean(),
                    mistakes.max(),
                    regrets.min(),
                    regrets.mean(),
                    regrets.max(),
                    bounds.max(),
                    beats,
                )
                yield Row(points, title, learner, *map(float, figures))


def draw(rows, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.4), layout="constrained")
    panels = figure.subplots(2, 3, sharey=True)
    groups = itertools.groupby(rows, lambda row: (row.points, row.labels))
    for panel, ((points, labels), group) in zip(panels.flat, groups, strict=True):
        _, _, names, _, _, least, mean, worst, bound, _ = zip(*group, strict=True)
        names = [name.replace(BASELINE, "randomized WM") for name in names]
        panel.hlines(names, least, worst, color="#9ecae1", linewidth=7, label="best to worst order")
        panel.plot(mean, names, "o", color="#08519c", label="mean")
        panel.plot(bound, names, "|", color="#cb181d", markersize=15, markeredgewidth=2, label="bound")
        panel.axvline(0, color="#999999", linewidth=0.6)
        panel.set(title=f"{points:,} points, {labels}", xlabel="regret", ylim=(len(names) - 0.5, -0.5))
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


@click.command(help=__doc__)
@click.option("--kind", type=click.Choice(list(CUTS)), default="thresholds", help="The hypothesis class.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the regrets in this image file.")
@json_option
def main(kind, plot, as_json):
    rows = []
    with progress("Playing", 6 * len(LEARNERS)) as advance:
        for row in compare(kind):
            rows.append(row)
            advance(1)
    if as_json:
        for row in rows:
            print_json(row._asdict())
    else:
        columns = [field.replace("_", " ") for field in Row._fields]
        print_table(columns, [(*row[:3], *(f"{x:.2f}" for x in row[3:-1]), f"{row[-1]:.0%}") for row in rows])
    if plot:
        draw(rows, plot)


if __name__ == "__main__":
    main()
