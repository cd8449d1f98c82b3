import csv
from pathlib import Path

import numpy as np
import pytest

from hedgerow import Predictor
from hedgerow.events.settings import Snapshot
from tests.support.replaying import read_lines, replay, run, write

DATA = Path(__file__).parents[3] / "shared" / "data"
NAMES = ["<script>x</script>", "=1+1", "a/b", 'a"b', "租户"]


def forecasts(count, seed=0):
    draw = np.random.default_rng(seed)
    truth = draw.random(count)
    return np.column_stack([truth[:, None] + draw.normal(0, [0.1, 0.2, 0.4], (count, 3)), truth])


@pytest.fixture
def table(tmp_path):
    return write(tmp_path / "t.csv", [["a", "b", "c", "label"], *forecasts(400).tolist()])


def test_learners_side_by_side_equal_the_python_api(table):
    rows = forecasts(400)
    records = replay(
        table, "--learner", "auto,hedge", "--learner", "hedge:eta=9", "--set", "eta=2", "--delay", 5
    ).records
    for record, settings in zip(
        records, [{}, {"learner": "hedge", "eta": 2}, {"learner": "hedge", "eta": 9}], strict=True
    ):
        predictor = Predictor(**settings)
        predictor.run(rows[:, :3], rows[:, 3], "abc", delay=5)
        assert record.items() >= predictor.record().items()
    assert [record.get("variant") for record in records] == [None, None, "hedge:eta=9"]


def test_a_settings_file_sets_tenants_by_pattern_and_flags_override_it(tmp_path):
    config = write(tmp_path / "c.toml", '[defaults]\nloss = "absolute"\n[tenants."s*"]\nlearner = "boa"\n[http]\n')
    table = write(tmp_path / "t.csv", "tenant,a,label\nshop,1,3\nweb,1,3\n")
    assert [(it["learner"], it["loss"]) for it in replay(table, "--config", config).records] == [
        ("boa", 2),
        ("auto", 2),
    ]
    assert [it["loss"] for it in replay(table, "--config", config, "--loss", "square").records] == [4, 4]


def test_the_terminal_shows_learners_beside_the_oracles(table):
    shown, rows = run("replay", table, "--learner", "auto,boa"), forecasts(400)
    uniform = np.mean((rows[:, :3].mean(axis=1) - rows[:, 3]) ** 2)
    for text in ("auto", "boa", "best expert (a)", "best fixed mix", f"{uniform:.4g}"):
        assert text in shown.out


def test_oracles_of_events_equal_those_of_the_table(table, tmp_path):
    events = []
    for id, (*advice, label) in enumerate(forecasts(400).tolist()):
        pair = [
            {"tenant": "t", "id": id, "advice": dict(zip("abc", advice, strict=True))},
            {"tenant": "t", "id": id, "label": label},
        ]
        events += pair[:: -1 if id % 3 else 1] + pair[:1]
    ours, theirs = (replay(path, "--oracles").record for path in (write(tmp_path / "e.jsonl", events), table))
    assert ours["convex_loss"] == pytest.approx(theirs["convex_loss"]) and ours["convex_loss"] < ours["best_loss"]
    assert "convex_loss" not in replay(table).record


def test_an_export_goes_on_where_it_stopped(tmp_path):
    header, rows, state = ["a", "b", "c", "label"], forecasts(200).tolist(), tmp_path / "state.json"
    replay(write(tmp_path / "early.csv", [header, *rows[:120]]), "--learner", "boa", "--export", state)
    snapshot = Snapshot.model_validate_json(state.read_bytes())
    assert (snapshot.settings.label_timeout, snapshot.settings.dedupe_window) == (86400, 3600)
    late = write(tmp_path / "late.csv", [header, *rows[120:]])
    resumed, whole = (
        replay(late, "--warm-start", state).record,
        replay(write(tmp_path / "all.csv", [header, *rows]), "--learner", "boa").record,
    )
    assert (resumed.pop("verdict")["rounds"], whole.pop("verdict")["rounds"]) == (80, 200)
    assert resumed == whole | {"questions": 80}
    assert "own learner" in replay(late, "--warm-start", state, "--learner", "hedge").err
    assert "not an exported state" in replay(late, "--warm-start", late).err


def test_many_tenants_are_exported_as_import_events_with_room_for_their_delays(tmp_path):
    table = write(tmp_path / "t.csv", "tenant,time,label_time,a,b,label\nx,0,200000,0,1,1\ny,0,9,0,1,0\n")
    before = replay(table, "--export", tmp_path / "s.jsonl").records
    assert [it["weights"] for it in replay(tmp_path / "s.jsonl").records] == [it["weights"] for it in before]
    assert {it["snapshot"]["settings"]["label_timeout"] for it in read_lines(tmp_path / "s.jsonl")} == {400_000}
    assert [it["rounds"] for it in replay(table, "--warm-start", tmp_path / "s.jsonl").records] == [2, 2]


def test_names_stay_text_in_the_report_and_in_spreadsheets(tmp_path):
    with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[NAMES[t % 5], f"@{t}", *row] for t, row in enumerate(forecasts(50).tolist())]
        csv.writer(file).writerows([["tenant", "id", *NAMES[:3], "label"], *rows])
    plain = replay(tmp_path / "t.csv").records
    done = replay(
        tmp_path / "t.csv", "--report", tmp_path / "r.html", "--chart", NAMES[0], "--predictions", tmp_path / "p.csv"
    )
    assert done.records == plain and {it["tenant"] for it in plain} == set(NAMES)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("<svg") == 5
    with (tmp_path / "p.csv").open(encoding="utf-8-sig", newline="") as file:
        written = list(csv.DictReader(file))
    assert [(row["tenant"], row["id"]) for row in written[1:3]] == [("'=1+1", "'@1"), ("a/b", "'@2")]


def test_standard_input_and_outputs_that_would_destroy_the_input(table):
    assert run("replay", "-", "--json", input=table.read_bytes()).record == replay(table).record
    assert replay(table, "--predictions", table).status == 2 and replay(table).record["rounds"] == 400


@pytest.mark.skipif(not DATA.is_dir(), reason="the real data sets are not part of the project")
def test_the_oracles_match_those_measured_on_real_sets():
    with (DATA / "experts-peers.csv").open() as file:
        known = {(row["dataset"], row["method"]): float(row["mean_loss"]) for row in csv.DictReader(file)}
    for path in sorted((DATA / "experts").glob("*.csv")):
        record = replay(path, "--oracles").record
        for field, method in (
            ("best_loss", "best_expert"),
            ("uniform_loss", "uniform"),
            ("convex_loss", "best_convex"),
        ):
            assert record[field] / record["rounds"] == pytest.approx(known[path.stem, method], rel=1e-5), (path, field)
