"""A tenant's head: its counters and settings as the join's kernels see them. Every field is a whole number."""

from typing import Any

import numpy as np

from hedgerow.jit import Ints, Words, fields, inner, kernel, record, words, words_at

COUNTS = ("questions", "pending", "held", "defaulted", "early_labels", "expired", "orphaned", "duplicates")
"""These are in the regret record, under the same names."""

STORED = (
    *COUNTS,
    "labels",  # that met their question
    "delays",  # the sum of their delays, in ms
    "epoch",  # It goes up when the learner is discarded. Pending questions of an earlier epoch are never learned.
    "serial",  # the last number given to a question, which orders equal deadlines; with paging, a count of rounds
    "time",  # of the last change
    "configured",  # the time of the last control event
    "last_question",
    "last_label",
    "silent_since",  # the time of the first question after the last label
    "silent_questions",  # since the last label
    "unmatched",  # the recent share of labels that met no question, in parts per million
    "charted",  # how many points its curves have had, and when the last was taken; see ``history.sampling``
)
"""They are stored by name, so a new one can be added anywhere. In older state it starts at 0."""

_PASSING = (
    "exists",  # 0 while all its events have been refused
    "touched",  # It has changed since it was last stored.
    "noted",  # The publisher knows that it is owed a regret record.
    "whole",  # It needs a checkpoint. See ``storage.journal`` for this and the next two lines.
    *("journal_words", "journal_time", "journal_batches", "journal_questions"),  # since its last checkpoint
    *("batch_words", "batch_first", "batch_last"),  # its entries in the batch's buffer
    *("run", "spent", "deferred"),  # see ``join.turns``
    "swept",  # Its counts are exact for this time.
    *("scorer", "traced"),  # If its learned rounds go into the result: a kernel's address, and its count of experts.
    *("advisers", "columns"),  # how many of the ``experts`` below there are, and the address of their columns
    "address",  # its own
    "timers",  # an address, or 0; see ``join.timers``
)
WIRING = (
    "code",
    *("timeout", "window", "hold"),  # label_timeout, dedupe_window and label_hold, in ms
    *("default", "default_kind", "default_value"),  # whether it has a default label, and that label's outcome
    "shares_at",  # for a contextual router, 1 more than ``model.details.traffic_word``, and otherwise 0
    *("plan", "plan_size", "state", "state_size"),  # the addresses and lengths of its model's arrays, or 0
    *("experts", "plain_labels"),  # The ``Experts.address`` of its last plain question and label, or 0.
)
FIELDS = (*STORED, *_PASSING, *WIRING)
HEAD = record(**dict.fromkeys(FIELDS, int), saved=(int, len(STORED)))  # ``saved`` is STORED, as it was last stored.
HEAD_WORDS, STORED_WORDS, SAVED_AT, DEFAULT_AT = words(HEAD), len(STORED), len(FIELDS), FIELDS.index("default_kind")
AT = {name: place for place, name in enumerate(FIELDS)}
"""Where Python finds each field in ``Tenant.head``."""


@inner
def head_at(address: int) -> Any:
    return fields(words_at(address, HEAD_WORDS), HEAD)


@kernel
def codes_at(addresses: Ints) -> Ints:
    codes = np.empty_like(addresses)
    for i in range(len(addresses)):
        codes[i] = head_at(addresses[i]).code
    return codes


@inner
def plan_of(head: Any) -> Words:
    return words_at(head.plan, head.plan_size)


@inner
def state_of(head: Any) -> Words:
    return words_at(head.state, head.state_size)
