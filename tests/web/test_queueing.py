import asyncio

import pytest

from hedgerow.errors import InputError
from hedgerow.web.access import Caller
from hedgerow.web.queueing import Queue

ADMIN, SHOPS = Caller("admin"), Caller("shops", ("shop-*",))
SIZE = 4_000_000


class Stalled:
    """A backend whose commit takes until it is told."""

    def __init__(self):
        self.go, self.held = asyncio.Event(), 0

    async def submit(self, kind, events):
        self.held += sum(len(event) for _, event in events)
        await self.go.wait()
        return events


@pytest.mark.parametrize(
    ("caller", "names", "share"),
    [(ADMIN, ["flood"] * 100, 0.3), (SHOPS, [f"shop-{n}" for n in range(100)], 0.3), (ADMIN, range(100), 1.05)],
    ids=["one tenant", "one key", "many tenants"],
)
async def test_a_flood_is_refused_and_costs_others_nothing(caller, names, share):
    backend = Stalled()
    queue = Queue(backend, SIZE)
    flood = [queue.submit(caller, 1, [(str(name), bytes(100_000))]) for name in names]
    results = asyncio.gather(*flood, queue.submit(ADMIN, 1, [("quiet", b"{}")]), return_exceptions=True)
    await asyncio.sleep(0)
    assert 0.2 * SIZE < backend.held <= share * SIZE
    backend.go.set()
    *floods, quiet = await results
    assert quiet == [("quiet", b"{}")]
    assert {result.reason for result in floods if isinstance(result, InputError)} == {"busy"}
    assert await queue.submit(caller, 1, [(str(names[0]), bytes(2 * SIZE))])
