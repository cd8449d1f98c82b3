import json

import pytest
from click.testing import CliRunner

from hedgerow.cli import main
from tests.support.driving import Driver, control, label

ROWS = [(n * 7 % 40 + 0.5, n * 5 % 24) for n in range(120)]


def truth(size, hour):
    return size > 30 or hour < 4


def history(header="size,hour,label", line="{size},{hour},{label}", labels=(0, 1)):
    lines = (
        line.format(n=n, size=size, hour=hour, label=labels[truth(size, hour)]) for n, (size, hour) in enumerate(ROWS)
    )
    return "\n".join([header, *lines]) + "\n"


@pytest.fixture
def boost(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        (tmp_path / "history.csv").write_text(text, "utf-8")
        return CliRunner().invoke(main, ["boost", "history.csv", *options])

    return run


def test_a_live_tenant_loads_the_result_predicts_like_it_and_goes_on_learning(boost, tmp_path):
    assert "size > 30" in boost(history()).stdout
    engine = Driver()
    engine.send(control("configure", settings=json.loads((tmp_path / "history.settings.json").read_text())))
    for id, (size, hour) in enumerate(ROWS):
        engine.send({"tenant": "acme", "id": id, "features": {"size": size, "hour": hour}})
    assert [answer["prediction"] for answer in engine.predictions] == [truth(*row) for row in ROWS]
    before = engine.record()["weights"]
    engine.restart()
    engine.send(label(0, 0))
    assert engine.counts("rounds", "mistakes") == (1, 1)
    assert engine.record()["weights"] != before
    assert not engine.rejected


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        (history(labels=("No", "YES")), [], ""),
        (history(labels=(-1, "+1.0")), [], ""),
        (history("size,hour, Kind ", labels=("ham", "spam")), ["--label", "kind", "--positive", "Spam"], ""),
        ("Report\n\n" + history().replace(",", ";").replace(".", ","), [], "above the table"),
        (history() + "3,3,\n", [], "1 row(s) with no label"),
        (history(",size,hour,label", "{n},{size},{hour},{label}"), [], "row index"),
        (history("id,size,hour,label", "{n}{label},{size},{hour},{label}"), [], "field of the event"),
        (history("day,size,hour,label", "2024-01-31,{size},{hour},{label}"), [], "holds dates"),
        (history("plan,size,hour,label", "pro,{size},{hour},{label}"), [], "holds text"),
        (history("leak,size,hour,label", "{label},{size},{hour},{label}"), ["--ignore", "leak"], ""),
    ],
)
def test_other_spellings_give_the_clean_files_result(boost, text, options, note):
    clean, result = boost(history(), "--json"), boost(text, "--json", *options)
    assert result.stdout == clean.stdout
    assert json.loads(result.stdout)["features"] == 2
    assert note in result.stderr


def test_a_column_that_was_left_out_can_be_forced_in(boost):
    text = history("age,size,hour,label", "{n},{size},{hour},{label}")
    assert [json.loads(boost(text, "--json", *more).stdout)["features"] for more in ([], ["--use", "age"])] == [2, 3]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (history("size,hour,churn"), [], "--label"),
        (history(labels=("ham", "spam")), [], "'ham', 'spam': say with --positive"),
        (history(labels=(1, 2)), [], "say with --positive"),
        (history(), ["--positive", "7"], "no label '7'"),
        (history(labels=(1, 1)), [], "nothing to learn"),
        (history() + "big,3,1\n", [], "line 122: column 'size'"),
        (history() + "1e99,3,1\n", [], "line 122: column 'size'"),
        ("size,label\n", [], "no labelled rows"),
        (history(), ["--depth", "9"], "depth"),
        (history(), ["--out", "history.csv"], "overwrite the input"),
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause_and_writes_nothing(boost, tmp_path, text, options, message):
    result = boost(text, *options)
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]
