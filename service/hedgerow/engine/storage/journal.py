"""Journals, which spare a quiet tenant from storing its learner's whole state for each event.

A tenant has a few *slots* in the store. Slot 0 holds its whole state. After a batch with few of its events, the next
slot gets only its counters and the arguments of the learner's steps, and loading the tenant takes those steps again.
Once the journal outweighs the state, or would be slow to run, slot 0 is written anew with a higher *generation*. The
other slots are not deleted: their generation shows that they are out of date, until they are written over.

During a batch, all tenants' entries go into one buffer, and each entry points to its tenant's next.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.head import STORED_WORDS, head_at, plan_of, state_of
from hedgerow.jit import Words, fields, inner, kernel, record, span, words, words_at
from hedgerow.model.layout import copy, scratch_room, ticket_room
from hedgerow.model.steps import ask, tell

SLOTS, MOST_SLOTS = 12, 256
LARGE = 100_000  # For each so many words of its state, a tenant gets SLOTS again: it costs more to write.
BUFFER_WORDS = 2**20  # A tenant whose entries do not fit is stored whole.
LONGEST = 2_000_000  # nanoseconds that a journal may take to run, or else as long as it takes to write the state
WRITING_A_WORD = 80  # nanoseconds, through Kafka and into RocksDB

# A question's entry has its inputs as its first run of words. A label's has the ticket, and then the outcome.
ENTRY = record(key=int, weight=float, first=np.int32, second=np.int32)
ENTRY_WORDS = words(ENTRY)


@inner
def append(buffer: Words, head: Any, key: int, weight: float, first: Words, second: Words) -> None:
    """Note a step that the tenant's learner has taken. The buffer's first word is the number of words in use."""
    size, at = ENTRY_WORDS + len(first) + len(second), max(int(buffer[0]), 1)
    head.journal_words += size
    if head.whole or head.journal_words > head.state_size or at + 1 + size > len(buffer):
        head.whole = 1
        return
    if head.journal_first:
        buffer[head.journal_last] = at
    else:
        head.journal_first = at
    head.journal_last, buffer[at] = at, 0
    entry = fields(span(buffer, at + 1, ENTRY_WORDS), ENTRY)
    entry.key, entry.weight, entry.first, entry.second = key, weight, len(first), len(second)
    buffer[0] = copy(second, buffer, copy(first, buffer, at + 1 + ENTRY_WORDS))


@kernel
def collect(buffer: Words, tenants: NDArray[np.int64], out: Words) -> None:
    """Close a batch for some tenants, and empty the buffer. ``out`` needs room for that and their stored heads.

    Each column of ``tenants`` starts with a head's address. It gets where the tenant's share of ``out`` ends, its slot
    and its pending questions. A share is the stored fields of the head, and then the entries if the slot is not 0.
    """
    heads, ends, slots, pending, end = tenants[0], tenants[1], tenants[2], tenants[3], 0
    for i in range(len(heads)):
        head = head_at(heads[i])
        head.slot += 1
        head.journal_words += STORED_WORDS
        times = max(head.state_size // LARGE, 1)
        is_full = head.slot >= min(times * SLOTS, MOST_SLOTS) or head.journal_words > head.state_size
        if head.whole or is_full or head.journal_time > max(LONGEST, WRITING_A_WORD * head.state_size):
            head.generation += 1
            head.slot = head.journal_words = head.journal_time = head.journal_first = 0
        end, at = copy(words_at(heads[i], STORED_WORDS), out, end), head.journal_first
        while at:
            entry = fields(span(buffer, at + 1, ENTRY_WORDS), ENTRY)
            end, at = copy(span(buffer, at + 1, ENTRY_WORDS + entry.first + entry.second), out, end), int(buffer[at])
        head.whole = head.touched = head.journal_first = 0
        ends[i], slots[i], pending[i] = end, head.slot, head.pending
    buffer[0] = 0


@kernel
def replay(address: int, entries: Words) -> None:
    """Take the steps of a stored journal again."""
    head, at = head_at(address), 0
    plan, state = plan_of(head), state_of(head)
    ticket, scratch = np.empty(0), np.empty(scratch_room(plan, state))
    while at < len(entries):
        entry = fields(span(entries, at, ENTRY_WORDS), ENTRY)
        first = span(entries, at + ENTRY_WORDS, np.int64(entry.first))
        second = span(entries, at + ENTRY_WORDS + entry.first, np.int64(entry.second))
        if len(second):
            tell(plan, state, first, second, scratch, head.code, entry.key, False)
        else:
            if ticket_room(plan, state, len(first)) > len(ticket):
                ticket = np.empty(ticket_room(plan, state, len(first)))
            ask(plan, state, first, entry.weight, ticket, scratch, head.code, entry.key)
        at += ENTRY_WORDS + len(first) + len(second)


def with_tickets(entries: Words, upgrade: Callable[[Words], Words]) -> Words:
    """The same entries, with each ticket upgraded."""

    def pieces() -> Iterator[Words]:
        at = 0
        while at < len(entries):
            key, weight, size, rest = entries[at : at + ENTRY_WORDS].view(ENTRY).item()
            first, second = np.split(entries[at + ENTRY_WORDS :][: size + rest], [size])
            first, at = upgrade(first) if rest else first, at + ENTRY_WORDS + size + rest
            yield from (np.array([(key, weight, len(first), rest)], ENTRY).view(np.float64), first, second)

    return np.concatenate([np.empty(0), *pieces()])
