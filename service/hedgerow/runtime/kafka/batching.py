"""How many events each shard puts in one transaction."""

MOST_EVENTS = 20_000
MOST_INPUT_BYTES = 16 << 20
FULL_BATCHES = 4  # If more shards than this have events, they share as much between them.
_LEAST_EVENTS, _FIRST_EVENTS = 20, 500
_CPU_SECONDS = 0.15  # The engine holds the worker's loop, and with it the HTTP API.
_SECONDS = 2.0  # With the commit. It is far inside the transaction's timeout.
_OUTPUT_BYTES = 32 << 20


class BatchLimit:
    """Large batches are cheap by the event, but what an event costs is known only afterwards.

    So the limit starts low, grows while batches stay within their time and bytes, and falls at once when one does not.

    >>> limit = BatchLimit()
    >>> for seconds in (0.1, 0.1, 0.1, 40):
    ...     limit.learn(limit.events, cpu_seconds=0.01, seconds=seconds, written=10_000)
    ...     print(limit.events)
    2000
    8000
    20000
    1000
    """

    def __init__(self) -> None:
        self.events = _FIRST_EVENTS

    def learn(self, events: int, *, cpu_seconds: float, seconds: float, written: int) -> None:
        """Take the cost of a batch of this many events."""
        load = max(cpu_seconds / _CPU_SECONDS, seconds / _SECONDS, written / _OUTPUT_BYTES, 1e-6)
        fitting = int(events / load)
        if events:
            wanted = fitting if load > 1 else max(self.events, min(fitting, 4 * events))
            self.events = min(max(wanted, _LEAST_EVENTS), MOST_EVENTS)

    def reset(self) -> None:
        """After a failed transaction, which may have been too large."""
        self.events = max(min(self.events // 4, _FIRST_EVENTS), _LEAST_EVENTS)
