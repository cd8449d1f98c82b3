"""Kills the embedded server under load, and checks that nothing is lost, repeated or miscounted.

    python -m tests.runtime.kills [KILLS] [SEED]

It sees the server through HTTP alone and shares no code with it. Each tenant has one client, which keeps its own
books from the replies that it got. After a kill, the tenant must match those books, either with or without the whole
of the one request that had no reply.
"""

import copy
import http.client
import math
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.support.server import Server

TENANTS = 8
EXPERTS = ("a", "b", "c")


@dataclass
class Books:
    questions: int = 0
    rounds: int = 0
    duplicates: int = 0
    loss: float = 0
    expert_losses: Counter = field(default_factory=Counter)
    pending: dict = field(default_factory=dict)  # advice and prediction, by id

    def match(self, record):
        counts = self.questions, self.rounds, self.duplicates, len(self.pending), 0, 0
        if counts != tuple(record[n] for n in ("questions", "rounds", "duplicates", "pending", "expired", "orphaned")):
            return False
        sums = [(self.loss, record["loss"])]
        sums += [(loss, record["expert_losses"][name]) for name, loss in self.expert_losses.items()]
        return all(math.isclose(ours, theirs, rel_tol=1e-9) for ours, theirs in sums)

    def enter(self, route, events, replies):
        for event, reply in zip(events, replies, strict=True):
            if "bad" in event:
                continue
            if route == "labels":
                advice, prediction = self.pending.pop(event["id"])
                self.rounds, self.loss = self.rounds + 1, self.loss + (prediction - event["label"]) ** 2
                self.expert_losses.update({name: (value - event["label"]) ** 2 for name, value in advice.items()})
            elif event["id"] in self.pending:
                assert not reply or reply["prediction"] == self.pending[event["id"]][1], "a second answer differs"
                self.duplicates += 1
            else:
                assert not reply or reply["rounds"] == self.rounds, "a prediction has seen the wrong labels"
                self.pending[event["id"]] = event["advice"], reply and reply["prediction"]
                self.questions += 1


class Tenant:
    def __init__(self, server, name, seed):
        self.server, self.name, self.random = server, name, random.Random(f"{seed} {name}")
        self.books, self.unanswered, self.events, self.taken_unanswered = Books(), None, 0, 0
        assert server.call("PUT", f"/v1/tenants/{name}", {}).status == 200

    def stream(self):
        """Until the server dies."""
        while True:
            self.unanswered = self._request()
            try:
                self._send()
            except (OSError, http.client.HTTPException):
                return

    def recover(self):
        record, (route, events) = self.server.call("GET", f"/v1/tenants/{self.name}").body, self.unanswered
        assert "rounds" in record, f"{self.name} is lost"
        taken = not self.books.match(record)
        if taken:
            with_it = copy.deepcopy(self.books)
            with_it.enter(route, events, [None] * len(events))
            assert with_it.match(record), f"{self.name} has lost or repeated events: {record}"
            self.taken_unanswered += 1
        self._send()
        self.books.duplicates += taken * sum("bad" not in event for event in events)
        assert self.books.match(self.server.call("GET", f"/v1/tenants/{self.name}").body), "a retry was miscounted"

    def _send(self):
        route, events = self.unanswered
        answer = self.server.call("POST", f"/v1/{route}", events if len(events) > 1 else events[0])
        replies = answer.body if len(events) > 1 else [answer.body]
        assert ["reason" in reply for reply in replies] == ["bad" in event for event in events], answer
        self.books.enter(route, events, replies)
        self.events += len(events)

    def _request(self):
        draw, books, size = self.random, self.books, self.random.choice([1, 1, 5, 100])
        waiting = draw.sample(list(books.pending), min(size, len(books.pending)))
        if waiting and draw.random() < len(books.pending) / 600:
            route, events = "labels", [{"id": id, "label": draw.random()} for id in waiting]
        else:
            ids = range(books.questions, books.questions + size)
            route, events = "questions", [{"id": id, "advice": {e: draw.random() for e in EXPERTS}} for id in ids]
            events += [{"id": id, "advice": books.pending[id][0]} for id in waiting[: size // 5]]
        if draw.random() < 0.2:
            events.insert(draw.randrange(len(events)), {"id": "bad", "bad": True})
        return route, [event | {"tenant": self.name} for event in events]


def run(server, kills, seed):
    """Yields the totals after each kill."""
    tenants, draw = [Tenant(server, f"tenant-{n}", seed) for n in range(TENANTS)], random.Random(seed)
    with ThreadPoolExecutor(TENANTS) as pool:
        for done in range(1, kills + 1):
            streams = [pool.submit(tenant.stream) for tenant in tenants]
            time.sleep(draw.uniform(0.1, 0.6))
            server.kill()
            for stream in streams:
                stream.result()
            server.start()
            for tenant in tenants:
                tenant.recover()
            yield {
                "kills": done,
                "events": sum(tenant.events for tenant in tenants),
                "committed_but_unanswered": sum(tenant.taken_unanswered for tenant in tenants),
            }


def main(kills=100, seed=1):
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        for totals in run(server, kills, seed):
            print(totals, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
