"""What a ``Predictor`` keeps by id, and its saved form."""

import heapq
import json
from collections.abc import Iterator
from typing import Any, Self

import msgspec
import numpy as np

from hedgerow.errors import InputError, StateError
from hedgerow.events.config import Limits
from hedgerow.events.inputs import Label, Question
from hedgerow.jit import Words
from hedgerow.model import schema
from hedgerow.model.dry_run import stays_finite
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label
from hedgerow.model.tickets import check_ticket


class Saved(msgspec.Struct, omit_defaults=True):
    snapshot: dict[str, Any]
    tenant: str
    pending: dict[str, bytes]
    tickets: msgspec.Raw = msgspec.Raw(schema.FORMAT_1_TICKET)  # their schema
    meta: dict[str, Any] = {}
    held: list[str] = []  # events, as JSON
    merging: list[str] = []


class Waiting:
    def __init__(self) -> None:
        self.tickets: dict[str, Words] = {}  # of the pending questions, in the order of asking
        self.meta: dict[str, Any] = {}
        self.merging: dict[str, Question] = {}  # questions that wait for more of the tenant's ``experts``
        self.held: dict[str, Label] = {}  # labels that wait for their question to be forgotten
        # With a default label: each question's place in the order of asking, and a heap of those with a held label.
        self.places: dict[str, int] = {}
        self._due: list[tuple[int, str]] = []
        self._asked, self._in_order = 0, False

    def note(self, id: str, meta: Any) -> None:
        """Call it for a new pending question, if it has ``meta`` or the order of asking is kept."""
        if meta is not None:
            self.meta[id] = meta
        if self._in_order:
            self.places[id], self._asked = self._asked, self._asked + 1

    def keep_order(self, in_order: bool) -> None:
        """Call it when the settings have changed. ``in_order`` is whether there is a default label."""
        self._in_order = in_order
        self.places = {id: place for place, id in enumerate(self.tickets if in_order else ())}
        self._due, self._asked = sorted((self.places[id], id) for id in self.held if in_order), len(self.places)

    def merge(self, question: Question) -> Question:
        """With the advice that came earlier under its id. The first weight and meta given stand."""
        first = self.merging.get(question.id)
        if first is None:
            return question
        advice = dict(first.advice or {})
        for name, value in (question.advice or {}).items():
            if advice.get(name) is None:
                advice[name] = value
            elif value is not None and value != advice[name]:
                raise InputError(f"advice.{name}: this id already has other advice from it", "conflicting_question")
        later = {field: getattr(question, field) for field in ("weight", "meta") if getattr(first, field) is None}
        return first.model_copy(update={"advice": advice, **later})

    def hold(self, label: Label) -> None:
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
        for kept in (self.tickets, self.meta, self.merging, self.held, self.places):
            kept.pop(id, None)

    def save(self, snapshot: dict[str, Any], tenant: str) -> Saved:
        return Saved(
            snapshot,
            tenant,
            {id: ticket.tobytes() for id, ticket in self.tickets.items()},
            msgspec.Raw(schema.ticket_schema()),
            self.meta,
            [label.model_dump_json() for label in self.held.values()],
            [json.dumps(question.model_dump()) for question in self.merging.values()],  # It can write infinity.
        )

    @classmethod
    def load(cls, saved: Saved, model: Model, limits: Limits) -> Self:
        """Raises ``ValueError`` if anything is damaged."""
        waiting, described = cls(), msgspec.json.format(bytes(saved.tickets), indent=-1)
        for id, stored in saved.pending.items():
            try:
                waiting.tickets[id] = schema.upgrade_ticket(np.frombuffer(stored).copy(), described, model, False)
                check_ticket(model, waiting.tickets[id])
            except (ValueError, IndexError, OverflowError, ZeroDivisionError, StateError) as error:
                raise ValueError(f"the pending question {id[:60]!r} is damaged: {error}") from None
        if waiting.tickets and not (
            model.plan.learner.labelled and stays_finite(model, waiting.tickets.values(), limits)
        ):
            raise ValueError("a pending question is damaged")
        waiting.meta = saved.meta
        waiting.held = {label.id: label for label in map(Label.model_validate_json, saved.held)}
        waiting.merging = {question.id: question for question in map(Question.model_validate_json, saved.merging)}
        if not waiting.tickets.keys() >= waiting.held.keys() | waiting.meta.keys():
            raise ValueError("a held label has no question")
        return waiting
