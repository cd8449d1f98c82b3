"""Tables of forecasts: their layouts, and that no truth is learned before its time."""

import csv
import random
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.forecasts import HUB, LEVELS, day, hub_rows, hub_truths
from tests.support.replaying import read_lines, replay, write


def predictions(path, *arguments):
    out = path.with_name("out.jsonl")
    assert replay(path, "--predictions", out, "--strict", *arguments).records
    return read_lines(out)


def refusal(path, *arguments):
    result = replay(path, *arguments)
    assert result.status == 1
    return result.err


def in_layout(layout, forecasts, truth, folder):
    """A table of (series, origin, horizon, advice, advice), and the options that it needs."""
    rows = [(s, day(o), day(o + h), h, a, b, truth[s, o + h]) for s, o, h, a, b in forecasts]
    path, names = folder / "table.csv", ["series", "time", "target_time", "horizon", "a", "b", "label"]
    if layout == "statsforecast":
        return [write(path, [["unique_id", "cutoff", "ds", "a", "b", "y"], *(it[:3] + it[4:] for it in rows)])]
    if layout == "hubverse":
        long = [(*it[:4], name, value) for it in rows for name, value in zip("ab", it[4:6], strict=True)]
        header = ["location", "reference_date", "target_end_date", "horizon", "model_id", "value"]
        truths = [["location", "date", "value"], *((s, day(t), value) for (s, t), value in truth.items())]
        return [write(path, [header, *long]), "--labels", write(folder / "truths.csv", truths)]
    kept = [at for at, name in enumerate(names) if name not in layout]
    return [write(path, [[row[at] for at in kept] for row in (names, *rows)])]


@settings(max_examples=60)
@given(
    st.sampled_from(["statsforecast", "hubverse", (), ("time",), ("target_time",), ("horizon",)]),
    st.lists(st.tuples(st.sampled_from("ns"), st.integers(0, 6), st.integers(1, 3)), min_size=8, unique=True),
    st.integers(0, 2**32),
)
def test_changing_a_truth_changes_no_prediction_made_before_its_time(tmp_path_factory, layout, keys, seed):
    dice, folder = random.Random(seed), tmp_path_factory.mktemp("truths")
    forecasts = [(*key, dice.randrange(5), dice.randrange(5, 9)) for key in keys]
    truth = {(s, o + h): dice.randrange(9) for s, o, h in keys}
    changed = dice.choice(sorted(truth))

    def by_advice(truth):
        """A question is known by its place in the order of asking, which no truth decides."""
        return predictions(*in_layout(layout, forecasts, truth, folder), "--use", "a", "--use", "b")

    before, after = by_advice(truth), by_advice(truth | {changed: 1000})
    assert len(before) == len(after) == len(keys)
    origins = sorted(origin for _, origin, _ in keys)
    for place, (one, other) in enumerate(zip(before, after, strict=True)):
        origin = origins[place]
        if layout == ("time",):
            origin = (date.fromisoformat(one["target_time"]) - date.fromisoformat(day(0))).days - one["horizon"]
        if origin < changed[1]:
            assert one == other


def test_statsforecast_needs_no_option_and_learns_each_truth_at_its_time(tmp_path):
    header = ["unique_id", "ds", "cutoff", "y", "ets", "ets-lo-90", "Ets Hi 90", "naive"]
    rows = [(s, day(o + h), day(o), 10 + h, 11, 9, 13, 15) for s in "ns" for o in (0, 2, 4) for h in (1, 2, 3)]
    path = write(tmp_path / "cv.csv", [header, *rows])
    found = predictions(path)
    assert [it["rounds"] for it in found] == [0] * 6 + [4] * 6 + [10] * 6
    assert [(it["series"], it["target_time"], it["horizon"]) for it in found[3:7]] == [
        ("s", day(1), 1),
        ("s", day(2), 2),
        ("s", day(3), 3),
        ("n", day(3), 1),
    ]
    assert replay(path).record["weights"].keys() == {"ets", "naive"}
    assert [it["rounds"] for it in predictions(path, "--label", "y", "--delay", 7)] == [0] * 12 + [5] * 6
    assert "made at column 'cutoff'" in refusal(path, "--column", "time=ds")
    replay(path, "--predictions", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("tenant,id,series,target_time,horizon,prediction,rounds")


def test_a_time_that_is_still_being_forecast_is_not_known(tmp_path):
    rows = [(s, day(o), day(o + h), 1, 2, 3) for o in range(3) for s in "ns" for h in (0, 1)]
    path = write(tmp_path / "now.csv", [["series", "time", "target_time", "a", "b", "label"], *rows])
    assert [it["rounds"] for it in predictions(path)] == [0] * 4 + [2] * 4 + [6] * 4


def test_with_no_times_a_series_teaches_only_later_origins_and_later_series(tmp_path):
    rows = [(s, h, 1, 2, 3) for s in "ns" for _ in range(2) for h in (1, 2)]
    path = write(tmp_path / "m.csv", [["series", "horizon", "a", "b", "y"], *rows])
    assert [it["rounds"] for it in predictions(path)] == [0, 0, 1, 1, 4, 4, 5, 5]


def test_a_long_table_has_a_question_for_each_place_and_time(tmp_path):
    truths = [(place, day(7 * week), 20 + week) for week in range(3) for place in ("36", "06", "48")]
    rows = [(name, *it[:2], it[2] + error, it[2]) for name, error in (("near", 2), ("far", -30)) for it in truths]
    for names, options in (
        (["model_id", "location", "target_end_date", "value", "observation"], []),
        (
            ["who", "state", "week_of", "guess", "seen"],
            "expert=who series=state target_time=week_of value=guess label=seen",
        ),
    ):
        arguments = [f"--column={pair}" for pair in (options and options.split())]
        path = write(tmp_path / "long.csv", [names, *rows])
        record = replay(path, "--loss", "absolute", "--learner", "hedge", *arguments).record
        assert (record["questions"], record["rounds"], record["best_expert"]) == (9, 9, "near")
        assert [it["rounds"] for it in predictions(path, *arguments)] == [0, 0, 0, 3, 3, 3, 6, 6, 6]
        assert replay(path, "--ignore", "near", *arguments).record["best_expert"] == "far"


def test_a_hub_needs_no_option_and_gives_what_its_events_give(tmp_path):
    rows, truths = hub_rows(), hub_truths()
    other = [(*row[:2], "trend", *row[3:6], "pmf", "increase", 0.5) for row in rows[:4]]
    path = write(tmp_path / "hub.csv", [HUB, *random.Random(1).sample(other, 4), *rows])
    labels = write(tmp_path / "truth.csv", [truths[0], *((int(it[0]), *it[1:]) for it in truths[1:])])  # 06 became 6.
    found = predictions(path, "--labels", labels)

    questions, truth = {}, {row[:2]: row[2] for row in truths[1:]}
    for model, origin, _, horizon, target, place, _, level, value in rows:
        questions.setdefault((origin, place, target, horizon), {}).setdefault(model, {})[str(level)] = value
    events = []
    for id, ((origin, place, target, horizon), advice) in enumerate(sorted(questions.items(), key=lambda it: it[0][0])):
        about = {"series": place, "target_time": target, "horizon": horizon}
        events += [(origin, 1, id, {"id": id, "advice": advice, **about})]
        events += [(target, 0, id, {"id": id, "label": truth[place, target]})]
    lines = write(tmp_path / "events.jsonl", [event for *_, event in sorted(events)])
    assert found == predictions(lines, "--tenant", "default", "--set", f"quantiles={LEVELS}")

    replay(path, "--labels", labels, "--predictions", tmp_path / "out.csv", "--set", "quantiles=[0.25,0.75]")
    with (tmp_path / "out.csv").open() as file:
        assert all(float(row["q0.25"]) < float(row["q0.75"]) for row in csv.DictReader(file))


def test_a_hubs_folder_gives_what_one_table_of_it_gives(tmp_path):
    rows, labels, files = sorted(hub_rows()), write(tmp_path / "truth.csv", hub_truths()), {}
    for model, *row in rows:
        order = slice(None, None, -1 if model == "high" else 1)  # Each team orders its columns as it likes.
        files.setdefault(f"{model}/{row[0]}-{model}.csv", [HUB[1:][order]]).append(row[order])
    for name, table in files.items():
        (path := tmp_path / "hub/model-output" / name).parent.mkdir(parents=True, exist_ok=True)
        write(path, table)
    (tmp_path / "hub/model-output/README.md").write_text("One folder for each model.")
    expected = predictions(write(tmp_path / "hub.csv", [HUB, *rows]), "--labels", labels)
    assert predictions(tmp_path / "hub", "--labels", labels) == expected
    assert "not a hub's model output" in refusal(path.parent)
    path.write_text(path.read_text() + "2024-03-02,cases\n")
    assert f"{path.name}, line 14: the row has 2 cells" in refusal(tmp_path / "hub", "--labels", labels)


def test_a_hubs_peak_targets_and_the_date_of_its_oracle_output_change_nothing(tmp_path):
    rows, (header, *truths) = hub_rows(), hub_truths()
    expected = predictions(write(tmp_path / "a.csv", [HUB, *rows]), "--labels", write(tmp_path / "t.csv", hub_truths()))
    peaks = [(*row[:2], "peak", "NA", "NA", *row[5:]) for row in rows if row[3] == 1]
    oracle = write(tmp_path / "oracle.csv", [(*header, "as_of"), *((*row, day(365)) for row in truths)])
    path = write(tmp_path / "b.csv", [HUB, *rows, *peaks])
    assert predictions(path, "--labels", oracle) == expected
    assert {it["rounds"] for it in predictions(path, "--labels", oracle, "--column", "label_time=as_of")} == {0}


def test_a_misspelt_expert_is_noted_and_truths_that_match_nothing_are_shown(tmp_path):
    first, *rows = hub_rows()
    path, (header, *truths) = write(tmp_path / "a.csv", [HUB, ("Steady", *first[1:]), *rows]), hub_truths()
    assert "'Steady' and 'steady' look alike" in replay(path, "--labels", write(tmp_path / "t.csv", hub_truths())).err
    serials = write(tmp_path / "t.csv", [header, *((it[0], 45297 + at, it[2]) for at, it in enumerate(truths))])
    assert "has '06' and '45297', and the first question has '06' and '2024-01-13'" in refusal(
        path, "--labels", serials
    )


def test_a_hubs_targets_are_kept_apart(tmp_path):
    rows = hub_rows()
    path = write(tmp_path / "hub.csv", [HUB, *rows, *((*row[:2], "deaths", *row[3:]) for row in rows)])
    header, *truths = hub_truths()
    assert "lacks column 'target'" in refusal(path, "--labels", write(tmp_path / "t.csv", [header, *truths]))
    both = [(*header, "target"), *((*row, target) for row in truths for target in ("cases", "deaths"))]
    found = predictions(path, "--labels", write(tmp_path / "t.csv", both))
    assert {it["series"] for it in found} == {"06/cases", "06/deaths", "36/cases", "36/deaths"}


def test_truths_are_found_by_id_and_land_when_they_were_published(tmp_path):
    path = write(tmp_path / "q.csv", [["id", "time", "a", "b"], *((f"q{at}", day(at), "x", "y") for at in range(4))])
    truths = [["id", "as_of", "label"], ("q0", day(3), "y"), ("q0", day(1), "x"), ("q1", day(2), "x")]
    arguments = "--labels", write(tmp_path / "t.csv", truths), "--set", "task=classes"
    assert [it["rounds"] for it in predictions(path, *arguments)] == [0, 0, 1, 2]
    result = replay(path, *arguments)
    assert (result.record["best_expert"], result.record["pending"]) == ("a", 2)
    assert "2 of 4 questions have no truth" in result.err and "later versions" in result.err


@pytest.mark.parametrize(
    ("table", "truths", "cause"),
    [
        ("model,target_date,value,y\na,2024-01-01,1,1\na,2024-01-01,2,1", None, "lines 2 and 3 give two values of 'a'"),
        ("model,target_date,value,y\na,2024-01-01,1,1\nb,2024-01-01,2,5", None, "another value in column 'y'"),
        ("target_date,quantile,value,y\n2024-01-01,0.5,1,1", None, "--column expert=NAME"),
        ("model,target_date,value\na,2024-01-01,1", None, "--labels"),
        ("target_date,a,y\n2024-01-01,1,1\n2024-01-01,2,1", None, "forecast more than once"),
        ("target_date,a\n2024-01-01,1", "date,y\n2024-01-02,1", "no row of"),
        ("target_date,a\n2024-01-01,1", "date,y\n2024-01-01,1\n2024-01-01,2", "lines 2 and 3 give two truths"),
        ("target_date,a\n2024-01-01,1", "when,y\n2024-01-01,1", "must share a column"),
    ],
)
def test_a_table_that_could_mean_two_things_is_refused(tmp_path, table, truths, cause):
    labels = ["--labels", write(tmp_path / "t.csv", truths + "\n")] if truths else []
    assert cause in refusal(write(tmp_path / "f.csv", table + "\n"), *labels)


def test_a_series_is_one_however_its_accents_are_encoded(tmp_path):
    rows = [(name, day(0), expert, 1) for name, expert in (("Li\u00e8ge", "a"), ("Lie\u0300ge", "b"))]
    path = write(tmp_path / "f.csv", [["series", "target_time", "expert", "value"], *rows])
    labels = write(tmp_path / "t.csv", [["series", "date", "y"], ("Lie\u0300ge", day(0), 2)])
    record = replay(path, "--labels", labels).record
    assert (record["questions"], record["rounds"]) == (1, 1)


def test_a_wide_table_gets_quantiles_weights_and_a_series_of_two_columns(tmp_path):
    rows = [(store, "soap", day(at), 2, 9, 12, 10) for at in range(3) for store in (1, 2)]
    path = write(tmp_path / "f.csv", [["store", "item", "time", "weight", "a", "b", "label"], *rows])
    arguments = "--column", "series=store,item", "--set", "quantiles=[0.1,0.9]"
    assert [(it["series"], it["rounds"], len(it["quantiles"])) for it in predictions(path, *arguments)][:3] == [
        ("1/soap", 0, 2),
        ("2/soap", 0, 2),
        ("1/soap", 2, 2),
    ]
    assert replay(path, *arguments).record["total_weight"] == 12


def test_a_bad_row_is_rejected_alone(tmp_path):
    rows = [("n", day(at), day(at + 1), 1, "a", 0.5, 7, 8) for at in range(8)]
    for at, cell in ((0, ""), (1, "soon"), (3, 1.5), (5, 95), (6, "many")):
        rows[at] = (*rows[at][:at], cell, *rows[at][at + 1 :])
    header = ["series", "time", "target_time", "horizon", "expert", "quantile", "value", "label"]
    result = replay(write(tmp_path / "f.csv", [header, *rows, ("n", 1)]), "--rejected", tmp_path / "bad.jsonl")
    assert result.record["rounds"] == 3
    assert sorted(it["line"] for it in read_lines(tmp_path / "bad.jsonl")) == [2, 3, 5, 7, 8, 10]
