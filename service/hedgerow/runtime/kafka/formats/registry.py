"""A client of Confluent's schema registry, or of any that has its REST API, and the framing that goes with it.

A framed record is a zero byte, the id of its schema in four bytes, and then the payload.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from hedgerow.errors import HedgerowError, InputError
from hedgerow.runtime.kafka.formats.columns import Format, Unreadable
from hedgerow.runtime.kafka.formats.json import Json
from hedgerow.runtime.kafka.formats.settings import SCHEMA_TYPES, RegistrySettings

FRAME_BYTES = 5
_TIMEOUT = 5.0  # Seconds for one request.
_AT_ONCE = 8  # requests
_SETTLING = 0.5  # Seconds after which an unknown id is asked for again: a replica may not have heard of it yet.
_NO_SUBJECT, _NO_VERSION, _NO_SCHEMA = 40401, 40402, 40403
_REFUSED_SCHEMA = (409, 422)  # the statuses for one that is incompatible, or invalid
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"


class RegistryAway(HedgerowError):
    """The registry gave no usable answer. That says nothing against a record, which must wait."""


class Schema(NamedTuple):
    type: str
    """As the settings name it."""
    format: Format


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct):
    id: int | None = None
    schema: str | None = None
    type: str | None = msgspec.field(default=None, name="schemaType")
    references: list[_Reference] | None = None
    error_code: int | None = None
    message: str | None = None


def frame(id: int) -> bytes:
    return id.to_bytes(FRAME_BYTES)


def is_frame(head: bytes) -> bool:
    return len(head) == FRAME_BYTES and head[0] == 0


def parse(type: str, schema: str, references: dict[str, str]) -> Any:
    """The format of a schema. Its library is loaded only now, as most services never need it."""
    if type == "avro":
        from hedgerow.runtime.kafka.formats.avro import Avro

        return Avro(schema, references)
    if type == "protobuf":
        from hedgerow.runtime.kafka.formats.protobuf import Protobuf

        return Protobuf(schema, references)
    return Json()


class Registry:
    """An id never changes its meaning, so each schema is fetched once. An unknown id is asked for every time."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._url, self._tls = settings.url.rstrip("/"), settings.tls("the schema registry")
        self._headers = {"Accept": f"{_MEDIA_TYPE}, application/json", **settings.authorization()}
        self._known: dict[bytes, Schema] = {}
        self._unknown: set[bytes] = set()  # at the last look-up that had any
        self._looking = asyncio.Lock()
        self._failure, self._failed_at = "", 0.0

    async def schemas(self, frames: Collection[bytes]) -> dict[bytes, Schema]:
        """The schema of each frame. That of an unknown id refuses its records. Raises `RegistryAway`."""
        if not self._known.keys() >= set(frames):
            asked = time.monotonic()
            async with self._looking:
                if self._failed_at > asked:  # Those who queued behind a look-up that failed do not each try again.
                    raise RegistryAway(self._failure)
                try:
                    await self._look_up(frames)
                except RegistryAway as error:
                    self._failure, self._failed_at = str(error), time.monotonic()
                    raise
        return {it: self._known.get(it) or _refusing(it, "is not in the registry") for it in frames}

    async def register(self, subject: str, type: str, schema: str) -> int:
        """The id of a schema under a subject. One that is there already needs no right to write."""
        path, body = f"subjects/{quote(subject, safe='')}", {"schemaType": SCHEMA_TYPES[type], "schema": schema}
        async with self._session() as session:
            answer = await self._ask(session, path, (_NO_SUBJECT, _NO_SCHEMA), body)
            if answer.id is None:
                answer = await self._ask(session, f"{path}/versions", _REFUSED_SCHEMA, body)
        if answer.id is None:
            raise HedgerowError(
                f"the schema registry refuses Hedgerow's schema for the subject {subject}: {answer.message}. "
                "Name another topic under [kafka.outputs], or change that subject's compatibility."
            )
        return answer.id

    async def _look_up(self, frames: Collection[bytes]) -> None:
        async with self._session() as session:
            unknown = await self._fetch_all(session, frames)
            if not unknown <= self._unknown:
                await asyncio.sleep(_SETTLING)
                self._unknown = await self._fetch_all(session, unknown)

    async def _fetch_all(self, session: aiohttp.ClientSession, frames: Collection[bytes]) -> set[bytes]:
        """Returns the frames that the registry does not know."""
        wanted = sorted(set(frames) - self._known.keys())
        for start in range(0, len(wanted), _AT_ONCE):
            fetches = (self._fetch(session, it) for it in wanted[start : start + _AT_ONCE])
            for error in filter(None, await asyncio.gather(*fetches, return_exceptions=True)):
                raise error
        return set(wanted) - self._known.keys()

    async def _fetch(self, session: aiohttp.ClientSession, head: bytes) -> None:
        if (id := int.from_bytes(head)) >= 2**31:  # No registry has one, and each words that in its own way.
            return
        answer = await self._ask(session, f"schemas/ids/{id}?format=serialized", (_NO_SCHEMA,))
        if answer.error_code:
            return
        type = next((ours for ours, theirs in SCHEMA_TYPES.items() if theirs == (answer.type or "AVRO")), None)
        if answer.schema is None:
            raise RegistryAway(f"the schema registry at {self._url} gives no schema for the id {id}")
        if type is None:
            self._known[head] = _refusing(head, f"is that of a schema in {answer.type:.50}")
            return
        references: dict[str, str] = {}
        if type != "json-schema":
            await self._resolve(session, answer, references)
        try:
            self._known[head] = Schema(type, await asyncio.to_thread(parse, type, answer.schema, references))
        except (OSError, ImportError) as error:
            raise RegistryAway(f"schema {id} of the schema registry cannot be compiled here: {error}") from None
        except Exception as error:  # Each library has errors of its own for a schema that is not valid.
            self._known[head] = _refusing(head, f"is that of a schema that cannot be used ({error!r:.300})")

    async def _resolve(self, session: aiohttp.ClientSession, answer: _Answer, found: dict[str, str]) -> None:
        """Add the schemas that this one refers to, each after those that it refers to in turn."""
        for it in answer.references or ():
            if it.name not in found:
                path = f"subjects/{quote(it.subject, safe='')}/versions/{it.version}?format=serialized&deleted=true"
                found[it.name] = ""  # A cycle ends here.
                referred = await self._ask(session, path, (_NO_SUBJECT, _NO_VERSION))
                await self._resolve(session, referred, found)
                del found[it.name]
                if referred.schema:
                    found[it.name] = referred.schema

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[aiohttp.ClientSession]:
        connector, timeout = aiohttp.TCPConnector(ssl=self._tls), aiohttp.ClientTimeout(_TIMEOUT)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout, headers=self._headers) as session:
            yield session

    async def _ask(
        self, session: aiohttp.ClientSession, path: str, expected: Collection[int], body: dict[str, str] | None = None
    ) -> _Answer:
        """The answer, which may be an error with an `expected` status or code. A wrong URL gives none of those."""
        registry, url = f"the schema registry at {self._url}", URL(f"{self._url}/{path}", encoded=True)
        options: dict[str, Any] = {"json": body, "headers": {"Content-Type": _MEDIA_TYPE}} if body else {}
        try:
            async with session.request("POST" if body else "GET", url, allow_redirects=False, **options) as response:
                status, text = response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise RegistryAway(f"{registry} cannot be reached: {str(error) or 'no answer in time'}") from None
        if status in (401, 403):
            raise RegistryAway(f"{registry} refuses the credentials under [kafka.registry], with status {status}")
        try:
            answer = msgspec.json.decode(text, type=_Answer)
        except (msgspec.DecodeError, UnicodeDecodeError):
            answer = None
        if answer is None or not (status == 200 or status in expected or answer.error_code in expected):
            said = f": {answer.message:.200}" if answer and answer.message else ". Is that a registry's URL?"
            raise RegistryAway(f"{registry} answers /{path.partition('?')[0]} with status {status}{said}")
        return answer


def _refusing(head: bytes, why: str) -> Schema:
    return Schema("", Unreadable(InputError(f"its schema id {int.from_bytes(head)} {why}", "malformed")))
