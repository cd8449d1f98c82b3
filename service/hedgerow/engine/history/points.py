"""Stored points: their form, and the keys that thin them with age.

A tenant's points are numbered from 1. A point's *level* is how often 2 divides its number, and each level has a ring of
``PER_LEVEL`` keys. So a new point replaces the oldest of its level, and nothing is read or deleted to make room. That
keeps the last ``2 * PER_LEVEL`` points, every second of as many again, every fourth of twice as many before, and so on.

A point names its experts by four-byte digests. The names are the tenant's own, or else are kept with its marks.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from typing import Any, NamedTuple

import msgspec
import numpy as np
from xxhash import xxh32_digest

from hedgerow.engine.history.sampling import CHARTED, COUNTS, SUMS
from hedgerow.engine.history.values import tenant_prefix

PER_LEVEL = 16
MOST_SHOWN = 239  # With the present record, that makes 240.


class Point(NamedTuple):
    counts: list[int]  # see ``sampling.COUNTS``
    sums: bytes  # float64; see ``sampling.SUMS``
    digests: bytes
    weights: bytes  # float32
    losses: bytes  # float64
    expert_rounds: Sequence[int] = ()  # empty unless some have missed rounds
    policy: str | None = None  # that of a paging tenant

    def expert_digests(self) -> list[bytes]:
        return [self.digests[at : at + 4] for at in range(0, len(self.digests), 4)]


decode_point = msgspec.msgpack.Decoder(Point).decode


def key_of(code: int, number: int) -> bytes:
    level = (number & -number).bit_length()
    return tenant_prefix(code) + b"p%c%c" % (level, (number >> level) % PER_LEVEL)


def kept_numbers(count: int) -> list[int]:
    """The numbers of the points that are shown, of ``count`` so far. A very long history shows fewer of each level.

    >>> kept_numbers(40)[:7], len(kept_numbers(10**7))
    ([2, 4, 6, 8, 9, 10, 11], 239)
    """
    levels = [range(2**level, count + 1, 2 ** (level + 1))[::-1] for level in range(count.bit_length())]
    return sorted([level[age] for age in range(PER_LEVEL) for level in levels if age < len(level)][:MOST_SHOWN])


def digests_of(names: Iterable[str]) -> list[bytes]:
    return [xxh32_digest(name.encode()) for name in names]


def charted(record: dict[str, Any]) -> dict[str, Any]:
    """A regret record with only its most trusted experts and its best."""
    weights = record["weights"]
    kept = {*nlargest(CHARTED, weights, key=lambda name: weights[name] or 0), record["best_expert"]}
    fields = record.keys() & {"weights", "expert_losses", "expert_rounds", "expert_regrets"}
    return record | {field: {name: it for name, it in record[field].items() if name in kept} for field in fields}


def point_of(record: dict[str, Any], labels: int, delays: int) -> Point:
    """A regret record as a point. ``labels`` and ``delays`` are those of the tenant's head."""
    names, best = list(charted(record)["weights"]), record["best_expert"]
    given = {"mistakes": 0, "estimated": 0, **record, "labels": labels, "delays": delays}
    given["best"] = names.index(best) if best in names else -1
    given["extra_weight"] = record.get("total_weight", record["rounds"]) - record["rounds"]
    return Point(
        [int(given[name]) for name in COUNTS],
        np.array([given[name] for name in SUMS], np.float64).tobytes(),
        b"".join(digests_of(names)),
        np.array([record["weights"][name] for name in names], np.float32).tobytes(),
        np.array([record["expert_losses"].get(name) for name in names], np.float64).tobytes(),
        [counts.get(name, record["rounds"]) for name in names] if (counts := record.get("expert_rounds")) else (),
        record.get("policy"),
    )


def record_of(point: Point, names: Mapping[bytes, str], learner: Sequence[str | None]) -> dict[str, Any]:
    """A point as a regret record. ``names`` are by digest, and ``learner`` is its name, task and loss."""
    record: dict[str, Any] = dict(zip(("learner", "task", "loss_name"), learner, strict=True))
    sums = (it if math.isfinite(it) else None for it in np.frombuffer(point.sums).tolist())
    record.update([*zip(COUNTS, point.counts, strict=False), *zip(SUMS, sums, strict=False)])
    best, labels, delays, extra = (record.pop(name) for name in ("best", "labels", "delays", "extra_weight"))
    experts, losses = list(map(names.get, point.expert_digests())), np.frombuffer(point.losses).tolist()
    weights = [float(f"{weight:.7g}") for weight in np.frombuffer(point.weights, np.float32).tolist()]
    for field, values in (("weights", weights), ("expert_losses", losses)):
        record[field] = {name: it for name, it in zip(experts, values, strict=True) if name and math.isfinite(it)}
    record["best_expert"] = experts[best] if best >= 0 else None
    record["best_loss"] = losses[best] if best >= 0 else None if record["regret"] is None else 0.0
    record["label_delay"], record["estimated"] = delays / labels / 1000 if labels else None, bool(record["estimated"])
    if record["loss_name"] != "zero-one" and record["task"] != "classes":
        del record["mistakes"]
    if point.expert_rounds:
        counts = zip(experts, point.expert_rounds, strict=True)
        record["expert_rounds"] = {name: count for name, count in counts if name and count < record["rounds"]}
    if extra:
        record["total_weight"] = record["rounds"] + extra
    return record | {"policy": point.policy} if point.policy else record
