"""Writes the fixture of the present state format: `python -m tests.engine.formats.write`. Old ones stay."""

import lzma
import random
from pathlib import Path

import msgspec

from hedgerow import Predictor
from hedgerow.events.settings import STATE_FORMAT
from hedgerow.learners import registry
from tests.support.conformance import uses_of
from tests.support.driving import Driver, control


class Fixture(msgspec.Struct):
    entries: list[tuple[bytes, bytes]]
    now: int
    records: dict[str, dict]  # as stored
    exports: dict[str, dict]
    predictor: bytes
    events: list[dict]  # to go on with
    predictions: list[dict]  # that they gave
    final: dict[str, dict]


def chosen_uses():
    """Each learner with each kind of input, and the default learner in each task."""
    default = Driver().config.defaults.learner
    uses = [use for name in registry.names() for use in reversed(uses_of(name))]
    return {(use.learner, use.takes, use.task if use.learner == default else ""): use for use in uses}.values()


def build():
    dice, before, after = random.Random(1), [], []
    for use in chosen_uses():
        tenant = str(use)
        questions = [{"tenant": tenant, "id": id, **use.question(dice)} for id in range(9)]
        labels = [{"tenant": tenant, "id": id, **dice.choice(use.outcomes())} for id in range(9)]
        before += [control("configure", tenant, settings=use.settings), *questions[:4]]
        if not use.entry.labelled:
            after += questions[3:]
            continue
        before += [*labels[:3], *questions[4:6], labels[4], labels[6]]
        after += [labels[3], questions[0], questions[6], labels[5], questions[7], labels[7], questions[8]]
    before.append(control("configure", "cache", settings={"task": "paging", "cache_size": 8}))
    for id in range(40):
        pages = [int(dice.paretovariate(0.5)) for _ in range(50)]
        (before if id < 37 else after).append({"tenant": "cache", "id": id, "pages": pages})

    driver = Driver()
    for event in before:
        driver.send(event, publish=False)
    assert not driver.rejected, driver.rejected
    entries, names = list(driver.store.entries.items()), driver.engine.tenants(most=1000)
    records = {name: driver.record(name) for name in names}
    exports = {name: driver.engine.export(name).model_dump(mode="json") for name in names if name != "cache"}
    predictor = Predictor()
    predictor.predict("pending", {"a": 0, "b": 1})
    driver.predictions.clear()
    driver.send(*after)
    return Fixture(entries, driver.now, records, exports, predictor.save(), after, driver.predictions, driver.regret)


if __name__ == "__main__":
    fixture = msgspec.json.encode(build())
    with lzma.open(Path(__file__).with_name(f"{STATE_FORMAT}.json.xz"), "xb") as file:
        file.write(fixture)
