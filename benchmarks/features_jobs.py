"""The jobs that ``benchmarks.features`` times: seeded rounds, and the same as a stream of events and as a table."""

import csv
import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from datetime import date, timedelta
from typing import NamedTuple

from tests.support.workloads import sizes_of, skewed

MODELS = [f"model-{number}" for number in range(8)]
LEVELS = {0.025: -1.96, 0.1: -1.28, 0.25: -0.67, 0.5: 0, 0.75: 0.67, 0.9: 1.28, 0.975: 1.96}  # with normal quantiles
DAYS, HORIZONS = 18, (1, 2, 3)
DELAY = 100  # questions from one to its label
ACCESSES = 1000  # in a batch


def plain(size, dice):
    for number in range(size):
        label = round(dice.random(), 4)
        advice = {name: round(dice.gauss(label, 0.05 * n), 4) for n, name in enumerate(MODELS, 1)}
        yield {"id": f"q{number}", "advice": advice}, {"id": f"q{number}", "label": label}


def panel(size, dice, say=lambda middle, spread: round(middle, 2)):
    """A larger job has more series."""
    days = [str(date(2025, 1, 1) + timedelta(day)) for day in range(DAYS)]
    scales = [10 ** dice.uniform(1, 4) for _ in range(max(size // (len(HORIZONS) * (DAYS - 2)), 1))]
    truths = [[round(scale * dice.uniform(0.7, 1.3), 2) for _ in days] for scale in scales]
    for today in range(DAYS):
        for shop, scale in enumerate(scales):
            for horizon in HORIZONS[: DAYS - 1 - today]:
                about, truth = {"series": f"shop-{shop}", "target_time": days[today + horizon]}, truths[shop]
                spreads = {name: scale * 0.02 * n * horizon for n, name in enumerate(MODELS, 1)}
                advice = {name: say(dice.gauss(truth[today + horizon], it), it) for name, it in spreads.items()}
                yield about | {"horizon": horizon, "advice": advice}, about | {"label": truth[today + horizon]}


def quantiles(size, dice):
    return panel(
        size, dice, lambda middle, spread: {str(it): round(middle + z * spread, 2) for it, z in LEVELS.items()}
    )


def routing(size, dice):
    """The log of a policy that chose at random, so that every interface can be given the same labels."""
    arms = dict.fromkeys(["tiny", "small", "large", "huge"], 1)
    for number in range(size):
        features = {"topic": dice.choice(["chat", "maths", "code"]), "plan": dice.choice(["free", "paid"])}
        features |= {f"score-{n}": round(dice.random(), 3) for n in range(6)}
        action = dice.choice(list(arms))
        reward = float(dice.random() < (0.9 if (action == "large") == (features["topic"] == "maths") else 0.5))
        label = {"id": f"q{number}", "action": action, "propensity": 1 / len(arms), "reward": reward}
        yield {"id": f"q{number}", "advice": arms, "features": features}, label


def payments(size, dice):
    """Only fraud gets a label. Every payment is still pending when the last one comes."""
    for number in range(size):
        risk = min(dice.lognormvariate(-5.3, 1.2), 0.5)
        advice = {name: round(min(risk * dice.lognormvariate(0, 0.3 * n), 0.99), 5) for n, name in enumerate(MODELS, 1)}
        question = {"id": f"q{number}", "advice": advice, "weight": dice.randint(5, 200), "meta": {"shop": number % 50}}
        yield question, {"id": f"q{number}", "label": 1} if dice.random() < risk else {}


class Job(NamedTuple):
    """``share`` scales the size, so that the jobs take similar times."""

    share: float
    make: Callable[[int, random.Random], Iterator] | None  # None for paging
    given: Mapping = {}

    def settings(self, size):
        return self.given if self.make else {"task": "paging", "cache_bytes": 200_000 + 4 * size}

    def rounds(self, size):
        return self.make(size, random.Random(size))

    def trace(self, size):
        pages = skewed(size, size // 5)
        return pages.tolist(), sizes_of(pages).tolist()

    def events(self, size):
        """(stream, event) in order of arrival. A truth follows the last question about it, which is at horizon 1."""
        if not self.make:
            pages, sizes = self.trace(size)
            for at in range(0, size, ACCESSES):
                batch = slice(at, at + ACCESSES)
                yield "accesses", {"id": at, "pages": pages[batch], "sizes": sizes[batch]}
            return
        late = deque()
        for question, label in self.rounds(size):
            yield "questions", question
            late.append(label if question.get("horizon", 1) == 1 else {})
            if len(late) > DELAY and (label := late.popleft()):
                yield "labels", label
        yield from (("labels", label) for label in late if label)

    def rows(self, size):
        if not self.make:
            yield from ({"id": page, "size": it} for page, it in zip(*self.trace(size), strict=True))
            return
        for second, (question, label) in enumerate(self.rounds(size), 1_700_000_000):
            row = {name: it for name, it in question.items() if name not in ("advice", "features", "meta")}
            row |= label or {"label": ""}
            row |= {} if "series" in row else {"time": second, "label_time": second + DELAY if label else ""}
            if self.make is quantiles:
                for name, values in question["advice"].items():
                    yield from (row | {"expert": name, "quantile": at, "value": it} for at, it in values.items())
            else:
                yield row | question.get("features", question["advice"])

    def write_table(self, size, path):
        with path.open("w", newline="") as file:
            rows = self.rows(size)
            table = csv.DictWriter(file, first := next(rows))
            table.writeheader(), table.writerow(first), table.writerows(rows)


JOBS = {
    "plain": Job(3, plain),
    "panel": Job(1, panel),
    "quantiles": Job(0.3, quantiles, {"quantiles": list(LEVELS)}),
    "routing": Job(1, routing, {"task": "choice"}),
    "default": Job(1, payments, {"loss": "log", "default_label": 0, "label_timeout": "60d"}),
    "paging": Job(10, None),
}
