"""Which column is what, and cells that are not what they seem."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.replaying import replay, write

ROLES = ["tenant", "id", "time", "label_time", "weight", "label"]
ROWS = [[f"t{t % 2}", f"q{t}", 100 + t, 103 + t, 1 + t % 3, t % 2, 0.25, 0.5 + t / 100] for t in range(12)]


def test_a_column_of_any_name_can_take_a_role(tmp_path):
    expected = replay(write(tmp_path / "t.csv", [[*ROLES, "a", "b"], *ROWS])).records
    names = ["Shop No", "txn", "seen", "settled", "amount", "y=1"]
    options = [word for role, name in zip(ROLES, names, strict=True) for word in ("--column", f"{role}={name}")]
    assert replay(write(tmp_path / "u.csv", [[*names, "a", "b"], *ROWS]), *options).records == expected
    assert [(list(it["weights"]), it["label_delay"]) for it in expected] == [(["a", "b"], 3)] * 2


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--column", "colour=a"], 1, "no such role, only tenant, id"),
        (["--column", "id=nope"], 1, "no column named 'nope', only 'a', 'b', 'label'"),
        (["--column", "id"], 2, "ROLE=NAME"),
        (["--column", "label=a", "--label", "b"], 2, "both 'a' and 'b'"),
        (["--column", "revision=a"], 1, "`id` and `label_time`"),
        (["--column", "loss=a"], 1, "has no loss"),
    ],
)
def test_a_wrong_role_is_refused(tmp_path, options, status, cause):
    run = replay(write(tmp_path / "t.csv", "a,b,label\n1,2,3\n"), *options)
    assert run.status == status and cause in run.err


def test_a_column_named_weight_may_be_an_expert_or_a_feature(tmp_path):
    table = write(tmp_path / "t.csv", "weight,b,label\n1,2,1\n3,1,0\n")
    run = replay(table)
    assert list(run.record["weights"]) == ["b"] and "'weight' weighs each round" in run.err
    assert set(replay(table, "--use", "weight", "--use", "b").record["weights"]) == {"weight", "b"}
    assert "weight" in replay(table, "--learner", "perceptron").record["feature_weights"]


def demand(rows=600):
    random = np.random.default_rng(0)
    label = 500 + 50 * random.standard_normal(rows)
    return random, {"a": label + random.normal(0, 10, rows), "b": label + random.normal(0, 30, rows), "label": label}


def fraud(rows=600):
    random = np.random.default_rng(0)
    chance = random.random(rows) / 5
    return random, {"a": chance, "b": chance * 3, "label": (random.random(rows) < chance).astype(int)}


def table_of(path, columns):
    return write(path, [list(columns), *zip(*columns.values(), strict=True)])


@pytest.mark.parametrize(
    ("make", "name", "values", "rows"),
    [
        (demand, "season", lambda random, label: random.integers(1, 5, len(label)), 5),
        (demand, "amount", lambda random, label: random.uniform(5, 900, len(label)), 600),
        (demand, "temperature", lambda random, label: random.normal(15, 8, len(label)), 600),
        (demand, "store_id", lambda random, label: np.full(len(label), 17), 600),
        (fraud, "amount", lambda random, label: random.lognormal(4, 1, len(label)), 5),
        (fraud, "basket", lambda random, label: 20 + 300 * label + random.random(len(label)), 600),
    ],
)
def test_a_number_that_is_no_forecast_is_left_out(tmp_path, make, name, values, rows):
    random, columns = make(rows)
    expected = replay(table_of(tmp_path / "t.csv", columns)).record
    run = replay(table_of(tmp_path / "u.csv", {name: values(random, columns["label"])} | columns))
    assert run.record == expected and f"column {name!r} is left out" in run.err


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("season", lambda random, label: label + random.normal(0, 15, len(label))),
        ("in_grams", lambda random, label: label * 1000),
        ("zero", lambda random, label: label * 0),
        ("late_bloomer", lambda random, label: np.where(np.arange(len(label)) < 550, random.random(len(label)), label)),
    ],
)
def test_a_poor_or_oddly_named_forecast_is_kept(tmp_path, name, values):
    random, columns = demand()
    run = replay(table_of(tmp_path / "t.csv", {name: values(random, columns["label"])} | columns))
    assert name in run.record["weights"] and "left out" not in run.err


@pytest.mark.parametrize(
    "cell",
    [
        lambda p: f"{{'up': {p}, 'down': {1 - p}}}",
        lambda p: f"{{np.str_('up'): np.float64({p}), 'down': np.float32({1 - p})}}",
        lambda p: f'{{""up"": {p}, ""down"": {1 - p}}}',
    ],
)
def test_probabilities_as_pandas_saves_them(tmp_path, cell):
    text = "sharp,dull,label\n" + f'"{cell(0.75)}","{cell(0.25)}",up\n' * 2
    losses = replay(write(tmp_path / "t.csv", text), "--set", "task=classes").record["expert_losses"]
    assert losses == pytest.approx({"sharp": 0.25, "dull": 2.25})


def test_probabilities_in_parquet(tmp_path):
    as_map = pa.array([[("up", 0.75), ("down", 0.25)]], pa.map_(pa.string(), pa.float64()))
    pq.write_table(pa.table({"sharp": as_map, "dull": [{"up": 0.25, "down": 0.75}], "label": ["up"]}), tmp_path / "t")
    losses = replay(tmp_path / "t", "--set", "task=classes").record["expert_losses"]
    assert losses == pytest.approx({"sharp": 0.125, "dull": 1.125})


@pytest.mark.parametrize("cell", ["{up: 0.9}", "[0.9 0.1]", "['a' 'b']", "{'up': print(1)}", "{'a': " * 500])
def test_a_cell_that_only_looks_like_probabilities_is_no_class(tmp_path, cell):
    run = replay(write(tmp_path / "t.csv", f'a,label\nup,up\n"{cell}",up\n'), "--set", "task=classes")
    assert run.record["rounds"] == 1 and "Rejected line 3: column 'a'" in run.err and "neither JSON" in run.err


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        ("id,a,label\n1,1,1\n2,1,1\nsee below,1,1\n4,1,1\n", [], "'see below' on line 4 is no whole number"),
        ("a,weight,label\n1,900,1\n1,n/a,1\n", [], "an empty weight counts as 1, first on line 3"),
        ("id,a,label\n4.5E+15,1,1\n", [], "last digits were lost"),
        ("tenant,a,label\nacme,1,1\n acme,1,1\n", [], "differ only in their spaces, and are read as the same"),
        ("tenant,a,label\na b,1,1\na\xa0b,1,1\n", [], "'a b' and 'a\\xa0b' differ only in their spaces, and are kept"),
        ("my model,my  model,label\n1,1,1\n", [], "the columns 'my model' and 'my  model' differ"),
        ("a,label\nup,NA\n", ["--set", "task=classes"], "'NA' is read as a name"),
        ('{"tenant":"a","id":1,"advice":{"x":1}}\n{"tenant":"a ","id":1,"advice":{"x":1}}', [], "'a' and 'a ' differ"),
    ],
)
def test_text_that_may_not_mean_what_it_is_read_as_gets_a_note(tmp_path, text, options, note):
    run = replay(write(tmp_path / "t", text), *options)
    assert run.status == 0 and note in run.err
