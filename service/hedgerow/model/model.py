"""A model: one tenant's plan, the names of its columns, and its state."""

import math
import re
import struct
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.events.base import NAME_LENGTH
from hedgerow.events.config import Limits
from hedgerow.events.inputs import Question
from hedgerow.jit import Words
from hedgerow.learners.interface import ACCOUNT, Memory
from hedgerow.learners.losses import CODES
from hedgerow.model.accounts import STANDING_WORDS, Standing, take_stock
from hedgerow.model.features import enter_features, pack_features
from hedgerow.model.layout import ACCOUNT_WORDS, FAULTS, LEDGER, LEDGER_WORDS, Fault
from hedgerow.model.numbers import advice_fault
from hedgerow.model.packing import pack_offer, score_options
from hedgerow.model.plan import Plan


class Model:
    """``state`` is replaced by a longer array whenever columns are added."""

    __slots__ = ("_index", "_room", "by_features", "names", "pick", "plan", "state", "width")

    def __init__(self, plan: Plan, names: Sequence[str], state: Words, by_features: bool) -> None:
        self.plan, self.names, self.state, self.by_features = plan, names, state, by_features
        self._index: dict[str, int] | None = None
        self._room: Words | None = None  # Once features have been added: the state, and zeros for more of them.
        self._prepare()

    @classmethod
    def new(cls, plan: Plan, limits: Limits) -> "Model":
        by_features = "advice" not in plan.learner.takes
        check_size(plan, 0, by_features, limits)
        model = cls(plan, (), np.zeros(plan.state_words(0, by_features)), by_features)
        if by_features:
            model.ledger["by_features"] = True
        if plan.hypotheses:
            check_size(plan, len(plan.hypotheses.names), False, limits)
            model._grow(plan.hypotheses.names)
            model.ledger["columns"] = len(model.names)
        return model

    def copy(self) -> "Model":
        twin = object.__new__(Model)
        twin.plan, twin.state, twin.by_features = self.plan, self.state.copy(), self.by_features
        twin.names, twin.width, twin.pick = tuple(self.names), self.width, self.pick
        twin._index = twin._room = None
        return twin

    def _prepare(self) -> None:
        """Set up the quick path: ``pick(advice)`` gives the inputs of advice that has ``width`` known experts."""
        quick = self.plan.plain and not self.by_features and len(self.names) > 0
        self.width = len(self.names) if quick else -1
        self.pick = _picker(tuple(self.names) if quick else ())

    @property
    def ledger(self) -> Any:
        return self.state[:LEDGER_WORDS].view(LEDGER)[0]

    @property
    def index(self) -> dict[str, int]:
        if self._index is None:
            self._index = {name: column for column, name in enumerate(self.names)}
        return self._index

    @property
    def nbytes(self) -> int:
        return self.state.nbytes + (100 * len(self.names) if self.by_features else 40 * len(self.names))

    def would_grow(self, question: Question) -> bool:
        """Whether the question brings an expert that has no column."""
        advice = {} if self.by_features or self.plan.hypotheses else question.advice or {}
        return any(advice[name] is not None for name in advice.keys() - self.index.keys())

    def pack(self, question: Question, limits: Limits) -> bytes:
        """A question's inputs. New experts or features get their columns, unless the question is refused."""
        plan = self.plan
        if plan.hypotheses:
            if question.advice and question.instance is None and question.features is None:
                raise InputError("advice: this tenant holds its own hypotheses, so send an instance or features")
            return array("d", plan.hypotheses.encode(question.instance, question.features)).tobytes()
        first_by_features = not self.names and not question.advice and "features" in plan.learner.takes
        if self.by_features or first_by_features:
            return self.pack_features(question.features, limits)
        if plan.task == "number":
            return self._pack_advice(question.advice or {}, limits)
        if question.advice is None and plan.task == "choice":
            scores: dict[str, dict[str, float]] = {name: {} for name in plan.prior}
        else:
            scores = score_options(plan.task, question.advice or {}, limits.options)
        if not scores:
            raise InputError(FAULTS[Fault.NO_ADVICE])
        cells = len(self.index.keys() | scores.keys()) * len(set().union(*scores.values()))
        if cells > limits.event_bytes:
            raise InputError(f"advice: experts times options is {cells}, past limits.event_bytes", "limit")
        self.meet(scores, limits)
        return pack_offer(self.names, scores)

    def _pack_advice(self, advice: Mapping[str, Any], limits: Limits) -> bytes:
        given = {name: value for name, value in advice.items() if value is not None}
        try:
            values = array("d", list(given.values()))
        except TypeError:
            name = next(name for name, value in given.items() if not isinstance(value, int | float))
            raise InputError(f"advice.{name}: must be a number, as the tenant's task is number") from None
        if not self.names or not given.keys() <= self.index.keys():  # Otherwise the kernels will screen it.
            if fault := advice_fault(CODES[self.plan.loss], np.frombuffer(values)):
                raise InputError(FAULTS[fault])
            if self.names:
                self.meet(given, limits)
            else:
                first, self._index = _first_met(self.plan, tuple(given), limits), None
                self.names, self.state, self.width, self.pick = first.names, first.state.copy(), first.width, first.pick
        return self.pick(given if len(given) == self.width else dict.fromkeys(self.names, math.nan) | given)

    def pack_features(self, features: Mapping[str, float] | None, limits: Limits) -> bytes:
        """Raises ``struct.error`` or ``TypeError``, having changed nothing, for a value or a name of another type."""
        if features is None:
            raise InputError("features: this tenant learns from features, so send them")
        index = self.index
        inputs = pack_features(features, index)
        if inputs is None or not self.by_features:
            new = [name for name in features if name not in index and features[name]]
            self._screen(new, True, limits)
            self._add_features(sorted(new) if self.names else _in_natural_order(tuple(new)))
            inputs = pack_features(features, index)
        return inputs or b""

    def _add_features(self, new: Sequence[str]) -> None:
        """A vocabulary is large and keeps growing, so a new word must not cost a copy of it."""
        names = self.names if isinstance(self.names, list) and self._room is not None else list(self.names)
        size = self.plan.state_words(len(names) + len(new), True)
        if self._room is None or size > len(self._room):
            self._room = np.zeros(size + size // 4)
            self._room[: len(self.state)] = self.state
        self.index.update(zip(new, count(len(names))))
        names.extend(new)
        self.names, self.state, self.by_features = names, self._room[:size], True
        enter_features(self.state, len(names))

    def meet(self, names: Iterable[str], limits: Limits) -> None:
        """Give columns to the new experts. They are sorted, so that the order of an event's keys changes nothing."""
        index = self.index
        if new := [name for name in names if name not in index]:
            self._screen(new, False, limits)
            self._grow(_in_natural_order(tuple(new)))

    def _screen(self, new: Sequence[str], by_features: bool, limits: Limits) -> None:
        lengths = list(map(str.__len__, new))
        if new and not (min(lengths) > 0 and max(lengths) <= NAME_LENGTH):
            raise InputError(f"the name of an expert or a feature must have 1 to {NAME_LENGTH} characters")
        check_size(self.plan, len(self.names) + len(new), by_features, limits)

    def _grow(self, new: Sequence[str]) -> None:
        plan, known = self.plan, len(self.names)
        state = np.zeros(plan.state_words(known + len(new), False))
        cut, gap = plan.accounts_at + known * ACCOUNT_WORDS, len(new) * ACCOUNT_WORDS
        state[:cut] = self.state[:cut]
        state[cut + gap : len(self.state) + gap] = self.state[cut:]
        state[cut : cut + gap].view(ACCOUNT)["prior"] = [plan.prior.get(name, plan.least_prior) for name in new]
        self.index.update({name: column for column, name in enumerate(new, known)})
        self.names, self.state = (*self.names, *new), state
        self.ledger["capacity"] = len(self.names)
        self._prepare()

    def memory(self) -> Memory:
        plan, ledger = self.plan, self.ledger
        columns, at = int(ledger["columns"]), plan.accounts_at
        experts = at + (0 if self.by_features else len(self.names) * ACCOUNT_WORDS)
        return Memory(
            names=self.names[:columns],
            state=self.state[LEDGER_WORDS:at],
            experts=self.state[experts : experts + plan.state_words(columns, True) - at],
            accounts=self.accounts(0 if self.by_features else columns),
            rounds=int(ledger["rounds"]),
        )

    def accounts(self, experts: int) -> NDArray[Any]:
        return self.state[self.plan.accounts_at : self.plan.accounts_at + experts * ACCOUNT_WORDS].view(ACCOUNT)

    def spare_words(self) -> int:
        """The learner's words, at the end of the state, for columns that it has not met yet."""
        return self.plan.state_words(len(self.names), True) - self.plan.state_words(int(self.ledger["columns"]), True)

    def report(self) -> dict[str, Any]:
        """The learner's part of a regret record."""
        plan, names = self.plan, self.names
        stock = take_stock(plan.words, self.state).tolist()
        standing, d = Standing._make(stock[:STANDING_WORDS]), (len(stock) - STANDING_WORDS) // 2
        best, losses = int(standing.best), stock[STANDING_WORDS + d :]
        record = {
            "learner": plan.settings.learner,
            "task": plan.task,
            "rounds": int(standing.rounds),
            "loss": standing.loss,
            "best_expert": names[best] if best >= 0 else None,
            "best_loss": None if self.by_features else losses[best] if best >= 0 else 0.0,
            "regret": None if self.by_features else standing.regret,
            "bound": standing.bound if math.isfinite(standing.bound) else None,
            "delay_cost": standing.delay_cost,
            "weights": dict(zip(names, stock[STANDING_WORDS : STANDING_WORDS + d], strict=False)),
            "expert_losses": dict(zip(names, losses, strict=False)),
            "recent_rounds": int(standing.recent_rounds),
            "recent_loss": standing.recent_loss,
            "recent_regret": None if self.by_features else standing.recent_regret,
        }
        if plan.loss == "zero-one" or plan.task == "classes":
            record["mistakes"] = int(standing.mistakes)
        if standing.estimated:
            record["estimated"] = True
        return record | plan.learner.describe(plan.setup, self.memory()) if plan.learner.describe else record


def check_size(plan: Plan, columns: int, by_features: bool, limits: Limits) -> None:
    what, limit = ("features", limits.features) if by_features else ("experts", limits.experts)
    if columns > limit:
        raise InputError(f"the tenant would have {columns} {what}, and limits.{what} is {limit}", "limit")
    if (size := 8 * plan.state_words(columns, by_features)) > limits.state_bytes:
        raise InputError(
            f"the learner would need {size} bytes, and limits.state_bytes is {limits.state_bytes}", "limit"
        )


@lru_cache(maxsize=16)
def _first_met(plan: Plan, experts: tuple[str, ...], limits: Limits) -> Model:
    """A new model with these experts. Many tenants start alike, and copying is quicker than building."""
    model = Model.new(plan, limits)
    model.meet(experts, limits)
    return model


@lru_cache(maxsize=64)
def _in_natural_order(names: tuple[str, ...]) -> list[str]:
    """
    >>> _in_natural_order(("m10", "m9", "a"))
    ['a', 'm9', 'm10']
    """
    return sorted(names, key=lambda name: (re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name))


@lru_cache(maxsize=256)
def _picker(names: tuple[str, ...]) -> Callable[[Mapping[str, Any]], bytes]:
    """Raises ``KeyError`` or ``struct.error`` if the advice lacks a number for one of the names."""
    pack = struct.Struct(f"={len(names)}d").pack
    if len(names) < 2:
        return lambda advice: pack(*[advice[name] for name in names])
    values = itemgetter(*names)
    return lambda advice: pack(*values(advice))
