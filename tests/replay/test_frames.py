"""``hedgerow.backtest`` gives what ``hedgerow replay`` gives, in the kind of table that it was given."""

import narwhals.stable.v2 as nw
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

import hedgerow
from hedgerow.events.settings import Snapshot
from tests.support.forecasts import HUB, day, hub_rows, hub_truths
from tests.support.replaying import read_lines, replay, write

readers = pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv], ids=["pd", "pl", "pa"])


def replayed(path, *arguments):
    assert replay(path, "--predictions", path.with_name("out.jsonl"), *arguments).records
    return read_lines(path.with_name("out.jsonl"))


@readers
def test_a_wide_table_keeps_its_rows_and_gains_predictions(tmp_path, read):
    rows = [(s, day(o + h), day(o), 10 + h, 11 + o, 15) for s in "ns" for o in (0, 2, 4) for h in (1, 2)]
    path = write(tmp_path / "cv.csv", [["unique_id", "ds", "cutoff", "y", "ets", "prediction"], *rows])
    result = hedgerow.backtest(frame := read(path), learner="boa", loss="absolute")
    assert type(result) is type(frame) and nw.from_native(frame).shape == (12, 6)
    expected = {
        (it["series"], it["target_time"]): it["prediction"] for it in replayed(path, "--learner=boa", "--loss=absolute")
    }
    assert nw.from_native(result)["hedgerow_prediction"].to_list() == [expected[row[:2]] for row in rows]


@readers
def test_a_long_table_gives_a_row_for_each_question(tmp_path, read):
    path, labels = write(tmp_path / "hub.csv", [HUB, *hub_rows()]), write(tmp_path / "truth.csv", hub_truths())
    result = nw.from_native(hedgerow.backtest(read(path), read(labels), export=tmp_path / "state.json"))
    assert result.columns == [*HUB[1:6], "observation", "prediction", "rounds", "q0.1", "q0.5", "q0.9"]
    assert result["q0.9"].to_list() == [it["quantiles"]["0.9"] for it in replayed(path, "--labels", labels)]
    assert result["observation"].to_list()[:4] == [401, 402, 31, 32]
    assert Snapshot.model_validate_json((tmp_path / "state.json").read_bytes()).settings.quantiles == [0.1, 0.5, 0.9]


def test_pandas_keeps_its_index_and_a_rejected_row_has_no_prediction(caplog):
    frame = pd.DataFrame({"a": [0.0, None, 0, 0], "b": [1.0, None, 1, 1], "seen": 1}, index=[9, 9, 2, 5])
    result = hedgerow.backtest(frame, label="seen", learner="hedge", eta=1, delay=1)
    assert result.index.tolist() == [9, 9, 2, 5]
    assert result["prediction"].round(2).fillna(-1).tolist() == [0.5, -1, 0.73, 0.73]
    assert "line 2: no expert gives advice" in caplog.text
    with pytest.raises(hedgerow.InputError, match="line 2"):
        hedgerow.backtest(frame, label="seen", strict=True)


def test_lazy_frames_categories_and_times_with_a_zone():
    times = pd.date_range("2024-03-30", periods=4, freq="D", tz="Europe/Paris")
    frame = pd.DataFrame({"shop": pd.Categorical(["x"] * 4), "due": times, "a": 1.0, "b": 2.0, "label": 1.0})
    for given in (frame, frame.set_index(["shop", "due"]), pl.from_pandas(frame).lazy()):
        result = hedgerow.backtest(given, columns={"series": "shop", "target_time": "due"})
        assert list(result["rounds"]) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        ([[1, 2]], {}, "not a list"),
        (pd.DataFrame({"a": [], "label": []}), {}, "no rows"),
        (pd.DataFrame({"a": [1, "x"], "label": 1}), {}, "mixed types"),
        (pd.DataFrame([[1, 2, 3]], columns=["a", "a", "label"]), {}, "one name"),
        (pd.DataFrame({"a": [1], "label": 1}), {"delay": -1}, "delay"),
        (pd.DataFrame({"a": [1], "label": 1}), {"lerner": "boa"}, "lerner"),
    ],
)
def test_refusals_name_their_cause(frame, options, cause):
    with pytest.raises(hedgerow.InputError, match=cause):
        hedgerow.backtest(frame, **options)
