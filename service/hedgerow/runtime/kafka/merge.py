"""One shard's input partitions as a single stream in order of time. No I/O.

Two questions are kept apart.

*What may be processed next?* A record waits while some partition may still deliver an earlier one. A partition that
was read to its end a moment ago holds nothing back, so live traffic does not wait and a backlog is merged exactly.

*What may expire?* Only what is older than the `watermark`: the time before which everything has been processed,
including whatever other shards had to forward. They report their progress on the topic that carries the forwarded
records, so a report never overtakes the records that it covers. A shard that lags or is down thus delays expiry
everywhere, and delays no prediction but its own.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from aiokafka.structs import TopicPartition

from hedgerow.errors import StateError
from hedgerow.events.batches import HEADER_BYTES, Headers, join_headers
from hedgerow.events.inputs import TOPICS, Kind
from hedgerow.events.parsed import Value, as_json
from hedgerow.events.splitting import pick, pick_sparse
from hedgerow.jit import Ints
from hedgerow.runtime.kafka.clocks import CLOSE, TOLERANCE, arrival_times
from hedgerow.runtime.kafka.internals.records import KIND_HEADER, TOKEN_HEADER, Chunk, Record

FRESH = 2000  # For this many milliseconds after a partition was seen to be empty, it is taken to be empty still.
LOOKAHEAD = 64  # Records that must follow a producer's stamp before it is judged, unless the log ends first.

# A buffered record's columns. TOPIC (see `Topics.named`), PARTITION and OFFSET tell where its producer put it, and
# POSITION where it was read. Those before POSITION are also its key on the topic of forwarded records.
FORMAT, KIND, TIME, TOPIC, PARTITION, OFFSET, POSITION, ORDER = range(_COLUMNS := 8)
_KEY = np.dtype((">i8", POSITION))
_KINDS = {name.encode(): kind for kind, name in TOPICS.items()}
_FORMAT = 1
FORWARDED = 4  # As the kind of a source: it holds records of every kind. As the kind of a record: a progress report.
_TOKEN_BYTES = 16
_SMALL = 1 << 20  # After a chunk of fewer bytes, the next is fetched even if none of its few records is taken.
_RANKS = 8  # ORDER is time * _RANKS + the source's kind.
_LEAST_SHARE = 8  # A shard that is ahead of others in time takes this many times fewer records than they.


@dataclass(slots=True)
class Batch:
    """Records from some sources, each source's in order. Their ORDER says how to merge them."""

    rows: Ints
    values: Sequence[Value]
    tokens: dict[int, bytes] = field(default_factory=dict)
    """By index: the reply tokens of records for which a worker waits."""
    was_cut: bool = False
    """Whether more records were ready than it could hold."""
    headers: dict[int, Headers] = field(default_factory=dict)
    """By index: those that pass from a question to its prediction."""

    @property
    def ordered_until(self) -> int:
        """The time up to which its records are in order. Those that several shards forward come as they were sent."""
        times = self.rows[:, TIME]
        overtaken = times[times < np.maximum.accumulate(times)]
        return int(overtaken.min()) if len(overtaken) else 2**62

    def select(self, indices: Ints) -> "Batch":
        tokens, headers = pick_sparse(self.tokens, indices), pick_sparse(self.headers, indices)
        return Batch(self.rows.take(indices, axis=0), _Picked(self.values, indices), tokens, headers=headers)

    def forward(self) -> list[Record]:
        """The records as they are written to another shard."""
        keys = self.rows[:, :POSITION].astype(_KEY.base).view(f"V{_KEY.itemsize}").ravel().tolist()
        records: list[Any] = list(zip(keys, map(as_json, self.values), strict=True))
        for index, headers in self.headers.items():
            records[index] += headers
        for index, token in self.tokens.items():
            records[index] += ((TOKEN_HEADER, token),)
        return records


class _Picked(Sequence[Value]):
    """Some values of a batch. Once they are decoded, few are looked at again."""

    def __init__(self, values: Sequence[Value], indices: Ints) -> None:
        self._values: Sequence[Value] = values._values if isinstance(values, _Picked) else values
        self._indices: Ints = values._indices[indices] if isinstance(values, _Picked) else indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._values[self._indices[index]]

    def __iter__(self) -> Iterator[Value]:
        return iter(pick(self._values, self._indices))


def concatenate(parts: Sequence[Batch]) -> Batch:
    if len(parts := [part for part in parts if part.values]) <= 1:
        return parts[0] if parts else Batch(np.empty((0, _COLUMNS), np.int64), [])
    values: list[Value] = []
    batch = Batch(np.concatenate([part.rows for part in parts]), values)
    for part in parts:
        if part.headers or part.tokens:
            batch.headers |= {len(values) + index: theirs for index, theirs in part.headers.items()}
            batch.tokens |= {len(values) + index: token for index, token in part.tokens.items()}
        values += part.values
    return batch


def report(shard: int, time: int) -> Record:
    """The record which says that `shard` has forwarded all it had from before `time`."""
    return np.array([_FORMAT, FORWARDED, time, FORWARDED, shard, 0], _KEY.base).tobytes(), b""


class Source:
    """The records of one partition that are fetched and not yet taken.

    `topic` is the number that stands for a foreign topic, and `passed` names the headers that pass to predictions.
    """

    def __init__(
        self,
        partition: TopicPartition,
        kind: int,
        offset: int,
        time: int,
        topic: int | None = None,
        passed: Sequence[str] = (),
    ) -> None:
        self.partition = partition
        self.kind = kind
        self.topic_id: bytes | None = None
        """Of the topic to which its offsets belong."""
        self.awaited = math.inf
        """Since when, on the monotonic clock, it has been asked for without an answer."""
        self._topic, self._passed = kind if topic is None else topic, passed
        self._headers: dict[int, Headers] = {}  # by offset
        self.end = offset
        """Where the next fetch starts."""
        self.stable_end = offset
        self.rows: Ints = np.empty((0, _COLUMNS), np.int64)
        self.values: list[Value] = []
        self.tokens: deque[tuple[int, bytes]] = deque()
        self.reports: deque[tuple[int, int, int]] = deque()
        self._floor = time  # No record that is still to be fetched is older.
        self.horizon = -1  # The ORDER up to which other sources may go ahead.
        self._refill_at = 0
        self.record_bytes = 0

    @property
    def position(self) -> int:
        """The offset of the next record to process."""
        return int(self.rows[0, POSITION]) if self.values else self.end

    @property
    def time(self) -> int:
        """No record that is still to be processed is older."""
        return int(self.rows[0, TIME]) if self.values else self._floor

    @property
    def has_room(self) -> bool:
        return len(self.values) <= self._refill_at

    def add(self, chunk: Chunk, asked: int, answered: int, skew: int = 0) -> None:
        """Take a chunk fetched between two times, from a broker whose clock is `skew` ahead.

        A chunk that does not follow on from the last is dropped.
        """
        if chunk.start != self.end:
            return
        self.end, self.stable_end = chunk.end, chunk.stable_end
        if chunk.offsets:
            forwarded = self.kind == FORWARDED
            rows, values = self._unwrap(chunk, answered) if forwarded else self._tabulate(chunk, answered, skew)
            if not chunk.events and (tokens := chunk.headers[TOKEN_HEADER].items()):
                self.tokens += ((offset, it) for offset, it in tokens if offset < self.end and len(it) == _TOKEN_BYTES)
            self._keep_headers(chunk, rows)
            if values:
                times = np.maximum(np.maximum.accumulate(rows[:, TIME]), self._floor)
                rows[:, ORDER] = times * _RANKS + self.kind
                self._floor = int(times[-1])
                self.rows = np.concatenate([self.rows, rows]) if self.values else rows
                self.values += values
                self._refill_at = max(len(values) // 2, 16 if chunk.size < _SMALL else 0)
                self.record_bytes = chunk.size // len(chunk.offsets)
        self.horizon = self._floor * _RANKS + self.kind
        if self.end >= chunk.stable_end:
            self.horizon = max(self.horizon, (asked + FRESH) * _RANKS)
        if self.end >= chunk.log_end and self.kind != FORWARDED:
            self._floor = max(self._floor, asked)

    def stand_aside(self) -> None:
        """Until the next chunk, let other sources go ahead. The watermark still waits, so nothing expires."""
        self.horizon = 2**62

    def _keep_headers(self, chunk: Chunk, rows: Ints) -> None:
        kept = self._headers
        for name in self._passed:
            if given := chunk.headers[name]:
                for offset in given.keys() & rows[rows[:, KIND] == int(Kind.QUESTION), POSITION].tolist():
                    own = ((name, given[offset]),)
                    is_simple = offset not in kept and len(name) + len(given[offset]) <= HEADER_BYTES
                    kept[offset] = own if is_simple else join_headers(kept.get(offset, ()), own)

    def _tabulate(self, chunk: Chunk, answered: int, skew: int) -> tuple[Ints, list[Value]]:
        count = len(chunk.offsets)
        times = np.fromiter(chunk.times, np.int64, count)
        earliest, latest = self._floor - TOLERANCE, answered + CLOSE
        if skew and not chunk.client_clock:  # The broker's clock may have been right when some were written.
            corrected = times - skew
            times = np.where((earliest <= corrected) & (corrected <= latest), corrected, times)
        if chunk.client_clock or np.count_nonzero((times < earliest) | (times > latest)):
            ends_log = chunk.end >= chunk.stable_end
            times = arrival_times(times, self._floor, answered, ends_log=ends_log)
            if not ends_log and count > 1:
                count -= min(LOOKAHEAD, count // 2)
                self.end = chunk.offsets[count]
        rows = np.empty((count, _COLUMNS), np.int64)
        rows[:] = _FORMAT, self.kind, 0, self._topic, self.partition.partition, 0, 0, 0
        rows[:, TIME] = times[:count]
        first, last = chunk.offsets[0], chunk.offsets[count - 1]
        offsets = np.arange(first, last + 1) if last - first < count else np.fromiter(chunk.offsets, np.int64, count)
        rows[:, OFFSET] = rows[:, POSITION] = offsets
        if chunk.events:  # Only the settings say what a foreign topic holds.
            rows[:, KIND] = np.fromiter(chunk.kinds, np.int64, count)
        elif named := chunk.headers[KIND_HEADER]:
            rows[:, KIND] = [_KINDS.get(named.get(offset, b""), self.kind) for offset in chunk.offsets[:count]]
        return rows, list(islice(chunk.events or chunk.values, count))

    def _unwrap(self, chunk: Chunk, answered: int) -> tuple[Ints, Sequence[Value]]:
        rows = np.zeros((len(chunk.values), _COLUMNS), np.int64)
        if set(map(len, chunk.keys)) == {_KEY.itemsize}:
            rows[:, :POSITION] = np.frombuffer(b"".join(chunk.keys), _KEY)
        if (rows[:, FORMAT] != _FORMAT).any():
            raise StateError(f"{self.partition.topic} holds records that this release did not write and cannot read")
        rows[:, POSITION] = chunk.offsets
        rows[rows[:, TIME] > answered + TOLERANCE, TIME] = answered  # The sender's clock was ahead.
        is_report = rows[:, KIND] == FORWARDED
        self.reports += map(tuple, rows[is_report][:, [POSITION, PARTITION, TIME]].tolist())
        kept = np.flatnonzero(~is_report)
        return rows[kept], pick(chunk.values, kept)

    def skip_to(self, offset: int) -> None:
        """Pass over records that the broker no longer has."""
        self.end = offset

    def take(self, count: int) -> Batch:
        batch = Batch(self.rows[:count], self.values[:count])
        self.rows = self.rows[count:]
        del self.values[:count]
        while self.tokens and self.tokens[0][0] < self.position:
            offset, token = self.tokens.popleft()
            batch.tokens[int(batch.rows[:, POSITION].searchsorted(offset))] = token
        if kept := self._headers:
            offsets = enumerate(batch.rows[:, POSITION].tolist())
            batch.headers = {index: kept.pop(offset) for index, offset in offsets if offset in kept}
        return batch


class Merge:
    """All the sources of one shard. `peers` holds the last progress report of each other shard."""

    def __init__(self, sources: Iterable[Source], peers: Mapping[int, int]) -> None:
        self.sources = {source.partition: source for source in sources}
        self.peers = dict(peers)

    @property
    def forwarded(self) -> Source:
        return next(source for source in self.sources.values() if source.kind == FORWARDED)

    @property
    def progress(self) -> int:
        """The time before which this shard's own input partitions are processed."""
        return min((source.time for source in self.sources.values() if source.kind != FORWARDED), default=2**62)

    @property
    def watermark(self) -> int:
        return min([self.progress, *self.peers.values()])

    @property
    def lag(self) -> int:
        """Offsets still to process."""
        return sum(max(source.stable_end - source.position, 0) for source in self.sources.values())

    @property
    def unfetched(self) -> bool:
        """Whether the last fetch of some source left records behind."""
        return any(source.end < source.stable_end for source in self.sources.values())

    @property
    def held(self) -> bool:
        """Whether any fetched record is still to be taken."""
        return any(source.values for source in self.sources.values())

    @property
    def latest(self) -> int:
        """The latest time that any source or peer has reached."""
        return max([source.time for source in self.sources.values()] + list(self.peers.values()))

    def reach(self, most: int, most_bytes: int) -> int:
        """The ORDER up to which `take` could go."""
        most, horizon = self._fitting(most, most_bytes), min(source.horizon for source in self.sources.values())
        orders = np.concatenate([source.rows[:most, ORDER] for source in self.sources.values()])
        return horizon if len(orders) < most else min(horizon, int(np.partition(orders, most - 1)[most - 1]))

    def take(self, most: int, most_bytes: int = 2**62, until: int = 2**62, only_forwarded: bool = False) -> Batch:
        """Up to `most` records, none of which has a predecessor still to come. Few are taken past the ORDER `until`.

        They hold about `most_bytes` at most, going by the mean size of those that each source fetched last.
        """
        sources = [self.forwarded] if only_forwarded else self.sources.values()
        most, horizon = self._fitting(most, most_bytes), min(source.horizon for source in sources)
        waiting = [source for source in sources if source.values]
        counts = [int(source.rows[:, ORDER].searchsorted(horizon, "right")) for source in waiting]
        if (ready := sum(counts)) > (least := max(most // _LEAST_SHARE, 1)):
            orders = [source.rows[: min(count, most), ORDER] for source, count in zip(waiting, counts, strict=True)]
            owners, joined = np.repeat(np.arange(len(waiting)), list(map(len, orders))), np.concatenate(orders)
            most = min(most, max(int((joined <= until).sum()), least))
            counts = np.bincount(owners[joined.argsort(kind="stable")[:most]], minlength=len(waiting)).tolist()
        batch = concatenate([source.take(count) for source, count in zip(waiting, counts, strict=True)])
        batch.was_cut = len(batch.values) < ready
        for source in self.sources.values():
            while source.reports and source.reports[0][0] < source.position:
                _, shard, time = source.reports.popleft()
                self.peers[shard] = max(time, self.peers.get(shard, 0))
        return batch

    def _fitting(self, most: int, most_bytes: int) -> int:
        widest = max((source.record_bytes for source in self.sources.values() if source.values), default=0)
        return min(most, max(most_bytes // widest, 1)) if widest else most


def take_together(merges: Sequence[Merge], most: int, most_bytes: int, only_forwarded: bool = False) -> list[Batch]:
    """A batch for each of a worker's shards. On a backlog they keep abreast in time, as they hand each other records.

    One that is ahead is slowed and never stopped, so live traffic does not wait for a shard that lags.
    """
    is_backlog = not only_forwarded and any(merge.lag > most // _LEAST_SHARE for merge in merges)
    until = min(merge.reach(most, most_bytes) for merge in merges) if is_backlog else 2**62
    return [merge.take(most, most_bytes, until, only_forwarded) for merge in merges]
