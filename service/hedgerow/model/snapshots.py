"""A model as a ``Snapshot``, for export and import. A snapshot may come from anywhere, so it is checked in full."""

import base64
import binascii
import zlib

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.config import Limits
from hedgerow.events.settings import STATE_FORMAT, Snapshot
from hedgerow.jit import Words
from hedgerow.learners.interface import FEATURE
from hedgerow.learners.losses import CODES
from hedgerow.model.layout import LEDGER, LEDGER_WORDS, TICKET, TICKET_WORDS
from hedgerow.model.model import Model, check_size
from hedgerow.model.numbers import advice_fault
from hedgerow.model.options import CHOICES, CHOICES_WORDS
from hedgerow.model.plan import plan_for


def to_snapshot(model: Model) -> Snapshot:
    state = base64.b64encode(zlib.compress(model.state.data, 1)).decode()
    return Snapshot(format=STATE_FORMAT, settings=model.plan.settings, columns=list(model.names), state=state)


def from_snapshot(snapshot: Snapshot, limits: Limits) -> Model:
    if snapshot.format != STATE_FORMAT:
        raise _refusal(f"it has format {snapshot.format}, and this release reads format {STATE_FORMAT}")
    plan, names, unzip = plan_for(snapshot.settings), tuple(snapshot.columns), zlib.decompressobj()
    try:
        data = unzip.decompress(base64.b64decode(snapshot.state, validate=True), limits.state_bytes)
    except (binascii.Error, zlib.error, ValueError):
        raise _refusal("its state is damaged") from None
    if not unzip.eof or len(data) % 8 or len(data) < 8 * LEDGER_WORDS:
        raise _refusal("its state is cut short, or larger than limits.state_bytes")
    state = np.frombuffer(data).copy()
    ledger = state[:LEDGER_WORDS].view(LEDGER)[0]
    by_features = bool(ledger["by_features"])
    check_size(plan, len(names), by_features, limits)
    declared = plan.hypotheses is None or (names == tuple(plan.hypotheses.names) and ledger["columns"] == len(names))
    if not (
        ("features" if by_features else "advice") in plan.learner.takes
        and declared
        and not (by_features and plan.hypotheses)
        and 0 <= ledger["columns"] <= ledger["capacity"] == len(names) == len(set(names))
        and 0 <= ledger["rounds"] < 2**62
        and len(state) == plan.state_words(len(names), by_features)
    ):
        raise _refusal("its state does not fit its settings and columns")
    model = Model(plan, names, state, by_features)
    if not _sound(model):
        raise _refusal("its state holds impossible values")
    return model


def _sound(model: Model) -> bool:
    ledger, memory, learner = model.ledger, model.memory(), model.plan.learner
    accounts = model.accounts(0 if model.by_features else len(model.names))
    sums = [ledger["loss"], ledger["delay_cost"], accounts["loss"], accounts["regret"], accounts["delay_cost"]]
    spare = model.state[len(model.state) - model.spare_words() :]
    return bool(
        all(np.isfinite(values).all() for values in sums)
        and ((accounts["prior"] > 0) & (accounts["prior"] <= 1)).all()
        and not spare.view(np.int64).any()
        and (learner.check is None or learner.check(model.plan.setup, memory))
        and np.isfinite(list(model.report()["weights"].values())).all()
    )


def fits(model: Model, ticket: Words) -> bool:
    """Whether the kernels can read a ticket without leaving it, or the model's state."""
    if len(ticket) < TICKET_WORDS:
        return False
    chosen, _, _, _, answer, inputs, memo = ticket[:TICKET_WORDS].view(TICKET).item()
    if answer < TICKET_WORDS or min(inputs, memo) < 0 or answer + inputs + memo != len(ticket):
        return False
    given, columns, shape = ticket[answer : answer + inputs], int(model.ledger["columns"]), model.plan.shape
    if model.plan.task != "number":
        experts, options, text, direct = given[:CHOICES_WORDS].view(CHOICES).item()
        size = CHOICES_WORDS + text + options + experts * (2 if direct else 1 + options)
        square = options == experts or not direct
        return size == inputs and text >= 0 and square and 0 <= chosen < options and 0 < experts <= memo <= columns
    if not shape.memo <= memo <= shape.memo + shape.memo_per_expert * columns:
        return False
    if model.by_features:
        return all(0 <= column < columns for column in given.view(FEATURE)["column"])
    return model.plan.hypotheses is not None or (inputs <= columns and not advice_fault(CODES[model.plan.loss], given))


def _refusal(why: str) -> InputError:
    return InputError(f"snapshot: cannot be imported, as {why}", "invalid_state")
