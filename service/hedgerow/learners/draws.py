"""Random numbers that are functions of a seed, so that neither batching nor a restart can change them."""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from hedgerow.jit import Words, kernel


def tenant_code(tenant: str) -> int:
    """63 bits that stand for a tenant in stored rows and in draws."""
    return xxh3_64_intdigest(tenant.encode()) >> 1


def question_key(code: int, id: str) -> bytes:
    """128 bits that stand for an id of the tenant with this code."""
    return xxh3_128_digest(id.encode(), code)


def question_keys(codes: Iterable[int], ids: Iterable[str]) -> bytes:
    """``question_key`` of each, joined, with no call into Python."""
    return b"".join(map(xxh3_128_digest, map(str.encode, ids), codes))


@kernel
def scramble(seed: int, counter: int) -> int:
    """The ``counter``-th output of SplitMix64 from ``seed``, as a signed integer."""
    bits = np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@kernel
def uniform(seed: int, counter: int) -> float:
    """A number in [0, 1). Hedgerow itself uses counter 0 of a round's seed, to draw the published answer."""
    return (scramble(seed, counter) & (2**53 - 1)) / 2.0**53


@kernel
def choose(chances: Words, draw: float) -> int:
    """The place that ``draw``, in [0, 1), falls on. A place with no chance is never chosen."""
    chosen = 0
    for place in range(len(chances)):
        if chances[place] > 0:
            chosen = place
            draw -= chances[place]
            if draw < 0:
                break
    return chosen
