"""The further tenants of ``hedgerow demo --serve``: one of each kind that the dashboard has a screen for.

A stream gives the events of one step at a time, for ever. Its world changes after each ``era`` steps.
"""

from collections import deque
from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Any

from hedgerow.cli.simulation import Event
from hedgerow.events.inputs import Kind

TIMEOUTS = {"label_timeout": 20, "dedupe_window": 20}  # Lost labels expire while one watches, and nothing piles up.
BROKEN = "legacy-feed"  # All of its events are rejected.
DELAY = 10  # steps from a question to its label
WAREHOUSES, CACHE_PAGES = 20, 500
TOPICS = ("billing", "delivery", "returns", "account")

Stream = Iterator[list[Event]]
Rounds = Iterator[tuple[str, dict[str, Any], dict[str, Any] | None]]  # a tenant, a question, and its label if any


def streams(seed: int, era: int) -> list[Stream]:
    return [
        _played({"house-prices": {"loss": "absolute", "shadow": ["transformer"]}}, _versions(Random(seed), era), era),
        _played({"energy-load": {"quantiles": [0.05, 0.25, 0.5, 0.75, 0.95]}}, _panel(Random(seed), era)),
        _played({"ticket-topic": {"task": "classes"}}, _topics(Random(seed), era)),
        _played({"llm-router": {"task": "choice"}}, _routing(Random(seed), era)),
        _played({"churn-risk": {"loss": "log"}}, _stalling(Random(seed))),
        _played(
            {f"warehouse-{site:02}": {"loss": "absolute"} for site in range(WAREHOUSES)}, _warehouses(Random(seed))
        ),
        _cache(Random(seed), era),
        (
            [(Kind.QUESTION, {"tenant": BROKEN, "id": step, "advice": "timeout"})] * (step % 200 == 0)
            for step in count()
        ),
    ]


def configure(tenant: str, **settings: Any) -> Event:
    return Kind.CONTROL, {"tenant": tenant, "action": "configure", "settings": settings}


def _played(settings: dict[str, dict[str, Any]], rounds: Rounds, retirement: int = -1) -> Stream:
    """At the step ``retirement``, the expert ``gbm-v1`` is retired."""
    yield [configure(tenant, **it, **TIMEOUTS) for tenant, it in settings.items()]
    due = deque[list[Event]]([[]] * DELAY)
    for step, (tenant, question, label) in enumerate(rounds):
        address = {"tenant": tenant, "id": f"q{step}"}
        due.append([(Kind.LABEL, address | label)] if label else [])
        events = [(Kind.QUESTION, address | question), *due.popleft()]
        if step == retirement:
            events.append((Kind.CONTROL, {"tenant": tenant, "action": "retire", "experts": ["gbm-v1"]}))
        yield events


def _versions(random: Random, era: int) -> Rounds:
    """A better version of a model joins, the old one goes, and a third model is watched in shadow."""
    for step in count():
        errors = {"comparables": 24, "transformer": 11}
        errors |= ({"gbm-v1": 16} if step < era - DELAY else {}) | ({"gbm-v2": 9} if step >= era // 2 else {})
        price = random.uniform(150, 600)
        advice = {expert: random.gauss(price, error) for expert, error in errors.items()}
        yield "house-prices", {"advice": advice}, {"label": random.gauss(price, 5)}


def _panel(random: Random, era: int) -> Rounds:
    """Forecasts for many substations, which get worse the further ahead they look."""
    for step in count():
        station, horizon, is_cold = random.randrange(24), random.choice((1, 6, 24, 48)), step // era % 2
        load, error = 50 + 10 * station, 0.02 * (1 + horizon / 16)
        advice = {
            "calendar": load * random.gauss(1 - 0.1 * is_cold, error),
            "weather": load * random.gauss(1, error * (1 if is_cold else 2.5)),
        }
        question = {"series": f"substation-{station}", "horizon": horizon, "advice": advice}
        yield "energy-load", question, {"label": load * random.gauss(1, 0.01)}


def _topics(random: Random, era: int) -> Rounds:
    for step in count():
        topic, has_drifted = random.choice(TOPICS), step // era % 2
        skills = {"keywords": 0.65, "embeddings": 0.6 if has_drifted else 0.9, "llm": 0.82}
        advice = {name: topic if random.random() < skill else random.choice(TOPICS) for name, skill in skills.items()}
        yield "ticket-topic", {"advice": advice}, {"label": topic}


def _routing(random: Random, era: int) -> Rounds:
    """Requests that another policy sent to a random model, whose log the router learns from."""
    for step in count():
        costs = {"small": 0.7 if step // era % 2 else 0.25, "medium": 0.35, "large": 0.45}
        model = random.choice([*costs])
        label = {"action": model, "propensity": 1 / len(costs), "loss": random.gauss(costs[model], 0.1)}
        yield "llm-router", {"advice": dict.fromkeys(costs, 1)}, label


def _stalling(random: Random) -> Rounds:
    """The job that sends the labels soon dies."""
    for step in count():
        risk = random.uniform(0.05, 0.7)
        label = {"label": float(random.random() < risk)} if step < 150 else None
        yield "churn-risk", {"advice": {"survival": risk, "tenure-rule": 0.3}}, label


def _warehouses(random: Random) -> Rounds:
    """Many small tenants, each with its own best model."""
    errors = [{name: random.uniform(3, 20) for name in ("ets", "arima", "buyer")} for _ in range(WAREHOUSES)]
    while True:
        site = random.randrange(WAREHOUSES)
        advice = {name: random.gauss(100, error) for name, error in errors[site].items()}
        yield f"warehouse-{site:02}", {"advice": advice}, {"label": random.gauss(100, 3)}


def _cache(random: Random, era: int) -> Stream:
    """A database's page reads: a few hot pages, and in every other era a report that loops over too large a table."""
    yield [configure("page-cache", task="paging", cache_size=CACHE_PAGES, dedupe_window=TIMEOUTS["dedupe_window"])]
    row = count()
    for step in count():
        scanning = 0.7 * (step // era % 2)
        pages = [
            -1 - next(row) % (3 * CACHE_PAGES // 2) if random.random() < scanning else int(20_000 ** random.random())
            for _ in range(40)
        ]
        yield [(Kind.ACCESSES, {"tenant": "page-cache", "id": f"b{step}", "pages": pages})]
