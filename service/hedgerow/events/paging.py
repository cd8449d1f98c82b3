"""The settings of a paging tenant, and the record of its feed."""

from typing import Annotated, Any, Literal

import msgspec
from pydantic import BaseModel, ConfigDict, Field

from hedgerow.events.base import NAME_LENGTH, Event, Id, ListOf, Name, Settings, Time

CACHE_SIZE = 1000
SHADOW_SIZE = 32_768
LARGEST_SIZE = 10**15  # Of a page, and of a cache, in bytes.
PageNumber = Annotated[int, Field(ge=-(2**63), lt=2**64, strict=True)]


class Accesses(Event):
    """A batch of page accesses, in order."""

    id: Id = Field(description="Unique within the tenant, so that a repeated batch counts once.")
    pages: ListOf[PageNumber | Name] = Field(description="Page ids: 64-bit integers or strings.")
    sizes: ListOf[Annotated[int, Field(ge=0, le=LARGEST_SIZE, strict=True)]] | None = Field(
        None, description="Each page's size in bytes, which `cache_bytes` needs. A size of 0 deletes the page."
    )
    access_time: Time | None = Field(None, description="When these accesses were made. Only Redis's policies use it.")


# The narrower types with which ``events.decoding`` first tries a batch of accesses.
QUICK_ACCESSES: dict[str, Any] = {
    "pages": list[int | Annotated[str, msgspec.Meta(min_length=1, max_length=NAME_LENGTH)]],
    "sizes": list[Annotated[int, msgspec.Meta(ge=0, le=LARGEST_SIZE)]] | None,
    "access_time": Annotated[int, msgspec.Meta(ge=0, le=10**13)] | None,
}


class PagingSettings(Settings):
    """The settings that only the paging task reads."""

    cache_size: int | None = Field(
        None, ge=1, le=10**12, description=f"Paging: the pages that the cache holds. By default {CACHE_SIZE}."
    )
    cache_bytes: int | None = Field(
        None, ge=1, le=LARGEST_SIZE, description="Paging: the bytes that the cache holds. It overrides `cache_size`."
    )
    objective: Literal["misses", "bytes"] | None = Field(
        None, description="Paging: what to save. By default `misses`. Missed `bytes` need `cache_bytes`."
    )
    policies: Annotated[ListOf[Name], Field(min_length=1, max_length=100)] | None = Field(
        None, description="Paging: the policies to choose from. By default all but Redis's."
    )
    shadow_size: int | None = Field(
        None,
        ge=100,
        le=10**8,
        description=f"Paging: a larger cache is scaled down to this size by sampling. By default {SHADOW_SIZE}.",
    )


class CurvePoint(BaseModel):
    """How LRU would do with a cache of another size."""

    model_config = ConfigDict(defer_build=True)

    size: int = Field(description="In bytes if the tenant has `cache_bytes`, and else in pages.")
    miss_ratio: float
    recent_miss_ratio: float
    byte_miss_ratio: float | None = None
    recent_byte_miss_ratio: float | None = None


class PolicyRecord(Event):
    """The page-replacement policy to use now, and the evidence for it."""

    time: int = Field(description="When the tenant last changed, in milliseconds since 1970.")
    policy: str = Field(description="The policy to use now.")
    cache_size: int = Field(
        description="The pages in the cache that this advice is for. With `cache_bytes`, it varies."
    )
    cache_bytes: int | None = Field(None, description="Its budget in bytes, if it has one.")
    objective: Literal["misses", "bytes"] = Field("misses", description="What the choice of policy saves.")
    sample_rate: float = Field(description="The share of pages that are simulated. Below 1, misses are estimates.")
    accesses: int = Field(description="Accesses so far.")
    switches: int = Field(description="How often the policy has changed.")
    weights: dict[str, float] = Field(description="The selector's weights. The policy changes only on a firm lead.")
    miss_ratios: dict[str, float] = Field(description="Each candidate's and LRU's, had it been used from the start.")
    miss_ratio: float = Field(description="That of a cache which obeyed the feed, the cost of switching included.")
    gain_over_lru: float = Field(description="The share of LRU's misses, or of its missed bytes, that it avoided.")
    recent_miss_ratios: dict[str, float] = Field(description="Over about the last 32 cache sizes of accesses.")
    recent_miss_ratio: float
    recent_gain_over_lru: float
    byte_miss_ratios: dict[str, float] | None = Field(
        None, description="With `cache_bytes`: the share of bytes missed."
    )
    byte_miss_ratio: float | None = None
    recent_byte_miss_ratios: dict[str, float] | None = None
    recent_byte_miss_ratio: float | None = None
    miss_ratio_curve: list[CurvePoint] = Field(
        default_factory=list, description="What more or less memory would buy: from a quarter to four times the size."
    )
