"""What the tests of the worker have in common."""

import json
import threading
import time
from collections import Counter
from contextlib import contextmanager

from hedgerow.events.parsed import as_json
from hedgerow.events.refused import as_refused
from hedgerow.runtime.kafka.foreign.reader import TopicReader
from hedgerow.runtime.kafka.foreign.settings import InputSettings
from hedgerow.runtime.kafka.internals.records import Chunk
from tests.support.deployment import until

ADVICE = {"a": 0, "b": 1}
HEDGE = '[defaults]\nlearner = "hedge"\n'


def ask(site, ids, tenants=20, **options):
    for id in ids:
        site.send("questions", {"tenant": f"t{id % tenants}", "id": id, "advice": ADVICE}, **options)
    site.flush()


def label(site, ids, tenants=20):
    for id in ids:
        site.send("labels", {"tenant": f"t{id % tenants}", "id": id, "label": 1})
    site.flush()


def play(site, ids, tenants=20):
    for id in ids:
        site.send("questions", {"tenant": f"t{id % tenants}", "id": id, "advice": ADVICE})
        site.send("labels", {"tenant": f"t{id % tenants}", "id": id, "label": 1})
    site.flush()


def total(site, field="rounds"):
    return sum(record[field] for record in site.latest().values())


def assert_answered_once(site, ids):
    assert Counter(answer["id"] for answer in site.read("predictions")) == Counter(map(str, ids))


def unready(worker, holding=""):
    """Wait until /readyz fails with a reason that holds this text, and return the reason."""

    def reason():
        status, body = worker.request("GET", "/readyz")
        return status == 503 and holding in body["detail"] and body["detail"]

    return until(reason, f"/readyz to fail with {holding!r}", timeout=30)


def delete_topic(site, stream):
    site.admin.delete_topics([site.topic(stream)])[site.topic(stream)].result()


@contextmanager
def steady_questions(site, pause=0.02):
    """Ask in the background. The list that it gives has the time at which each id was sent."""
    sent, done = [], threading.Event()

    def run():
        while not done.wait(pause):
            site.send("questions", {"tenant": f"t{len(sent) % 20}", "id": len(sent), "advice": ADVICE})
            sent.append(time.time())

    site.producer()
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()


async def translated(inputs, values, keys=None, headers=None, registry=None):
    """The chunk that one or more tables of `[[kafka.inputs]]` make of some records of the topic "in"."""
    tables = inputs if isinstance(inputs, list) else [inputs]
    reader = TopicReader([InputSettings(**{"topic": "in", "kind": "questions"} | it) for it in tables], registry)
    values = [value if value is None or isinstance(value, bytes) else json.dumps(value).encode() for value in values]
    count = len(values)
    chunk = Chunk(0, count, count, count, 0, list(range(count)), [0] * count, keys or [b""] * count, values)
    chunk.headers |= headers or {}
    await reader.translate(chunk)
    return chunk


def as_event(value):
    """An event as a dict, or the text with which a record is refused."""
    value = as_json(value)
    return refused.detail if (refused := as_refused(value)) else json.loads(value)
