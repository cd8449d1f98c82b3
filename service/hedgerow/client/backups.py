"""A backup's way between a service and a file."""

import asyncio
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

from hedgerow.client.transport import Transport
from hedgerow.engine.backup.file import CHECKED_HEADER, MEDIA_TYPE, verify
from hedgerow.errors import HedgerowError, InputError
from hedgerow.events.replies import Restored

SILENCE = 900  # seconds after which a download has failed. A final backup may first wait for ten minutes.


class Backup(NamedTuple):
    """What a backup's file holds."""

    time: int  # when it was taken, in milliseconds since 1970
    tenants: int
    pending: int
    bytes: int


def check(path: Path) -> Backup:
    """Raises ``InputError`` unless the file is a whole backup."""
    with path.open("rb") as file:
        return _check(file)


async def download(transport: Transport, path: Path, final: bool) -> Backup:
    """The file is replaced only by a whole backup that is safely on disk."""
    path = path.resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"{path}: give the name of an ordinary file, in a folder that exists")
    with tempfile.TemporaryDirectory(prefix=f".{path.name[:100]}.", dir=path.parent) as folder:
        partial = Path(folder, "partial")
        partial.touch(0o600)  # It has the events' data.
        with partial.open("r+b") as file:
            query, headers = [("final", "true")] * final, {CHECKED_HEADER: "true"}
            async with transport.stream("GET", "v1/backup", query, headers, silence=SILENCE) as response:
                async for chunk in response.content.iter_any():
                    file.write(chunk)
            try:
                found = await asyncio.to_thread(_check, file)
            except InputError as error:
                raise HedgerowError(f"{error}. Nothing was written to {path}") from None
            await asyncio.to_thread(os.fsync, file)
        partial.replace(path)
    _sync_folder(path.parent)
    return found


async def upload(
    transport: Transport, path: Path, force: bool, tenants: Iterable[str], label_timeout: float | str | None
) -> Restored:
    """The service checks the file too, but only once it has all of it."""
    await asyncio.to_thread(check, path)
    query = [("tenant", name) for name in tenants] + [("force", "true")] * force
    query += [] if label_timeout is None else [("label_timeout", str(label_timeout))]
    with path.open("rb") as file:
        async with transport.stream("POST", "v1/restore", query, {"Content-Type": MEDIA_TYPE}, file) as response:
            return Restored.model_validate_json(await response.read())


def _check(file: IO[bytes]) -> Backup:
    decoder = verify(file)
    return Backup(decoder.header.time, decoder.totals.tenants, decoder.totals.pending, file.tell())


def _sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
