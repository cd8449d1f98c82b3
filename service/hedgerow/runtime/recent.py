"""What a partition remembers of its recent outputs, for people to look at. It is in memory only, and bounded."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from typing import Any

import msgspec

POINTS = 240  # the most in one tenant's history
HISTORY_BYTES = 16 * 2**20
WATCHED = 8  # The histories that were asked for last are not thinned to make room.
CHARTED = 20  # experts kept in a point
LARGE_POINT = 3000  # bytes

PER_TENANT = 100  # rejections
REJECTIONS = 5000
ORIGINAL_CHARACTERS = 1024  # of base64

_decode = msgspec.json.decode


class _Progress(msgspec.Struct):
    rounds: int
    learner: str


@dataclass(slots=True)
class _Track:
    progress: _Progress
    points: list[bytes] = field(default_factory=list)
    stride: int = 1  # It keeps one record in this many.
    seen: int = 0


class RecentRecords:
    """Each tenant's regret records since its learner began. A long history is thinned evenly, so it keeps its span."""

    def __init__(self, budget: int = HISTORY_BYTES) -> None:
        self._tracks: dict[bytes, _Track] = {}
        self._watched: deque[bytes] = deque(maxlen=WATCHED)
        self._bytes, self._budget = 0, budget

    def add(self, tenant: bytes, record: bytes) -> None:
        progress, track = _decode(record, type=_Progress), self._tracks.get(tenant)
        if track is None or _restarted(track.progress, progress):
            self.forget(tenant)
            track = self._tracks[tenant] = _Track(progress)
        if track.seen % track.stride == 0:
            point = msgspec.json.encode(_charted(_decode(record))) if len(record) > LARGE_POINT else record
            track.points.append(point)
            self._bytes += len(point)
        track.progress, track.seen = progress, track.seen + 1
        if len(track.points) > POINTS:
            self._thin(track)
        if self._bytes > self._budget:
            self._make_room()

    def forget(self, tenant: bytes) -> None:
        if track := self._tracks.pop(tenant, None):
            self._bytes -= sum(map(len, track.points))

    def of(self, tenant: bytes, latest: dict[str, Any]) -> list[dict[str, Any]]:
        """Oldest first, ending with ``latest``."""
        if tenant not in self._watched:
            self._watched.append(tenant)
        track = self._tracks.get(tenant)
        if track is None or _restarted(track.progress, _Progress(latest["rounds"], latest["learner"])):
            return [_charted(latest)]
        earlier = (point for point in map(_decode, track.points) if point["time"] < latest["time"])
        return [_charted(point) for point in (*earlier, latest)]

    def _thin(self, track: _Track) -> None:
        self._bytes -= sum(map(len, track.points[1::2]))
        track.points, track.stride = track.points[::2], 2 * track.stride

    def _make_room(self) -> None:
        for tenant, track in list(self._tracks.items()):
            if tenant in self._watched and len(self._tracks) > WATCHED:
                continue
            if len(track.points) > 1:
                self._thin(track)
            else:
                self.forget(tenant)


def _restarted(before: _Progress, after: _Progress) -> bool:
    return after.rounds < before.rounds or after.learner != before.learner


def _charted(record: dict[str, Any]) -> dict[str, Any]:
    """A record with only its most trusted experts and its best."""
    weights = record["weights"]
    kept = {*nlargest(CHARTED, weights, key=lambda name: weights[name] or 0), record["best_expert"]}
    return record | {
        part: {name: value for name, value in record[part].items() if name in kept}
        for part in ("weights", "expert_losses")
    }


class Rejections:
    """Each tenant's latest, so that a flood of bad events hides nobody else's."""

    def __init__(self) -> None:
        self._by_tenant: dict[bytes, deque[tuple[int, bytes]]] = {}  # the longest quiet first
        self._count = self._serial = 0

    def add(self, rejected: Sequence[tuple[bytes | None, bytes]]) -> None:
        for key, record in rejected:
            kept = self._by_tenant.pop(key or b"", None) or deque(maxlen=PER_TENANT)
            self._by_tenant[key or b""] = kept
            self._count += len(kept) < PER_TENANT
            self._serial += 1
            kept.append((self._serial, _shortened(record) if len(record) > ORIGINAL_CHARACTERS else record))
            if self._count > REJECTIONS:
                self.forget(next(iter(self._by_tenant)))

    def forget(self, tenant: bytes) -> None:
        self._count -= len(self._by_tenant.pop(tenant, ()))

    def latest(self, most: int, wanted: Callable[[str], bool]) -> list[dict[str, Any]]:
        """Newest first. Inputs that named no tenant are under the name ""."""
        found = (entry for key, kept in self._by_tenant.items() if wanted(key.decode()) for entry in kept)
        return [_decode(record) for _, record in nlargest(most, found)]


def _shortened(record: bytes) -> bytes:
    fields = _decode(record)
    if len(fields["original"] or "") > ORIGINAL_CHARACTERS:
        fields |= {"original": fields["original"][:ORIGINAL_CHARACTERS], "truncated": True}
    return msgspec.json.encode(fields)
