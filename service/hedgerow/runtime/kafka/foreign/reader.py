"""The records of one foreign topic, as events."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple

from hedgerow.errors import InputError
from hedgerow.events.batches import UNREAD
from hedgerow.events.parsed import Value
from hedgerow.runtime.kafka.foreign.mapping import Cells, InputMapping
from hedgerow.runtime.kafka.foreign.settings import InputSettings, Place
from hedgerow.runtime.kafka.formats.columns import (
    ABSENT,
    Columns,
    Format,
    Selection,
    Unreadable,
    pick,
    read_by_group,
    walk,
)
from hedgerow.runtime.kafka.formats.json import Json
from hedgerow.runtime.kafka.formats.registry import FRAME_BYTES, Registry, Schema, is_frame
from hedgerow.runtime.kafka.internals.records import Chunk

log = logging.getLogger(__name__)

_SUSPICIOUS = 1000  # If so many records are skipped before any is taken, a filter is likely wrong.
_AT_ONCE = 500  # records, between which other work has a turn
_head, _payload = itemgetter(slice(FRAME_BYTES)), itemgetter(slice(FRAME_BYTES, None))
_UNFRAMED = InputError(
    'it is not in the schema registry\'s framing. For plain JSON, set format = "json" for this topic', "malformed"
)
_BINARY_KEY = InputError("the key is not text: set key_format, or kafka.registry", "malformed")


class Records(NamedTuple):
    """Some records that have a value, as parallel lists."""

    offsets: Sequence[int]
    keys: Sequence[bytes]
    values: Sequence[bytes]
    headers: Mapping[str, Mapping[int, bytes]]  # by name and offset


class PlaceReader:
    """Reads some places of a topic's records. `copied` are those whose values may stay as unparsed JSON."""

    def __init__(
        self,
        places: Iterable[Place],
        registry: Registry | None,
        format: str | None = None,
        key_format: str | None = None,
        copied: Iterable[Place] = (),
    ) -> None:
        self._registry, self._format, self._key_format = registry, format, key_format
        paths = {part: frozenset(it.path for it in places if it.part == part) for part in ("value", "key", "header")}
        self._values = Selection(paths["value"], frozenset(it.path for it in copied if it.part == "value"))
        self._keys, self.headers = Selection(paths["key"]), [name for (name,) in paths["header"]]
        self.needs_keys = bool(paths["key"])

    async def read(self, records: Records) -> Cells:
        """Raises `RegistryAway`."""
        parts: dict[Any, Columns] = {"header": {}}
        if self._values.paths:
            parts["value"] = await self._read_values(records.values)
        if self._keys.paths:
            parts["key"] = await self._read_keys(records.keys)
        for name in self.headers:
            parts["header"][name,] = [_text(records.headers[name].get(offset)) for offset in records.offsets]
        return {Place(part, path): cells for part, columns in parts.items() for path, cells in columns.items()}

    async def _read_values(self, values: Sequence[bytes]) -> Columns:
        if self._registry is None or self._format == "json":
            return Json().read(values, self._values)
        heads = list(map(_head, values))
        schemas = await self._registry.schemas(set(filter(is_frame, set(heads))))
        return read_by_group(heads, values, partial(self._read_framed, schemas))

    def _read_framed(self, schemas: dict[bytes, Schema], head: bytes, values: Sequence[bytes]) -> Columns:
        format: Format = Unreadable(_UNFRAMED)
        if head in schemas:
            type, format = schemas[head]
            if type and self._format not in (None, type):
                detail = f"its schema id {int.from_bytes(head)} is one of {type}, and the format is {self._format}"
                format = Unreadable(InputError(detail, "malformed"))
        return format.read(list(map(_payload, values)), self._values)

    async def _read_keys(self, keys: Sequence[bytes]) -> Columns:
        if self._key_format or self._registry is None or b"\0" not in b"".join(keys):
            return self._read_unframed_keys(keys)
        heads = [head if is_frame(head) else b"" for head in map(_head, keys)]
        schemas = await self._registry.schemas(set(heads) - {b""})

        def read(head: bytes, some: Sequence[bytes]) -> Columns:
            if not head:
                return self._read_unframed_keys(some)
            return schemas[head].format.read(list(map(_payload, some)), self._keys)

        return read_by_group(heads, keys, read)

    def _read_unframed_keys(self, keys: Sequence[bytes]) -> Columns:
        if self._key_format == "integer":
            return walk(list(map(_integer, keys)), self._keys.paths)
        if self._key_format != "json" and self._keys.paths == {()}:
            return {(): _texts(keys)}

        def read(is_given: bool, some: Sequence[bytes]) -> Columns:
            return Json().read(some, self._keys) if is_given else walk([ABSENT] * len(some), self._keys.paths)

        return read_by_group(list(map(bool, keys)), keys, read)


def _texts(keys: Sequence[bytes]) -> list[Any]:
    if all(keys) and (joined := b"".join(keys)).isascii() and b"\0" not in joined:
        return list(map(bytes.decode, keys))
    return [_BINARY_KEY if b"\0" in key else _text(key) for key in keys]


def _text(data: bytes | None) -> Any:
    try:
        return data.decode() if data else ABSENT
    except UnicodeDecodeError:
        return InputError("it is not text in UTF-8", "malformed")


def _integer(key: bytes) -> Any:
    """As Kafka's IntegerSerializer and LongSerializer write it."""
    if len(key) in (4, 8):
        return int.from_bytes(key, signed=True)
    return InputError(f"the key has {len(key)} bytes, and an integer has 4 or 8", "malformed") if key else ABSENT


class TopicReader:
    """A record goes to the first of the topic's inputs whose filter it passes. If there is none, it is skipped."""

    def __init__(self, inputs: Sequence[InputSettings], registry: Registry | None) -> None:
        self.settings = first = inputs[0]
        """Those that all the topic's inputs share."""
        self._mappings = [InputMapping(it) for it in inputs]
        inspected = set[Place]().union(*(it.inspected for it in self._mappings))
        copied = set[Place]().union(*(it.copied for it in self._mappings)) - inspected
        self.places = PlaceReader(inspected | copied, registry, first.format, first.key_format, copied)
        self._skipped: int | None = 0  # None once a record was taken, or the warning given

    async def translate(self, chunk: Chunk) -> None:
        """Give a chunk its `events`, and leave out the records that make none. Raises `RegistryAway`, unchanged.

        A tombstone, which deletes a key from a compacted topic, is left out too.
        """
        events, kinds = list[Value](), list[int]()
        for start in range(0, len(chunk.values), _AT_ONCE):
            if start:
                await asyncio.sleep(0)
            part = slice(start, start + _AT_ONCE)
            values = chunk.values[part]
            rows: Sequence[int] = range(len(values))
            if not all(values) or UNREAD in values:
                rows = [row for row in rows if values[row] not in (None, UNREAD)]
            some_kinds = [self._mappings[0].kind] * len(values)
            if rows:
                keys = pick(chunk.keys[part], rows) if self.places.needs_keys else ()
                records = Records(pick(chunk.offsets[part], rows), keys, pick(values, rows), chunk.headers)
                self._map(await self.places.read(records), rows, values, some_kinds)
            events += values
            kinds += some_kinds
        if not all(events):
            kept = [event is not None for event in events]
            events, kinds = list(compress(events, kept)), list(compress(kinds, kept))
            chunk.offsets, chunk.times = list(compress(chunk.offsets, kept)), list(compress(chunk.times, kept))
        self._skipped = None if events or self._skipped is None else self._skipped + len(chunk.values)
        if self._skipped and self._skipped >= _SUSPICIOUS:
            message = "none of the first %d records of %s passed a filter: `hedgerow preview` shows what they hold"
            log.warning(message, self._skipped, self.settings.topic)
            self._skipped = None
        chunk.events, chunk.kinds, chunk.keys, chunk.values = events, kinds, [], []

    def _map(self, cells: Cells, rows: Sequence[int], values: list[Any], kinds: list[int]) -> None:
        """Replace the values at `rows`, whose cells these are, by their events or by None."""
        left: Sequence[int] = range(len(rows))
        for mapping in self._mappings:
            accepted = mapping.accepts(cells, len(rows))
            taken = left if all(accepted) else [place for place in left if accepted[place]]
            left = [place for place in left if not accepted[place]] if taken is not left else ()
            theirs = pick(rows, taken)
            events = mapping.events({it: pick(cells[it], taken) for it in cells}, pick(values, theirs))
            if len(theirs) == len(values):
                values[:], kinds[:] = events, [mapping.kind] * len(events)
                return
            for row, event in zip(theirs, events, strict=True):
                values[row], kinds[row] = event, mapping.kind
        for place in left:
            values[rows[place]] = None
