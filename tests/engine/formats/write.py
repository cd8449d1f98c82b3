"""Writes the fixture of the present state format: `python -m tests.engine.formats.write`. Old ones stay."""

import lzma
import random
from itertools import chain
from pathlib import Path

import msgspec

from benchmarks.features_jobs import JOBS
from hedgerow import Predictor
from hedgerow.events.settings import STATE_FORMAT
from hedgerow.learners import registry
from tests.support.conformance import uses_of
from tests.support.driving import Driver, control
from tests.support.moving import Shards


class Fixture(msgspec.Struct):
    entries: list[tuple[bytes, bytes]]
    now: int
    records: dict[str, dict]  # as stored
    exports: dict[str, dict]
    predictor: bytes
    events: list[dict]  # to go on with
    predictions: list[dict]  # that they gave
    final: dict[str, dict]
    backup: bytes = b""  # of the same state, from format 2 on


def chosen_uses():
    """Each learner with each kind of input, and the default learner in each task."""
    default = Driver().config.defaults.learner
    uses = [use for name in registry.names() for use in reversed(uses_of(name))]
    return {(use.learner, use.takes, use.task if use.learner == default else ""): use for use in uses}.values()


def cut_short(dice):
    """Streams whose middles find something of each kind waiting: advice, labels, defaults, truths and choices."""
    streams = {}
    for name, job in JOBS.items():
        size = {"paging": 4000, "panel": 100, "quantiles": 100}.get(name, 240)
        streams[name] = [{"action": "configure", "settings": job.settings(size)}, *(it for _, it in job.events(size))]
    streams["default"][0]["settings"] = streams["default"][0]["settings"] | {"label_hold": "1h"}
    streams["default"].insert(2, {"id": "q0", "label": 1})
    streams["default"].append({"id": "q0", "label": 0, "revision": 1})
    streams["panel"].insert(1, {"series": "new", "target_time": "2025-02-01", "label": 5})
    streams["panel"].append({"series": "new", "target_time": "2025-02-01", "horizon": 1, "advice": {"model-0": 4}})
    streams["merged"] = [{"action": "configure", "settings": {"experts": ["a", "b"], "advice_wait": "1h"}}]
    streams["merged"] += [{"id": id, "advice": {name: dice.random()}} for name in "ab" for id in range(4)]
    for name, events in streams.items():
        events, middle = [{"tenant": name} | event for event in events], 2 * len(events) // 3
        yield events[:middle], events[middle:]


def build():
    dice = random.Random(1)
    before, after = (list(chain(*halves)) for halves in zip(*cut_short(dice), strict=True))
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
    learners = [name for name in names if records[name]["task"] != "paging"]
    exports = {name: driver.engine.export(name).model_dump(mode="json") for name in learners}
    backup = Shards(drivers=[driver], now=driver.now).backup()
    predictor = Predictor()
    predictor.predict("pending", {"a": 0, "b": 1})
    driver.predictions.clear()
    driver.send(*after)
    assert not driver.rejected, driver.rejected
    outcome = driver.predictions, driver.regret
    return Fixture(entries, driver.now, records, exports, predictor.save(), after, *outcome, backup)


if __name__ == "__main__":
    fixture = msgspec.json.encode(build())
    with lzma.open(Path(__file__).with_name(f"{STATE_FORMAT}.json.xz"), "xb") as file:
        file.write(fixture)
