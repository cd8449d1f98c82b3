import json

import pytest
from click.testing import CliRunner

from hedgerow import Predictor
from hedgerow.cli import main
from hedgerow.offline.dimension_files import read_class
from tests.support.tables_of_hypotheses import random_table, thresholds

CLEAN = "instance,a,b,c,d\nx,1,0,0,0\ny,1,1,0,0\nz,1,1,1,0\n"


def as_csv(table):
    lines = [["instance", *(f"h{i}" for i in range(table.shape[1]))], *([x, *row] for x, row in enumerate(table))]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


@pytest.fixture
def dimension(tmp_path):
    def run(text, *options):
        (tmp_path / "class.csv").write_bytes(text.encode())
        return CliRunner().invoke(main, ["dimension", str(tmp_path / "class.csv"), *options])

    return run


def test_json(dimension):
    assert json.loads(dimension(CLEAN, "--json").stdout) == {
        "ldim": 2,
        "vcdim": 1,
        "hypotheses": 4,
        "distinct": 4,
        "instances": 3,
        "shattered": ["y"],
        "tree": {
            "instance": "y",
            "0": {"instance": "z", "0": {"hypothesis": "d"}, "1": {"hypothesis": "c"}},
            "1": {"instance": "x", "0": {"hypothesis": "b"}, "1": {"hypothesis": "a"}},
        },
    }


def test_text_shows_the_tree_and_cannot_steer_the_terminal(dimension):
    output = dimension(CLEAN.replace("y", "\x1b[2Jy")).stdout
    assert "instance \\x1b[2Jy?\n|- 0: instance z?\n|     |- 0: d\n" in output
    assert "Littlestone dimension  2" in output
    assert "\x1b" not in output


def test_1024_thresholds(dimension):
    found = json.loads(dimension(as_csv(thresholds(1024)), "--json", "--no-tree").stdout)
    assert (found["ldim"], found["vcdim"], "tree" in found) == (10, 1, False)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("1", "1,0"),
        "My class\n\n" + CLEAN.replace("instance", " Instance ").replace("y,", "\n,,,,\ny,"),
        CLEAN.replace("1", "TRUE").replace("0", "FALSE"),
        CLEAN.replace("instance", ""),
        CLEAN.replace("\n", ",\n"),
        ",instance,a,b,c,d\n0,x,1,0,0,0\n1,y,1,1,0,0\n2,z,1,1,1,0\n",
        "a,b,c,d,instance\n1,0,0,0,x\n1,1,0,0,y\n1,1,1,0,z\n",
    ],
)
def test_a_file_as_people_save_it(dimension, text):
    assert dimension(text, "--json").stdout == dimension(CLEAN, "--json").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("y,1,1", "y,1,-1"), "line 3: column 'b' must be 0 or 1, not '-1'"),
        (CLEAN.replace("y,1,1", "y,1,"), "line 3: column 'b' must be 0 or 1, not ''"),
        (CLEAN.replace("z", "x"), "line 4: the instance 'x' is there twice"),
        (CLEAN.replace("z", ""), "line 4: the instance has no name"),
        (CLEAN.replace(",b,", ",a,"), "'a' is there 2 times"),
        (CLEAN.replace(",b,", ",,"), "column 3 has values but no name"),
        ("a,b\n0,1\n1,1\n", "the first column must be `instance`"),
        ("instance,a,b\n", "no instances"),
        ("instance\nx\n", "no named column"),
    ],
)
def test_a_bad_file_gets_its_cause(dimension, text, message):
    result = dimension(text)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_a_class_that_is_too_hard_is_refused(dimension):
    result = dimension(as_csv(random_table(0, 64, 64)), "--json", "--steps", "1000")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "the Littlestone dimension, which is at most 6, was not found in 1,000 steps" in result.stderr


def test_if_only_the_vc_dimension_is_too_hard_the_rest_is_printed(dimension):
    result = dimension(as_csv(random_table(0, 256, 256)), "--json", "--steps", "1000000")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["ldim"], found["vcdim"]) == (1, 8, None)
    assert f"between {len(found['shattered'])} and 8" in result.stderr


def test_a_file_declares_a_class(tmp_path):
    (tmp_path / "class.csv").write_text(CLEAN)
    predictor = Predictor("soa", hypotheses=read_class(tmp_path / "class.csv"))
    assert (predictor.predict("q", instance="z"), predictor.record()["bound"]) == (1, 2)
