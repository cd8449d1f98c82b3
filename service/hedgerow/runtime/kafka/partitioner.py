"""Which shard a tenant belongs to: where Kafka's Java client puts a record whose key is the tenant.

aiokafka has the same hash in plain Python, where it costs as much as a whole event.
"""

from collections.abc import Iterable

import numpy as np

from hedgerow.jit import Ints, kernel

_SEED, _MIX, _LOW = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


def shard_of(tenant: str, shards: int) -> int:
    """
    >>> shard_of("acme", 12), shard_of("租户", 12)
    (0, 0)
    """
    key = tenant.encode()
    return _murmur2(key, 0, len(key)) % shards


def shards_of(tenants: Iterable[str], shards: int) -> Ints:
    keys = list(map(str.encode, tenants))
    return _hash_all(b"".join(keys), np.fromiter(map(len, keys), np.int64, len(keys))) % shards


def load_kernels() -> None:
    """Later it would wait for any learner that is being compiled."""
    shard_of("", 1)
    shards_of([], 1)


@kernel
def _hash_all(keys: bytes, lengths: Ints) -> Ints:
    hashes, start = np.empty_like(lengths), 0
    for index in range(len(lengths)):
        hashes[index] = _murmur2(keys, start, start + lengths[index])
        start += lengths[index]
    return hashes


@kernel
def _murmur2(data: bytes, start: int, end: int) -> int:
    """Without its sign bit."""
    state = _SEED ^ (end - start)
    for at in range(start, end, 4):
        word = 0
        for place in range(min(4, end - at)):
            word |= data[at + place] << 8 * place
        if end - at < 4:
            state = (state ^ word) * _MIX & _LOW
        else:
            word = word * _MIX & _LOW
            state = (state * _MIX ^ (word ^ word >> 24) * _MIX) & _LOW
    state = (state ^ state >> 13) * _MIX & _LOW
    return (state ^ state >> 15) & 0x7FFFFFFF
