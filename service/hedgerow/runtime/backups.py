"""Takes a backup of a running service, in either mode, a piece at a time."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator
from contextlib import suppress
from importlib.metadata import version

import msgspec

from hedgerow.engine.backup import file
from hedgerow.engine.backup.pieces import Piece, Roster, pack, unpack
from hedgerow.engine.backup.requests import Activity, Close, Read, Request, Watch
from hedgerow.engine.storage.store import STORE_FORMAT
from hedgerow.errors import HedgerowError, InputError
from hedgerow.runtime.backend import YIELD_SECONDS, Backend
from hedgerow.runtime.queries import Query

DRAIN_PATIENCE, DRAIN_POLL = 600.0, 0.25  # seconds


async def ask(backend: Backend, shard: int, request: Request) -> bytes:
    (answer,) = await backend.query(Query("transfer", shard=shard, body=pack(request)))
    return answer


async def backup(backend: Backend, final: bool = False) -> AsyncGenerator[bytes, None]:
    """The bytes of the file. If it fails after the first of them, the last say why, and the error is raised too.

    A ``final`` backup waits until all input has been answered, and fails if any more comes.
    """
    marks = await _drain(backend) if final else None
    header = file.Header(
        uuid.uuid4().hex, int(1000 * time.time()), version("hedgerow"), STORE_FORMAT, backend.layout.shards
    )
    encoder, totals, shard = file.Encoder(), file.Totals(), 0
    yield encoder.header(header)
    try:
        for shard in range(header.shards):
            number, in_rosters = 0, True
            while packed := await ask(backend, shard, Read(header.id, number)):
                in_rosters = in_rosters and _count(unpack(packed, Piece), totals)
                yield encoder.frame(file.PIECE, packed)
                number += 1
                await asyncio.sleep(YIELD_SECONDS)
            await ask(backend, shard, Close(header.id))
        if final and await _drain(backend) != marks:
            raise _not_drained()
    except BaseException as error:
        with suppress(HedgerowError, TimeoutError):  # A shard that does not hear of it lets go after a while.
            await asyncio.wait_for(ask(backend, shard, Close(header.id)), 1)
        if isinstance(error, Exception):
            why = str(error) if isinstance(error, HedgerowError) else "the service's log says why"
            yield encoder.frame(file.FAILURE, why.encode())
        raise
    yield encoder.frame(file.END, msgspec.json.encode(totals))


def _count(piece: Piece, totals: file.Totals) -> bool:
    """Returns whether it is a roster."""
    if isinstance(piece, Roster):
        totals.tenants += len(piece.tenants)
        totals.pending += sum(tenant.pending for tenant in piece.tenants)
    return isinstance(piece, Roster)


async def _drain(backend: Backend) -> list[bytes]:
    """Wait until every shard has taken all the input so far, and owes no answer. Returns their marks."""
    until, marks, give_up = backend.layout.now(), None, time.monotonic() + DRAIN_PATIENCE
    while True:
        answers = await asyncio.gather(*(ask(backend, shard, Watch()) for shard in range(backend.layout.shards)))
        shards: list[Activity] = [unpack(answer, Activity) for answer in answers]
        if marks and marks != [shard.mark for shard in shards]:
            raise _not_drained()
        if marks and not any(shard.owes_answers for shard in shards):
            return marks
        if not marks and all(shard.clock >= until for shard in shards):
            # Some shard may have been asked before another forwarded to it, but then its own clock would be behind.
            marks = [shard.mark for shard in shards]
            continue
        if time.monotonic() > give_up:
            what = "some questions still wait for advice or for their turn" if marks else "some input is still unread"
            raise InputError(f"final: after {DRAIN_PATIENCE:.0f} s {what}. Try again later", "not_drained")
        await asyncio.sleep(DRAIN_POLL)


def _not_drained() -> InputError:
    detail = "final: events are still arriving, or a shard has moved. Stop every producer, and take the backup again"
    return InputError(detail, "not_drained")
