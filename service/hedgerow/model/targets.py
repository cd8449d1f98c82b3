"""What a ``Predictor`` knows of each target, which is a series at a target time: its questions and its truth."""

from collections import OrderedDict

from hedgerow.errors import InputError
from hedgerow.events.base import milliseconds
from hedgerow.events.inputs import Label, Question
from hedgerow.model.packing import pack_label

KEPT_TRUTHS = 10_000  # for questions that come after them. A predictor has no clock by which they could expire.


class Targets:
    def __init__(self) -> None:
        self.by_id: dict[str, str] = {}  # the target of each pending question that has one
        self._ids: dict[str, dict[str, None]] = {}  # by target, in the order of asking
        self.truths = OrderedDict[str, Label]()
        self.met: set[str] = set()  # the targets whose truth has met a question

    def add(self, id: str, target: str) -> None:
        self.by_id[id] = target
        self._ids.setdefault(target, {})[id] = None
        if target in self.truths:
            self.met.add(target)

    def remove(self, id: str) -> None:
        if (target := self.by_id.pop(id, None)) is not None:
            del self._ids[target][id]
            if not self._ids[target]:
                del self._ids[target]

    def tell(self, truth: Label) -> list[str]:
        """Keep a truth, and return the ids that it labels. A repeat labels none."""
        target = target_of(truth) or ""
        first, ids = self.truths.get(target), list(self._ids.get(target, ()))
        rise = (truth.revision or 0) - (first.revision or 0) if first else 0
        if first and (rise <= 0 or (target in self.met and not ids)):
            if rise < 0 or pack_label(truth) == pack_label(first):
                return []
            detail = "label: this series and target_time already have another. A higher revision replaces a held one"
            raise InputError(detail, "conflicting_label")
        self.truths[target] = truth
        if ids:
            self.met.add(target)
        if len(self.truths) > KEPT_TRUTHS:
            self.met.discard(self.truths.popitem(last=False)[0])
        return ids


def target_of(event: Question | Label) -> str | None:
    if event.series is None or event.target_time is None:
        return None
    return f"{milliseconds(event.target_time)} {event.series}"
