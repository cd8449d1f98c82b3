"""Fill numba's cache, so that no tenant of a container waits for the compiler.

    python deploy/precompile.py [LEARNER ...]

A kernel is compiled when it is first called. So this takes each learner, or `paging`, through a tenant's whole life in
a real engine. The default learner is always compiled.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

from hedgerow.engine.core import Engine
from hedgerow.engine.storage.store import MemoryStore
from hedgerow.events.batches import Inputs
from hedgerow.events.codec import decode_batch
from hedgerow.events.inputs import kind_of
from hedgerow.learners import registry
from hedgerow.paging.policies import every

Fields = dict[str, Any]

ROUNDS: dict[str, tuple[Fields, Fields]] = {  # For each task, a question and its label.
    "number": ({"advice": {"a": 0, "b": 1}}, {"label": 1}),
    "classes": ({"advice": {"a": "x", "b": "y"}}, {"label": "x"}),
    "ranking": ({"advice": {"a": ["x", "y"], "b": ["y", "x"]}}, {"label": "x"}),
    "choice": ({"advice": {"a": "x", "b": "y"}}, {"losses": {"x": 0, "y": 1}}),
}
FEATURES = {"features": {"f": 1}}
CLASSES: list[tuple[Fields, Fields]] = [  # Hypothesis classes, each with a question.
    ({"kind": "thresholds", "cuts": [1, 2, 3]}, {"instance": 2}),
    ({"kind": "intervals", "cuts": [1, 2, 3]}, {"instance": 2}),
    ({"kind": "stumps", "cuts": {"f": [0, 2], "g": [1]}}, FEATURES),
    ({"kind": "table", "names": list("abcd"), "rows": {"x": "0011", "y": "0101"}}, {"instance": "x"}),
    ({"kind": "trees", "trees": {"a": 0, "b": {"feature": "f", "threshold": 0, "low": 0, "high": 1}}}, FEATURES),
]


def uses(name: str) -> Iterator[tuple[Fields, list[Fields]]]:
    """Each way to use a learner: its settings, and a round's events."""
    if name == "paging":
        settings = {"task": "paging", "shadow_size": 100, "policies": [policy.name for policy in every()]}
        for size in ("cache_size", "cache_bytes"):
            yield settings | {size: 200}, [{"pages": ["x", *range(40_000)], "sizes": [1] * 40_001}]
        return
    learner = registry.find(name)
    required = {field: 8 for field, info in learner.parameters.model_fields.items() if info.is_required()}
    settings = {"learner": name, **required}
    labels = [{"label": 1}] if learner.labelled else []
    if "features" in learner.takes:
        yield settings, [FEATURES, *labels]
    if "advice" not in learner.takes:
        return
    needs_dimension = "soa" in name  # It needs a hypothesis class, and trees will not do.
    if not needs_dimension:
        yield from ((settings | {"task": task}, list(ROUNDS[task])) for task in learner.tasks)
    for task, (question, label) in ROUNDS.items() if learner.variant else ():  # The events that make auto grow.
        yield settings | {"task": task}, [question | FEATURES, label]
    if learner.variant:
        yield settings | {"quantiles": [0.5]}, [ROUNDS["number"][0] | {"series": "a"}, *labels]
    for context in ({}, FEATURES) if learner.variant else ():
        yield settings | {"task": "choice"}, [ROUNDS["choice"][0] | context, {"loss": 1}]
    for declared, question in CLASSES if "number" in learner.tasks else ():
        if not (needs_dimension and declared["kind"] == "trees"):
            yield settings | {"hypotheses": declared}, [question, *labels]


def rehearse(settings: Fields, events: list[Fields]) -> None:
    store = MemoryStore()
    engine = Engine(store)

    def send(*batch: Fields, now: int = 0) -> None:
        values = [json.dumps({"tenant": "t"} | event).encode() for event in batch]
        result = engine.process(
            decode_batch(Inputs(list(map(kind_of, batch)), values, [now] * len(batch)), engine.config.limits),
            now,
            publish=True,
        )
        store.write(result.changes)
        if result.rejected:
            sys.exit(f"{settings} was refused: {json.loads(result.rejected[0][1])['detail']}")

    send({"action": "configure", "settings": settings})
    for id in range(4):
        send(*(event | {"id": id} for event in events))
        engine = Engine(store)  # So that the state is read back.
    send(events[0] | {"id": "unlabelled"})
    engine.question("t", "unlabelled")
    send(now=10**10)
    if settings.get("task") != "paging" and (snapshot := engine.export("t")):
        send({"action": "import", "snapshot": snapshot.model_dump(mode="json", exclude_none=True)}, now=10**10)
    send({"action": "reset"}, {"action": "delete"}, now=10**10)


if __name__ == "__main__":
    Engine(MemoryStore()).warm_up()
    for name in sys.argv[1:] or [*registry.names(), "paging"]:
        print(f"compiling {name}", flush=True)
        for use in uses(name):
            rehearse(*use)
