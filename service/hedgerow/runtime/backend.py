"""What the HTTP layer asks of a driver. The embedded runner and the Kafka worker both provide it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hedgerow.errors import HedgerowError
from hedgerow.events.batches import Reply, Result
from hedgerow.runtime.queries import Query

PUBLISH_EVERY = 1.0  # seconds, at the least, between a tenant's regret records
YIELD_SECONDS = 0.002  # Between long stretches of work, as a request needs several turns of the loop to get through.


class UnavailableError(HedgerowError):
    """The driver cannot answer now. The events may or may not have been taken, and sending them again is safe."""


@dataclass
class Stats:
    """This process's share of the work, from committed batches only."""

    statuses: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    forwarded: int = 0
    commits: int = 0
    tenants: dict[int, int] = field(default_factory=dict)  # by partition, like those below
    pending: dict[int, int] = field(default_factory=dict)
    lag: dict[int, int] = field(default_factory=dict)  # input records not yet committed
    restoring: dict[int, int] = field(default_factory=dict)  # changelog records still to read

    def count(self, result: Result) -> None:
        for totals, more in ((self.statuses, result.statuses), (self.reasons, result.reasons)):
            for name, count in more.items():
                totals[name] += count
        self.forwarded += len(result.forwards)
        self.commits += 1


class Layout(NamedTuple):
    """What a backup or a restore must know of the service."""

    shards: int
    shard_of: Callable[[str], int]  # a tenant
    now: Callable[[], int]  # Once every shard's clock has reached this time, all events so far have been taken.
    folder: Path  # for temporary files


class Observer(Protocol):
    def committed(self, result: Result, times: Sequence[int], now: float) -> None:
        """Called after each commit, with its inputs' times and the present time, in milliseconds since 1970."""

    def released(self) -> None:
        """Called when a partition has gone to another worker."""


class Backend(Protocol):
    """It runs inside ``async with``, which on the way out commits what it has taken."""

    stats: Stats
    observers: list[Observer]

    @property
    def ready(self) -> bool:
        """Whether it takes events: it has started, and is restoring no partition."""

    @property
    def trouble(self) -> str | None:
        """Why it is not ready, or None if it is."""

    @property
    def layout(self) -> Layout: ...

    async def wait(self) -> None:
        """Ends only if the driver cannot go on, with the error that says why. It may be cancelled."""

    async def submit(self, kind: int | Sequence[int], events: Sequence[tuple[str, bytes]]) -> list[Reply]:
        """Take (tenant, JSON) pairs in order, and say what became of each, once that is durable.

        ``kind`` is that of all the events, or of each. The tenant is "" for an event that names none.
        """

    async def query(self, query: Query) -> list[Any]:
        """The answer of the tenant's partition, or of every partition if the query names no tenant."""
