"""Records in JSON, with or without a JSON Schema. The producer's serializer has checked them against that."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import astuple
from pydantic_core import from_json

from hedgerow.errors import InputError
from hedgerow.events.decoding import DECLINED
from hedgerow.runtime.kafka.formats.columns import ABSENT, Columns, Path, Selection, branches, under, walk


class Json:
    def read(self, payloads: Sequence[bytes], selection: Selection) -> Columns:
        """Only the wanted fields are parsed, unless some record does not have the expected shape."""
        root = _root(selection)
        try:
            return root.columns(list(map(root.decode, payloads)))
        except DECLINED:
            return walk(list(map(_parse, payloads)), selection.paths)


def _parse(payload: bytes) -> Any:
    try:
        return from_json(payload)  # It also reads NaN and Infinity, which Python's json module writes.
    except ValueError as error:
        if payload[:1] == b"\0":
            return InputError("it is not JSON, and may need a schema registry: set kafka.registry", "malformed")
        return InputError(f"it is not JSON ({error})", "malformed")


class _Node:
    """A part of a record: a struct of just the wanted members, or a value that is parsed whole."""

    def __init__(self, paths: Sequence[Path], at: Path, verbatim: frozenset[Path]) -> None:
        self._paths, members = paths, branches(paths)
        self._members: dict[str, _Node] = {}
        self.type: Any = msgspec.Raw if list(paths) == [()] and at in verbatim else Any
        if () not in paths and all(map(_suits_a_struct, members)):
            self._members = {name: _Node(rest, (*at, name), verbatim) for name, rest in members.items()}
            names = {f"member_{number}": name for number, name in enumerate(members)}
            fields = [(field, self._members[name].type, ABSENT) for field, name in names.items()]
            self.type = msgspec.defstruct("Part", fields, rename=names, gc=False) | None
        self.decode = msgspec.json.Decoder(self.type).decode

    def columns(self, values: Sequence[Any]) -> Columns:
        if not self._members:
            return walk(values, self._paths)
        try:
            rows = list(map(astuple, values))
        except TypeError:  # Some are null or absent, and so are their members.
            rows = [astuple(it) if isinstance(it, msgspec.Struct) else (it,) * len(self._members) for it in values]
        columns: Columns = {}
        for (name, node), cells in zip(self._members.items(), zip(*rows, strict=True), strict=True):
            columns |= under(name, node.columns(cells))
        return columns


def _suits_a_struct(name: str) -> bool:
    """A number may be a place in a list, and msgspec takes no name that JSON must escape."""
    return not name.isdecimal() and msgspec.json.encode(name)[1:-1] == name.encode()


@lru_cache(maxsize=256)
def _root(selection: Selection) -> _Node:
    return _Node(list(selection.paths), (), selection.verbatim)
