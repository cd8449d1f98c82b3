"""The Python API: one tenant's learner in your own process, on the kernels that the service runs."""

import struct
from array import array
from collections.abc import Callable, Mapping, Sequence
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
from hedgerow.jit.direct import direct
from hedgerow.learners.draws import question_key, tenant_code
from hedgerow.model import switches
from hedgerow.model.calls import (
    ask_packed,
    buffer_room,
    label_fault_packed,
    new_buffer,
    pack_call,
    pack_number,
    tell_packed,
)
from hedgerow.model.choices import pack_choice, plain_loss
from hedgerow.model.layout import CHOSEN_LOSS, FAULTS, VALUE
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label, pack_truth, read_answer, read_choice
from hedgerow.model.plain import plain
from hedgerow.model.plan import plan_for
from hedgerow.model.snapshots import from_snapshot, to_snapshot
from hedgerow.model.table_run import run_table
from hedgerow.model.targets import target_of
from hedgerow.model.tickets import repeats
from hedgerow.model.waiting import Saved, Waiting, echo_of

Id = str | int
Echo = dict[str, Any] | None  # the fields of a question that are copied to its answer, if it has any
MOST_PACKERS = 256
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
        self._ask_packed, self._tell_packed = direct(ask_packed), direct(tell_packed)
        self._adopt(Model.new(plan_for(_settings(learner, settings)), self._limits), Waiting())

    def _adopt(self, model: Model, waiting: Waiting) -> None:
        plan, settings = model.plan, model.plan.settings
        self._model, self._plan, self._waiting, self._pending = model, plan.words, waiting, waiting.tickets
        self._labelled, self._numeric = plan.learner.labelled, plan.task == "number"
        self._drawn, self._default = plan.loss == "zero-one", settings.default_label
        self._holds = self._default is not None or settings.label_hold > 0
        self._chooses = plan.task == "choice"
        self._takes_chosen = self._chooses and plan.learner.bandit and not self._holds
        self._room = self._inputs = 0
        self._make_room(0)
        waiting.keep_order(self._default is not None)

    def _make_room(self, inputs: int) -> None:
        """Fit the kernels' buffer to the model and to questions of up to this many words."""
        state, self._version, self._inputs = self._model.state, self._model.version, max(self._inputs, inputs)
        if (room := buffer_room(self._plan, state, self._inputs)) > self._room:
            self._room = room + room // 4
            self._buffer = new_buffer(self._plan, self._room, self._code)
        self._packers: dict[tuple[str, ...], tuple[Callable[..., bytes], bytes]] = {}  # by the experts' names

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
        echo = None if bare else {"meta": meta, "series": series, "horizon": horizon, "target_time": target_time}
        name = self._id_for(echo) if id is None else str(id)
        ticket = self._ask(name, advice, features, instance, weight, echo, wait)
        if ticket is None:
            return None
        if not self._numeric:
            return read_choice(ticket) if self._chooses else read_answer(ticket)["prediction"]
        return int(ticket.item(0)) if self._drawn else ticket.item(0)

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
        self._read: Question | None = None  # ``_ask`` leaves the question here, unless it takes the quick path.
        bare = meta is series is horizon is target_time is None
        echo = None if bare else {"meta": meta, "series": series, "horizon": horizon, "target_time": target_time}
        name = self._id_for(echo) if id is None else str(id)
        ticket = self._ask(name, advice, features, instance, weight, echo, wait)
        if ticket is None:
            return None
        return read_answer(ticket) | (echo_of(self._read) if self._read else {}) | ({"id": name} if id is None else {})

    def _id_for(self, echo: Echo) -> str:
        with explained():
            return Question(tenant=self._tenant, **_as_fields(echo)).id

    def _ask(
        self, id: str, advice: Any, features: Any, instance: Any, weight: Any, echo: Echo, wait: bool
    ) -> Words | None:
        if id in self._pending:
            self._read = self._question(id, advice, features, instance, weight, echo)
            return self._repeat(self._read)
        if len(self._pending) >= self._limits.pending:
            raise InputError(f"{len(self._pending)} questions wait, which is limits.pending: forget some", "limit")
        key, call, target = question_key(self._code, id), None, None
        if echo is None and (weight is None or type(weight) is float) and 0 < len(id) <= NAME_LENGTH:
            scale = 1.0 if weight is None else weight
            try:
                if self._chooses and instance is None:
                    inputs = pack_choice(self._model, advice, features)
                    call = None if inputs is None or self._waiting.merging else self._call(key, scale, inputs)
                elif features is not None and advice is not None:
                    pass
                elif type(advice) is dict and (packer := self._packers.get(tuple(advice)) or self._packer(advice)):
                    call = packer[0](key, scale, packer[1], *advice.values())
                elif advice is None and (inputs := self._pack_without_advice(features, instance)) is not None:
                    call = self._call(key, scale, inputs)
            except (TypeError, struct.error):
                pass
        if call is None:
            given = self._question(id, advice, features, instance, weight, echo)
            self._switch(switches.settings_for_question(self._model, given, self._limits))
            question = self._waiting.merge(given, self._model.plan.settings.experts, wait, self._limits.pending)
            if question is None:
                return None
            self._read, scale = question, 1.0 if question.weight is None else question.weight
            call = self._call(key, scale, self._model.pack(question, self._limits))
            self._waiting.merging.pop(id, None)
            target = target_of(question)
        size = self._ask_packed(self._buffer, self._model.state, call)
        if size < 0:
            raise InputError(FAULTS[-size])
        ticket = self._buffer[:size].copy()
        if self._labelled:
            self._pending[id] = ticket
            if self._default is not None:
                self._waiting.note_place(id)
            if target:
                self._waiting.targets.add(id, target)
                if truth := self._waiting.targets.truths.get(target):
                    self._pending[id] = ticket.copy()
                    self._spread(truth, [id])
        return ticket

    def _switch(self, settings: TenantSettings | None) -> None:
        if settings:
            self._adopt(self._model.reconfigured(plan_for(settings), self._limits), self._waiting)

    def _call(self, key: bytes, weight: float, inputs: bytes) -> bytes:
        if self._model.version != self._version or len(inputs) > 8 * self._inputs:
            self._make_room(len(inputs) // 8)
        return pack_call(key, weight, 0) + inputs

    def _packer(self, advice: Mapping[str, Any]) -> tuple[Callable[..., bytes], bytes] | None:
        """The quick path, for numeric advice from experts that have their columns."""
        columns, n = self._model.columns_of(tuple(advice)), len(advice)
        if columns is None or not n or columns.min() < 0 or self._model.plan.settings.experts or self._waiting.merging:
            return None
        if len(self._packers) >= MOST_PACKERS or 2 * n + 2 > self._inputs:
            self._make_room(2 * n + 2)
        pack = struct.Struct(f"=16sd{8 + 8 * n}s{n}d").pack
        return self._packers.setdefault(tuple(advice), (pack, np.append(n, columns).tobytes()))

    def _pack_without_advice(self, features: Any, instance: Any) -> bytes | None:
        """Plain features, and a plain instance, are checked as they are packed."""
        model = self._model
        if model.by_features and instance is None and type(features) is dict:
            return model.pack_features(features, self._limits)
        if model.plan.hypotheses and features is None and _is_plain(instance):
            return array("d", model.plan.hypotheses.encode(instance, None)).tobytes()
        return None

    def _question(self, id: str, advice: Any, features: Any, instance: Any, weight: Any, echo: Echo) -> Question:
        given = {"advice": plain(advice), "features": plain(features), "instance": plain(instance)}
        weight = weight.item() if isinstance(weight, np.generic) else weight
        with explained():
            return Question(tenant=self._tenant, id=id, weight=weight, **given, **_as_fields(echo))

    def _repeat(self, question: Question) -> Words:
        ticket, in_part = self._pending[question.id], bool(self._model.plan.settings.experts)
        bare = question.advice is None and question.features is None and question.instance is None
        if not (bare or repeats(self._model, ticket, question, in_part)):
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
            given = {"label": label, "losses": losses, "loss": loss, "reward": reward, "revision": revision}
            given |= {"action": action, "propensity": propensity, "series": series}
            self._learn_truth(_as_fields({**given, "target_time": target_time}))
            return
        id = str(id)
        ticket = self._pending.get(id)
        if ticket is None:
            raise InputError(f"no question with the id {id!r} is waiting for a label", "orphan")
        key, usual = question_key(self._code, id), losses is None and revision is action is propensity is None
        alone = usual and loss is reward is None
        if alone and isinstance(label, _NUMBERS) and -LARGEST <= label <= LARGEST and not self._holds:
            call = pack_number(key, VALUE, label + 0.0)
        elif usual and self._takes_chosen and label is None and (lost := plain_loss(loss, reward)) is not None:
            call = pack_number(key, CHOSEN_LOSS, lost)
        else:
            given = {"label": label, "losses": losses, "loss": loss, "reward": reward, "revision": revision}
            given |= {"action": action, "propensity": propensity}
            with explained():
                event = Label(tenant=self._tenant, id=id, **{name: plain(value) for name, value in given.items()})
            self._switch(switches.settings_for_label(self._model, event, self._limits))
            outcome = pack_label(event)
            if self._holds:
                if fault := label_fault_packed(self._plan, outcome):
                    raise InputError(FAULTS[fault])
                self._waiting.hold(event)
                return
            call = key + outcome
        if fault := self._tell_packed(self._buffer, self._model.state, ticket, call):
            raise InputError(FAULTS[fault])
        del self._pending[id]
        if self._waiting.held or self._waiting.targets.by_id:
            self._waiting.remove(id)

    def _learn_truth(self, fields: dict[str, Any]) -> None:
        with explained():
            truth = Label(tenant=self._tenant, **fields)
        self._switch(switches.settings_for_label(self._model, truth, self._limits))
        if fault := label_fault_packed(self._plan, pack_label(truth)):
            raise InputError(FAULTS[fault])
        self._spread(truth, self._waiting.targets.tell(truth))

    def _spread(self, truth: Label, ids: list[str]) -> None:
        for id in ids:
            self.learn(id, **truth.model_dump(exclude={"tenant", "id"}))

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
            if fault := self._tell_packed(self._buffer, self._model.state, ticket, call):
                raise InputError(f"the label held for {id!r} was dropped: {FAULTS[fault]}")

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
        predictions = run_table(self._model, self._code, self._limits, advice, labels, experts, delay, weights)
        self._make_room(0)
        return predictions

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


def _as_fields(echo: Echo) -> dict[str, Any]:
    given = {name: value if name == "meta" else plain(value) for name, value in (echo or {}).items()}
    if isinstance(time := (echo or {}).get("target_time"), date | np.datetime64):
        given["target_time"] = time.isoformat() if isinstance(time, date) else str(time.astype("datetime64[ms]"))
    return given


def _is_plain(instance: Any) -> bool:
    if type(instance) is str:
        return len(instance) <= NAME_LENGTH
    return type(instance) in (int, float) and abs(instance) <= LARGEST
