"""A seeded stream of mixed tenants, with late and early labels, repeats, conflicts, bad records and careless keys.

A tenant's name starts with that of its *family*, which decides its settings and what it is sent.
"""

import heapq
import random
import time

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
[tenants."silent-*"]
default_label = 0
label_timeout = "5s"
[tenants."held-*"]
learner = "hedge"
label_hold = "3s"
[tenants."merged-*"]
experts = ["a", "b", "c", "d"]
advice_wait = "3s"
[tenants."changing-*"]
learner = "hedge"
[tenants."panel-*"]
quantiles = [0.1, 0.9]
[tenants."quantiles-*"]
quantiles = [0.1, 0.5, 0.9]
[tenants."routed-*"]
task = "choice"
[tenants."logged-*"]
task = "choice"
[tenants."sized-*"]
task = "paging"
cache_bytes = 20000
objective = "bytes"
"""
# Shares of the traffic.
FAMILIES = {"default": 20, "hedge": 20, "hybrid": 15, "paging": 10, "brief": 5}
FAMILIES |= {"silent": 8, "held": 8, "merged": 4, "changing": 5, "retiring": 5}
FAMILIES |= {"panel": 4, "quantiles": 4, "routed": 3, "logged": 2, "sized": 4}
TENANTS = 40  # Of each family.
CHANGES = [{"learner": "hedge"}, {"learner": "auto"}, {"label_timeout": "2d"}, {"window": 50}, {"prior": {"a": 2}}]
BAD = [
    None,
    b"",
    b"\xff\xfe",
    b"{",
    b"[]",
    b'{"tenant":"hedge-0"}',
    b'{"tenant":"hedge-1","id":"x","advice":{"a":"b"}}',
]
POISON = [
    b"[" * 200_000,
    b'{"tenant":"hedge-2","id":"\\ud800","advice":{"a":1}}',
    b'{"tenant":"hedge-2","id":"deep","advice":{"a":' + b"[" * 5000 + b"]" * 5000 + b"}}",
    msgspec.json.encode({"tenant": "hedge-3", "id": "long", "advice": {"a": 1}, "padding": "x" * 1_140_000}),
    msgspec.json.encode({"tenant": "hedge-4", "id": "wide", "advice": dict.fromkeys(map(str, range(5000)), 1)}),
]
# These producers soon give up on a broker that does not answer, so that the stalls that are measured are the workers'.
IMPATIENT = {"topic_metadata_refresh_interval_ms": 500, "socket_timeout_ms": 3000, "reconnect_backoff_max_ms": 500}
IMPATIENT |= {"metadata_max_age_ms": 900_000}


class Traffic:
    def __init__(self, site, seed):
        self.site, self.random = site, random.Random(seed)
        self.due = []
        self.step = self.sent = 0

    def send(self, count):
        """Write about `count` more events."""
        goal = self.sent + count
        self.producers = [self.site.producer(partitioner, **IMPATIENT) for partitioner in (JAVA, JAVA, C)]
        while self.sent < goal:
            self.step += 1
            self.plan()
            self.release(self.step)
        for producer in self.producers:
            producer.poll(0)

    def poison(self):
        """Records that must be rejected alone, and good ones that are awkward to read or to learn from."""
        producer = self.site.producer(compression_type="zstd", message_max_bytes=2_000_000)
        for partition, value in enumerate(POISON * 2):
            self.site.send("questions", value, producer, partition=partition % 4)
        for number, scale in enumerate((1e-160, 1e-300, 1e49)):
            event = {"tenant": f"extreme-{number}", "id": f"e{self.step}"}
            odd = {"headers": [("café".encode("latin-1"), b"\xff"), ("hedgerow-ticket", b"\0")], "timestamp": 1}
            self.site.send("questions", event | {"advice": {"a": scale, "b": 3 * scale}}, producer, **odd)
            self.site.send("labels", event | {"label": 0}, producer, **odd)
        self.sent += 2 * len(POISON) + 6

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
        """Draw a tenant, and plan the events of one of its ids."""
        [family] = self.random.choices(list(FAMILIES), FAMILIES.values())
        if self.random.random() < 0.005:
            self.site.send(self.random.choice(["questions", "labels", "accesses"]), self.random.choice(BAD))
            self.sent += 1
        getattr(self, family)({"tenant": f"{family}-{self.random.randrange(TENANTS)}", "id": f"e{self.step}"})

    def forecasts(self, label):
        draw = self.random.random
        advice = {name: round(label + (draw() - 0.5) * noise, 3) for noise, name in enumerate("abcd", 1)}
        if draw() < 0.1:
            del advice["b"]
        return advice

    def ask_and_label(self, event, label, advice, **fields):
        draw = self.random.random
        self.later(500 * (draw() < 0.03), "questions", event | {"advice": advice, **fields})
        if draw() < 0.005:
            other = {"advice": advice | {"a": 1 - advice["a"]}, **fields}  # At a = 0.5 it is a plain repeat.
            self.later(self.random.randrange(1000), "questions", event | other)
        if draw() < 0.98:
            self.later(int(self.random.expovariate(1 / 2000)), "labels", event | {"label": label})
            if draw() < 0.005:
                self.later(self.random.randrange(5000), "labels", event | {"label": 1 - label}, repeats=0)

    def default(self, event, **fields):
        label = round(self.random.random(), 3)
        self.ask_and_label(event, label, self.forecasts(label), **fields)

    def hedge(self, event):
        self.default(event, **self.random.choice([{}, {}, {"weight": 0.25}, {"weight": 30, "meta": [self.step]}]))

    def hybrid(self, event):
        label, errors = self.random.randrange(2), {"a": 0.001, "b": 0.2, "c": 0.3, "d": 0.5}
        self.ask_and_label(event, label, {name: label ^ (self.random.random() < it) for name, it in errors.items()})

    def paging(self, event):
        self.later(0, "accesses", event | {"pages": [int(200 * self.random.random() ** 3) for _ in range(8)]})

    def sized(self, event):
        """Now and then a page changes its size."""
        pages = [int(200 * self.random.random() ** 3) for _ in range(8)]
        sizes = [100 + 7 * page + (self.random.random() < 0.01) for page in pages]
        self.later(0, "accesses", event | {"pages": [f"/{page}" for page in pages], "sizes": sizes})

    def panel(self, event):
        """Questions with no id, at up to three horizons. Their one truth may come before any of them."""
        label, target = round(self.random.random(), 3), time.gmtime(1_700_000_000 + self.step)
        about = {"tenant": event["tenant"], "series": f"s{self.random.randrange(30)}"}
        about["target_time"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", target)
        for horizon in range(self.random.randint(1, 3)):
            self.later(300 * horizon, "questions", about | {"horizon": 3 - horizon, "advice": self.forecasts(label)})
        if self.random.random() < 0.98:
            self.later(int(self.random.expovariate(1 / 1500)), "labels", about | {"label": label})

    def quantiles(self, event):
        label = round(self.random.random(), 3)
        advice = {name: {"0.1": it - 0.5, "0.5": it, "0.9": it + 0.25} for name, it in self.forecasts(label).items()}
        self.later(0, "questions", event | {"advice": advice, "series": f"s{self.random.randrange(5)}"})
        self.later(int(self.random.expovariate(1 / 2000)), "labels", event | {"label": label})

    def routed(self, event, **fields):
        """Only the chosen arm's result is told."""
        features = {"topic": self.random.choice(["chat", "maths"]), "words": self.random.randrange(500)}
        self.later(0, "questions", event | {"advice": {"small": 1, "large": 1}, "features": features})
        reward = round(self.random.random(), 3)
        self.later(int(self.random.expovariate(1 / 2000)), "labels", event | {"reward": reward, **fields})

    def logged(self, event):
        self.routed(event, action=self.random.choice(["small", "large"]), propensity=0.5)

    def brief(self, event):
        """Questions that expire, and labels that end as orphans."""
        if self.random.random() < 0.9:
            self.later(0, "questions", event | {"advice": self.forecasts(0.5)}, repeats=0)
        else:
            self.later(0, "labels", event | {"label": 0.5}, repeats=0)

    def silent(self, event):
        """Only the positives get a label."""
        label = int(self.random.random() < 0.2)
        self.later(0, "questions", event | {"advice": self.forecasts(label)})
        if label:
            self.later(int(self.random.expovariate(1 / 500)), "labels", event | {"label": 1}, repeats=0)

    def held(self, event):
        """Some labels are revised, in time or too late."""
        label, delay = round(self.random.random(), 3), self.random.randrange(500)
        self.later(200 * (self.random.random() < 0.1), "questions", event | {"advice": self.forecasts(label)})
        self.later(delay, "labels", event | {"label": label})
        if self.random.random() < 0.4:
            revised = event | {"label": label + 1, "revision": 1}
            self.later(delay + int(self.random.expovariate(1 / 500)), "labels", revised)

    def merged(self, event):
        """Each expert has a record of its own. Some are late, and some never come."""
        label = round(self.random.random(), 3)
        for name, value in self.forecasts(label).items():
            self.later(int(self.random.expovariate(1 / 300)), "questions", event | {"advice": {name: value}})
        self.later(int(self.random.expovariate(1 / 2000)), "labels", event | {"label": label})

    def changing(self, event):
        self.default(event)
        if self.random.random() < 0.02:
            change = {"id": f"c{self.step}", "action": "configure", "settings": self.random.choice(CHANGES)}
            self.later(0, "control", event | change, repeats=0)

    def retiring(self, event):
        """The expert `d` is retired again and again, and comes back with its next advice."""
        self.default(event)
        if self.random.random() < 0.02:
            self.later(600, "control", event | {"id": f"c{self.step}", "action": "retire", "experts": ["d"]}, repeats=0)
