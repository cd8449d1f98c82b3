"""A seeded stream of mixed tenants, with late and early labels, repeats, conflicts, bad records and careless keys."""

import heapq
import random

import msgspec

from tests.support.deployment import JAVA, C

SETTINGS = """
[defaults]
dedupe_window = "1d"
[tenants."hedge-*"]
learner = "hedge"
[tenants."hybrid-*"]
learner = "halving-wm"
[tenants."paging-*"]
task = "paging"
cache_size = 32
[tenants."brief-*"]
learner = "hedge"
label_timeout = "2s"
"""
FAMILIES = {"default": 30, "hedge": 30, "hybrid": 25, "paging": 10, "brief": 5}  # Shares of the traffic.
TENANTS = 40  # Of each family.
BAD = [
    None,
    b"",
    b"\xff\xfe",
    b"{",
    b"[]",
    b'{"tenant":"hedge-0"}',
    b'{"tenant":"hedge-1","id":"x","advice":{"a":"b"}}',
]


class Traffic:
    def __init__(self, site, seed):
        self.site, self.random = site, random.Random(seed)
        self.due = []
        self.step = self.sent = 0

    def send(self, count):
        """Write about `count` more events."""
        goal = self.sent + count
        self.producers = [self.site.producer(partitioner) for partitioner in (JAVA, JAVA, C)]
        while self.sent < goal:
            self.step += 1
            self.plan()
            self.release(self.step)
        for producer in self.producers:
            producer.poll(0)

    def finish(self):
        self.release(float("inf"))
        self.site.flush()

    def release(self, step):
        while self.due and self.due[0][0] <= step:
            _, stream, key, value = heapq.heappop(self.due)
            key = None if self.random.random() < 0.05 else key
            self.site.send(stream, value, self.random.choice(self.producers), key=key)
            self.sent += 1

    def later(self, delay, stream, event, repeats=0.02):
        value = msgspec.json.encode(event)
        heapq.heappush(self.due, (self.step + delay + self.random.random(), stream, event["tenant"], value))
        if self.random.random() < repeats:
            self.later(delay + self.random.randrange(3000), stream, event)

    def plan(self):
        draw = self.random.random
        [family] = self.random.choices(list(FAMILIES), FAMILIES.values())
        event = {"tenant": f"{family}-{self.random.randrange(TENANTS)}", "id": f"e{self.step}"}
        if draw() < 0.005:
            self.site.send(self.random.choice(["questions", "labels", "accesses"]), self.random.choice(BAD))
            self.sent += 1
        if family == "paging":
            self.later(0, "accesses", event | {"pages": [int(200 * draw() ** 3) for _ in range(8)]})
            return
        if family == "hybrid":
            label = int(draw() < 0.5)
            advice = {
                name: label ^ (draw() < wrong) for name, wrong in zip("abcd", (0.001, 0.2, 0.3, 0.5), strict=True)
            }
        else:
            label = round(draw(), 3)
            advice = {name: round(label + (draw() - 0.5) * noise, 3) for noise, name in enumerate("abcd", 1)}
            if draw() < 0.1:
                del advice["b"]
        if family == "brief":  # Questions that expire, and labels that end as orphans.
            stream, content = ("questions", {"advice": advice}) if draw() < 0.9 else ("labels", {"label": label})
            self.later(0, stream, event | content, repeats=0)
            return
        self.later(500 * (draw() < 0.03), "questions", event | {"advice": advice})
        if draw() < 0.98:
            self.later(int(self.random.expovariate(1 / 2000)), "labels", event | {"label": label})
            if draw() < 0.005:
                self.later(self.random.randrange(5000), "labels", event | {"label": 1 - label}, repeats=0)
