"""Records in Protobuf. A field is found by its name in the schema that wrote the record.

proto3 writes nothing for a plain field that is 0, false or empty, and such a field reads as that value. One that can
tell unset from zero (a message, an `optional`, a member of a `oneof`) reads as null when it is unset.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from hedgerow.errors import InputError
from hedgerow.runtime.kafka.formats import descriptors
from hedgerow.runtime.kafka.formats.columns import (
    ABSENT,
    TYPE_NAME,
    Columns,
    Path,
    Selection,
    branches,
    read_by_group,
    under,
    walk,
)

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
# The messages that stand for one value.
_VALUES: dict[str, Callable[[Any], Any]] = {
    **{f"google.protobuf.{name}Value": attrgetter("value") for name in _WRAPPED},
    **{f"google.protobuf.{name}": MessageToDict for name in ("Timestamp", "Struct", "Value", "ListValue")},
    "google.protobuf.Duration": lambda it: it.seconds + it.nanos / 1e9,
    "google.type.Date": lambda it: f"{it.year:04}-{it.month:02}-{it.day:02}",
    "google.type.Decimal": lambda it: float(it.value or 0),
    "confluent.type.Decimal": lambda it: float(Decimal(int.from_bytes(it.value, signed=True)).scaleb(-it.scale)),
}


class Protobuf:
    """A payload starts with the *indexes*, which say which message of the schema it is."""

    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        self._written, self._file = descriptors.load(schema, references)

    def message_class(self, indexes: Sequence[int]) -> Any:
        siblings, linked = self._written.message_type, self._file.message_types_by_name
        for index in indexes:
            descriptor = linked[siblings[index].name]
            siblings, linked = siblings[index].nested_type, descriptor.nested_types_by_name
        return GetMessageClass(descriptor)

    def read(self, payloads: Sequence[bytes], selection: Selection) -> Columns:
        first = _head(payloads[0])
        heads = list(map(itemgetter(slice(len(first))), payloads))
        if not first or heads.count(first) < len(heads):
            heads = list(map(_head, payloads))
        return read_by_group(heads, payloads, partial(self._read, paths=selection.paths))

    def _read(self, head: bytes, payloads: Sequence[bytes], paths: frozenset[Path]) -> Columns:
        try:
            message = self.message_class(_indexes(head))
        except (IndexError, ValueError):
            return walk([InputError("it names a message that its schema lacks", "malformed")] * len(payloads), paths)
        try:
            bodies = map(itemgetter(slice(len(head), None)), payloads)
            columns = _columns(list(map(message.FromString, bodies)), message.DESCRIPTOR, paths)
            return columns | ({TYPE_NAME: [message.DESCRIPTOR.full_name] * len(payloads)} if TYPE_NAME in paths else {})
        except Exception as error:  # Beside bad bytes: a timestamp out of range, a Value that is NaN, and so on.
            if len(payloads) == 1:
                return walk([InputError(f"it does not fit its Protobuf schema ({error})", "malformed")], paths)
        middle = len(payloads) // 2
        first, second = (self._read(head, half, paths) for half in (payloads[:middle], payloads[middle:]))
        return {path: [*first[path], *second[path]] for path in first}


def _varints(data: bytes) -> Iterable[tuple[int, int]]:
    """Each zigzag varint, and where it ends."""
    value = shift = 0
    for end, byte in enumerate(data[:64], 1):
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield (value >> 1) ^ -(value & 1), end
            value = shift = 0


def _head(payload: bytes) -> bytes:
    """The bytes of the indexes: their count and then each, as varints. A lone 0 stands for the first message."""
    count = None
    for place, (number, end) in enumerate(_varints(payload)):
        count = number if count is None else count
        if place == count:
            return payload[:end]
    return b""


def _indexes(head: bytes) -> list[int]:
    """
    >>> _indexes(bytes([0])), _indexes(bytes([4, 2, 128, 1]))
    ([0], [1, 64])
    """
    count, *indexes = (number for number, _ in _varints(head))
    if count != len(indexes) or min(indexes, default=0) < 0:
        raise ValueError
    return indexes or [0]


def _columns(messages: Sequence[Any], descriptor: Any, paths: Iterable[Path]) -> Columns:
    if () in paths or descriptor.full_name in _VALUES:
        return walk(list(map(_plain, messages)), paths)
    columns: Columns = {}
    for name, rest in branches(paths).items():
        columns |= under(name, _member_columns(messages, descriptor, name, rest))
    return columns


def _member_columns(messages: Sequence[Any], descriptor: Any, name: str, paths: list[Path]) -> Columns:
    if (field := descriptor.fields_by_name.get(name)) is None:
        is_oneof = name in descriptor.oneofs_by_name
        return walk([_chosen(it, name) for it in messages] if is_oneof else [ABSENT] * len(messages), paths)
    some_unset = field.has_presence and not all(map(type(messages[0]).HasField, messages, repeat(name)))
    if some_unset or field.is_repeated or field.enum_type:
        return walk([_field(it, field) for it in messages], paths)
    members = list(map(attrgetter(name), messages))
    return _columns(members, field.message_type, paths) if field.message_type else walk(members, paths)


def _plain(message: Any) -> Any:
    """A message as the value that it stands for, or else as a dict. A `oneof` is also found under its own name."""
    descriptor = message.DESCRIPTOR
    if convert := _VALUES.get(descriptor.full_name):
        return convert(message)
    oneofs = {it.name: _chosen(message, it.name) for it in descriptor.oneofs if not it.name.startswith("_")}
    return {field.name: _field(message, field) for field in descriptor.fields} | oneofs


def _chosen(message: Any, oneof: str) -> Any:
    name = message.WhichOneof(oneof)
    return name and _field(message, message.DESCRIPTOR.fields_by_name[name])


def _field(message: Any, field: Any) -> Any:
    if field.has_presence and not (message.HasField(field.name) or field.has_default_value):
        return None
    value = getattr(message, field.name)
    if not field.is_repeated:
        return _item(value, field)
    if field.message_type and field.message_type.GetOptions().map_entry:
        return {str(key): _item(value[key], field.message_type.fields_by_name["value"]) for key in sorted(value)}
    return [_item(item, field) for item in value]


def _item(value: Any, field: Any) -> Any:
    if field.enum_type and (named := field.enum_type.values_by_number.get(value)):
        return named.name
    return _plain(value) if field.message_type else value
