"""Default labels, held labels, merged advice and weights in files."""

import json
import math

import numpy as np
import pytest

from hedgerow import Predictor
from tests.support.replaying import read_lines, replay, run, write

HEADER = ["id", "time", "good", "loud", "label", "label_time"]
SILENCE = ["--loss", "log", "--set", "default_label=0", "--set", "label_timeout=200.5"]
LEARNED = ("rounds", "loss", "regret", "weights", "pending")


def payments(count=3000, share=0.2):
    """One a second. Only positives have a label, up to 200 s later."""
    random = np.random.default_rng(0)
    chances = (random.random(count) * 2 * share).tolist()
    labels = [
        (1, t + int(random.integers(200))) if random.random() < p else (None, None) for t, p in enumerate(chances)
    ]
    return [[t, t, p, min(10 * p, 0.99), *labels[t]] for t, p in enumerate(chances)]


def learned(record):
    return {name: record[name] for name in LEARNED}


def predictions(path):
    return {it["id"]: it["prediction"] for it in read_lines(path)}


def test_silence_is_as_good_as_every_label_at_the_timeout(tmp_path):
    rows = payments()
    run = replay(write(tmp_path / "t.csv", [HEADER, *rows]), *SILENCE, "--predictions", tmp_path / "p", "--oracles")
    full = write(tmp_path / "u.csv", [HEADER, *([*row[:4], row[4] or 0, row[1] + 200.5] for row in rows)])
    expected = replay(full, "--loss", "log", "--predictions", tmp_path / "q", "--oracles").record
    seen = [[it["rounds"] for it in read_lines(tmp_path / name)] for name in "pq"]
    assert seen[0] == seen[1] == [max(t - 200, 0) for t in range(len(rows))]
    assert run.record["rounds"] == len(rows) and run.record["loss"] == pytest.approx(expected["loss"], rel=0.02)
    for name in ("expert_losses", "convex_loss"):
        assert run.record[name] == pytest.approx(expected[name])
    assert run.record["weights"]["good"] > 0.9 and "were settled" in run.err


def test_a_file_that_is_cut_off_leaves_its_last_questions_pending(tmp_path):
    rows = [row if (row[5] or 0) < 3000 else [*row[:4], None, None] for row in payments()]
    run = replay(table := write(tmp_path / "t.csv", [HEADER, *rows]), *SILENCE)
    assert (run.record["rounds"], run.record["pending"]) == (2799, 201) and "--settle" in run.err
    assert replay(table, *SILENCE, "--settle").record["rounds"] == 3000
    assert replay(write(table, [HEADER, *payments()]), *SILENCE, "--no-settle").record["pending"] > 0


@pytest.mark.parametrize("delay", [0, 7])
def test_without_times_an_empty_label_is_the_default(tmp_path, delay):
    rows, options = payments(300), ["--loss", "log", "--delay", delay, "--predictions"]
    gaps = write(tmp_path / "t.csv", [HEADER[2:5], *(row[2:5] for row in rows)])
    full = write(tmp_path / "u.csv", [HEADER[2:5], *([*row[2:4], row[4] or 0] for row in rows)])
    waits = ["--set", "default_label=0", "--set", "label_timeout=90d", "--set", "label_hold=1d"]
    record = replay(gaps, *options, tmp_path / "p", *waits, "--export", tmp_path / "state.json").record
    assert learned(record) == learned(replay(full, *options, tmp_path / "q").record)
    assert predictions(tmp_path / "p") == predictions(tmp_path / "q")
    exported = json.loads((tmp_path / "state.json").read_text())["settings"]
    assert [exported[name] for name in ("default_label", "label_timeout", "label_hold")] == [0, 90 * 86400, 86400]


def test_one_sided_labels_are_named_and_mislead_nobody(tmp_path):
    rows = payments(share=0.03)
    run = replay(write(tmp_path / "t.csv", [HEADER, *rows]), "--loss", "log", "--predictions", tmp_path / "p")
    assert "has one_sided_labels" in run.err and "default_label" in run.err

    def loss(chances):
        return -sum(math.log(p if row[4] else 1 - p) for p, row in zip(chances, rows, strict=True))

    assert loss(predictions(tmp_path / "p").values()) <= 1.02 * loss((row[2] + row[3]) / 2 for row in rows)


def test_a_time_in_json_lines_is_no_unknown_field(tmp_path):
    events = [{"id": 1, "advice": {"a": 0}, "time": 5}, {"id": 1, "label": 0, "time": None, "wieght": 2}]
    run = replay(write(tmp_path / "e.jsonl", events), "--tenant", "t")
    assert "has unknown_fields: Events carry fields that are ignored: wieght." in run.err


def test_a_tenant_configured_in_the_file_has_the_timeout_of_the_service(tmp_path):
    events = [
        {"action": "configure", "settings": {"default_label": 0}, "time": 0},
        {"id": 1, "advice": {"a": 0, "b": 1}, "time": 0},
        {"id": 2, "advice": {"a": 0, "b": 1}, "time": 86401},
    ]
    run = replay(write(tmp_path / "e.jsonl", events), "--tenant", "t", "--predictions", tmp_path / "p")
    assert [it["rounds"] for it in read_lines(tmp_path / "p")] == [0, 1] and run.record["rounds"] == 2
    untimed = [{name: value for name, value in event.items() if name != "time"} for event in events]
    run = replay(write(tmp_path / "e.jsonl", untimed), "--tenant", "t")
    assert run.record["rounds"] == 2 and "has no times" in run.err


def test_a_revision_replaces_a_held_label(tmp_path):
    text = "id,time,a,b,label,label_time,revision\n1,0,0,1,1,10,\n1,0,0,1,0,20,1\n2,25,0,1,,,\n3,100,0,1,,,\n"
    run = replay(
        write(tmp_path / "t.csv", text), "--set", "label_hold=30", "--predictions", tmp_path / "p", "--oracles"
    )
    assert [it["rounds"] for it in read_lines(tmp_path / "p")] == [0, 0, 1]
    assert (run.record["expert_losses"], run.record["convex_weights"]) == ({"a": 0, "b": 1}, {"a": 1, "b": 0})
    assert "Rejected" not in run.err


@pytest.mark.parametrize("timed", [True, False])
def test_rows_with_one_id_are_merged_under_experts(tmp_path, timed):
    rows = [[1, 0, 1, None, None], [1, 0.1, None, 3, 1], [2, 5, 4, None, 4], [3, 9, None, 8, None], [3, 9, 6, None, 6]]
    rows += [[4, 12, None, 2, 2]]
    table = write(tmp_path / "t.csv", [["id", "time", "a", "b", "label"], *rows])
    options = ["--set", 'experts=["a","b"]', "--predictions", tmp_path / "p", *["--ignore", "time"] * (not timed)]
    record = replay(table, "--oracles", *options).record
    predictor, expected = Predictor(), {}
    for id, advice, label in [(1, {"a": 1, "b": 3}, 1), (2, {"a": 4}, 4), (3, {"a": 6, "b": 8}, 6), (4, {"b": 2}, 2)]:
        expected[str(id)] = predictor.answer(id, advice)["prediction"]
        predictor.learn(id, label)
    assert predictions(tmp_path / "p") == expected
    assert (record["rounds"], record["uniform_loss"]) == (4, 2)
    assert "conflicting_question" in replay(table).err


def test_a_weight_counts_as_that_many_rows_in_every_oracle(tmp_path):
    random = np.random.default_rng(0)
    rows = [[*random.random(4).tolist(), int(random.integers(4))] for _ in range(200)]
    weighted = write(tmp_path / "t.csv", [["a", "b", "c", "label", "weight"], *rows])
    repeated = write(tmp_path / "u.csv", [["a", "b", "c", "label"], *(row[:4] for row in rows for _ in range(row[4]))])
    for loss in ("square", "absolute"):
        found, expected = (replay(table, "--oracles", "--loss", loss).record for table in (weighted, repeated))
        for name in ("expert_losses", "uniform_loss", "convex_loss"):
            assert found[name] == pytest.approx(expected[name], rel=1e-4)


def test_a_weighted_table_equals_the_python_api_and_shows_means_by_weight(tmp_path):
    table = write(tmp_path / "t.csv", "a,b,label,weight\n0,2,0,1000\n0,2,2,\n0,2,2,-1\n")
    result, predictor = replay(table), Predictor()
    for id, (label, weight) in enumerate([(0, 1000), (2, 1)]):
        predictor.answer(id, {"a": 0, "b": 2}, weight=weight)
        predictor.learn(id, label)
    assert result.record.items() >= predictor.record().items() and "Rejected line 4: column 'weight'" in result.err
    assert result.record["expert_losses"] == {"a": 4, "b": 4000}
    assert f"{4 / 1001:.4g}" in run("replay", table).out


@pytest.mark.parametrize(("cell", "options"), [("inf", []), ("-1e300", []), ("7", ["--loss", "log"])])
def test_advice_that_cannot_be_used_sleeps_and_is_named(tmp_path, cell, options):
    text = "a,wild,label\n0.25,0.5,1\n0.5,{},0\n0.75,0.5,1\n"
    expected = replay(write(tmp_path / "t.csv", text.format("")), "--oracles", *options).record
    found = replay(write(tmp_path / "t.csv", text.format(cell)), "--oracles", *options)
    assert learned(found.record) == learned(expected) and found.record["uniform_loss"] == expected["uniform_loss"]
    assert "'wild'" in found.err and "Rejected" not in found.err


@pytest.mark.parametrize("label", ["True", "TRUE", "true", "1", "1.0"])
def test_a_class_is_one_class_however_it_is_written(tmp_path, label):
    table = write(tmp_path / "t.csv", f'river,plain,label\n"{{True: 0.75, False: 0.25}}",True,{label}\n')
    assert replay(table, "--set", "task=classes").record["expert_losses"] == {"river": 0.125, "plain": 0}


def test_an_expert_in_shadow_is_scored_and_is_in_no_oracle(tmp_path):
    table, shadow = write(tmp_path / "t.csv", "a,new,label\n3,1,0\n"), ["--set", 'shadow=["new"]']
    assert replay(table, *shadow, "--oracles").record["convex_weights"] == {"a": 1}
    assert "new in shadow 1 too few labels" in " ".join(run("replay", table, *shadow).out.split())
