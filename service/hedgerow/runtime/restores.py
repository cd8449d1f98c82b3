"""Restores a backup into a running service, in either mode and with any number of shards."""

import asyncio
import logging
import secrets
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from itertools import islice
from typing import IO, NamedTuple

import numpy as np

from hedgerow.engine.backup import pieces, rows
from hedgerow.engine.backup.file import Decoder
from hedgerow.engine.backup.pieces import CONTROL_IDS, Listed, Piece, Roster, Rows, Values
from hedgerow.engine.backup.requests import Begin, Check, Finish, Progress, Standing, Standings, Step, Work
from hedgerow.engine.backup.restoring import needs_force
from hedgerow.engine.storage.store import STORE_FORMAT
from hedgerow.errors import InputError
from hedgerow.events.config import Limits
from hedgerow.events.replies import Restored
from hedgerow.jit import Ints
from hedgerow.runtime.backend import Backend, UnavailableError
from hedgerow.runtime.backups import ask
from hedgerow.runtime.queries import in_scope

log = logging.getLogger(__name__)

ATTEMPTS = 3  # A shard that moves or starts over forgets the restore, which then begins again.
FIRST_POLL, LAST_POLL, REMIND = 0.005, 0.1, 10.0  # seconds
CHECKED_AT_ONCE, NAMED_CONFLICTS = 1000, 5  # tenants
STEP_BYTES = 2**21  # for all the shards together. Each step costs each of them a commit.
_NOWHERE = -1


class Options(NamedTuple):
    force: bool = False
    scope: tuple[str, ...] = ("*",)  # the tenants to restore: whole names, and prefixes that end in a star
    label_timeout: float | None = None


async def restore(backend: Backend, file: IO[bytes], options: Options, limits: Limits) -> Restored:
    """Nothing changes until the whole file has been checked, and every shard has been asked about its tenants."""
    decoder, rosters = await asyncio.to_thread(_survey, file, limits)
    # With force, only what an earlier attempt of this very call has restored is kept.
    source = decoder.header.id.encode() + secrets.token_bytes(8)
    kept_source, first = source if options.force else source[:-8], None
    for attempt in range(1, ATTEMPTS + 1):
        run = _Run(backend)
        restored = await run.check(rosters, kept_source, options)
        first = first or restored
        try:
            await run.carry_out(Begin(source, options.force, options.label_timeout), file, rosters, options.scope)
            break
        except UnavailableError as error:
            if attempt == ATTEMPTS:
                raise
            log.warning("the restore begins again: %s", error)
    assert first
    return first.model_copy(update={"time": decoder.header.time})


def _survey(file: IO[bytes], limits: Limits) -> tuple[Decoder, list[bytes]]:
    """Check all of a file, and return its rosters, still packed."""
    decoder, rosters = Decoder(file), []
    most = 4 * max(limits.state_bytes, limits.control_bytes, Limits().state_bytes)
    for packed in decoder.pieces():
        if decoder.header.state_format > STORE_FORMAT:  # Only now is the header known to be undamaged.
            raise _unusable(f"its state has format {decoder.header.state_format}: use a later release")
        if pieces.unpacked_bytes(packed) > most:
            raise InputError("the backup has a tenant that is far larger than limits.state_bytes", "limit")
        try:
            piece = pieces.unpack(packed, Piece)
            piece.owners()  # Each of these raises if the piece makes no sense.
            if isinstance(piece, Rows):
                rows.heads_of(piece)
            elif isinstance(piece, Values):
                piece.only(np.ones(len(piece.values), bool))
            else:
                rosters.append(packed)
        except (ValueError, LookupError) as error:
            raise _unusable(str(error)) from None
    return decoder, rosters


def _unusable(why: str) -> InputError:
    return InputError(f"the backup cannot be used: {why}", "invalid_state")


class _Run:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._layout, self._id = backend, backend.layout, secrets.token_bytes(8)
        self._done = [0] * self._layout.shards  # how many steps each has been given
        self._codes = self._shards = np.empty(0, np.int64)  # of the tenants to restore, in order of code

    async def check(self, rosters: list[bytes], source: bytes, options: Options) -> Restored:
        """Find which tenants go where. It raises if some would be replaced without force, or would not fit."""
        restored, conflicts, unmet = Restored(time=0), list[str](), set(options.scope) - {"*"}
        codes, shards, added = [self._codes], [self._shards], Counter[int]()
        for listed in _tenants_in(rosters):
            tenants = [it for it in listed if in_scope(options.scope, it.name)]
            unmet = {entry for entry in unmet if not any(in_scope((entry,), it.name) for it in tenants)}
            for shard, own, found in await self._standings(tenants, source):
                added[shard] += found.standings.count(Standing.ABSENT)
                if added[shard] > max(found.room, 0):
                    raise InputError(
                        f"the backup has more tenants than limits.tenants allows in shard {shard}", "limit"
                    )
                standings = list(zip(own, found.standings, strict=True))
                existing = [it.name for it, standing in standings if standing == Standing.EXISTS]
                chosen = [it for it, standing in standings if standing != Standing.RESTORED]
                conflicts = (conflicts + existing)[:NAMED_CONFLICTS]
                codes.append(Roster(chosen, 0).owners())
                shards.append(np.full(len(chosen), shard))
                restored.tenants += len(chosen)
                restored.pending += sum(it.pending for it in chosen)
                restored.replaced += len(existing)
                restored.kept += len(own) - len(chosen)
            await asyncio.sleep(FIRST_POLL)
        if unmet:
            raise InputError(f"tenant: the backup has none that matches {min(unmet)!r}", "unknown_tenant")
        if conflicts and not options.force:
            raise needs_force(conflicts, restored.replaced)
        order = np.argsort(every := np.concatenate(codes))
        self._codes, self._shards = every[order], np.concatenate(shards)[order]
        return restored

    async def carry_out(self, begin: Begin, file: IO[bytes], rosters: list[bytes], scope: tuple[str, ...]) -> None:
        if not len(self._codes):
            return
        every, reminding = range(self._layout.shards), asyncio.create_task(self._remind())
        try:
            await self._take_steps(dict.fromkeys(every, begin))
            await self._share_out(_in_order(file, rosters), "*" in scope)
            await self._take_steps(dict.fromkeys(every, Finish()))
        finally:
            reminding.cancel()

    async def _share_out(self, sized: AsyncIterator[tuple[Piece, int]], with_control_ids: bool) -> None:
        shares, size = defaultdict[int, list[Piece]](list), 0
        async for piece, piece_bytes in sized:
            owners, size = piece.owners(), size + piece_bytes
            homes, shared = self._homes(owners), (owners == CONTROL_IDS) & isinstance(piece, Rows) & with_control_ids
            for shard in range(self._layout.shards):
                if (chosen := (homes == shard) | shared).any():
                    shares[shard].append(piece.only(chosen))
            if size > STEP_BYTES:
                await self._take_steps(shares)
                shares, size = defaultdict(list), 0
        await self._take_steps(shares)

    async def _standings(self, tenants: list[Listed], source: bytes) -> list[tuple[int, list[Listed], Standings]]:
        """For each shard that some of the tenants belong to: its number, those tenants, and what it has of them."""
        by_shard = defaultdict(list)
        for tenant in tenants:
            by_shard[self._layout.shard_of(tenant.name)].append(tenant)
        checks = (ask(self._backend, shard, Check([it.name for it in own], source)) for shard, own in by_shard.items())
        answers = zip(by_shard.items(), await asyncio.gather(*checks), strict=True)
        return [(shard, own, pieces.unpack(answer, Standings)) for (shard, own), answer in answers]

    def _homes(self, owners: Ints) -> Ints:
        places = self._codes.searchsorted(owners).clip(max=len(self._codes) - 1)
        return np.where(self._codes[places] == owners, self._shards[places], _NOWHERE)

    async def _remind(self) -> None:
        """Tell every shard that the restore goes on, even while it has no work, or waits for a slower one."""
        while True:
            await asyncio.sleep(REMIND)
            asks = (ask(self._backend, shard, Step(self._id, 0)) for shard in range(self._layout.shards))
            await asyncio.gather(*asks, return_exceptions=True)

    async def _take_steps(self, work: Mapping[int, Work]) -> None:
        steps = [asyncio.create_task(self._take_step(shard, own)) for shard, own in work.items()]
        try:
            await asyncio.gather(*steps)
        finally:
            for step in steps:
                step.cancel()

    async def _take_step(self, shard: int, work: Work | None) -> None:
        number, pause = self._done[shard], FIRST_POLL
        self._done[shard] += 1
        while True:
            answer = await ask(self._backend, shard, Step(self._id, number, work))
            if (done := pieces.unpack(answer, Progress).done) is None:
                raise UnavailableError(f"shard {shard} moved or started over, or another restore took it over")
            if done >= self._done[shard]:
                return
            await asyncio.sleep(pause)
            work, pause = work if isinstance(work, Begin) else None, min(1.5 * pause, LAST_POLL)


def _tenants_in(rosters: list[bytes]) -> Iterator[list[Listed]]:
    tenants = (tenant for packed in rosters for tenant in pieces.unpack(packed, Roster).tenants)
    while some := list(islice(tenants, CHECKED_AT_ONCE)):
        yield some


async def _in_order(file: IO[bytes], rosters: list[bytes]) -> AsyncIterator[tuple[Piece, int]]:
    """Every shard's rosters, and then the other pieces, each with its size."""
    for packed in rosters:
        yield pieces.unpack(packed, Roster), pieces.unpacked_bytes(packed)
        await asyncio.sleep(0)
    rest = ((pieces.unpack(packed, Piece), pieces.unpacked_bytes(packed)) for packed in Decoder(file).pieces())
    while sized := await asyncio.to_thread(lambda: next(rest, None)):
        if not isinstance(sized[0], Roster):
            yield sized
