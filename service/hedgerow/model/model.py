"""A model: one tenant's plan, the names of its columns, and its state."""

from array import array
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.config import Limits
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Ints, Words, address_of
from hedgerow.jit.direct import direct
from hedgerow.learners.interface import Memory
from hedgerow.model import changes, experts, schema
from hedgerow.model.advice import pack_values
from hedgerow.model.columns import Columns, shared_columns
from hedgerow.model.context import before_advice, pack_context
from hedgerow.model.features import enter_features, pack_features
from hedgerow.model.forecasts.layout import BLANK, NO_SERIES
from hedgerow.model.forecasts.packing import Quantiles, RowIndex, codes_of, pack_forecast
from hedgerow.model.forecasts.tail import Tail
from hedgerow.model.layout import LEDGER, LEDGER_WORDS, scratch_room, ticket_room
from hedgerow.model.packing import code_of, list_options, pack_option_scores
from hedgerow.model.parts import Parts, as_words, blank, blank_rows, memory_of
from hedgerow.model.plan import Plan
from hedgerow.model.report import report
from hedgerow.model.screening import own_actions, screen_numbers, screen_options, screen_quantiles


class Model:
    """``version`` goes up whenever Python changes the plan, the names or the state, which may then lie elsewhere."""

    __slots__ = ("_columns", "_room", "_rows", "by_features", "names", "plan", "state", "version")

    def __init__(self, plan: Plan, columns: Columns, state: Words, by_features: bool, version: int = 0) -> None:
        self.plan, self.state, self.by_features, self.version = plan, state, by_features, version
        self._columns, self.names = columns, columns.names
        self._room: Words | None = None  # Once features have been added: the state, and space for more of them.
        self._rows: RowIndex | None = None  # Once a question has named a series or a horizon.

    @classmethod
    def new(cls, plan: Plan, limits: Limits) -> "Model":
        by_features, names = "advice" not in plan.learner.takes, plan.hypotheses.names if plan.hypotheses else ()
        experts.check_size(plan, len(names), by_features, limits)
        parts = Parts.of(plan, (), np.concatenate([np.zeros(LEDGER_WORDS), as_words(blank(plan, "state", 1))]))
        parts.ledger["by_features"], parts.ledger["columns"] = by_features, len(names)
        parts.append(names)
        return cls._of(parts, 0)

    @classmethod
    def load(cls, plan: Plan, stored_schema: bytes, state: Words) -> "Model":
        """The model of a stored state, whatever release wrote it. Raises ``StateError`` if it does not fit."""
        columns, state, by_features = schema.load(plan, stored_schema, state)
        return cls(plan, columns, state, by_features)

    @classmethod
    def _of(cls, parts: Parts, version: int) -> "Model":
        return cls(parts.plan, shared_columns(parts.names), parts.join(), bool(parts.ledger["by_features"]), version)

    def copy(self) -> "Model":
        columns = self._columns if self._room is None else Columns(tuple(self.names))
        return Model(self.plan, columns, self.state.copy(), self.by_features, self.version)

    def schema(self) -> bytes:
        """JSON that names the columns and every field of the state. Tenants set alike have the same."""
        return schema.describe(self.plan, self._columns, self.by_features)

    def warm_up(self) -> None:
        """Compile the plan, and every kernel that its models call from Python."""
        plan, state = self.plan.words, self.state.copy()
        address_of(state), ticket_room(plan, state, 0), scratch_room(plan, state), self.report()
        pack_values({}, {})
        if self.plan.learner.check:
            self.plan.learner.check(self.plan.setup, self.memory())
        if self.plan.learner.variant or self.plan.learner.contextual:
            pack_context({"-": 0})
        if "features" in self.plan.learner.takes:
            pack_features({}, {}, []), direct(enter_features)

    @property
    def ledger(self) -> Any:
        return self.state[:LEDGER_WORDS].view(LEDGER)[0]

    @property
    def index(self) -> dict[str, int]:
        return self._columns.index

    @property
    def nbytes(self) -> int:
        return self.state.nbytes + (100 * len(self.names) if self.by_features else 40 * len(self.names))

    def parts(self) -> Parts:
        """Of a copy of the state."""
        return Parts.of(self.plan, tuple(self.names), self.state.copy())

    def memory(self) -> Memory:
        return memory_of(self.plan, self.names, self.state, self.by_features)

    def report(self) -> dict[str, Any]:
        """The model's part of a regret record."""
        return report(self.plan, self.names, self.state, self.by_features)

    def columns_of(self, names: tuple[str, ...]) -> Ints | None:
        """The columns for ``steps.pack_advice``, with -1 for a name that has none. Do not write to them.

        None if the tenant's questions are not plain numeric advice.
        """
        if self.by_features or not self.plan.plain:
            return None
        columns = self._columns.lookups.get(names)
        return self._columns.look_up(names) if columns is None else columns

    def would_grow(self, question: Any) -> bool:
        """Whether the question brings an expert that has no column. Packing it may then move other columns."""
        if self.by_features or self.plan.hypotheses:
            return False
        index = self.index
        if question.advice is None:
            return self.plan.task == "choice" and any(name not in index for name in self.plan.prior)
        if question.advice.keys() <= index.keys():
            return False
        return any(name not in index and value is not None for name, value in question.advice.items())

    def pack(self, question: Any, limits: Limits) -> bytes:
        """A question's inputs. New experts or features get their columns, unless the question is refused."""
        plan = self.plan
        if (plan.hypotheses or "features" in plan.learner.takes) and question.features:
            _check_no_text(question.features)
        if plan.hypotheses:
            if question.advice and question.instance is None and question.features is None:
                raise InputError("advice: this tenant holds its own hypotheses, so send an instance or features")
            return array("d", plan.hypotheses.encode(question.instance, question.features)).tobytes()
        if self.by_features or (
            not question.advice and "features" in plan.learner.takes and not self.ledger["next_id"]
        ):
            return self._pack_features(question.features, limits)
        context = pack_context(question.features) if plan.learner.contextual else b""
        if plan.task == "number":
            advice = question.advice or {}
            values, unusable, quantiles = (
                screen_quantiles(plan, advice) if plan.quantile_advice else (*screen_numbers(plan, advice), {})
            )
            self.meet(values, unusable, limits)
            inputs = before_advice(context) + pack_values(values, self.index)
            return self._pack_forecast(question, quantiles, limits) + inputs if plan.forecasts else inputs
        return (self.recall_arms(question.advice) or self._pack_options(question.advice, limits)) + context

    def recall_arms(self, advice: Mapping[str, Any] | None) -> bytes | None:
        """The inputs, without context, of a choice among the experts themselves that has been packed before."""
        arms = own_actions(self.plan, advice)
        return self._columns.arms.get(arms) if arms else None

    def _pack_options(self, advice: Mapping[str, Any] | None, limits: Limits) -> bytes:
        scores, unusable = screen_options(self.plan, advice, limits)
        self.meet([*scores, *unusable], unusable, limits)
        index = self.index
        advisers = sorted([*scores, *unusable], key=index.__getitem__)
        options = list_options({name: scores[name] for name in advisers if name in scores})
        scored = [(index[name], code_of(name), scores.get(name)) for name in advisers]
        inputs, arms = pack_option_scores(options, scored), own_actions(self.plan, advice)
        return self._columns.remember(self._columns.arms, arms, inputs) if arms else inputs

    def _pack_forecast(self, question: Any, quantiles: Quantiles, limits: Limits) -> bytes:
        assert self.plan.forecasts
        series, horizon = codes_of(question) if self.plan.forecasts.by_series else (0, 0)
        return pack_forecast(
            (self._row_of(series, limits) if series else NO_SERIES, series),
            (self._row_of(horizon, limits) if horizon else BLANK, horizon),
            [quantiles[name] for name in sorted(quantiles, key=self.index.__getitem__)] if quantiles else (),
        )

    def _row_of(self, code: int, limits: Limits) -> int:
        """The row of a series or a horizon. Rows are added a quarter at a time, as far as the limit allows."""
        if self._rows and code in self._rows.rows:
            return self._rows.rows[code]
        rows = Tail.of(self.state[self.plan.state_words(len(self.names), False) :], self.names).rows
        self._rows, (room, width) = self._rows or RowIndex(rows.view(np.int64)[:, 0]), rows.shape
        more = min(room // 4 + 8, (limits.state_bytes - self.state.nbytes) // (8 * width))
        if code not in self._rows.rows and self._rows.end >= room and more > 0:
            self.state, self.version = Parts.of(self.plan, self.names, self.state).join(more), self.version + 1
            room += more
        return self._rows.take(code, room)

    def meet(self, names: Collection[str], unusable: Collection[str], limits: Limits) -> None:
        """Give columns to those of a question's experts that are new."""
        index = self.index
        if new := [name for name in names if name not in index]:
            groups = tuple(name for name in new if name not in unusable), tuple(filter(unusable.__contains__, new))
            if self.state[:LEDGER_WORDS].view(np.int64).any():
                parts = self.parts()
                experts.join(parts, *groups, set(names), limits)
                self._rows = None if parts.fit_series(limits.state_bytes) else self._rows
                self._become(Model._of(parts, 0))
            else:
                self._become(_first_met(self.plan, *groups, limits).copy())

    def _pack_features(self, features: dict[str, float] | None, limits: Limits) -> bytes:
        if features is None:
            raise InputError("features: this tenant learns from features, so send them")
        new: list[str] = []
        inputs = pack_features(features, self.index, new)
        if inputs is None and not new:
            experts.check_names(list(features))
            raise InputError("features: must be numbers within ±1e50")
        if new or not self.by_features:
            self.add_features(new, limits)
            inputs = pack_features(features, self.index, [])
        return inputs or b""

    def add_features(self, new: list[str], limits: Limits) -> None:
        """A vocabulary is large and keeps growing, so a new word must not cost a copy of it."""
        plan, known = self.plan, len(self.names)
        size = plan.state_words(known + len(new), True)
        if known + len(new) > limits.features or 8 * size > limits.state_bytes:
            experts.check_size(plan, known + len(new), True, limits)
        if self._room is None:
            self._columns = Columns(list(self.names))
        if self._room is None or size > len(self._room):
            self._room = np.zeros(size + size // 4)
            self._room[: len(self.state)] = self.state
        if plan.learner.initial:
            self._room[len(self.state) : size] = blank_rows(plan, known, known + len(new))
        names: Any = self._columns.names
        index = self._columns.index
        for name in sorted(new) if known else experts.in_natural_order(tuple(new)):
            index[name] = len(names)
            names.append(name)
        self._columns.schemas.clear()
        self.names, self.state, self.by_features, self.version = names, self._room[:size], True, self.version + 1
        direct(enter_features)(self.state, len(names))

    def retire(self, names: Iterable[str]) -> None:
        """Remove experts. Their advice in waiting tickets is no longer learned from."""
        if self.by_features or self.plan.hypotheses:
            raise InputError("experts: only experts that send advice can retire, and this tenant takes none")
        leaving = set(names)
        if unknown := leaving - self.index.keys():
            raise InputError(f"experts: the tenant has no expert named {min(unknown)!r}")
        parts = self.parts()
        experts.retire(parts, leaving)
        self._become(Model._of(parts, 0))

    def without(self, names: Collection[str], limits: Limits, prepare: Callable[[TenantSettings], Any]) -> "Model":
        """A copy from which these experts have retired, and which no longer waits for their advice.

        ``prepare`` gives the plan of some settings.
        """
        model, awaited = self.copy(), self.plan.settings.experts or []
        model.retire([name for name in names if name in self.index or name not in awaited])
        rest = [name for name in awaited if name not in names]
        if rest == awaited:
            return model
        return model.reconfigured(prepare(self.plan.settings.changed_by(TenantSettings(experts=rest or None))), limits)

    def reconfigured(self, plan: Plan, limits: Limits) -> "Model":
        """A model with other settings, which can be told this one's tickets. See ``changes`` for what it keeps."""
        if self._is_unused():
            model = Model.new(plan, limits)
            model.version = self.version + 1
            return model
        return Model._of(changes.reconfigure(self.plan, tuple(self.names), self.state, plan, limits), self.version + 1)

    def importing(self, imported: "Model", limits: Limits) -> "Model":
        """A model with all that ``imported`` has learned, which can be told this one's tickets."""
        parts = imported.parts()
        if not self._is_unused():
            changes.take_over(self.parts(), parts, limits)
        return Model._of(parts, self.version + 1)

    def _is_unused(self) -> bool:
        return not (self.ledger["questions"] or self.ledger["rounds"] or self.ledger["waiting"])

    def _become(self, other: "Model") -> None:
        self._columns, self.names, self.state, self.version = other._columns, other.names, other.state, self.version + 1


def _check_no_text(features: Mapping[str, Any]) -> None:
    if str in set(map(type, features.values())):
        name = min(name for name, value in features.items() if type(value) is str)
        raise InputError(f"features.{name}: must be a number, as only the learner auto takes text")


@lru_cache(maxsize=16)
def _first_met(plan: Plan, usable: tuple[str, ...], unusable: tuple[str, ...], limits: Limits) -> Model:
    """A new model with these experts. Many tenants start alike, and copying is quicker than building."""
    parts = Model.new(plan, limits).parts()
    experts.join(parts, usable, unusable, (), limits)
    return Model._of(parts, 0)
