"""What a ``Predictor`` keeps by id, and its saved form."""

import copy
import heapq
from array import array
from collections.abc import Iterator
from typing import Any, Self

import msgspec
import numpy as np

from hedgerow.errors import InputError, StateError
from hedgerow.events.config import Limits
from hedgerow.events.inputs import Label, Question
from hedgerow.jit.direct import Doubles
from hedgerow.model import schema
from hedgerow.model.dry_run import stays_finite
from hedgerow.model.merging import Merged
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label
from hedgerow.model.targets import Targets, target_of
from hedgerow.model.tickets import check_ticket


class Saved(msgspec.Struct, omit_defaults=True):
    snapshot: dict[str, Any]
    tenant: str
    pending: dict[str, bytes]
    tickets: msgspec.Raw = msgspec.Raw(schema.FORMAT_1_TICKET)  # their schema
    held: list[str] = []  # events, as JSON
    merging: dict[str, bytes] = {}  # as MessagePack, which can hold infinity
    targets: dict[str, str] = {}  # by id
    truths: list[str] = []  # events, as JSON
    met: list[str] = []


class Waiting:
    def __init__(self) -> None:
        self.tickets: dict[str, Doubles] = {}  # of the pending questions, in the order of asking
        self.merging: dict[str, Merged] = {}  # questions that wait for more of the tenant's ``experts``
        self.held: dict[str, Label] = {}  # labels that wait for their question to be forgotten
        self.targets = Targets()
        # With a default label: each question's place in the order of asking, and a heap of those with a held label.
        self.places: dict[str, int] = {}
        self._due: list[tuple[int, str]] = []
        self._asked = 0

    def note_place(self, id: str) -> None:
        self.places[id], self._asked = self._asked, self._asked + 1

    def keep_order(self, in_order: bool) -> None:
        """Call it when the settings have changed. ``in_order`` is whether there is a default label."""
        self.places = {id: place for place, id in enumerate(self.tickets if in_order else ())}
        self._due, self._asked = sorted((self.places[id], id) for id in self.held if in_order), len(self.places)

    def merge(self, question: Question, experts: list[str] | None, wait: bool, most: int) -> Question | None:
        """The question with the records that came earlier under its id, or None if it now waits for more."""
        if not experts and question.id not in self.merging:
            return question
        merged = copy.copy(self.merging.get(question.id) or Merged())
        merged.check(question)
        merged.merge(question, echo_of(question))
        if wait and not merged.has_heard(experts):
            if question.id not in self.merging and len(self.merging) >= most:
                raise InputError(f"{most} questions wait for advice, which is limits.pending", "limit")
            self.merging[question.id] = merged
            return None
        return _as_question(merged, question.id)

    def hold(self, label: Label) -> None:
        assert label.id is not None
        first = self.held.get(label.id)
        if first is None and label.id in self.places:
            heapq.heappush(self._due, (self.places[label.id], label.id))
        if first is None or (label.revision or 0) > (first.revision or 0):
            self.held[label.id] = label
        elif (label.revision or 0) == (first.revision or 0) and pack_label(label) != pack_label(first):
            raise InputError("label: this id already has another; give a higher revision", "conflicting_label")

    def held_before(self, id: str) -> Iterator[str]:
        """With a default label: the questions asked before this one whose labels are held, oldest first."""
        while self._due and self._due[0][0] < self.places.get(id, -1):
            place, earlier = heapq.heappop(self._due)
            if self.places.get(earlier) == place:
                yield earlier

    def remove(self, id: str) -> None:
        for kept in (self.tickets, self.merging, self.held, self.places):
            kept.pop(id, None)
        self.targets.remove(id)

    def save(self, snapshot: dict[str, Any], tenant: str) -> Saved:
        return Saved(
            snapshot,
            tenant,
            {id: ticket.tobytes() for id, ticket in self.tickets.items()},
            msgspec.Raw(schema.ticket_schema()),
            [label.model_dump_json() for label in self.held.values()],
            {id: msgspec.msgpack.encode(merged) for id, merged in self.merging.items()},
            self.targets.by_id,
            [truth.model_dump_json(exclude_none=True) for truth in self.targets.truths.values()],
            sorted(self.targets.met),
        )

    @classmethod
    def load(cls, saved: Saved, model: Model, limits: Limits) -> Self:
        """Raises ``ValueError`` if anything is damaged."""
        waiting, described = cls(), msgspec.json.format(bytes(saved.tickets), indent=-1)
        for id, stored in saved.pending.items():
            try:
                ticket = schema.upgrade_ticket(np.frombuffer(stored).copy(), described, model, False)
                check_ticket(model, ticket)
                waiting.tickets[id] = array("d", ticket.tobytes())
            except (ValueError, IndexError, OverflowError, ZeroDivisionError, StateError) as error:
                raise ValueError(f"the pending question {id[:60]!r} is damaged: {error}") from None
        if waiting.tickets and not (
            model.plan.learner.labelled and stays_finite(model, waiting.tickets.values(), limits)
        ):
            raise ValueError("a pending question is damaged")
        waiting.held = {label.id or "": label for label in map(Label.model_validate_json, saved.held)}
        for id, stored in saved.merging.items():
            waiting.merging[id] = msgspec.msgpack.decode(stored, type=Merged)
            _as_question(waiting.merging[id], id)
        for id, target in saved.targets.items():
            waiting.targets.add(id, target)
        waiting.targets.truths.update({target_of(it) or "": it for it in map(Label.model_validate_json, saved.truths)})
        waiting.targets.met = set(saved.met)
        if not waiting.tickets.keys() >= {*waiting.held, *saved.targets}:
            raise ValueError("a held label or a target has no question")
        return waiting


def echo_of(question: Question) -> dict[str, Any]:
    """The fields that are copied from a question to its answer."""
    names = "series", "horizon", "target_time", "meta"
    return {name: value for name in names if (value := getattr(question, name)) is not None}


def _as_question(merged: Merged, id: str) -> Question:
    echo = {name: msgspec.json.decode(value) for name, value in merged.echo.items()}
    return Question.model_validate(msgspec.structs.asdict(merged) | echo | {"tenant": "-", "id": id})
