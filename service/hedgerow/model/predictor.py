"""The Python API: one tenant's learner in your own process, on the kernels that the service runs."""

import struct
from array import array
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_128_digest

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST, NAME_LENGTH, explained
from hedgerow.events.config import Limits
from hedgerow.events.inputs import Label, Question
from hedgerow.events.settings import Snapshot, TenantSettings
from hedgerow.jit import Words
from hedgerow.learners.draws import question_key, tenant_code
from hedgerow.model import steps
from hedgerow.model.layout import FAULTS, VALUE, scratch_room, ticket_room
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_label, pack_value, read_answer
from hedgerow.model.plan import plan_for
from hedgerow.model.snapshots import fits, from_snapshot, to_snapshot

Id = str | int


class _Saved(msgspec.Struct):
    snapshot: dict[str, Any]
    tenant: str
    pending: dict[str, bytes]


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
            chosen = TenantSettings.model_validate(settings | ({"learner": learner} if learner else {}))
        self._limits = limits or Limits()
        self._tenant, self._code = tenant, tenant_code(tenant)
        self._pending: dict[str, Words] = {}
        self._adopt(Model.new(plan_for(chosen), self._limits))

    def _adopt(self, model: Model) -> None:
        plan = model.plan
        self._model, self._plan = model, plan.words
        self._scratch, self._ticket, self._inputs = np.empty(0), np.empty(0), 0
        self._make_room(0 if model.by_features else len(model.names))
        self._labelled, self._numeric = plan.learner.labelled, plan.task == "number"
        self._drawn = plan.loss == "zero-one"

    def _make_room(self, inputs: int) -> None:
        """Fit the buffers to the model's columns, and to questions of up to this many words."""
        self._fitted, self._inputs = self._model.state, max(self._inputs, inputs)
        if (room := scratch_room(self._plan, self._fitted)) > len(self._scratch):
            self._scratch = np.empty(room + len(self._scratch) // 4)
        if (room := ticket_room(self._plan, self._fitted, self._inputs)) > len(self._ticket):
            self._ticket = np.empty(room)

    def predict(
        self,
        id: Id,
        advice: Mapping[str, Any] | None = None,
        *,
        features: Mapping[str, float] | None = None,
        instance: str | float | None = None,
    ) -> Any:
        """The prediction: a number, a class, an action or a ranking. A pending id gets its first answer again."""
        ticket = self._ask(str(id), advice, features, instance)
        if not self._numeric:
            return read_answer(ticket, ())["prediction"]
        return int(ticket.item(0)) if self._drawn else ticket.item(0)

    def answer(
        self,
        id: Id,
        advice: Mapping[str, Any] | None = None,
        *,
        features: Mapping[str, float] | None = None,
        instance: str | float | None = None,
    ) -> dict[str, Any]:
        """Like ``predict``, with every field of the prediction event, such as probabilities or an interval."""
        return read_answer(self._ask(str(id), advice, features, instance), self._model.plan.learner.extras)

    def _ask(self, id: str, advice: Mapping[str, Any] | None, features: Any, instance: Any) -> Words:
        if id in self._pending:
            return self._pending[id]
        if len(self._pending) >= self._limits.pending:
            raise InputError(f"{len(self._pending)} questions wait, which is limits.pending: forget some", "limit")
        model, inputs = self._model, None
        if advice and len(advice) == model.width and 0 < len(id) <= NAME_LENGTH:
            try:  # noqa: SIM105
                inputs = model.pick(advice)
            except (KeyError, struct.error):
                pass
        if inputs is None:
            inputs = self._pack(id, advice, features, instance)
            if model.state is not self._fitted or len(inputs) > 8 * self._inputs:
                self._make_room(len(inputs) // 8)
        key = question_key(self._code, id)
        size = steps.ask_packed(self._plan, model.state, inputs, self._ticket, self._scratch, self._code, key)
        if size < 0:
            raise InputError(FAULTS[-size])
        ticket = self._ticket[:size].copy()
        if self._labelled:
            self._pending[id] = ticket
        return ticket

    def _pack(self, id: str, advice: Mapping[str, Any] | None, features: Any, instance: Any) -> bytes:
        """Plain features, and a plain instance, are checked as they are packed. The rest is read as an event."""
        model = self._model
        if advice is None and 0 < len(id) <= NAME_LENGTH:
            if model.by_features and instance is None and type(features) is dict:
                try:
                    return model.pack_features(features, self._limits)
                except (TypeError, struct.error):
                    pass
            elif model.plan.hypotheses and features is None and _is_plain(instance):
                return array("d", model.plan.hypotheses.encode(instance, None)).tobytes()
        given = {"advice": _plain(advice), "features": _plain(features), "instance": _plain(instance)}
        with explained():
            return model.pack(Question(tenant=self._tenant, id=id, **given), self._limits)

    def learn(
        self,
        id: Id,
        label: float | str | None = None,
        *,
        losses: Mapping[str, float] | None = None,
        loss: float | None = None,
    ) -> None:
        """Score the question of this id. If the label is refused, the question stays pending."""
        id = str(id)
        ticket = self._pending.get(id)
        if ticket is None:
            raise InputError(f"no question with the id {id!r} is waiting for a label", "orphan")
        if isinstance(label, float | int) and -LARGEST <= label <= LARGEST and losses is None and loss is None:
            outcome = pack_value(VALUE, label)
        else:
            with explained():
                event = Label(tenant=self._tenant, id=id, label=_plain(label), losses=_plain(losses), loss=loss)
            outcome = pack_label(event)
        key = question_key(self._code, id)
        if fault := steps.tell_packed(self._plan, self._model.state, ticket, outcome, self._scratch, self._code, key):
            raise InputError(FAULTS[fault])
        del self._pending[id]

    def forget(self, id: Id) -> None:
        """Drop a question whose label will never come."""
        self._pending.pop(str(id), None)

    def run(self, advice: ArrayLike, labels: ArrayLike, experts: Sequence[str] | None = None, delay: int = 0) -> Words:
        """Predict and learn a table of numbers, a row for each round and a column for each expert, in one call.

        NaN is a sleeping expert. Row t's label lands just after question t + ``delay``. Experts are named "0", "1"
        and so on by default, and draws are those of ids that count up from the rounds learned so far.

        >>> Predictor("hedge", eta=1).run([[0, 1], [0, 1], [0, 1]], [1, 1, 1], delay=1).round(2)
        array([0.5 , 0.5 , 0.73])
        """
        table, truth, model = np.asarray(advice, np.float64), np.array(labels, np.float64), self._model
        if not model.plan.plain or model.by_features:
            raise InputError("run takes numeric advice; use predict and learn for other tasks and inputs")
        names = list(experts) if experts is not None else [str(i) for i in range(table.shape[-1] if table.ndim else 0)]
        if table.shape != (truth.size, len(set(names))) or truth.ndim != 1 or table.shape[1] != len(names) or delay < 0:
            raise InputError("run takes a row of advice for each label, distinct experts, and a delay of 0 or more")
        table = np.require(table, requirements=["C", "W"])
        row, fault = steps.screen_table(self._plan, table, truth)
        if fault:
            raise InputError(f"row {row}: {FAULTS[fault]}")
        with explained():
            model.meet(Question(tenant=self._tenant, id="run", advice=dict.fromkeys(names)).advice or (), self._limits)
        self._make_room(len(model.names))
        columns = np.array([model.index[name] for name in names], np.int64)
        keys, first = np.zeros(len(truth), np.int64), int(model.ledger["rounds"])
        if model.plan.loss == "zero-one" or model.plan.learner.takes != ("advice",):
            ids = map(b"%d".__mod__, range(first, first + len(truth)))
            packed = b"".join(map(xxh3_128_digest, ids, repeat(self._code)))  # question_key, without its call
            keys = np.frombuffer(packed, np.int64)[::2].copy()
        tickets, predictions = np.empty((min(delay, len(truth)) + 1, len(self._ticket))), np.empty(len(truth))
        steps.run(self._plan, model.state, table, columns, truth, keys, tickets, self._scratch, self._code, predictions)
        return predictions

    def record(self) -> dict[str, Any]:
        """The regret record: loss, regret, bound, weights and the rest."""
        return {"tenant": self._tenant, **self._model.report(), "pending": len(self._pending)}

    def export(self) -> Snapshot:
        """What has been learned, which a live tenant can import."""
        return to_snapshot(self._model)

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, *, tenant: str = "default", limits: Limits | None = None) -> Self:
        """Go on from what a tenant, a replay or another predictor exported."""
        predictor = cls("hedge", tenant=tenant, limits=limits)
        predictor._adopt(from_snapshot(snapshot, predictor._limits))
        return predictor

    def save(self) -> bytes:
        """The whole state, pending questions included, as JSON."""
        pending = {id: ticket.tobytes() for id, ticket in self._pending.items()}
        return msgspec.json.encode(
            _Saved(self.export().model_dump(mode="json", exclude_unset=True), self._tenant, pending)
        )

    @classmethod
    def load(cls, saved: bytes, *, limits: Limits | None = None) -> Self:
        """The predictor that ``save`` wrote, bit for bit."""
        try:
            parts = msgspec.json.decode(saved, type=_Saved)
            predictor = cls.from_snapshot(Snapshot.model_validate(parts.snapshot), tenant=parts.tenant, limits=limits)
            predictor._pending = {id: np.frombuffer(ticket).copy() for id, ticket in parts.pending.items()}
            if not all(fits(predictor._model, ticket) for ticket in predictor._pending.values()):
                raise ValueError("a pending question is damaged")
        except (ValueError, RecursionError) as error:
            raise InputError(f"not a saved predictor: {error}", "invalid_state") from None
        return predictor


def _is_plain(instance: Any) -> bool:
    if type(instance) is str:
        return len(instance) <= NAME_LENGTH
    return type(instance) in (int, float) and abs(instance) <= LARGEST


def _plain(value: Any, depth: int = 2) -> Any:
    """NumPy values and other containers as JSON has them. NaN, a sleeper, becomes None."""
    if value is None or type(value) in (float, int, str):
        return None if value != value else value
    if isinstance(value, Mapping) and depth:  # Anything deeper is refused as it stands.
        return {name if type(name) is str else str(name): _plain(item, depth - 1) for name, item in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple):
        return list(value)
    return None if isinstance(value, float) and value != value else value
