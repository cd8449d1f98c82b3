"""Tables for every task, and the columns that are no experts."""

import json

import pytest

from hedgerow import Predictor
from tests.support.replaying import read_lines, replay, write

CLEAN = "a,b,label\n0.5,0.25,1\n0.75,0.125,0\n0.5,1,1\n"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return replay(write(tmp_path_factory.mktemp("clean") / "t.csv", CLEAN)).record


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("\ufeffForecasts;;\r\n\r\na;b; Label \r\n0,5;0,25;1\r\n;;\r\n0,75;0,125;0\r\n0,5;1;1\r\n", "above the table"),
        (",a,b,label\n0,0.5,0.25,1\n1,0.75,0.125,0\n2,0.5,1,1\n", "column 1 is left out, as it is an index"),
        ("Unnamed: 0,a,b,label\n7,0.5,0.25,1\n3,0.75,0.125,0\n9,0.5,1,1\n", "is an index"),
        ("day,a,b,label\n2024-01-01,0.5,0.25,1\n2024-01-02,0.75,0.125,0\n2024-01-03,0.5,1,1\n", "holds dates"),
        ("when,a,b,label\n20240101,0.5,0.25,1\n20240102,0.75,0.125,0\n20240103,0.5,1,1\n", "holds dates"),
        ("Date,a,b,label\n45292,0.5,0.25,1\n45293,0.75,0.125,0\n45294,0.5,1,1\n", "holds dates"),
        ("at,a,b,label\n1700000000,0.5,0.25,1\n1700003600,0.75,0.125,0\n1700009000,0.5,1,1\n", "holds dates"),
        ("step,a,b,label\n1,0.5,0.25,1\n2,0.75,0.125,0\n3,0.5,1,1\n", "counts the rows"),
        ("label,b,a,remark\n1,0.25,0.5,fine\n0,0.125,0.75,\n1,1,0.5,odd\n", "holds text"),
        ("time,a,b,label\nfirst,0.5,0.25,1\nsecond,0.75,0.125,0\nthird,0.5,1,1\n", "times are not used"),
        (
            "a,b,label\nMW,MW,MW\n0.5,0.25,1\n0.75,0.125,0\n0.5,1,1\n",
            "Rejected line 2: column 'a': 'MW' is not a number",
        ),
    ],
)
def test_an_awkward_table_gives_the_clean_result_and_says_what_it_did(tmp_path, clean, text, note):
    run = replay(write(tmp_path / "t.csv", text))
    assert run.record == clean and note in run.err


def test_a_row_counter_is_no_expert_unless_it_forecasts_the_label(tmp_path):
    table = write(tmp_path / "t.csv", [["t", "a", "label"], *([t, 0.5, t % 2] for t in range(30))])
    assert list(replay(table).record["weights"]) == ["a"]
    assert list(replay(table, "--use", "t", "--use", "a").record["weights"]) == ["a", "t"]
    write(table, [["t", "a", "label"], *([t, 0.5, t + t % 2] for t in range(30))])
    assert replay(table).record["best_expert"] == "t"


def test_an_empty_expert_sleeps_and_an_empty_label_stays_pending(tmp_path):
    record = replay(write(tmp_path / "t.csv", "a,b,label\n1,,1\n,3,\n2,4,3\n"), "--predictions", tmp_path / "p").record
    assert [it["prediction"] for it in read_lines(tmp_path / "p")][:2] == [1, 3]
    assert (record["rounds"], record["pending"], record["expert_losses"]) == (2, 1, {"a": 1, "b": 1})


def test_each_bad_row_is_reported_once_with_its_line(tmp_path):
    text = "id,a,b,label\n1,1,2,1\n\n2,x,2,1\n3,1,2\n4,,,1\n5,inf,-inf,1\n6,1,2,1e308\n,1,2,1\n1,1,2,2\n7,1,2,1\n"
    run = replay(write(tmp_path / "t.csv", text), "--rejected", tmp_path / "r", "--learner", "auto,hedge")
    assert [record["rounds"] for record in run.records] == [2, 2]
    found = {it["line"]: it["reason"] for it in read_lines(tmp_path / "r")}
    assert found == dict.fromkeys(range(4, 10), "invalid") | {10: "conflicting_label"}
    assert run.err.count("Rejected line") == 7 and "rejected 7 line(s)" in run.err
    assert replay(tmp_path / "t.csv", "--strict").status == 1


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        ("a,b,y\n1,2,3\n", [], "no column named 'label'"),
        ("a,b,label\n", [], "no rows"),
        ("a,a,label\n1,2,3\n", [], "two columns named 'a'"),
        ("a,b,label\ncat,dog,cat\n", [], "task=classes"),
        ("a,label,label_time\n1,2,3\n", [], "no `time`"),
        ("a,b,label\n" + "5,6,7\n" * 3000, ["--loss", "log"], "nothing in"),
        (CLEAN, ["--learner", "nope"], "none named 'nope'"),
        (CLEAN, ["--set", "nope=1"], "not a setting"),
        (CLEAN, ["--ignore", "z"], "no column named 'z'"),
        ('[{"tenant": "a"}]', [], "JSON array"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_replayed_names_the_cause(tmp_path, text, arguments, cause):
    run = replay(write(tmp_path / "t.csv", text), *arguments)
    assert (run.status, run.out) == (1, "") and cause in run.err


THRESHOLDS = {"kind": "thresholds", "cuts": {"low": 1, "high": 8, "count": 8}}
FORMS = {
    "classes": (
        {"task": "classes"},
        'a,b,label\ncat,"{""cat"":0.25,""dog"":0.75}",dog\n,cat,cat\n',
        [
            ({"advice": {"a": "cat", "b": {"cat": 0.25, "dog": 0.75}}}, {"label": "dog"}),
            ({"advice": {"b": "cat"}}, {"label": "cat"}),
        ],
    ),
    "numbered classes": (
        {"task": "classes"},
        "a,b,label\n1,2.0,2\n0,1.0,1.0\n",
        [({"advice": {"a": 1, "b": 2}}, {"label": 2}), ({"advice": {"a": 0, "b": 1}}, {"label": 1})],
    ),
    "ranking": (
        {"task": "ranking"},
        "a,b,label\nx > y,y > x,y\nx > y,y > x,y\n",
        [({"advice": {"a": ["x", "y"], "b": ["y", "x"]}}, {"label": "y"})] * 2,
    ),
    "losses": (
        {"task": "choice"},
        "a,b\n0,1\n0,1\n",
        [({"advice": {"a": 0, "b": 0}}, {"losses": {"a": 0, "b": 1}})] * 2,
    ),
    "actions": (
        {"task": "choice"},
        "a,b,losses.up,losses.down\nup,down,0,1\nup,down,0,1\n",
        [({"advice": {"a": "up", "b": "down"}}, {"losses": {"up": 0, "down": 1}})] * 2,
    ),
    "features": (
        {"learner": "perceptron"},
        "x,y,label\n1,,no\n-1,2,yes\n",
        [({"features": {"x": 1}}, {"label": 0}), ({"features": {"x": -1, "y": 2}}, {"label": 1})],
    ),
    "instance": (
        {"learner": "halving", "hypotheses": THRESHOLDS},
        "instance,label\n3,1\n2,0\n",
        [({"instance": 3}, {"label": 1}), ({"instance": 2}, {"label": 0})],
    ),
    "votes": (
        {"learner": "randomized-weighted-majority"},
        "a,b,label\n0,1,1\n0,1,1\n",
        [({"advice": {"a": 0, "b": 1}}, {"label": 1})] * 2,
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_of_any_task_equals_the_python_api(tmp_path, form):
    settings, text, rounds = FORMS[form]
    saved = write(tmp_path / "settings.json", json.dumps(settings))
    record = replay(write(tmp_path / "t.csv", text), "--settings", saved, "--predictions", tmp_path / "p").record
    predictor, expected = Predictor(**settings), []
    for id, (question, label) in enumerate(rounds):
        expected.append({"tenant": "default", "id": str(id), **predictor.answer(id, **question)})
        predictor.learn(id, **label)
    assert read_lines(tmp_path / "p") == expected
    assert record.items() >= predictor.record().items()


def test_json_lines_keep_their_order_and_account_for_every_line(tmp_path):
    lines = [
        '\ufeff{"tenant":"a","action":"configure","settings":{"learner":"hedge"}}',
        '{"tenant":"a","id":7,"label":1}',
        "",
        '{"tenant":"a","id":"7","advice":{"x":0,"y":1},"label":null}',
        "not json",
        '{"tenant":"a","id":8,"advice":{"x":0},"label":1}',
        '{"tenant":"a","id":9,"label":NaN}',
        '{"tenant":"a","id":10,"label":1}',
        '{"tenant":"b","id":7,"advice":{"x":0}}',
    ]
    run = replay(write(tmp_path / "events", "\r\n".join(lines)), "--rejected", tmp_path / "r")
    a, b = run.records
    assert (a["learner"], a["rounds"], a["loss"], a["orphaned"], a["early_labels"], b["pending"]) == (
        "hedge",
        1,
        0.25,
        1,
        0,
        1,
    )
    found = {it["line"]: it["reason"] for it in read_lines(tmp_path / "r")}
    assert found.keys() == {5, 6, 7, 8} and (found[5], found[8]) == ("malformed", "orphan")
