"""The faults of a three-node cluster, and how long each stalls the service.

The brokers drop a silent node after 6 s (`broker.session.timeout.ms`), where Kafka's default is 9 s. They also
have the `request.timeout.ms` that docs/kafka.md advises. With the default of 30 s, a broker that freezes just as a
transaction ends stalls that shard, and every reader of its partitions, for up to that long.
"""

import time
from contextlib import contextmanager
from itertools import pairwise

from tests.support.cluster import set_quota

OUTAGE = 20  # Seconds for which a broker stays away. It is well over the target, so that a miss shows.
TARGET_STALL = 12
BROKER_SETTINGS = {"request.timeout.ms": 5000}
BROKER_FAULTS = [
    ("freeze_broker",),
    ("kill_broker",),
    ("roll_broker",),
    ("jump_clock", "172800"),
    ("jump_clock", "90"),
    ("jump_clock", "-90"),
    ("throttle",),
]


class BrokerFaults:
    """The part of a `Run` that harms `self.kafka`, a `LocalCluster`. Each fault leaves the cluster whole again."""

    def any_broker(self):
        self.settled()
        self.kafka.heal()
        return self.random.choice(list(self.kafka.nodes.values()))

    @contextmanager
    def watching(self, name):
        """Note the longest time in which some shard committed no prediction, the broker's return included.

        A shard writes again only once it has committed, so the gaps between the brokers' timestamps are its stalls.
        They include any time for which the run's own producers were held up.
        """
        starts, began = self.site.ends("predictions"), time.time()
        yield
        self.kafka.heal()
        time.sleep(2)
        ended = time.time()
        times = {partition: {began, ended} for _, partition in starts}
        for record in self.site.records("predictions", starts):
            times[record.partition()].add(min(max(record.timestamp()[1] / 1000, began), ended))
        gap, start = max((late - early, early) for seen in times.values() for early, late in pairwise(sorted(seen)))
        self.stalls[name].append(round(gap, 1))
        self.report(f"  the longest stall was {gap:.1f} s, from {start - began:.1f} s after the fault")

    def freeze_broker(self, _):
        node = self.any_broker()
        with self.watching("frozen"):
            node.freeze()
            time.sleep(OUTAGE)
            node.thaw()

    def kill_broker(self, _):
        node = self.any_broker()
        with self.watching("killed"):
            node.stop(kill=True)
            time.sleep(OUTAGE)
            node.start()

    def roll_broker(self, _):
        node = self.any_broker()
        with self.watching("restarted"):
            node.restart()

    def jump_clock(self, worker, seconds):
        """A broker boots with the wrong time and leads its partitions. A worker dies meanwhile."""
        node = self.any_broker()
        node.restart(clock=int(seconds))
        self.kafka.heal()
        time.sleep(3)
        self.kill(worker)
        self.settled()
        node.restart()
        self.kafka.heal()

    def throttle(self, worker):
        """A burst of events and a restore from nothing, both at a megabyte a second."""
        self.settled()
        set_quota(self.kafka.address, producer_byte_rate=1_000_000, consumer_byte_rate=1_000_000)
        with self.writing:
            self.traffic.send(30_000)
        self.delete_folder(worker)
        time.sleep(15)
        set_quota(self.kafka.address, producer_byte_rate=None, consumer_byte_rate=None)
