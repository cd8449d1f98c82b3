"""The Python API: one tenant's learner in your own process, on the kernels that the service runs."""

import struct
from array import array
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST, NAME_LENGTH, Event, explained
from hedgerow.events.config import Limits
from hedgerow.events.inputs import Label, Question
from hedgerow.events.settings import Snapshot, TenantSettings
from hedgerow.jit import Words
from hedgerow.jit.direct import Doubles
from hedgerow.learners.draws import question_key, tenant_code
from hedgerow.model import switches
from hedgerow.model.calls import Calls, pack_number
from hedgerow.model.choices import pack_choice, plain_loss
from hedgerow.model.layout import CHOSEN_LOSS, VALUE
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label, pack_truth, read_answer, read_choice
from hedgerow.model.plain import read_label, read_question
from hedgerow.model.plan import plan_for
from hedgerow.model.snapshots import from_snapshot, to_snapshot
from hedgerow.model.table_run import run_table
from hedgerow.model.targets import target_of
from hedgerow.model.tickets import repeats
from hedgerow.model.waiting import Saved, Waiting, echo_of

Id = str | int
_NUMBERS = float, int


class Predictor:
    """Predict now, and learn by id when the label comes, in any order. It is not safe to share between threads.

    Keyword arguments are tenant settings. ``tenant`` only seeds random draws, as it does in the service.

    >>> predictor = Predictor("hedge", eta=1)
    >>> predictor.predict("q1", {"gbm": 0.75, "rules": 0.25})
    0.5
    >>> predictor.learn("q1", 1)
    >>> predictor.record()["best_expert"]
    'gbm'
    """

    def __init__(
        self, learner: str | None = None, *, tenant: str = "default", limits: Limits | None = None, **settings: Any
    ) -> None:
        with explained():
            Event(tenant=tenant)
        self._limits = limits or Limits()
        self._tenant, self._code = tenant, tenant_code(tenant)
        self._adopt(Model.new(plan_for(_settings(learner, settings)), self._limits), Waiting())

    def _adopt(self, model: Model, waiting: Waiting) -> None:
        plan, settings = model.plan, model.plan.settings
        self._model, self._calls = model, Calls(model, self._code)
        self._waiting, self._pending, self._most_pending = waiting, waiting.tickets, self._limits.pending
        self._labelled, self._numeric, self._plain = plan.learner.labelled, plan.task == "number", plan.plain
        self._drawn, self._default = plan.loss == "zero-one", settings.default_label
        self._holds = self._default is not None or settings.label_hold > 0
        self._chooses, self._merges = plan.task == "choice", bool(settings.experts or waiting.merging)
        self._takes_chosen = self._chooses and plan.learner.bandit
        waiting.keep_order(self._default is not None)

    def predict(
        self,
        id: Id | None = None,
        advice: Mapping[str, Any] | None = None,
        *,
        features: Mapping[str, float | str] | None = None,
        instance: str | float | None = None,
        weight: float | None = None,
        meta: Any = None,
        series: Id | None = None,
        horizon: int | None = None,
        target_time: str | float | date | None = None,
        wait: bool = True,
    ) -> Any:
        """The prediction: a number, a class, an action or a ranking. A repeat of a pending question gets it again.

        With the setting ``experts`` it is None until all of them have spoken, unless ``wait`` is false.
        """
        bare = meta is series is horizon is target_time is None
        if not bare or (ticket := self._ask_quickly(id, advice, features, instance, weight)) is None:
            given = advice, features, instance, weight, meta, series, horizon, target_time
            _, ticket = self._ask(read_question(self._tenant, id, *given), wait)
            if ticket is None:
                return None
        if not self._numeric:
            return read_choice(ticket.tobytes()) if self._chooses else read_answer(np.frombuffer(ticket))["prediction"]
        return int(ticket[0]) if self._drawn else ticket[0]

    def answer(
        self,
        id: Id | None = None,
        advice: Mapping[str, Any] | None = None,
        *,
        features: Mapping[str, float | str] | None = None,
        instance: str | float | None = None,
        weight: float | None = None,
        meta: Any = None,
        series: Id | None = None,
        horizon: int | None = None,
        target_time: str | float | date | None = None,
        wait: bool = True,
    ) -> Any:
        """Like ``predict``, as a dict of every field of the prediction event, such as probabilities or an interval."""
        bare = meta is series is horizon is target_time is None
        if bare and (ticket := self._ask_quickly(id, advice, features, instance, weight)) is not None:
            return read_answer(np.frombuffer(ticket))
        given = advice, features, instance, weight, meta, series, horizon, target_time
        question, ticket = self._ask(read_question(self._tenant, id, *given), wait)
        if ticket is None:
            return None
        return read_answer(np.frombuffer(ticket)) | echo_of(question) | ({"id": question.id} if id is None else {})

    def _ask_quickly(self, id: Any, advice: Any, features: Any, instance: Any, weight: Any) -> Doubles | None:
        """The ticket of a new question that is checked as it is packed, or None if it must be read as an event."""
        pending = self._pending
        if id is None or self._merges or len(pending) >= self._most_pending:
            return None
        if (id := f"{id!s}") in pending or not id or len(id) > NAME_LENGTH:
            return None
        if weight is None:
            weight = 1.0
        elif not (type(weight) in _NUMBERS and 0 <= weight <= LARGEST):
            return None
        given, other = (features, advice) if self._model.by_features else (advice, features)
        if self._plain and type(given) is dict and other is instance is None:
            ticket = self._calls.ask_by_name(given, weight, question_key(self._code, id), self._limits)
        else:
            inputs = self._pack_quickly(advice, features, instance)
            ticket = None if inputs is None else self._calls.ask(inputs, weight, question_key(self._code, id))
        if self._labelled and ticket is not None:
            pending[id] = ticket
            if self._default is not None:
                self._waiting.note_place(id)
        return ticket

    def _pack_quickly(self, advice: Any, features: Any, instance: Any) -> bytes | None:
        if self._chooses and instance is None:
            try:
                return pack_choice(self._model, advice, features)
            except (TypeError, struct.error):
                return None
        if (hypotheses := self._model.plan.hypotheses) and advice is features is None and _is_plain(instance):
            return array("d", hypotheses.encode(instance, None)).tobytes()
        return None

    def _ask(self, given: Question, wait: bool) -> tuple[Question, Doubles | None]:
        """The question with the records that came earlier under its id, and its ticket unless it waits for more."""
        id, waiting, limits = given.id, self._waiting, self._limits
        if id in self._pending:
            return given, self._repeat(given)
        if len(self._pending) >= limits.pending:
            raise InputError(f"{len(self._pending)} questions wait, which is limits.pending: forget some", "limit")
        self._switch(switches.settings_for_question(self._model, given, limits))
        experts = self._model.plan.settings.experts
        if (question := waiting.merge(given, experts, wait, limits.pending)) is None:
            return given, None
        inputs, weight = self._model.pack(question, limits), 1.0 if question.weight is None else question.weight
        waiting.merging.pop(id, None)
        self._merges = bool(experts or waiting.merging)
        ticket = self._calls.ask(inputs, weight, question_key(self._code, id))
        if self._labelled:
            self._pending[id] = ticket
            if self._default is not None:
                waiting.note_place(id)
            if target := target_of(question):
                waiting.targets.add(id, target)
                if truth := waiting.targets.truths.get(target):
                    self._pending[id] = ticket[:]
                    self._take_label(id, truth)
        return question, ticket

    def _switch(self, settings: TenantSettings | None) -> None:
        if settings:
            self._adopt(self._model.reconfigured(plan_for(settings), self._limits), self._waiting)

    def _repeat(self, question: Question) -> Doubles:
        ticket, in_part = self._pending[question.id], bool(self._model.plan.settings.experts)
        bare = question.advice is None and question.features is None and question.instance is None
        if not (bare or repeats(self._model, np.frombuffer(ticket), question, in_part)):
            raise InputError("id: it was asked with other advice, and the first answer stands", "conflicting_question")
        return ticket

    def learn(
        self,
        id: Id | None = None,
        label: float | str | None = None,
        *,
        losses: Mapping[str, float] | None = None,
        loss: float | None = None,
        reward: float | None = None,
        action: str | int | None = None,
        propensity: float | None = None,
        revision: int | None = None,
        series: Id | None = None,
        target_time: str | float | date | None = None,
    ) -> None:
        """Score the question of this id. If the label is refused, the question stays pending.

        With ``default_label`` or ``label_hold``, the label is held until ``forget``, and a higher revision replaces it.
        With ``series`` and ``target_time`` in place of an id, it scores every question about them, even a later one.
        """
        if id is None:
            given = label, losses, loss, reward, action, propensity, revision, series, target_time
            return self._take_truth(read_label(self._tenant, None, *given))
        if (ticket := self._pending.get(id := f"{id!s}")) is None:
            raise InputError(f"no question with the id {id!r} is waiting for a label", "orphan")
        usual = losses is None and revision is action is propensity is None and not self._holds
        if usual and loss is reward is None and isinstance(label, _NUMBERS) and abs(label) <= LARGEST:
            call = pack_number(question_key(self._code, id), VALUE, label + 0.0)
        elif usual and self._takes_chosen and label is None and (lost := plain_loss(loss, reward)) is not None:
            call = pack_number(question_key(self._code, id), CHOSEN_LOSS, lost)
        else:
            given = label, losses, loss, reward, action, propensity, revision, None, None
            return self._take_label(id, read_label(self._tenant, id, *given))
        self._calls.tell(ticket, call)
        del self._pending[id]
        if self._waiting.held or self._waiting.targets.by_id:
            self._waiting.remove(id)
        return None

    def _take_label(self, id: str, label: Label) -> None:
        """The label is this id's, or a truth about its target."""
        self._switch(switches.settings_for_label(self._model, label, self._limits))
        if self._holds:
            self._calls.check(pack_label(label))
            self._waiting.hold(label if label.id else label.model_copy(update={"id": id}))
        else:
            self._calls.tell(self._pending[id], question_key(self._code, id) + pack_label(label))
            self._waiting.remove(id)

    def _take_truth(self, truth: Label) -> None:
        self._switch(switches.settings_for_label(self._model, truth, self._limits))
        self._calls.check(pack_label(truth))
        for id in self._waiting.targets.tell(truth):
            self._take_label(id, truth)

    def forget(self, id: Id) -> None:
        """End a question's wait, as its timeout does in the service: learn its held label, or the default, if any."""
        for earlier in self._waiting.held_before(str(id)):
            self._expire(earlier)
        self._expire(str(id))

    def _expire(self, id: str) -> None:
        ticket, held = self._pending.get(id), self._waiting.held.get(id)
        self._waiting.remove(id)
        if ticket is not None and (held or self._default is not None):
            call = question_key(self._code, id) + (pack_label(held) if held else pack_truth(self._default or 0.0))
            try:
                self._calls.tell(ticket, call)
            except InputError as error:
                raise InputError(f"the label held for {id!r} was dropped: {error}") from None

    def run(
        self,
        advice: Any,
        labels: ArrayLike,
        experts: Sequence[str] | None = None,
        delay: int = 0,
        *,
        weights: ArrayLike | None = None,
    ) -> Words:
        """Predict and learn a table of numbers, a row for each round and a column for each expert, in one call.

        NaN is a sleeping expert. Row t's label lands just after question t + ``delay``. Experts are named as a data
        frame's columns are, or else "0", "1" and so on. Draws are those of ids that count up from the rounds so far.

        >>> Predictor("hedge", eta=1).run([[0, 1], [0, 1], [0, 1]], [1, 1, 1], delay=1).round(2)
        array([0.5 , 0.5 , 0.73])
        """
        self._calls = Calls(self._model, self._code)  # The last question's scratch will be out of date.
        return run_table(self._model, self._code, self._limits, advice, labels, experts, delay, weights)

    def configure(self, learner: str | None = None, *, force: bool = False, **settings: Any) -> None:
        """Change settings, and keep the pending questions and what was learned. None restores a setting's default.

        A change that cannot keep them is refused as ``needs_force``. With ``force`` it starts afresh.
        """
        plan = plan_for(self._model.plan.settings.changed_by(_settings(learner, settings)))
        try:
            self._adopt(self._model.reconfigured(plan, self._limits), self._waiting)
        except InputError as error:
            if not (force and error.reason == "needs_force"):
                raise
            self._adopt(Model.new(plan, self._limits), Waiting())

    def retire(self, *experts: str | Sequence[str]) -> None:
        """Remove these experts, given one by one or as a list. One that advises again joins as a newcomer."""
        names = [name for given in experts for name in ([given] if isinstance(given, str) else given)]
        self._adopt(self._model.without(names, self._limits, plan_for), self._waiting)

    def record(self) -> dict[str, Any]:
        """The regret record: loss, regret, bound, weights, health and the rest."""
        return {"tenant": self._tenant, **self._model.report(), "pending": len(self._pending)}

    def export(self) -> Snapshot:
        """What has been learned, which a live tenant can import."""
        return to_snapshot(self._model)

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, *, tenant: str = "default", limits: Limits | None = None) -> Self:
        """Go on from what a tenant, a replay or another predictor exported."""
        predictor = cls("hedge", tenant=tenant, limits=limits)
        predictor._adopt(from_snapshot(snapshot, predictor._limits), Waiting())
        return predictor

    def save(self) -> bytes:
        """The whole state, pending questions included, as JSON."""
        snapshot = self.export().model_dump(mode="json", exclude_unset=True)
        return msgspec.json.encode(self._waiting.save(snapshot, self._tenant))

    @classmethod
    def load(cls, saved: bytes, *, limits: Limits | None = None) -> Self:
        """The predictor that ``save`` wrote, bit for bit."""
        try:
            parts = msgspec.json.decode(saved, type=Saved)
            predictor = cls.from_snapshot(Snapshot.model_validate(parts.snapshot), tenant=parts.tenant, limits=limits)
            predictor._adopt(predictor._model, Waiting.load(parts, predictor._model, predictor._limits))
        except (ValueError, RecursionError) as error:
            raise InputError(f"not a saved predictor: {error}", "invalid_state") from None
        return predictor


def _settings(learner: str | None, given: dict[str, Any]) -> TenantSettings:
    with explained():
        return TenantSettings.model_validate(given | ({"learner": learner} if learner else {}))


def _is_plain(instance: Any) -> bool:
    if type(instance) is str:
        return len(instance) <= NAME_LENGTH
    return type(instance) in (int, float) and abs(instance) <= LARGEST
