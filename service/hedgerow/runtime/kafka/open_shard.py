"""A shard that is restored and running: its engine, its input, and the times that it goes by."""

import logging
import math
import time

from aiokafka.structs import TopicPartition

from hedgerow.engine.core import Engine
from hedgerow.errors import DamagedStateError
from hedgerow.runtime.backend import PUBLISH_EVERY
from hedgerow.runtime.kafka.clocks import TOLERANCE
from hedgerow.runtime.kafka.fetcher import LONG_WAIT
from hedgerow.runtime.kafka.internals.errors import StartOver
from hedgerow.runtime.kafka.merge import FORWARDED, Merge, Source, report
from hedgerow.runtime.kafka.table import Position
from hedgerow.runtime.kafka.topics import Topics, number_of
from hedgerow.runtime.kafka.transaction import Transaction

log = logging.getLogger(__name__)

_KEEPING_UP = 10  # Seconds by which a shard may lag, and count as keeping up.
_FORWARDING = 100  # Milliseconds allowed for a record to come by way of another shard.


class OpenShard:
    """It lasts until a failure or a move. `position` is what its next transaction will store."""

    def __init__(self, topics: Topics, number: int, engine: Engine, position: Position) -> None:
        self._topics, self._clock = topics, topics.cluster.clock
        self.number, self.engine, self.position = number, engine, position
        self.merge = Merge([], dict.fromkeys(set(range(topics.shards)) - {number}, 0) | position.peers)
        self.publish_at = time.monotonic() + PUBLISH_EVERY
        self.leave_at = math.inf
        """By when it is to make its last commit. Once that is set, it takes no more events."""
        self.damage: DamagedStateError | None = None
        """What a query has found."""
        self.waits: dict[str, float] = {}
        """Since when it has been held up, by cause."""
        self._report_every = max(1.5, topics.shards / 2 - 0.5)  # Each shard reports to every other.
        self._report_at = self._look_at = 0.0
        self._find_sources()
        self._rewind_engine()

    @property
    def takes_events(self) -> bool:
        return self.leave_at == math.inf and not self.engine.full

    @property
    def has_work(self) -> bool:
        """Whether its engine should be called, even with no events."""
        return self.engine.overdue or ((due := self.engine.next_answer) is not None and due <= self.present)

    @property
    def watermark(self) -> int:
        return min(self.merge.watermark, self._sources_known_at)

    @property
    def present(self) -> int:
        """The watermark is seconds old. While all shards keep up, waiting for advice goes by this one's own inputs.

        That will not do for foreign topics: as a rule their advice comes by way of other shards, which may lag.
        """
        merge, watermark = self.merge, self.watermark
        keeping_up = self._clock.now() - watermark < 1000 * (_KEEPING_UP + self._report_every)
        if not keeping_up or (merge.peers and self._topics.has_foreign_questions) or merge.held or merge.unfetched:
            return watermark
        return max(watermark, min(merge.progress, self._clock.now()) - _FORWARDING)

    def until_next_answer(self) -> float:
        """Seconds until a question stops waiting for advice. Only a fetch can show that no more has come."""
        due = self.engine.next_answer
        left = LONG_WAIT if due is None else (due + _FORWARDING - self._clock.now()) / 1000
        return left if left > -1 else LONG_WAIT  # Long past it, something else is in the way.

    def fault(self) -> Exception | None:
        """Why it must start over, if it must."""
        missing = self._topics.missing_inputs
        if gone := missing and missing.intersection(topic for topic, _ in self.merge.sources):
            return StartOver(f"{min(gone)} was deleted")
        if self.merge.latest > self._clock.now() + 2 * TOLERANCE:
            return StartOver("the time has gone back")
        return self.damage

    def note_position(self) -> None:
        merge, position = self.merge, self.position
        position.sources = [it for it in position.sources if it[:2] not in merge.sources]  # of inputs that have gone
        position.sources += [(topic, number, it.position, it.time) for (topic, number), it in merge.sources.items()]
        position.peers = dict(merge.peers)

    def keep_in_touch(self, transaction: Transaction, now: float) -> None:
        """Now and then, look for new partitions, and tell the other shards of its progress."""
        if now >= min(self._look_at, self._report_at):
            self._look_at = now + 1
            self._find_sources()
        if now >= self._report_at:
            self._report_at = now + self._report_every
            progress = report(self.number, min(self.merge.progress, self._sources_known_at))
            transaction.shards.add(self.number)
            for shard in self.merge.peers:
                transaction.send(self.number, "forwarded", [progress], to=shard)

    def note_wait(self, cause: str, waiting: bool) -> None:
        if waiting:
            self.waits.setdefault(cause, time.monotonic())
        else:
            self.waits.pop(cause, None)

    def _find_sources(self) -> None:
        """Take up each partition where the position left it. One that was added later is read from its start."""
        topics, sources = self._topics, self.merge.sources
        saved = {TopicPartition(topic, number): rest for topic, number, *rest in self.position.sources}
        kinds = topics.inputs(self.number) | {topics.partition("forwarded", self.number): FORWARDED}
        for partition in sorted(kinds.keys() - sources.keys()):
            offset, at = saved.get(partition, (0, 0))
            topic = number_of(partition.topic) if partition.topic in topics.foreign else None
            sources[partition] = Source(partition, kinds[partition], offset, at, topic, topics.passed_headers)
            sources[partition].topic_id = self.position.topic_ids.get(partition.topic)
        self._sources_known_at = self._clock.at(topics.cluster.refreshed)

    def _rewind_engine(self) -> None:
        if (ahead := self.engine.clock - self._clock.now()) > TOLERANCE:
            log.warning(
                "shard %d had gone %.0f s into the future, by a wrong clock: it returns", self.number, ahead / 1e3
            )
            self.engine.rewind(self._clock.now())
