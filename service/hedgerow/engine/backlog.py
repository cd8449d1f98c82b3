"""The backlog: events that wait for their tenant's turn, as part of the stored state.

A tenant's events are deferred when it has had its turn, or while its learner compiles. Its later events queue behind
them, and its deadlines stand still. Each deferred event keeps the clock that it came with, so its result is the one
that it would have had at once. Other tenants' events, which may be behind it in the same partition, go on.
"""

import secrets
from collections import deque
from concurrent.futures import Future
from typing import Any

import msgspec

from hedgerow.engine.storage.store import StateStore
from hedgerow.events.batches import Headers, Origin

CHUNK_EVENTS, CHUNK_BYTES = 256, 64_000  # in one stored value
TAKEN_EVENTS, TAKEN_BYTES = 2000, 2_000_000  # worked off at a time
FULL_BYTES = 64_000_000
_OVERHEAD = 100  # bytes for each event


class Deferred(msgspec.Struct, omit_defaults=True, gc=False):
    kind: int
    value: bytes | None
    time: int
    clock: int
    origin: Origin
    parts: list[int] = []  # if it is a merged question: the digests of its records
    caller: int = 0  # stands for the token of whoever waits for it, as long as this engine lives
    headers: Headers = ()


decode_chunk = msgspec.msgpack.Decoder(list[Deferred]).decode


class Backlog:
    def __init__(self, store: StateStore) -> None:
        self._store = store
        self.chunks: dict[int, deque[int]] = {}  # the numbers of each tenant's chunks, in the order of their turns
        self._unsaved: dict[tuple[int, int], list[Deferred]] = {}
        self._blocked: dict[int, Future[Any]] = {}
        self._slow: set[int] = set()  # the tenants that did not get through what they were last given
        self._tokens: dict[int, Any] = {}
        self._caller, self._bytes, self._last_bytes = secrets.randbits(62), 0, dict[int, int]()
        for key, value in store.scan(b"b"):
            self.chunks.setdefault(int.from_bytes(key[1:9]), deque()).append(int.from_bytes(key[9:]))
            self._bytes += sum(map(_size, decode_chunk(value)))

    @property
    def full(self) -> bool:
        return self._bytes > FULL_BYTES

    def remember(self, token: Any) -> int:
        self._caller += 1
        self._tokens[self._caller] = token
        return self._caller

    def take_over(self, earlier: "Backlog") -> None:
        """Those who wait for events of the backlog that this one replaces still get their replies."""
        self._tokens, self._caller = earlier._tokens, earlier._caller

    def tokens(self, events: list[Deferred]) -> dict[int, Any]:
        """Give up the tokens of these events, by position."""
        callers = ((position, event.caller) for position, event in enumerate(events))
        return {position: self._tokens.pop(caller) for position, caller in callers if caller in self._tokens}

    def append(self, code: int, event: Deferred) -> None:
        numbers = self.chunks.setdefault(code, deque())
        chunk = self._unsaved.get((code, numbers[-1])) if numbers else None
        if chunk is None or len(chunk) >= CHUNK_EVENTS or self._last_bytes.get(code, 0) > CHUNK_BYTES:
            numbers.append(numbers[-1] + 1 if numbers else 2**31)
            chunk, self._last_bytes[code] = self._unsaved.setdefault((code, numbers[-1]), []), 0
        chunk.append(event)
        self._bytes += _size(event)
        self._last_bytes[code] = self._last_bytes.get(code, 0) + _size(event)

    def block(self, code: int, job: Future[Any]) -> None:
        """Give a tenant no turn until a job of the compiler is done."""
        self._blocked[code] = job

    def take(self) -> dict[int, list[Deferred]]:
        """The first events of the tenants whose turn it is. Those tenants stay in ``chunks`` until ``put_back``."""
        self._blocked = {code: job for code, job in self._blocked.items() if not job.done()}
        taken, count, before = dict[int, list[Deferred]](), 0, self._bytes
        for code, numbers in self.chunks.items():
            while code not in self._blocked and numbers:
                chunk = self._take_chunk(code, numbers.popleft())
                taken.setdefault(code, []).extend(chunk)
                count += len(chunk)
                if count >= TAKEN_EVENTS or before - self._bytes >= TAKEN_BYTES:
                    return taken
                if code in self._slow or len(taken[code]) * len(self.chunks) >= TAKEN_EVENTS:
                    break
        return taken

    def put_back(self, code: int, events: list[Deferred]) -> None:
        """End a tenant's turn. These events, such as some that were taken, wait ahead of its others."""
        numbers = self.chunks.pop(code, deque())
        self._slow.add(code) if events else self._slow.discard(code)
        for start in reversed(range(0, len(events), CHUNK_EVENTS)):
            numbers.appendleft(numbers[0] - 1 if numbers else 2**31)
            self._unsaved[code, numbers[0]] = events[start : start + CHUNK_EVENTS]
        self._bytes += sum(map(_size, events))
        if numbers:
            self.chunks[code] = numbers

    def save(self) -> None:
        for (code, number), chunk in self._unsaved.items():
            self._store.put(_key(code, number), msgspec.msgpack.encode(chunk))
        self._unsaved.clear()
        self._last_bytes.clear()

    def _take_chunk(self, code: int, number: int) -> list[Deferred]:
        chunk = self._unsaved.pop((code, number), None)
        if chunk is None:
            chunk = decode_chunk(self._store.need([_key(code, number)])[0])
            self._store.delete(_key(code, number))
        self._bytes -= sum(map(_size, chunk))
        return chunk


def _size(event: Deferred) -> int:
    return _OVERHEAD + len(event.value or b"") + sum(len(value) for _, value in event.headers)


def _key(code: int, number: int) -> bytes:
    return b"b" + code.to_bytes(8) + number.to_bytes(8)
