"""The pieces of a backup. Each stands alone, and holds nothing that is true of only the partition that it came from.

Each partition gives its ``Roster`` pieces first, then ``Values``, then ``Rows``. A tenant is named in a roster, and
known by its code elsewhere.
"""

from typing import Any, Self, TypeVar

import cramjam
import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.storage.schemas import Schema
from hedgerow.engine.storage.store import NAMED, OWNED
from hedgerow.jit import Ints
from hedgerow.learners.draws import tenant_code

T = TypeVar("T")
Mask = NDArray[np.bool_]
CONTROL_IDS = tenant_code("")  # the owner of the ids of control events


class Listed(msgspec.Struct, gc=False):
    name: str
    pending: int = 0
    exists: bool = True  # False if all its events so far are deferred


class Roster(msgspec.Struct, tag="roster"):
    """Tenants, and the time up to which their partition had applied deadlines."""

    tenants: list[Listed]
    clock: int

    def owners(self) -> Ints:
        return np.array([tenant_code(tenant.name) for tenant in self.tenants], np.int64)

    def only(self, chosen: Mask) -> Self:
        return msgspec.structs.replace(self, tenants=_chosen(self.tenants, chosen))


class Value(msgspec.Struct, gc=False, omit_defaults=True):
    """An entry of the store; see ``storage.store``."""

    key: bytes
    value: bytes
    description: bytes | None = None  # the digest of the shared description that it names
    damaged: bool = False  # It failed its check, and is given as it was stored.


class Values(msgspec.Struct, tag="values"):
    values: list[Value]
    descriptions: dict[bytes, bytes]  # by digest
    schemas: dict[int, Schema]  # by the numbers that descriptions use

    def owners(self) -> Ints:
        return np.array([owner_of(value.key) for value in self.values], np.int64)

    def only(self, chosen: Mask) -> Self:
        values = _chosen(self.values, chosen)
        named = {value.description: self.descriptions[value.description] for value in values if value.description}
        return msgspec.structs.replace(self, values=values, descriptions=named)


class Rows(msgspec.Struct, tag="rows"):
    """Live rows; see ``storage.rows``. Each field but the last two has a share for each row, in order."""

    tenants: bytes  # 8 bytes: its tenant's code
    sizes: bytes  # 4 bytes: the words of its body
    heads: bytes  # its fields, as the schema lists them
    bodies: bytes
    origins: list[bytes | None]  # the note on where an early label came from
    schema: int
    schemas: dict[int, Schema]  # by the numbers that the rows use

    def owners(self) -> Ints:
        return np.frombuffer(self.tenants, np.int64)

    def only(self, chosen: Mask) -> Self:
        sizes = np.frombuffer(self.sizes, np.int32)
        return msgspec.structs.replace(
            self,
            tenants=self.owners()[chosen].tobytes(),
            sizes=sizes[chosen].tobytes(),
            heads=np.frombuffer(self.heads, np.uint8).reshape(len(sizes), -1)[chosen].tobytes(),
            bodies=np.frombuffer(self.bodies, np.int64)[chosen.repeat(sizes)].tobytes(),
            origins=_chosen(self.origins, chosen),
        )


Piece = Roster | Values | Rows


def owner_of(key: bytes) -> int:
    """The code of the tenant that a key belongs to. Raises ``ValueError`` if it is no tenant's."""
    if key[:1] in NAMED:
        return tenant_code(key[1:].decode())
    if key[:1] not in OWNED or len(key) < 9 or key[1] > 127:
        raise ValueError(f"it holds a kind of state that this release does not know, under the key {key[:20]!r}")
    return int.from_bytes(key[1:9])


def pack(message: msgspec.Struct) -> bytes:
    plain = msgspec.msgpack.encode(message)
    return len(plain).to_bytes(4) + bytes(cramjam.zstd.compress(plain, level=1))


def unpacked_bytes(packed: bytes) -> int:
    return int.from_bytes(packed[:4])


def unpack(packed: bytes, kind: Any) -> Any:
    """Raises ``ValueError``."""
    plain = bytearray(unpacked_bytes(packed))
    try:
        cramjam.zstd.decompress_into(packed[4:], plain)
    except cramjam.DecompressionError as error:
        raise ValueError(str(error)) from None
    return msgspec.msgpack.decode(plain, type=kind)


def _chosen(members: list[T], chosen: Mask) -> list[T]:
    return [members[place] for place in np.flatnonzero(chosen).tolist()]
