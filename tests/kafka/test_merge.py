"""The merge and the repair of clients' clocks, without a broker."""

import numpy as np
import pytest
from aiokafka.structs import TopicPartition
from hypothesis import given
from hypothesis import strategies as st

from hedgerow.errors import StateError
from hedgerow.events.inputs import Kind
from hedgerow.runtime.kafka.clocks import arrival_times
from hedgerow.runtime.kafka.handover import Handover
from hedgerow.runtime.kafka.internals.records import KIND_HEADER, TOKEN_HEADER, Chunk
from hedgerow.runtime.kafka.merge import (
    FORWARDED,
    FRESH,
    KIND,
    OFFSET,
    ORDER,
    PARTITION,
    TIME,
    Merge,
    Source,
    report,
    take_together,
)
from hedgerow.runtime.kafka.offsets import GroupOffsets

DAY, NOW = 86_400_000, 1_800_000_000_000
THEN = NOW - 3 * DAY
PAD = bytes(13)


def source(kind, partition=0):
    return Source(TopicPartition(f"topic-{kind}", partition), kind, 0, 0)


def feed(source, times, size=10**9, at=NOW, open_transaction=False, **more):
    """Give a source its next records from a log with these times."""
    start, end = source.end, min(source.end + size, len(times))
    offsets = list(range(start, end))
    values = [f"{source.kind}:{offset}".encode() for offset in offsets]
    fields = {"offsets": offsets, "times": list(times[start:end]), "values": values} | more
    source.add(Chunk(start, end, len(times), len(times) + open_transaction, **fields), at, at)


def in_order(batch):
    return batch.select(batch.rows[:, ORDER].argsort(kind="stable"))


@given(
    st.lists(st.lists(st.integers(0, 30), max_size=40).map(sorted), min_size=3, max_size=3),
    st.lists(st.tuples(st.integers(0, 2), st.integers(1, 9), st.integers(1, 9)), max_size=60),
)
def test_a_backlog_comes_out_in_order_of_time_however_it_is_fetched(logs, steps):
    logs = [[THEN + time for time in log] for log in logs]
    sources = [source(kind) for kind in range(3)]
    merge, taken = Merge(sources, {}), []
    expected = sorted((time, kind, offset) for kind, log in enumerate(logs) for offset, time in enumerate(log))
    for kind, size, most in [*steps, (0, 99, 1), (1, 99, 1), (2, 99, 999)]:
        feed(sources[kind], logs[kind], size)
        batch = in_order(merge.take(most))
        assert len(batch.values) <= most
        assert list(batch.values) == [f"{kind}:{offset}".encode() for kind, offset in batch.rows[:, [KIND, OFFSET]]]
        taken += map(tuple, batch.rows[:, [TIME, KIND, OFFSET]].tolist())
        assert all(time >= merge.watermark for time, _, _ in expected[len(taken) :])
    assert taken == expected
    assert (merge.watermark, merge.lag) == (NOW, 0)


def test_a_partition_holds_others_back_only_when_it_has_not_been_heard_from():
    questions, labels = source(Kind.QUESTION), source(Kind.LABEL)
    merge = Merge([questions, labels], {})
    feed(labels, [])
    feed(questions, [NOW + 5, NOW + FRESH + 5], at=NOW + FRESH + 9)
    assert len(merge.take(9).values) == 1
    assert merge.watermark == NOW
    feed(labels, [], at=NOW + FRESH)
    assert len(merge.take(9).values) == 1


def test_an_open_transaction_delays_expiry_but_no_answer():
    questions, labels = source(Kind.QUESTION), source(Kind.LABEL)
    merge = Merge([questions, labels], {})
    feed(labels, [THEN], open_transaction=True)
    feed(questions, [NOW])
    assert len(merge.take(9).values) == 2
    assert merge.watermark == THEN


def test_a_chunk_that_repeats_or_leaves_a_hole_is_dropped():
    questions = source(Kind.QUESTION)
    feed(questions, [NOW, NOW], size=1)
    for start in (0, 2):
        questions.add(Chunk(start, start + 1, 3, 3, 1, [start], [NOW], [], [b"x"]), NOW, NOW)
    assert (questions.end, questions.values) == (1, [b"1:0"])


def test_forwarded_records_keep_time_and_origin_and_come_before_the_report_that_covers_them():
    stray = source(Kind.LABEL, partition=2)
    feed(stray, [THEN, THEN + 1])
    keys, values = map(list, zip(*Merge([stray], {}).take(9).forward(), report(2, NOW - 5), strict=True))
    own, forwarded = source(Kind.QUESTION), source(FORWARDED)
    merge = Merge([own, forwarded], {2: 0})
    feed(own, [])
    feed(forwarded, [NOW] * 3, keys=keys, values=values)
    assert merge.take(1).rows[:, [KIND, TIME, PARTITION, OFFSET]].tolist() == [[Kind.LABEL, THEN, 2, 0]]
    assert merge.watermark == 0
    assert merge.take(1).values == [b"2:1"]
    assert merge.watermark == NOW - 5


def test_a_batch_says_from_when_the_records_of_two_other_shards_are_out_of_order():
    sent = []
    for partition, times in ((1, [THEN, THEN + 9000]), (2, [THEN + 5, THEN + 9005])):
        feed(stray := source(Kind.QUESTION, partition), times)
        batch = Merge([stray], {}).take(9)
        assert batch.ordered_until > NOW
        sent += batch.forward()
    keys, values = map(list, zip(*sent, strict=True))
    feed(forwarded := source(FORWARDED), [NOW] * 4, keys=keys, values=values)
    assert Merge([forwarded], {}).take(9).ordered_until == THEN + 5


def test_forwarded_records_of_another_format_are_refused():
    with pytest.raises(StateError, match="did not write"):
        feed(source(FORWARDED), [NOW], keys=[b"\x02" * 48])


def test_tokens_follow_their_records():
    questions, labels = source(Kind.QUESTION), source(Kind.LABEL)
    merge = Merge([questions, labels], {})
    feed(
        questions,
        [THEN + 1, THEN + 3, THEN + 5],
        headers={TOKEN_HEADER: {1: b"1:1" + PAD, 2: b"1:2" + PAD}, KIND_HEADER: {}},
    )
    feed(labels, [THEN, THEN + 2], headers={TOKEN_HEADER: {1: b"2:1" + PAD}, KIND_HEADER: {}})
    for count in (2, 1):
        batch = in_order(merge.take(4))
        assert [batch.values[index] + PAD for index in batch.tokens] == list(batch.tokens.values())
        assert len(batch.tokens) == count


WRONG = {"a day ahead": DAY, "a year ahead": 365 * DAY, "a day behind": -DAY, "in seconds": THEN // 1000 - THEN}


@pytest.mark.parametrize("error", WRONG.values(), ids=WRONG)
@given(st.sets(st.integers(0, 49), max_size=8), st.integers(130, 400))
def test_a_few_wrong_clocks_move_no_other_record(error, wrong, size):
    times = THEN + 1000 * np.arange(500)
    wrong = [size - 1, *(10 * place + 3 for place in wrong)]
    stamps = times.copy()
    stamps[wrong] += error
    questions = source(Kind.QUESTION)
    while questions.end < len(times):
        feed(questions, stamps.tolist(), size, client_clock=True)
    right = np.delete(np.arange(500), wrong)
    assert (questions.rows[right, TIME] == times[right]).all()
    assert (np.diff(questions.rows[:, TIME]) >= 0).all()


@pytest.mark.parametrize("error", WRONG.values(), ids=WRONG)
def test_live_records_get_their_time_of_arrival_even_if_every_stamp_is_wrong(error):
    times = arrival_times(np.full(5, NOW + error), NOW - 500, NOW, ends_log=True)
    assert times.tolist() == [NOW] * 5


@pytest.mark.parametrize("error", [20_000, 2 * DAY, -2 * DAY])
@pytest.mark.parametrize("known", [True, False])
def test_a_broker_with_the_wrong_time_holds_back_no_record_and_moves_no_deadline(error, known):
    questions, labels = source(Kind.QUESTION), source(Kind.LABEL)
    merge = Merge([questions, labels], {})
    for each in (questions, labels):
        feed(each, [], at=NOW - 100)
    questions.add(Chunk(0, 1, 1, 1, offsets=[0], times=[NOW - 50 + error], values=[b"q"]), NOW, NOW, error * known)
    assert merge.take(9).rows[:, TIME].tolist() == [NOW - 50 if known else NOW]
    assert merge.latest <= NOW


def test_a_batch_of_large_records_is_cut_by_its_bytes():
    questions = source(Kind.QUESTION)
    questions.add(Chunk(0, 9, 9, 9, 9000, list(range(9)), [NOW] * 9, values=[bytes(1000)] * 9), NOW, NOW)
    merge = Merge([questions], {})
    batches = [merge.take(100, most_bytes) for most_bytes in (4000, 10, 8000)]
    assert [(len(batch.values), batch.was_cut) for batch in batches] == [(4, True), (1, True), (4, False)]


def test_headers_follow_their_questions_through_a_merge_and_to_another_shard():
    def traced(kind, partition=0):
        return Source(TopicPartition(f"topic-{kind}", partition), kind, 0, 0, passed=["trace", "more"])

    def headers(**named):
        return {TOKEN_HEADER: {}, KIND_HEADER: {}, "trace": {}, "more": {}} | named

    first, second, labels = traced(Kind.QUESTION), traced(Kind.QUESTION, 1), traced(Kind.LABEL)
    feed(first, [THEN + 1, THEN + 4], headers=headers(trace={0: b"a", 1: b"c"}, more={0: bytes(9000), 1: b"m"}))
    feed(second, [THEN, THEN + 3], headers=headers(trace={1: b"b"}))
    feed(labels, [THEN + 2], headers=headers(trace={0: b"of a label"}))
    merge = Merge([first, second, labels], {})
    assert in_order(merge.take(2)).headers == {1: (("trace", b"a"),)}
    sent = [tuple(theirs) for _, _, *theirs in in_order(merge.take(9)).forward()]
    assert sent == [(), (("trace", b"b"),), (("trace", b"c"), ("more", b"m"))]


def test_a_source_that_stands_aside_delays_expiry_but_no_answer():
    questions, waiting = source(Kind.QUESTION), source(Kind.LABEL)
    merge = Merge([questions, waiting], {})
    feed(waiting, [], at=THEN)
    feed(questions, [NOW])
    assert not merge.take(9).values
    waiting.stand_aside()
    assert (len(merge.take(9).values), merge.watermark) == (1, THEN)


def test_shards_keep_abreast_on_a_backlog_and_one_that_is_ahead_is_never_stopped():
    dense, sparse, live = (source(Kind.QUESTION, partition) for partition in range(3))
    feed(dense, range(THEN, THEN + 1000))
    feed(sparse, range(THEN, THEN + 1000, 2))
    feed(live, [NOW] * 50)
    batches = take_together([Merge([each], {}) for each in (dense, sparse, live)], 80, 10**9)
    assert [(len(batch.values), batch.was_cut) for batch in batches] == [(80, True), (40, True), (10, True)]


def test_a_shard_is_handed_records_only_once_it_has_read_those_in_the_topic():
    own, forwarded, handover = source(Kind.QUESTION), source(FORWARDED), Handover()
    merges = {0: Merge([own, forwarded], {1: 0})}
    handover.joined({0, 1})
    assert not handover.receivers(merges)
    handover.unmarked.clear()
    handover.written(0, 1)
    assert not handover.receivers(merges)
    assert [handover.should_drain(merges, now) for now in (0, 0.1, 1, 3)] == [True, True, False, True]

    feed(stray := source(Kind.LABEL, partition=1), [THEN + 5, THEN + 6])
    keys, values = map(list, zip(*Merge([stray], {}).take(9).forward(), strict=True))
    feed(forwarded, [NOW] * 2, keys=keys, values=values)
    feed(own, [THEN] * 9)
    for receivers, value in ((set(), b"2:0"), ({0}, b"2:1")):
        assert merges[0].take(1, only_forwarded=True).values == [value]
        assert handover.receivers(merges) == receivers
    assert not handover.should_drain(merges, 3)


def test_the_groups_offsets_wait_for_the_regret_records_of_every_shard_that_took_events():
    offsets = GroupOffsets()
    offsets.join(0, now=0)
    assert offsets.advance({"p": 1}, 0, published=True) == {}
    offsets.release(0, round=1, now=1)
    offsets.hold(1, round=1, now=1)
    offsets.defer(1, round=2)
    assert offsets.advance({"p": 2}, 1, published=True) == {"p": 1}
    offsets.hold(0, round=3, now=2)
    offsets.release(1, round=1, now=2)
    assert offsets.advance({"p": 3}, 2, published=True) == {}
    for shard in (0, 1):
        offsets.release(shard, round=2, now=3)
    assert offsets.advance({"p": 3}, 3, published=True) == {"p": 2}
    offsets.release(0, round=3, now=3.1)
    assert offsets.advance({"p": 3}, 3.1, published=True) == {"p": 3}
