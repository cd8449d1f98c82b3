"""The settings of a paging tenant, and the record of its feed."""

from typing import Annotated, Any

import msgspec
from pydantic import Field

from hedgerow.events.base import NAME_LENGTH, Event, Id, ListOf, Name, Settings

CACHE_SIZE = 1000
SHADOW_SIZE = 32_768
PageNumber = Annotated[int, Field(ge=-(2**63), lt=2**64, strict=True)]


class Accesses(Event):
    """A batch of page accesses, in order."""

    id: Id = Field(description="Unique within the tenant, so that a repeated batch counts once.")
    pages: ListOf[PageNumber | Name] = Field(description="Page ids: 64-bit integers or strings.")


# The narrower types with which ``events.decoding`` first tries a batch of accesses.
QUICK_ACCESSES: dict[str, Any] = {
    "pages": list[int | Annotated[str, msgspec.Meta(min_length=1, max_length=NAME_LENGTH)]]
}


class PagingSettings(Settings):
    """The settings that only the paging task reads."""

    cache_size: int | None = Field(
        None, ge=1, le=10**12, description=f"Paging: the pages that the cache holds. By default {CACHE_SIZE}."
    )
    shadow_size: int | None = Field(
        None,
        ge=100,
        le=10**8,
        description=f"Paging: a larger cache is scaled down to this size by sampling. By default {SHADOW_SIZE}.",
    )


class PolicyRecord(Event):
    """The page-replacement policy to use now, and the evidence for it."""

    time: int = Field(description="When the tenant last changed, in milliseconds since 1970.")
    policy: str = Field(description="The policy to use now.")
    cache_size: int = Field(description="The size of cache that this advice is for.")
    sample_rate: float = Field(description="The share of pages that are simulated. Below 1, misses are estimates.")
    accesses: int = Field(description="Accesses so far.")
    switches: int = Field(description="How often the policy has changed.")
    weights: dict[str, float] = Field(description="The selector's weights. The policy changes only on a firm lead.")
    miss_ratios: dict[str, float] = Field(description="Each policy's, had it been used from the start.")
    miss_ratio: float = Field(description="That of a cache which obeyed the feed, the cost of switching included.")
    gain_over_lru: float = Field(description="The share of LRU's misses that such a cache avoided.")
    recent_miss_ratios: dict[str, float] = Field(description="Over about the last 32 cache sizes of accesses.")
    recent_miss_ratio: float
    recent_gain_over_lru: float
