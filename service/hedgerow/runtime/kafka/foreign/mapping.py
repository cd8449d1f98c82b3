"""The events that one table of `[[kafka.inputs]]` makes of some records, a column at a time."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec
from msgspec import UNSET

from hedgerow.errors import InputError
from hedgerow.events.columns import EXPERTS, NUMERIC_LABEL
from hedgerow.events.inputs import Kind
from hedgerow.events.parsed import Value, parse_all
from hedgerow.events.refused import Refused
from hedgerow.runtime.kafka.foreign.settings import InputSettings, Place
from hedgerow.runtime.kafka.formats.columns import ABSENT, Path, branches

Cells = Mapping[Place, Sequence[Any]]
"""What some records have in each place."""

_encode = msgspec.json.Encoder(decimal_format="number").encode
_UNENCODABLE = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)
_NUMBERS = ("weight", "horizon", "revision", "loss", "reward", "propensity")  # Text is never a valid value of these.
_ESSENTIAL = ("tenant", "id", "label", "loss", "reward", "pages")  # A null here is as bad as no field.


class InputMapping:
    def __init__(self, settings: InputSettings) -> None:
        self._settings, self.kind = settings, settings.event_kind
        targets = [*settings.places, *settings.fixed]
        self._shape = _Shape(targets)
        rest = [target for target in targets if target not in (("tenant",), ("id",))]
        may_be_plain = rest == [("label",)] or all(target[:-1] == ("advice",) for target in rest)
        self._numbers = rest if may_be_plain else []
        self.copied = {places[0] for target, places in settings.places.items() if self._is_copied(target)}
        """The places whose values go into the event unseen."""
        self.inspected = {*settings.conditions}.union(
            *(places for target, places in settings.places.items() if not self._is_copied(target))
        )

    def accepts(self, cells: Cells, count: int) -> list[bool]:
        """Whether each record passes the filter. One that cannot be read is accepted, to be refused."""
        accepted = [True] * count
        for place, allowed in self._settings.conditions.items():
            if place.part == "header":  # It is text, whatever the filter's own type.
                allowed = [it if isinstance(it, str) else _encode(it).decode() for it in allowed]
            pairs = zip(accepted, (str(it) if type(it) is UUID else it for it in cells[place]), strict=True)
            accepted = [so_far and (cell in allowed or isinstance(cell, InputError)) for so_far, cell in pairs]
        return accepted

    def events(self, cells: Cells, originals: Sequence[bytes]) -> Sequence[Value]:
        """Each record's event, or else its refusal."""
        columns = {target: self._first_given(target, cells) for target in self._settings.places}
        fixed = {target: [value] * len(originals) for target, value in self._settings.fixed.items()}
        if self._numbers and (parsed := self._parsed(columns | fixed)):
            return parsed
        columns = {target: self._cleaned(target, column) for target, column in columns.items()} | fixed
        events = list(self._shape.build(columns))
        with suppress(*_UNENCODABLE):  # Neither an error nor ABSENT can be encoded.
            return list(map(_encode, events))
        return [self._encode_or_refuse(event, columns, row, originals[row]) for row, event in enumerate(events)]

    def _is_copied(self, target: Path) -> bool:
        """Advice is the bulk of an event, and the engine checks it anyway."""
        return target == ("advice",) and len(self._settings.places[target]) == 1

    def _first_given(self, target: Path, cells: Cells) -> Sequence[Any]:
        column, *others = map(cells.__getitem__, self._settings.places[target])
        for other in others:
            column = list(map(_either, column, other))
        return column

    def _parsed(self, columns: Mapping[Path, Sequence[Any]]) -> Sequence[Value] | None:
        experts = NUMERIC_LABEL if self.kind == Kind.LABEL else EXPERTS[tuple(name for _, name in self._numbers)]
        return parse_all(columns["tenant",], columns["id",], experts, [columns[it] for it in self._numbers])

    def _cleaned(self, target: Path, column: Sequence[Any]) -> Sequence[Any]:
        optional = self._settings.may_lack(target)
        if target[0] == "advice":  # An expert that gives null has spoken, so no question waits for it.
            return [None if cell is ABSENT or cell == {} else cell for cell in column] if optional else column
        types = set(map(type, column))
        if types <= {str} and target[0] not in _NUMBERS:
            return column
        if target[0] != "tenant" and (types <= {int, bool} or (types == {float} and all(map(math.isfinite, column)))):
            return column
        return [_clean(cell, target[0], optional) for cell in column]

    def _encode_or_refuse(self, event: Any, columns: Mapping[Path, Sequence[Any]], row: int, original: bytes) -> bytes:
        try:
            return _encode(event)
        except _UNENCODABLE:
            pass
        cells, topic = {target: column[row] for target, column in columns.items()}, self._settings.topic
        reason, detail = "invalid", f"a value of the record on {topic} cannot be written as JSON"
        for target, cell in cells.items():
            if cell is ABSENT or isinstance(cell, InputError):
                name, place = ".".join(target), " or ".join(map(str, self._settings.places[target]))
                if cell is ABSENT:
                    detail = f"{name}: the record on {topic} has no {place}"
                else:
                    reason, detail = cell.reason, f"{name}: {place} cannot be read from the record on {topic}: {cell}"
                break
        return Refused.of(reason, detail, cells[("tenant",)], cells.get(("id",)), original).encode()


def _either(cell: Any, other: Any) -> Any:
    return other if cell is ABSENT or (cell is None and other is not ABSENT) else cell


def _clean(cell: Any, field: str, optional: bool) -> Any:
    if cell is None or cell is ABSENT:
        return UNSET if optional or (cell is None and field not in _ESSENTIAL) else ABSENT
    if isinstance(cell, str) and field in _NUMBERS:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(cell, type=int | float)
    if isinstance(cell, float | Decimal) and not math.isfinite(cell):  # JSON would have null, and so the default.
        return InputError(f"it is {cell}")
    # Where JSON would leave something out, a record with a schema has null, or in Protobuf an empty map or list.
    if field in ("features", "losses") and isinstance(cell, dict):
        return {name: value for name, value in cell.items() if value is not None} or UNSET
    if field == "sizes" and cell == []:
        return UNSET
    return str(cell) if field == "tenant" and type(cell) is int else cell


class _Shape:
    """The nesting of an event's fields, as structs, which msgspec writes faster than dicts."""

    def __init__(self, targets: Iterable[Path], at: Path = ()) -> None:
        self._at = at
        self._members = [_Shape(rest, (*at, name)) for name, rest in branches(targets).items()]
        names = {f"member_{number}": member._at[-1] for number, member in enumerate(self._members)}
        self._struct = msgspec.defstruct("Part", list(names), rename=names, gc=False)

    def build(self, columns: Mapping[Path, Sequence[Any]]) -> Iterable[Any]:
        if not self._members:
            return columns[self._at]
        return map(self._struct, *(member.build(columns) for member in self._members))
