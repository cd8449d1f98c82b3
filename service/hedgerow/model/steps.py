"""A model's two steps, ``ask`` and ``tell``, for any task. The engine and the Python API both call these.

Each is a function of its arguments alone, and changes nothing if it refuses them.
"""

from hedgerow.events.base import LARGEST
from hedgerow.jit import Words, call, fields, inner
from hedgerow.learners.losses import SQUARE
from hedgerow.model.advice import pack_advice as pack_advice
from hedgerow.model.advice import read_advice as read_advice
from hedgerow.model.layout import (
    CHOICE,
    CHOSEN_LOSS,
    LEDGER,
    LOSSES,
    NAME,
    NUMBER,
    OUTCOME,
    PLAN,
    TICKET,
    TICKET_WORDS,
    VALUE,
    Fault,
)
from hedgerow.model.numbers import label_fault
from hedgerow.model.options import named_losses


@inner
def screen_label(plan: Words, outcome: Words) -> int:
    """The fault of a label, as far as it can be judged without its question, or 0."""
    shape, label = fields(plan, PLAN), fields(outcome, OUTCOME)
    if shape.task == NUMBER:
        return label_fault(shape.loss, label.value) if label.kind == VALUE else Fault.LABEL_KIND.value
    if shape.task != CHOICE:
        if label.kind == VALUE:
            return label_fault(SQUARE, label.value)
        return 0 if label.kind == NAME else Fault.LABEL_KIND.value
    if label.kind != LOSSES and not (label.kind == CHOSEN_LOSS and shape.bandit):
        return Fault.LABEL_KIND.value
    if shape.learn_chosen:
        return 0
    least = label.value
    for given in named_losses(outcome):
        least = min(least, given.loss)
    return Fault.LOSS_NEGATIVE.value if shape.bandit and least < 0 else 0


@inner
def ask(
    plan: Words, state: Words, inputs: Words, weight: float, ticket: Words, scratch: Words, tenant: int, key: int
) -> int:
    """Answer a question into ``ticket``. Returns the ticket's length, or minus a fault."""
    if not 0 <= weight <= LARGEST:
        return -Fault.WEIGHT_RANGE.value
    shape, ledger, head = fields(plan, PLAN), fields(state, LEDGER), fields(ticket, TICKET)
    size = int(call(shape.ask, (plan, state, inputs, float(weight), ticket, scratch, tenant, key)))
    if size < 0:
        return size
    ledger.questions += 1
    ledger.waiting += shape.labelled
    head.generation, head.weighted, ticket[size] = ledger.generation, weight != 1, weight + 0.0
    return size + head.weighted


@inner
def tell(
    plan: Words,
    state: Words,
    ticket: Words,
    outcome: Words,
    scratch: Words,
    tenant: int,
    key: int,
    at_once: bool = False,
) -> int:
    """Learn from the label of a ticket. Returns a fault, or 0.

    ``at_once`` promises that nothing has touched the state or the scratch since this ticket's ``ask``.
    """
    fault = screen_label(plan, outcome) or int(
        call(fields(plan, PLAN).tell, (plan, state, ticket, outcome, scratch, tenant, key, bool(at_once)))
    )
    fields(state, LEDGER).waiting -= not fault
    return fault


@inner
def answer_words(ticket: Words) -> int:
    """The length of the start of a ticket that ``packing.read_answer`` reads."""
    return int(fields(ticket, TICKET).answer)


@inner
def is_plain(ticket: Words) -> bool:
    """Whether the answer is only ``prediction``, as a number, and ``rounds``."""
    head = fields(ticket, TICKET)
    return head.form == NUMBER and head.answer == TICKET_WORDS
