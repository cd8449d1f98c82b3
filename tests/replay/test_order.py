"""A table must give what its events give, written out one by one in the order that the manual promises."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.replay import scratch, sorting
from hedgerow.tables import Table
from tests.support.replaying import read_lines, replay, write

HEADER = ["tenant", "id", "time", "label_time", "a", "b", "c", "label"]
value = st.none() | st.integers(0, 8).map(lambda eighths: eighths / 8)
tables = st.lists(
    st.tuples(st.sampled_from("xy"), st.integers(0, 40), st.integers(0, 12), value, value, value, value).filter(
        lambda row: row[3:6] != (None, None, None)
    ),
    min_size=1,
    max_size=30,
)


def in_chunks_of(size, patch):
    whole = Table.chunks

    def small(self, *arguments, **options):
        for chunk in whole(self, *arguments, **options):
            for start in range(0, len(chunk), size):
                yield chunk.take(list(range(start, min(start + size, len(chunk)))))

    patch.setattr(Table, "chunks", small)


def as_events(rows, turns):
    events = []
    for place, ((tenant, id, _, _, *advice, label), (asked, told)) in enumerate(zip(rows, turns, strict=True)):
        events.append((asked, 0, place, {"tenant": tenant, "id": id, "advice": dict(zip("abc", advice, strict=True))}))
        if label is not None:
            events.append((told, 1, place, {"tenant": tenant, "id": id, "label": label}))
    return [event for *_, event in sorted(events)]


def outputs(path, *arguments):
    out = path.with_name("predictions.jsonl")
    records = replay(path, "--predictions", out, *arguments).records
    left_out = ("time", "label_delay", "last_question_time", "last_label_time")
    return read_lines(out), [{k: v for k, v in record.items() if k not in left_out} for record in records]


@settings(max_examples=40)
@given(tables, st.none() | st.integers(0, 35), st.integers(1, 9), st.sampled_from(["square", "absolute"]))
def test_a_table_equals_its_events(tmp_path_factory, drawn, delay, size, loss):
    folder = tmp_path_factory.mktemp("order")
    rows = [[tenant, f"q{t}", time, time + lag, *rest] for t, (tenant, time, lag, *rest) in enumerate(drawn)]
    table = write(folder / "t.csv", [HEADER, *rows] if delay is None else [r[:2] + r[4:] for r in [HEADER, *rows]])
    if delay is None:
        rows = sorted(rows, key=lambda row: row[2])
    turns = [row[2:4] if delay is None else (t, t + delay) for t, row in enumerate(rows)]
    expected = outputs(write(folder / "t.jsonl", as_events(rows, turns)), "--loss", loss)
    with pytest.MonkeyPatch.context() as patch:
        in_chunks_of(size, patch)
        patch.setattr(sorting, "RUN_BYTES", 200)
        patch.setattr("hedgerow.replay.table_source.KEY_STRIDE", 1)
        found = outputs(table, "--loss", loss, *([] if delay is None else ["--delay", delay]))
    assert found == expected


def test_the_delay_counts_labels_seen(tmp_path):
    table = write(tmp_path / "t.csv", "a,b,label\n" + "0,1,1\n" * 6)
    assert replay(table, "--delay", 2, "--predictions", tmp_path / "p").record["rounds"] == 6
    assert [it["rounds"] for it in read_lines(tmp_path / "p")] == [0, 0, 0, 1, 2, 3]
    events = [{"id": t} | part for t in range(6) for part in ({"advice": {"a": 0, "b": 1}}, {"label": 1})]
    replay(write(tmp_path / "t.jsonl", events), "--delay", 2, "--tenant", "default", "--predictions", tmp_path / "q")
    assert read_lines(tmp_path / "q") == read_lines(tmp_path / "p")


def history(written):
    """Daily forecasts whose labels come 60 hours late."""
    draw, start = random.Random(1), datetime(2024, 1, 5, 9, 30, tzinfo=UTC)
    days = [start + timedelta(days=day) for day in range(30)]
    return [
        [written(day), written(day + timedelta(hours=60)), draw.random(), draw.random(), draw.random()] for day in days
    ]


TIMED = ["time", "label_time", "a", "b", "label"]
SPELLINGS = {
    "zoned": datetime.isoformat,
    "another zone": lambda time: f"{time + timedelta(hours=2):%Y-%m-%dT%H:%M}+02:00",
    "milliseconds": lambda time: int(time.timestamp() * 1000),
    **{
        form: lambda time, form=form: time.strftime(form)
        for form in (
            "%Y-%m-%d %H:%M:%S",
            "%d/%m/%Y %H:%M",
            "%m/%d/%Y %I:%M %p",
            "%d.%m.%Y %H:%M",
            "%d %b %Y %H:%M",
            "%Y/%m/%d %H:%M",
        )
    },
}


@pytest.fixture(scope="module")
def in_seconds(tmp_path_factory):
    return replay(write(tmp_path_factory.mktemp("seconds") / "t.csv", [TIMED, *history(datetime.timestamp)])).record


def test_labels_later_than_the_live_timeout_are_learned(in_seconds):
    assert (in_seconds["rounds"], in_seconds["expired"], in_seconds["label_delay"]) == (30, 0, 60 * 3600)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_may_be_spelt_in_many_ways(tmp_path, in_seconds, spelling):
    assert replay(write(tmp_path / "t.csv", [TIMED, *history(SPELLINGS[spelling])])).record == in_seconds


def test_parquet_times_in_any_order(tmp_path, in_seconds):
    columns = zip(*history(lambda time: time)[::-1], strict=True)
    pq.write_table(pa.table(dict(zip(TIMED, columns, strict=True))), tmp_path / "t.parquet")
    run = replay(tmp_path / "t.parquet")
    assert run.record == in_seconds and "sorted" in run.err and "label_timeout" in run.err


def test_a_timeout_that_is_given_is_kept(tmp_path):
    run = replay(write(tmp_path / "t.csv", [TIMED, *history(datetime.timestamp)]), "--set", "label_timeout=2d")
    assert (run.record["rounds"], run.record["expired"], run.record["orphaned"]) == (0, 30, 30)
    assert "Rejected line 2: id: no question with this id was open" in run.err


def test_dates_that_could_be_read_two_ways_need_a_flag(tmp_path):
    table = write(tmp_path / "t.csv", [TIMED, *history(SPELLINGS["%d/%m/%Y %H:%M"])[:3]])
    assert "--day-first" in replay(table).err and replay(table).status == 1
    assert replay(table, "--day-first").record["label_delay"] == 60 * 3600


def test_the_newest_row_may_come_first(tmp_path):
    rows = [row[:1] + row[2:] for row in [TIMED, *history(datetime.isoformat)]]
    assert (
        replay(write(tmp_path / "a.csv", rows[:1] + rows[:0:-1])).record
        == replay(write(tmp_path / "b.csv", rows)).record
    )


def test_ids_are_remembered_after_the_store_has_moved_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "IN_MEMORY", 10_000)
    monkeypatch.setattr("hedgerow.replay.trial.ONE_TENANT_MB", 1)
    in_chunks_of(4000, monkeypatch)
    rows = [[t % 15_000, 0.25, 0.5, t % 2] for t in range(20_000)]
    record = replay(write(tmp_path / "t.csv", [["id", "a", "b", "label"], *rows]), "--delay", 9000).record
    assert (record["rounds"], record["duplicates"], record["pending"]) == (15_000, 10_000, 0)
