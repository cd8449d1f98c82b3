"""Reads request bodies within their limits, and cuts lists into events without decoding them."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import cache
from itertools import compress
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from hedgerow.errors import InputError
from hedgerow.events.decoding import DECLINED
from hedgerow.events.inputs import TELLING_FIELDS, Kind, kind_of
from hedgerow.runtime.backend import YIELD_SECONDS
from hedgerow.web.access import CALLER, Caller

SMALL = 2**16  # bytes
LARGE_READS = 4  # at a time for one key. The others wait in the network's buffers.
_UNRECEIVED = (TimeoutError, HttpProcessingError, web.RequestPayloadError, ConnectionError)


class BodyReader:
    def __init__(self, timeout: float) -> None:
        self._timeout, self._pace = timeout, asyncio.Lock()
        self._turns: defaultdict[Caller, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(LARGE_READS))

    async def read(self, request: web.Request, most: int, setting: str) -> bytes:
        _require_uncompressed(request)
        length = request.content_length
        if length is not None and length > most:
            raise _too_large(most, setting)
        try:
            if length is not None and length <= SMALL and request.content.is_eof():
                body = request.content.read_nowait()
            else:
                async with asyncio.timeout(self._timeout):
                    body = await self._stream(request, most)
        except _UNRECEIVED as error:
            raise _unreceived(error, self._timeout) from None
        if len(body) > most:
            raise _too_large(most, setting)
        return body.removeprefix(b"\xef\xbb\xbf")

    async def _stream(self, request: web.Request, most: int) -> bytes:
        body = bytearray()
        if not await _fill(body, request, min(SMALL, most)):
            async with self._turns[request[CALLER]]:
                await _fill(body, request, most)
                async with self._pace:  # Large bodies go on one at a time, with small requests between them.
                    await asyncio.sleep(YIELD_SECONDS)
        return bytes(body)


async def chunks_of(request: web.Request, timeout: float) -> AsyncIterator[bytes]:
    """A body of any size. Each chunk must come within ``timeout``."""
    _require_uncompressed(request)
    try:
        while chunk := await asyncio.wait_for(request.content.readany(), timeout):
            yield chunk
    except _UNRECEIVED as error:
        raise _unreceived(error, timeout) from None


def _require_uncompressed(request: web.Request) -> None:
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise InputError("Content-Encoding: send the body uncompressed", "unsupported_encoding")


def _unreceived(error: Exception, timeout: float) -> InputError:
    if isinstance(error, TimeoutError):
        return InputError(f"the body did not arrive within {timeout:g} s", "timeout")
    return InputError("the body was cut short", "malformed")


async def _fill(body: bytearray, request: web.Request, most: int) -> bool:
    """Read to the end and return True, or until there is more than ``most``."""
    while len(body) <= most:
        if not (chunk := await request.content.readany()):
            return True
        body += chunk
    return False


def _too_large(most: int, setting: str) -> InputError:
    return InputError(f"the body has more than {most} bytes, which is {setting}: send less at a time", "too_large")


def is_list(body: bytes) -> bool:
    return body.lstrip().startswith(b"[")


def split(body: bytes, most: int) -> list[bytes]:
    """The members of a JSON list, each as it was written.

    Python's ``json`` writes NaN and Infinity, which are not JSON. They must spoil only their own event, so the cuts are
    found in a copy that has numbers of the same length in their place.

    >>> split(b'[{"label": NaN}, {"label": 1}]', 10)
    [b'{"label": NaN}', b'{"label": 1}']
    """
    plain = _without_constants(body)
    try:
        if len(plain) > SMALL:
            members = [raw for raw in msgspec.structs.astuple(_list_of_at_most(most).decode(plain)) if raw]
        else:
            members = msgspec.json.decode(plain, type=list[msgspec.Raw])
    except msgspec.ValidationError:
        members = None
    except DECLINED as error:
        raise _malformed(error) from None
    if members is None or len(members) > most:
        raise InputError(f"the list has more than {most} events, which is http.request_events: split it", "too_large")
    if plain is body:
        return list(map(bytes, members))
    events, end = [], 0
    for member in members:
        start = plain.index(member, end)
        events.append(body[start : (end := start + len(member))])
    return events


def _without_constants(body: bytes) -> bytes:
    if b"N" not in body and b"I" not in body:  # One byte is found many times as fast as a word.
        return body
    return body.replace(b"NaN", b"0.0").replace(b"Infinity", b"0.000000")


@cache
def _list_of_at_most(most: int) -> msgspec.json.Decoder[Any]:
    """Unlike a list's decoder, it stops at the first member too many, so millions of them take no memory."""
    places = [(f"_{place}", msgspec.Raw, msgspec.Raw()) for place in range(most)]
    return msgspec.json.Decoder(msgspec.defstruct("Events", places, array_like=True, forbid_unknown_fields=True))


def one_value(body: bytes) -> msgspec.Raw:
    """The body, once it is known to be one JSON value, and so safe to set inside another."""
    try:
        return msgspec.json.decode(body, type=msgspec.Raw)
    except DECLINED as error:
        raise _malformed(error) from None


def _malformed(error: Exception) -> InputError:
    why = "it is nested too deeply" if isinstance(error, RecursionError) else error
    return InputError(f"the body cannot be read as JSON: {why}", "malformed")


def kind_in(event: bytes) -> Kind:
    """An event's kind, from its fields. One that cannot be read counts as a question, and is rejected as one."""
    try:
        values = msgspec.structs.astuple(_decode_telling_fields(_without_constants(event)))
    except DECLINED:
        return Kind.QUESTION
    return _kind_with(tuple(map(_NULL.__ne__, values)))


@cache
def _kind_with(given: tuple[bool, ...]) -> Kind:
    return kind_of(dict.fromkeys(compress(TELLING_FIELDS, given)))


_NULL = msgspec.Raw(b"null")
_decode_telling_fields = msgspec.json.Decoder(
    msgspec.defstruct("Fields", [(name, msgspec.Raw, _NULL) for name in TELLING_FIELDS])
).decode
