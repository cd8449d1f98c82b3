"""Journals, which spare a quiet tenant from storing its learner's whole state for each event.

A *checkpoint* holds a tenant's whole state. After a batch with few of its events, only the arguments of the learner's
steps and the changes of its counters are stored, as a record in ``storage.log``. Loading the tenant takes those steps
again. Once the journal far outweighs the state, or would be slow to run, the tenant gets a new checkpoint.

During a batch, all tenants' entries go into one buffer, and each entry points to its tenant's next.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hedgerow.engine.head import AT, STORED_WORDS, head_at, plan_of, state_of
from hedgerow.engine.storage.log import PER_WEIGHT, RECORD, RECORD_WORDS
from hedgerow.jit import Ints, Words, fields, inner, kernel, record, rows, span, words, words_at
from hedgerow.model.layout import INT, copy, scratch_room, ticket_room
from hedgerow.model.steps import ask, tell

BUFFER_WORDS = 2**20  # A tenant whose entries do not fit is stored whole.
MOST_BATCHES = 256
LONGEST = 2_000_000  # nanoseconds that a journal may take to run, or else as long as it takes to write the state
WRITING_A_WORD = 80  # nanoseconds, through Kafka and into RocksDB
READING_A_RECORD = 160  # It takes about as long as to store so many words.

# ``size`` words follow an entry. What they are, and what ``key`` is, depends on ``kind``:
#
#   QUESTION   the question's key                            its weight, and its inputs
#   LABEL      the number of its question in this journal    the outcome
#   above 0    the key of a question from before it          so many words of ticket, and the outcome
#   COUNTERS   a bit for each stored field that changed      each difference, as a zigzag varint
ENTRY = record(key=int, kind=np.int32, size=np.int32)
QUESTION, LABEL, COUNTERS = -1, -2, -3
ENTRY_WORDS = words(ENTRY)
CLOSING_WORDS = RECORD_WORDS + ENTRY_WORDS + 10 * STORED_WORDS // 8 + 1  # the most that ``collect`` adds for a tenant
_PENDING, _BYTE = AT["pending"], np.dtype(np.uint8)


@inner
def entry_at(entries: Words, at: int) -> Any:
    return fields(span(entries, at, ENTRY_WORDS), ENTRY)


@inner
def body_at(entries: Words, at: int) -> Words:
    return span(entries, at + ENTRY_WORDS, np.int64(entry_at(entries, at).size))


@inner
def begin_entry(buffer: Words, head: Any, key: int, kind: int, size: int) -> int:
    """Where its words go, or 0 if the tenant will be stored whole. The buffer's first word is how many are in use."""
    at = max(int(buffer[0]), 1)
    head.batch_words += ENTRY_WORDS + size
    if head.whole or 2 * head.batch_words > head.state_size or at + 1 + ENTRY_WORDS + size > len(buffer):
        head.whole = 1
        return 0
    if head.batch_first:
        buffer[head.batch_last] = at
    else:
        head.batch_first = at
    head.batch_last, buffer[at], buffer[0] = at, 0, at + 1 + ENTRY_WORDS + size
    entry = entry_at(buffer, at + 1)
    entry.key, entry.kind, entry.size = key, kind, size
    return at + 1 + ENTRY_WORDS


@inner
def note_question(buffer: Words, head: Any, key: int, weight: float, inputs: Words) -> None:
    at = begin_entry(buffer, head, key, QUESTION, 1 + len(inputs))
    if at:
        buffer[at] = weight
        copy(inputs, buffer, at + 1)
        head.journal_questions += 1


@inner
def note_label(buffer: Words, head: Any, key: int, serial: int, ticket: Words, outcome: Words) -> None:
    """``serial`` is that of the question's row, which keeps 32 bits of it."""
    number, kind, kept = head.journal_questions - 1 - (head.serial - serial), len(ticket), len(ticket)
    if 0 <= number < head.journal_questions:  # Running the journal makes this ticket again, and must keep it.
        head.journal_words += len(ticket) // 8
        key, kind, kept = number, LABEL, 0
    at = begin_entry(buffer, head, key, kind, kept + len(outcome))
    if at:
        copy(span(ticket, 0, kept), buffer, at)
        copy(outcome, buffer, at + kept)


@inner
def note_counters(address: int, out: Words, at: int) -> int:
    """Write the entry that closes a tenant's batch, and return where it ends."""
    now, saved = rows(words_at(address, STORED_WORDS), INT), head_at(address).saved
    entry, text, end = entry_at(out, at), rows(span(out, at + ENTRY_WORDS, CLOSING_WORDS), _BYTE), 0
    entry.key, entry.kind = 0, COUNTERS
    for field in range(STORED_WORDS):
        change = now[field] - saved[field]
        if change:
            entry.key, saved[field], bits = entry.key | 1 << field, now[field], change << 1 ^ change >> 63
            while bits:
                rest = bits >> 7 & 2**57 - 1
                text[end], end, bits = bits & 127 | (128 if rest else 0), end + 1, rest
    while end % 8:
        text[end], end = 0, end + 1
    entry.size = end // 8
    return at + ENTRY_WORDS + end // 8


@kernel
def collect(buffer: Words, heads: Ints, out: Words, whole: Ints, news: Ints) -> tuple[int, int, int, int]:
    """Close a batch for the tenants at these addresses, and empty the buffer.

    Each gets a record of the log in ``out``, or else needs a checkpoint and has its code put in ``whole``. The codes of
    those that were not ``noted`` go in ``news``. Returns how much of these three is filled, and by how many the pending
    questions of the tenants with a record have grown.
    """
    end = pending = wholes = unnoted = 0
    for i in range(len(heads)):
        head = head_at(heads[i])
        head.touched, head.journal_batches = 0, head.journal_batches + 1
        news[unnoted], unnoted, head.noted = head.code, unnoted + 1 - head.noted, 1
        is_long = head.journal_words + head.batch_words >= PER_WEIGHT * head.state_size
        is_slow = head.journal_time > max(LONGEST, WRITING_A_WORD * head.state_size)
        if head.whole or is_long or is_slow or head.journal_batches > MOST_BATCHES:
            whole[wholes], wholes = head.code, wholes + 1
            continue
        pending += head.pending - head.saved[_PENDING]
        start, end, at = end, end + RECORD_WORDS, head.batch_first
        while at:
            end = copy(span(buffer, at + 1, ENTRY_WORDS + entry_at(buffer, at + 1).size), out, end)
            at = int(buffer[at])
        end, first = note_counters(heads[i], out, end), fields(span(out, start, RECORD_WORDS), RECORD)
        first.code, first.back, first.size = head.code, -head.state_size, end - start - RECORD_WORDS
        head.journal_words, head.batch_words, head.batch_first = head.journal_words + first.size, 0, 0
    buffer[0] = 0
    return end, wholes, unnoted, pending


@kernel
def restart(address: int) -> int:
    """Begin a new journal, at a checkpoint. Returns the growth of the pending questions since the last save."""
    head = head_at(address)
    pending = head.pending - head.saved[_PENDING]
    copy(rows(words_at(address, STORED_WORDS), INT), head.saved, 0)
    head.whole = head.batch_words = head.batch_first = 0
    head.journal_words = head.journal_time = head.journal_batches = head.journal_questions = 0
    return pending


@kernel
def add_counters(counters: Ints, entries: Words) -> None:
    """Bring the stored fields of a checkpoint's head up to date with its journal."""
    at = 0
    while at < len(entries):
        entry, text, place = entry_at(entries, at), rows(body_at(entries, at), _BYTE), 0
        for field in range(len(counters) if entry.kind == COUNTERS else 0):
            bits, shift, more = 0, 0, entry.key >> field & 1
            while more:
                byte: Any = np.int64(text[place])
                bits, shift, more, place = bits | (byte & 127) << shift, shift + 7, byte >> 7, place + 1
            counters[field] += bits >> 1 & 2**63 - 1 ^ -(bits & 1)
        at += ENTRY_WORDS + entry.size


@kernel
def replay(address: int, entries: Words) -> None:
    """Take the steps of a stored journal again."""
    head, at, asked = head_at(address), 0, 0
    plan, state = plan_of(head), state_of(head)
    # By question: its key, the room for its ticket, and where that is kept if the journal has its label.
    keys, sizes, starts = np.zeros((3, len(entries) // ENTRY_WORDS), INT)
    kept = largest = 0
    while at < len(entries):
        entry = entry_at(entries, at)
        if entry.kind == QUESTION:
            keys[asked], sizes[asked] = entry.key, ticket_room(plan, state, entry.size - 1)
            largest, asked = max(largest, sizes[asked]), asked + 1
        elif entry.kind == LABEL and not starts[entry.key]:
            starts[entry.key], kept = -kept - sizes[entry.key], kept + sizes[entry.key]
        at += ENTRY_WORDS + entry.size
    room, scratch, at = np.empty(kept + largest), np.empty(scratch_room(plan, state)), 0
    while at < len(entries):
        entry, body = entry_at(entries, at), body_at(entries, at)
        if entry.kind == QUESTION:
            number, inputs = head.journal_questions, span(body, 1, len(body) - 1)
            ticket = span(room, kept + starts[number], sizes[number])
            sizes[number] = max(ask(plan, state, inputs, body[0], ticket, scratch, head.code, entry.key), 0)
            head.journal_questions += 1
        elif entry.kind == COUNTERS:
            head.journal_batches += 1
        else:
            key, cut = entry.key, max(entry.kind + 0, 0)
            ticket = span(body, 0, cut)
            if entry.kind == LABEL:
                key, ticket = keys[key], span(room, kept + starts[key], sizes[key])
                head.journal_words += len(ticket) // 8
            if len(ticket):  # A later release may refuse the question.
                tell(plan, state, ticket, span(body, cut, len(body) - cut), scratch, head.code, key, False)
        at += ENTRY_WORDS + entry.size
    head.journal_words += len(entries)
    # A tenant that had to be loaded may have to be again, so it is not left with a journal that is slow to read.
    head.whole |= READING_A_RECORD * head.journal_batches > head.state_size


def with_tickets(entries: Words, upgrade: Callable[[Words], Words]) -> Words:
    """The same entries, with each ticket upgraded."""

    def pieces() -> Iterator[Words]:
        at = 0
        while at < len(entries):
            key, kind, size = entries[at : at + ENTRY_WORDS].view(ENTRY).item()
            body, at = entries[at + ENTRY_WORDS :][:size], at + ENTRY_WORDS + size
            if kind > 0:
                ticket = upgrade(body[:kind])
                kind, body = len(ticket), np.concatenate([ticket, body[kind:]])
            yield from (np.array([(key, kind, len(body))], ENTRY).view(np.float64), body)

    return np.concatenate([np.empty(0), *pieces()])
