"""Drives an engine in memory, and keeps what it publishes."""

import json

from hedgerow.engine.core import Engine
from hedgerow.engine.storage.store import MemoryStore
from hedgerow.events.batches import Inputs
from hedgerow.events.codec import decode_batch
from hedgerow.events.config import EngineConfig
from hedgerow.events.inputs import kind_of

SECOND, HOUR, DAY = 1000, 3_600_000, 86_400_000
START = 1_700_000_000_000


def question(id, advice=None, tenant="acme", **more):
    return {"tenant": tenant, "id": id, "advice": {"a": 0.0, "b": 1.0} if advice is None else advice, **more}


def label(id, value=1, tenant="acme", **more):
    return {"tenant": tenant, "id": id, "label": value, **more}


def control(action, tenant="acme", **more):
    return {"tenant": tenant, "action": action, **more}


class Driver:
    """An event is a dict, or a (kind, bytes) pair for what a dict cannot spell."""

    def __init__(self, store=None, *, take_turns=False, restorable=False, record_bytes=1_000_000, **config):
        self.options = {"take_turns": take_turns, "restorable": restorable, "record_bytes": record_bytes}
        self.config, self.store, self.now = EngineConfig(**config), store or MemoryStore(), START
        self.predictions, self.rejected, self.regret, self.policies = [], [], {}, {}
        self.offset, self.replies = 0, {}
        self.restart()

    def restart(self):
        self.engine = Engine(self.store, self.config, **self.options)

    def send(self, *events, times=None, now=None, publish=True):
        """Process one batch and all that it leaves, and return the (status, body) of each event."""
        first = self.offset
        self.step(*events, times=times, now=now, publish=publish)
        while self.engine.overdue:
            self.step(now=self.now, publish=publish)
        return [self.replies.pop(offset) for offset in range(first, self.offset)]

    def step(self, *events, times=None, now=None, publish=True):
        """One call of the engine. Replies go into ``replies``, by offset."""
        times = [self.now] * len(events) if times is None else times
        self.now = max([self.now, *times]) if now is None else now
        pairs = [
            event if isinstance(event, tuple) else (kind_of(event), json.dumps(event).encode()) for event in events
        ]
        first, self.offset = self.offset, self.offset + len(events)
        kinds, values = [kind for kind, _ in pairs], [value for _, value in pairs]
        tokens = dict(enumerate(range(first, self.offset)))
        inputs = Inputs(kinds, values, times, lambda position: ("in", 0, first + position), tokens)
        return self._commit(self.engine.process(decode_batch(inputs, self.config.limits), self.now, publish))

    def wait(self, milliseconds):
        self.send(now=self.now + milliseconds)

    def record(self, tenant="acme"):
        return self.engine.record(tenant)

    def counts(self, *names, tenant="acme"):
        return tuple(self.record(tenant)[name] for name in names)

    def health(self, tenant="acme"):
        return {finding["code"]: finding["detail"] for finding in self.record(tenant)["health"]}

    @property
    def changed_only_rejections(self):
        """Whether the last batch stored nothing but its rejections, and the partition's clock and format."""
        return all(key[:1] in b"afyj" or key[:1] + key[9:10] == b"hr" for key in self.result.changes)

    @property
    def reasons(self):
        return [rejection["reason"] for rejection in self.rejected]

    def _commit(self, result):
        self.result = result
        self.store.write(result.changes)
        self.replies |= {offset: (reply.status, json.loads(reply.body)) for offset, reply in result.replies.items()}
        self.predictions += [json.loads(value) for _, value in result.predictions]
        self.rejected += [json.loads(value) for _, value in result.rejected]
        for topic, records in ((self.regret, result.regret), (self.policies, result.policies)):
            topic.update({key.decode(): value and json.loads(value) for key, value in records})
        return result
