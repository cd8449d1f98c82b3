"""A whole table of advice and labels, predicted and learned in one call."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST
from hedgerow.events.config import Limits
from hedgerow.jit import Ints, Words, fields, kernel, span
from hedgerow.learners.draws import question_keys
from hedgerow.learners.losses import admits
from hedgerow.model.layout import FAULTS, OUTCOME, OUTCOME_WORDS, PLAN, TICKET, VALUE, Fault, scratch_room, ticket_room
from hedgerow.model.model import Model
from hedgerow.model.numbers import label_fault
from hedgerow.model.plain import read_advice_table, read_numbers
from hedgerow.model.steps import ask, pack_advice, tell


def run_table(
    model: Model,
    tenant: int,
    limits: Limits,
    advice: Any,
    labels: Any,
    experts: Sequence[str] | None,
    delay: int,
    weights: Any,
) -> Words:
    """See ``Predictor.run``. If a row is refused, nothing has changed."""
    plan = model.plan
    if not plan.plain or model.by_features:
        raise InputError("run takes numeric advice; use predict and learn for other tasks and inputs")
    (table, names), truth = read_advice_table(advice, experts), read_numbers(labels, "labels")
    if table.shape != (truth.size, len(set(names))) or truth.ndim != 1 or table.shape[1] != len(names) or delay < 0:
        raise InputError("run takes a row of advice for each label, distinct experts, and a delay of 0 or more")
    scales = np.empty(0) if weights is None else read_numbers(weights, "weights")
    if weights is not None and scales.shape != truth.shape:
        raise InputError("weights: run takes one for each label")
    if plan.settings.default_label is not None:
        truth = np.where(np.isnan(truth), plan.settings.default_label, truth)
    heard = np.array([i for i, name in enumerate(names) if name not in plan.shadow], np.int64)
    row, fault = _screen(plan.words, table, heard, truth, scales)
    if fault:
        raise InputError(f"row {row}: {FAULTS[fault]}")
    model.meet(names, (), limits)
    columns = np.array([model.index[name] for name in names], np.int64)
    model.ledger["columns"] = columns[heard].max(initial=model.ledger["columns"] - 1) + 1
    words, state, keys = plan.words, model.state, _keys(model, tenant, len(truth))
    tickets = np.empty((min(delay, len(truth)) + 1, ticket_room(words, state, 2 * len(names) + 1)))
    scratch, predictions = np.empty(scratch_room(words, state)), np.empty(len(truth))
    _run(words, state, table, columns, truth, scales, keys, tickets, scratch, tenant, predictions)
    return predictions


def _keys(model: Model, tenant: int, count: int) -> Ints:
    """Those of ids that count up from the rounds so far. Hashing costs as much as learning, so it is done only if a
    draw may follow: Hedgerow's own learners of advice make none but for the zero-one loss."""
    learner = model.plan.learner
    if (
        learner.predict.__module__.startswith("hedgerow.")
        and learner.takes == ("advice",)
        and model.plan.loss != "zero-one"
    ):
        return np.zeros(count, np.int64)
    first = int(model.ledger["rounds"])
    return np.frombuffer(question_keys([tenant] * count, map(str, range(first, first + count))), np.int64)[::2].copy()


@kernel
def _screen(plan: Words, table: Words, heard: Ints, labels: Words, weights: Words) -> tuple[int, int]:
    """The first row that ``_run`` could not take, and its fault. ``heard`` lists the experts not in shadow."""
    loss = fields(plan, PLAN).loss
    for row in range(len(labels)):
        fault = Fault.NO_ADVICE.value if len(heard) == table.shape[1] else Fault.ONLY_SHADOW.value
        for i in heard:
            if admits(loss, table[row, i]):
                fault = 0
                break
            if not math.isnan(table[row, i]):
                fault = Fault.ADVICE_RANGE.value
        if len(weights) and not 0 <= weights[row] <= LARGEST:
            fault = Fault.WEIGHT_RANGE.value
        fault = fault or label_fault(loss, labels[row])
        if fault:
            return row, fault
    return 0, 0


@kernel
def _run(
    plan: Words,
    state: Words,
    table: Words,
    columns: Ints,
    labels: Words,
    weights: Words,
    keys: Ints,
    tickets: Words,
    scratch: Words,
    tenant: int,
    predictions: Words,
) -> None:
    """Ask and tell the rows of a screened table. A label waits a round for each further row of ``tickets``."""
    lag, room, d = len(tickets) - 1, tickets.shape[1], len(columns)
    packed, outcome = np.empty(2 * d + 2), np.zeros(OUTCOME_WORDS)
    fields(outcome, OUTCOME).kind = VALUE
    plan, state, scratch = span(plan, 0, len(plan)), span(state, 0, len(state)), span(scratch, 0, len(scratch))
    for now in range(len(labels) + lag):
        if now < len(labels):
            size = pack_advice(span(columns, 0, d), span(table, now * d, d), span(packed, 0, len(packed)))
            ticket, weight = span(tickets, now % len(tickets) * room, room), weights[now] if len(weights) else 1.0
            ask(plan, state, span(packed, 0, size), weight, ticket, scratch, tenant, keys[now])
            predictions[now] = fields(ticket, TICKET).prediction
        due = now - lag
        if due >= 0 and fields(plan, PLAN).labelled:
            fields(outcome, OUTCOME).value = labels[due] + 0.0
            ticket = span(tickets, due % len(tickets) * room, room)
            tell(plan, state, ticket, span(outcome, 0, OUTCOME_WORDS), scratch, tenant, keys[due], lag == 0)
