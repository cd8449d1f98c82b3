"""Back-pressure: a bound on the memory of the requests that await their commit."""

from collections.abc import Sequence

from hedgerow.errors import InputError
from hedgerow.events.batches import Reply
from hedgerow.runtime.backend import Backend
from hedgerow.web.access import Caller

EVENT_OVERHEAD = 1000  # bytes for an event's objects and its reply
LIGHT = 2**16  # bytes


class Queue:
    """A tenant, or a scoped key, may fill a quarter of it. When it is full, those with next to nothing queued still
    get in, until it holds twice its size. So a flood is refused before it costs anyone else an event."""

    def __init__(self, backend: Backend, size: int) -> None:
        self._backend, self._size = backend, size
        self._held: dict[str | Caller, int] = {}
        self._total = 0

    async def submit(
        self, caller: Caller, kind: int | Sequence[int], events: Sequence[tuple[str, bytes]]
    ) -> list[Reply]:
        held = self._held
        shares: dict[str | Caller, int] = {}
        for tenant, event in events:
            shares[tenant] = shares.get(tenant, 0) + len(event) + EVENT_OVERHEAD
        size = sum(shares.values())
        if not caller.admin:
            shares[caller] = size
        if self._total > self._size // 4:
            self._require_room(max((held.get(owner, 0) for owner in shares), default=0), size)
        for owner, share in shares.items():
            held[owner] = held.get(owner, 0) + share
        self._total += size
        try:
            return await self._backend.submit(kind, events)
        finally:
            self._total -= size
            for owner, share in shares.items():
                if left := held.pop(owner, 0) - share:
                    held[owner] = left

    def _require_room(self, held: int, size: int) -> None:
        room = 2 * self._size if held + size <= LIGHT else self._size
        if held > self._size // 4 or self._total > room:
            raise InputError("too many events await their commit (http.queue_bytes): send these again shortly", "busy")
