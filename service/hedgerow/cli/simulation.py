"""The demo's stream: made-up tenants whose best expert changes, and whose labels come late, out of order or never."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from random import Random
from typing import Any, NamedTuple

from hedgerow.events.inputs import Kind

LONGEST_DELAY = 30  # in questions
LOST_LABELS = 0.02

Event = tuple[Kind, dict[str, Any]]
Round = tuple[dict[str, float], float]  # The advice and the label.


class Story(NamedTuple):
    """A tenant. ``play(random, drifted)`` makes a round, from before or after the change that ``drift`` names."""

    drift: str
    loss: str
    play: Callable[[Random, bool], Round]


def _delivery(random: Random, drifted: bool) -> Round:
    """The minutes until an order arrives."""
    usual, jam = random.uniform(15, 45), random.uniform(4, 14) * drifted
    advice = {
        "gbm": random.gauss(usual, 1.5),
        "live-traffic": random.gauss(usual + jam, 3.5),
        "distance-rule": random.gauss(0.8 * usual + 4, 4),
        "courier-guess": random.gauss(usual + jam / 2 - 3, 6),
    }
    return advice, random.gauss(usual + jam, 2)


def _demand(random: Random, drifted: bool) -> Round:
    """The units sold in a day."""
    sales = random.lognormvariate(math.log(900), 0.25)
    advice = {
        "seasonal": sales * random.gauss(0.88 if drifted else 1.02, 0.06),
        "last-week": sales * random.gauss(1, 0.11),
        "planner": sales * random.gauss(1.02 if drifted else 1.12, 0.06),
    }
    return advice, sales


def _fraud(random: Random, drifted: bool) -> Round:
    """The chance that a payment is fraud."""

    def chance(odds: float) -> float:
        return min(max(1 / (1 + math.exp(-odds)), 0.001), 0.999)

    known_tricks, new_trick = random.gauss(-1.5, 2.2), random.gauss(-1.5, 2.2)
    odds = new_trick if drifted else known_tricks
    advice = {
        "neural-net": chance(random.gauss(known_tricks, 0.4)),
        "anomaly-score": chance(0.7 * random.gauss(odds, 1.4)),
        "rules": 0.55 if known_tricks > 0 else 0.2,
    }
    return advice, float(random.random() < chance(odds))


STORIES = {
    "delivery-time": Story("roadworks", "absolute", _delivery),
    "store-demand": Story("a promotion", "absolute", _demand),
    "card-fraud": Story("a new trick", "log", _fraud),
}


def steps(seed: int, era: int, questions: int | None = None) -> Iterator[list[Event]]:
    """For each step, a question of each tenant and then the labels that fall due. Each ``era`` ends in a drift.

    >>> [kind.name for kind, _ in next(steps(seed=1, era=100))]
    ['QUESTION', 'QUESTION', 'QUESTION']
    """
    random, due = Random(seed), defaultdict[int, list[Event]](list)
    for step in count() if questions is None else range(questions + LONGEST_DELAY):
        events: list[Event] = []
        for tenant, story in STORIES.items() if questions is None or step < questions else ():
            advice, label = story.play(random, step // era % 2 == 1)
            address = {"tenant": tenant, "id": f"q{step}"}
            events.append((Kind.QUESTION, address | {"advice": advice}))
            if random.random() >= LOST_LABELS:
                due[step + random.randint(1, LONGEST_DELAY)].append((Kind.LABEL, address | {"label": label}))
        yield events + due.pop(step, [])
